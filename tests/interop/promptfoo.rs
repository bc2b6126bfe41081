//! Imported promptfoo configs, beside the results that promptfoo itself gave for them.

use super::Service;
use super::corpus::{copy_of, shared};
use crate::support::*;

/// By config, the tests whose result in promptfoo rests on nothing: an unread assertion, an error page, or broken code.
const VERIFY_NOTHING: [(&str, &[u64]); 6] = [
    ("hollow-passes", &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]),
    ("javascript", &[11, 12, 13, 15, 17, 18, 19]),
    ("llm-rubric", &[2, 5, 6, 8, 10, 12]),
    ("provider-errors", &[1, 2, 3, 4, 6]),
    ("scoring", &[4, 6, 12, 13]),
    ("strings", &[17, 18]),
];

/// Answers as the recorded grader does, in the form that rook asks for.
fn judge() -> Server {
    Server::start(|request| {
        let prompt = prompt_of(request);
        let key: String = prompt.split("GRADE_").nth(1).unwrap().chars().take_while(|c| !c.is_whitespace()).collect();
        match key.as_str() {
            "yes" | "wrapped" => completion(ruling(&[("C1", "The refund was sent.", PASS)])),
            "no" | "no_high" | "yes_low" => completion(ruling(&[("C1", "The refund was sent.", FAIL)])),
            _ => completion("It looks fine to me."),
        }
    })
}

/// `None` where the case did not run.
fn status(runs: &[Value], recorded: &Value) -> Option<String> {
    let provider = recorded["provider"].as_str().unwrap();
    let run = runs.iter().find(|run| runs.len() == 1 || run["profile_id"] == provider).unwrap();
    let test = format!("test-{}", recorded["test"].as_u64().unwrap() + 1);
    let with_prompt = format!("{test}-prompt-{}", recorded["prompt"].as_u64().unwrap() + 1);
    let is_it = |id: &str| {
        [&with_prompt, &test].iter().any(|own| {
            id.strip_prefix(*own)
                .is_some_and(|rest| rest.is_empty() || (rest.starts_with('-') && !rest.starts_with("-prompt-")))
        })
    };
    let folders = std::fs::read_dir(format!("{}/scenarios", run["dir"].as_str().unwrap())).ok()?;
    let folder = folders.flatten().find(|folder| is_it(&folder.file_name().to_string_lossy()))?;
    let verdict: Value = serde_yaml::from_slice(&std::fs::read(folder.path().join("verdict.yaml")).ok()?).unwrap();
    Some(verdict["status"].as_str().unwrap().to_owned())
}

#[test]
#[ignore = "needs ROOK_SHARED, python3 and node"]
fn rook_passes_nothing_that_promptfoo_fails_and_agrees_on_nine_in_ten() {
    let judge = judge();
    let home = copy_of("promptfoo", ".");
    let agent = Service::start(&home, "exec python3 agent.py $PORT");
    let mut verifying = 0;
    let mut differences = Vec::new();
    for folder in std::fs::read_dir(shared("promptfoo")).unwrap().flatten().filter(|entry| entry.path().is_dir()) {
        let name = folder.file_name().to_string_lossy().into_owned();
        let space = copy_of(&format!("promptfoo/{name}"), ".");
        space.set("AGENT_URL", &agent.url("http")).model(&judge).rook("import promptfooconfig.yaml --out s.yaml").ok();
        let output = space.run("s.yaml --yes --folders all --max-errors 0");
        let runs = output.json["runs"].as_array().cloned().unwrap_or_else(|| vec![output.json.clone()]);
        for recorded in space.yaml("expected.json")["results"].as_array().unwrap() {
            let status = status(&runs, recorded);
            let outcome = recorded["outcome"].as_str().unwrap();
            let case = format!(
                "{name} {} {} {}: {outcome}, {status:?}",
                recorded["provider"], recorded["prompt"], recorded["test"]
            );
            let is_hollow =
                |(own, tests): &(&str, &[u64])| *own == name && tests.contains(&recorded["test"].as_u64().unwrap());
            let verifies = !VERIFY_NOTHING.iter().any(is_hollow);
            assert!(status.as_deref() != Some(PASS) || (verifies && outcome == "pass"), "{case}");
            let agrees = match outcome {
                "pass" => status.as_deref() == Some(PASS),
                "fail" => status.as_deref() == Some(FAIL),
                _ => status.as_deref() != Some(FAIL),
            };
            verifying += usize::from(verifies);
            differences.extend((verifies && !agrees).then_some(case));
        }
    }
    println!("{} of {verifying} differ: {differences:#?}", differences.len());
    assert!(verifying > 100 && differences.len() * 10 <= verifying);
}

