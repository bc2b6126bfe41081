//! The schemas for editors accept what rook does, and refuse what it does not.

use crate::manual::blocks;
use crate::support::*;

pub(crate) fn validator(kind: &str) -> jsonschema::Validator {
    jsonschema::validator_for(&Space::empty().rook(&format!("schema {kind}")).json).unwrap()
}

fn parsed(yaml: &str) -> Value {
    serde_yaml::from_str(yaml).unwrap()
}

#[test]
fn each_schema_refuses_what_rook_does() {
    let scenarios = [
        "{}",
        "{gaol: a, forbidden: [b]}",
        "{goal: a}",
        "{goal: a, expect: [not_calld: b]}",
        "{goal: a, expect: [contains: {valu: b}]}",
        "{goal: a, expect: [{contains: b, regex: c}]}",
        "{goal: a, calls: [{tool: b, expect: not_calld}]}",
        "{goal: a, acceptance_criteria: [{check: contians}]}",
        "{turns: [{sya: a}], forbidden: [b]}",
    ];
    let of_scenarios = scenarios.iter().filter(|scenario| **scenario != "{goal: a}");
    let suites = of_scenarios.map(|scenario| format!("scenarios: [{scenario}]"));
    let suites = suites.chain(["{}", "scenarios: []", "{default: {}, scenarios: [{goal: a}]}"].map(String::from));
    let profiles =
        ["{}", "invoke: {}", "{invoke: {url: 'http://a'}, results: {}}", "{kind: htp, invoke: {url: 'http://a'}}"];
    let cases = [
        ("scenario", scenarios.map(String::from).to_vec(), ""),
        ("suite", suites.collect(), ""),
        ("profile", profiles.map(String::from).to_vec(), "--profile x"),
    ];
    for (kind, texts, flags) in cases {
        let schema = validator(kind);
        for text in texts {
            assert!(!schema.is_valid(&parsed(&text)), "{kind}: {text}");
            Space::empty()
                .write(&format!("{AGENT}/{kind}s/x.yaml"), &text)
                .rook(&format!("scenarios check {flags}"))
                .exits(1);
        }
    }
}

#[test]
fn each_schema_accepts_the_manual_s_examples() {
    for kind in ["scenario", "suite", "profile"] {
        let schema = validator(kind);
        for (page, text) in blocks(&format!("yaml {kind}")) {
            assert_eq!(schema.validate(&parsed(&text)).map_err(|error| error.to_string()), Ok(()), "{page}");
        }
    }
}

#[test]
fn each_file_that_rook_writes_points_to_a_schema_that_accepts_it() {
    let agent = Server::echo();
    let space = Space::empty();
    space.write("request", format!("curl {} --json '{{\"message\": \"Hi\"}}'", agent.url));
    space.write("t.csv", "goal,contains\na,b\n");
    let script = "rook init; rook profile add p --from request --yes; rook profile test p
rook scenarios add --goal a --contains b; rook scenarios import t.csv; rook scenarios exclude example; rook demo";
    space.sh(script).ok();
    let is_for_users = |path: &std::path::PathBuf| {
        let name = path.to_string_lossy();
        let is_ours = ["/runs/", "agent.yaml", "project.yaml"].iter().any(|part| name.contains(part));
        name.ends_with(".yaml") && !is_ours
    };
    let written: Vec<_> = files_below(&space.root).into_iter().filter(is_for_users).collect();
    assert!(written.len() > 15);
    let mut validators = std::collections::HashMap::new();
    for path in written {
        let text = std::fs::read_to_string(&path).unwrap();
        let pointer = text.lines().next().unwrap().strip_prefix("# yaml-language-server: $schema=");
        let schema = path.with_file_name(pointer.unwrap_or_else(|| panic!("{}", path.display())));
        let validator = validators
            .entry(std::fs::read_to_string(schema).unwrap())
            .or_insert_with_key(|schema| jsonschema::validator_for(&serde_json::from_str(schema).unwrap()).unwrap());
        assert_eq!(validator.validate(&parsed(&text)).map_err(|error| error.to_string()), Ok(()), "{}", path.display());
    }
}
