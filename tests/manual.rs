//! The README and docs/ are true: their commands run, their YAML loads, and the reference is the program's own help.

use std::collections::BTreeSet;
use std::path::Path;

use crate::support::*;

pub(crate) const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const AGENT_IN_THE_MANUAL: &str = "http://localhost:8080";

fn pages() -> Vec<(String, String)> {
    let docs = files_below(&Path::new(ROOT).join("docs"))
        .into_iter()
        .filter(|path| path.extension().is_some_and(|ending| ending == "md"));
    let all =
        ["README.md", "CONTRIBUTING.md", "SKILL.md"].map(|name| Path::new(ROOT).join(name)).into_iter().chain(docs);
    all.map(|path| (rook_io::sys::files::relative(&path, Path::new(ROOT)), std::fs::read_to_string(path).unwrap()))
        .collect()
}

/// The fenced blocks whose opening line has exactly these words, each with its page.
pub(crate) fn blocks(kind: &str) -> Vec<(String, String)> {
    let of_page = |(page, text): (String, String)| {
        let fenced = text
            .split("\n```")
            .skip(1)
            .step_by(2)
            .filter_map(|block| block.split_once('\n'))
            .filter(|(own, _)| *own == kind);
        fenced.map(|(_, body)| (page.clone(), format!("{body}\n"))).collect::<Vec<_>>()
    };
    pages().into_iter().flat_map(of_page).collect()
}

/// Every command, as the words that lead to it, with its help.
pub(crate) fn commands() -> Vec<(String, String)> {
    fn walk(space: &Space, words: &str, found: &mut Vec<(String, String)>) {
        let help = space.rook(&format!("{words} -h")).ok().out;
        found.push((words.to_owned(), help.clone()));
        let is_of_commands = |part: &&str| match words {
            "" => !part.contains("ptions:") && !part.starts_with("Example:"),
            _ => part.starts_with("Commands:"),
        };
        let listed = help.split("\n\n").filter(is_of_commands).flat_map(str::lines);
        let names = listed
            .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
            .filter(|name| !["", "help"].contains(name));
        for name in names {
            walk(space, format!("{words} {name}").trim(), found);
        }
    }
    let mut found = Vec::new();
    walk(&Space::empty(), "", &mut found);
    found
}

#[test]
fn the_reference_is_every_command_s_help_and_each_has_an_example() {
    let mut page =
        "# Commands\n\nThis page is the program's own help. `UPDATE_EXPECT=1 cargo test` writes it.\n".to_owned();
    for (words, help) in commands() {
        assert_holds(&help, &["Example:\n  rook "]);
        let own: Vec<_> = help
            .trim_end()
            .split("\n\n")
            .filter(|part| words.is_empty() || !part.starts_with("Global options:"))
            .collect();
        page += &format!(
            "\n## {}\n\n```text\n{}\n```\n",
            format!("rook {words}").trim(),
            own.join("\n\n").lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
        );
    }
    expect_test::expect_file![format!("{ROOT}/docs/commands.md")].assert_eq(&page);
}

/// A line without what differs from run to run: ids, times and the widths of columns.
fn steady(line: &str) -> String {
    let words: Vec<_> = line.split_whitespace().collect();
    let is_a_time = |n: usize| {
        words.get(n + 1).is_some_and(|unit| ["ms", "s", "/"].contains(&unit.trim_end_matches([',', ')', '.', ';'])))
    };
    let is_a_run_id = |word: &str| word.contains("20") && word.contains('T') && word.contains('Z');
    let varies = |n: usize| is_a_time(n) || is_a_run_id(words[n]) || (n > 0 && words[n - 1] == "/");
    (0..words.len()).map(|n| if varies(n) { "#" } else { words[n] }).collect::<Vec<_>>().join(" ")
}