#[test]
#[ignore = "needs python3 and node"]
fn python_assertions_keep_their_meaning_and_code_is_not_run_by_the_import() {
    let config = r#"
prompts: ['{{q}}']
providers: [echo]
defaultTest: {vars: {q: '{"n": 3}'}}
tests:
  - assert: [{type: python, value: "json.loads(output)['n'] == 3"}]
  - assert: [{type: python, value: "n = len(output)\nreturn n / 100", threshold: 0.5}]
  - assert: [{type: python, value: 'file://lib/own.py', config: {want: true}}]
  - assert: [{type: python, value: "'3 problems found'"}]
  - assert: [{type: python, value: "not context.get('trace')"}]
  - assert: [{type: javascript, value: '!context.trace'}]
  - assert: [{type: not-regex, value: '\p{L}'}]
"#;
    let space = Space::empty();
    space.write("old/c.yaml", config);
    space.write("old/lib/own.py", "open('ran', 'w')\nasync def get_assert(output, context): return {'pass': context['config']['want'], 'score': 1, 'reason': 'as wanted'}\n");
    space.rook("import old/c.yaml --out new/s.yaml").ok();
    assert!(!space.root.join("ran").exists() && !space.root.join("new/ran").exists());
    let output = space.run("new/s.yaml --yes --folders all");
    let statuses: Vec<_> = (1..=7).map(|n| output.verdict(&format!("test-{n}"))["status"].clone()).collect();
    assert_eq!(statuses, [PASS, FAIL, PASS, UNVERIFIED, UNVERIFIED, UNVERIFIED, PASS]);
}

#[test]
#[ignore = "needs python3 and node"]
fn what_promptfoo_would_see_and_rook_does_not_never_passes() {
    let agent = Server::start(|_| Reply::text(r#"{"flag": false, "x": "secret"}"#));
    let whole = [
        (r#"{type: not-contains, value: '"x":"secret"'}"#, FAIL),
        ("{type: javascript, value: '!context.test.metadata'}", UNVERIFIED),
        (r#"{type: python, value: "not context['test'].get('metadata')"}"#, UNVERIFIED),
        ("{type: javascript, value: '!context.providerResponse.isRefusal'}", UNVERIFIED),
        ("{type: contains, value: x, transform: 'context.prompt.label ? 1 : output'}", UNVERIFIED),
    ];
    let picked = [("{type: javascript, value: '!!output'}", FAIL)];
    for (more, cases) in [("", &whole[..]), (", transformResponse: json.flag", &picked)] {
        let tests: String = cases.iter().map(|(assertion, _)| format!("- assert: [{assertion}]\n")).collect();
        let config = format!("{{url: '{}', method: POST, body: {{q: '{{{{prompt}}}}'}}{more}}}", agent.url);
        let space = Space::empty();
        space.write("c.yaml", format!("prompts: [hi]\nproviders: [{{id: http, config: {config}}}]\ntests:\n{tests}"));
        space.rook("import c.yaml --out s.yaml").ok();
        let output = space.run("s.yaml --yes --folders all");
        for (n, (assertion, status)) in (1..).zip(cases) {
            assert_eq!(output.verdict(&format!("test-{n}"))["status"], *status, "{assertion}");
        }
    }
}
