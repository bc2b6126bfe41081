//! JUnit, Markdown and HTML: an agent's text stays text, and the kinds of result stay distinct.

use crate::support::*;

pub(crate) const HOSTILE: &str = "\x1b[31mno\x1b[0m\0]]><& </script><script>document.title='owned'</script> <img src=x onerror=\"document.title='owned'\"> **bold** [l](x) | @someone";

#[test]
fn junit_is_valid_and_keeps_fail_error_and_unverified_apart() {
    let agent =
        Server::start(|request| Reply::says(HOSTILE).status(if request.field("id") == "S3" { 500 } else { 200 }));
    let space = Space::calling(&agent, "");
    space
        .echoes(3)
        .scenario("S1", &format!("title: {}\n{}", json!(HOSTILE), expecting("a", "no")))
        .scenario("S4", &checking("a", "{statement: Kind.}"))
        .scenario("S5", "goal: a");
    space.run("--junit out/j.xml --markdown m.md --html h.html");
    let xml = space.read("out/j.xml");
    let document = roxmltree::Document::parse(&xml).unwrap();
    let kinds: Vec<_> = document
        .descendants()
        .filter(|node| node.has_tag_name("testcase"))
        .map(|case| case.first_element_child().map_or("", |kind| kind.tag_name().name()))
        .collect();
    assert_eq!(kinds, ["", "failure", "error", "skipped", "skipped"]);
    let markdown = space.read("m.md");
    assert_holds(&markdown, &["1 of 5 scenarios passed", "assurance gap", "&#60;script&#62;"]);
    assert!(["<script", "<img", "**bold", "[l]", "\x1b"].iter().all(|markup| !markdown.contains(markup)));
    assert!(
        ["<script>document", "<img", "src=\"http", "href=\"http"]
            .iter()
            .all(|markup| !space.read("h.html").contains(markup))
    );
}

#[test]
fn markdown_fits_a_comment_however_much_failed() {
    let agent = Server::agent(|_| "*".repeat(3000));
    let space = Space::calling(&agent, "");
    space
        .scenarios(300, |n| expecting("x", &format!("{n}{}", "_".repeat(300))))
        .run("--concurrency 16 --markdown m.md");
    assert!((5000..65_000).contains(&space.read("m.md").len()));
}

#[test]
fn the_report_groups_like_failures_and_never_gives_a_rate_without_its_gap() {
    let (_agent, space) = crate::gates::scripted(&["p", "f", "f", "u"]);
    let run = space
        .scenario("S1", &format!("feature_id: F-1\ncategory: boundary\n{}", expecting("p", "good")))
        .run("")
        .says(&["pass rate 33.3% of 3 decided; assurance gap 25%"]);
    let report = &run.json["report"];
    assert_eq!(
        [
            &report["by_feature"]["F-1"]["passed"],
            &report["by_category"]["boundary"]["planned"],
            &report["by_class"]["functional"]["failed"]
        ],
        [1, 1, 2]
    );
    assert_eq!(
        report["clusters"]
            .as_array()
            .unwrap()
            .iter()
            .map(|cluster| cluster["scenarios"].as_array().unwrap().len())
            .collect::<Vec<_>>(),
        [2, 1]
    );
    assert_eq!(Space::empty().rook(&format!("report {} --json", run.dir().display())).ok().json["report"], *report);
    assert_eq!(
        space.write("taken", "").rook("report --json --junit taken/j.xml").refuses(&["taken"]).json["run_id"],
        run.json["run_id"]
    );
}