/// Runs a page's block. The `text output` block that follows it, if one does, must be what it prints, in any order.
/// The address that is `written` in the page is replaced with the test's `own`.
pub(crate) fn run_block(space: &Space, page: &str, script: &str, (written, own): (&str, &str)) {
    let output = space.sh(&format!("exec 2>&1\n{}", script.replace(written, own)));
    assert_eq!(output.code, 0, "{page}:\n{script}\n{}", output.out);
    let printed = output.out.replace(&format!("{}/", space.root.display()), "").replace(own, written);
    let path = Path::new(ROOT).join(page);
    let text = std::fs::read_to_string(&path).unwrap();
    let (before, after) = text.split_at(text.find(&format!("\n{script}```")).unwrap() + script.len() + 4);
    let Some((between, rest)) = after.split_once("```text output\n").filter(|(between, _)| !between.contains("```"))
    else {
        return;
    };
    let (shown, rest) = rest.split_once("```").unwrap();
    let lines = |text: &str| text.trim().lines().map(steady).collect::<BTreeSet<_>>();
    if lines(shown) != lines(&printed) {
        assert!(std::env::var_os("UPDATE_EXPECT").is_some(), "{page} shows:\n{shown}\nbut the output is:\n{printed}");
        std::fs::write(path, format!("{before}{between}```text output\n{}\n```{rest}", printed.trim_matches('\n')))
            .unwrap();
    }
}

#[test]
fn the_tutorial_runs_in_order_and_so_does_every_other_shell_block() {
    let agent = Server::agent(|_| "Your order has shipped.".into());
    let model = Server::start(|request| match request.json()["response_format"]["json_schema"]["schema"]["properties"]
        .get("criteria")
    {
        Some(_) => completion(ruling(&[("C1", "has shipped", PASS)])),
        None => completion(json!({"answer": "Nothing failed.", "message": "Yes.", "done": true})),
    });
    let tutorial = Space::empty();
    assert!(blocks("sh tutorial").len() > 5 && blocks("sh").len() > 10);
    for (page, script) in blocks("sh tutorial") {
        run_block(&tutorial, &page, &script, (AGENT_IN_THE_MANUAL, &agent.url));
    }
    for (page, script) in blocks("sh") {
        let own_suite = blocks("yaml suite").into_iter().find(|(own, _)| *own == page);
        let follows_the_tutorial = script.contains("support.yaml") || script.contains(" main");
        let space = if follows_the_tutorial { Space::empty() } else { Space::calling(&agent, "") };
        match own_suite {
            Some((_, suite)) if follows_the_tutorial => {
                space
                    .set("AGENT_URL", &agent.url)
                    .write("support.yaml", suite.replace(AGENT_IN_THE_MANUAL, &agent.url));
                space.write("orders.csv", "order,status\n1001,shipped\n");
            }
            _ if follows_the_tutorial => drop(space.sh(&format!("cp -R {}/. .", tutorial.root.display())).ok()),
            // The rest are about a workspace that has a stored profile, scenarios and a run.
            _ => drop(space.scenarios(4, |_| expecting("Where is it?", "shipped")).run("")),
        }
        run_block(space.model(&model), &page, &script, (AGENT_IN_THE_MANUAL, &agent.url));
    }
}

#[test]
fn the_example_that_needs_only_a_shell_passes() {
    Space::empty().run(&format!("{ROOT}/examples/orders/suite.yaml --strict")).passes(4);
}

#[test]
fn the_commands_that_cannot_run_here_at_least_parse() {
    let examples = commands().into_iter().map(|(_, help)| help.split_once("Example:").unwrap().1.to_owned());
    let texts =
        ["sh no-run", "yaml github", "yaml other"].into_iter().flat_map(blocks).map(|(_, text)| text).chain(examples);
    for text in texts.map(|text| {
        text.replace("\\\n", " ").replace("${{ matrix.shard }}", "1").replace("$((JOB_COMPLETION_INDEX + 1))", "1")
    }) {
        for line in text
            .lines()
            .filter_map(|line| line.trim().trim_start_matches("- ").trim_start_matches("run: ").strip_prefix("rook "))
        {
            let words = shlex::split(line)
                .unwrap()
                .into_iter()
                .take_while(|word| !["|", ">", "<", "--"].contains(&word.as_str()));
            Space::empty()
                .rook(
                    &shlex::try_join(words.chain(["--help".into()]).collect::<Vec<_>>().iter().map(String::as_str))
                        .unwrap(),
                )
                .ok();
        }
    }
}

#[test]
fn every_scenario_suite_and_profile_in_the_manual_loads_without_a_warning() {
    assert!(blocks("yaml").is_empty(), "mark each YAML block as a scenario, suite, profile, github or other");
    for (kind, flags) in [("scenario", ""), ("profile", "--profile example")] {
        assert!(blocks(&format!("yaml {kind}")).len() >= 3);
        for (page, text) in blocks(&format!("yaml {kind}")) {
            let checked = Space::empty()
                .write(&format!("{AGENT}/{kind}s/example.yaml"), &text)
                .rook(&format!("scenarios check {flags}"));
            assert_eq!((checked.code, checked.err.as_str()), (0, ""), "{page}:\n{text}");
        }
    }
    for (page, text) in blocks("yaml suite") {
        let space = Space::empty();
        space.set("AGENT_URL", "http://127.0.0.1:9").write("orders.csv", "order,status\n1001,shipped\n");
        let checked = space.write("suite.yaml", &text).rook("scenarios check suite.yaml");
        assert_eq!((checked.code, checked.err.as_str()), (0, ""), "{page}:\n{text}");
    }
    for (_, text) in blocks("json") {
        Space::shell("true", "").write(".testmuai/rook/settings.json", text).rook("scenarios list").ok();
    }
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    for (page, text) in pages() {
        for link in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split([')', '#']).next())
            .filter(|link| !link.contains("://"))
        {
            assert!(Path::new(ROOT).join(&page).parent().unwrap().join(link).exists(), "{page}: {link}");
        }
    }
}

#[test]
fn every_command_that_a_message_advises_parses() {
    let space = Space::empty();
    let listed =
        space.sh(&format!("grep -rhoE '`rook [a-z][^`]*`' --include=*.rs {ROOT}/src {ROOT}/crates {ROOT}/actors")).out;
    let advised: BTreeSet<_> = listed.lines().map(|line| line.trim_matches('`')).collect();
    assert!(advised.len() > 30);
    for command in advised {
        let words: Vec<_> = command.split(' ').skip(1).take_while(|word| *word != "--").collect();
        let is_a_word = |word: &&&str| word.chars().all(|c| c.is_ascii_lowercase());
        let path: Vec<_> = words.iter().take_while(is_a_word).copied().collect();
        let help = space.rook(&format!("{} --help", path.join(" "))).ok().out;
        for flag in words.iter().filter(|word| word.starts_with("--")) {
            assert!(help.contains(flag), "{command}");
        }
    }
}

#[test]
fn the_help_lists_every_command_in_a_group() {
    let space = Space::empty();
    let completions = space.rook("completions fish").ok().out;
    let offered = completions
        .lines()
        .filter(|line| line.contains("needs_command"))
        .filter_map(|line| line.split(" -a \"").nth(1)?.split('"').next());
    let listed: BTreeSet<_> =
        commands().into_iter().map(|(words, _)| words).filter(|words| !words.contains(' ')).collect();
    assert_eq!(offered.chain([""]).filter(|name| *name != "help").map(str::to_owned).collect::<BTreeSet<_>>(), listed);
    for asking in ["--help", "-h", "help"] {
        space.rook(asking).ok().says(&["Run tests:\n  run "]);
    }
}

#[test]
fn the_skill_is_installed_and_replaces_another_only_when_told_to() {
    let space = Space::empty();
    let skill = std::fs::read_to_string(format!("{ROOT}/SKILL.md")).unwrap();
    space.rook("init --skill").ok();
    space.write(".agents/skills/rook/SKILL.md", "mine").rook("init --skill").refuses(&["is there already"]);
    assert_eq!([".claude", ".agents"].map(|own| space.read(&format!("{own}/skills/rook/SKILL.md"))), [&skill, "mine"]);
    space.rook("init --skill --yes").ok();
    assert_eq!(space.read(".agents/skills/rook/SKILL.md"), skill);
    let help = space.rook("run --help").ok().out;
    skill
        .split('`')
        .skip(1)
        .filter(|word| word.starts_with("--"))
        .for_each(|flag| assert_holds(&help, &[flag.split_whitespace().next().unwrap()]));
}
