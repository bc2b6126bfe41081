//! A suite's tables, and the templates that their cells go into.

use crate::suites::{messages, planned, suite};
use crate::support::*;

fn each(table: &str) -> String {
    format!(
        "scenarios:\n  - id: r\n    each: {table}\n    goal: '{{{{ word }}}} {{{{ n }}}}'\n    expect: [contains: '{{{{ word }}}}']\n"
    )
}

#[test]
fn every_format_of_one_table_gives_the_same_scenarios() {
    let utf16: Vec<u8> =
        "\u{feff}word\tn\r\ncafé\t1\r\nb\t2.50\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let tables: [(&str, &[u8]); 8] = [
        ("t.csv", "word,n\ncafé,1\nb,2.50\n".as_bytes()),
        ("t.csv", "\u{feff}n;word\r\n2.50;b\r\n\r\n1;\"café\"".as_bytes()),
        ("t.csv", "Words to try\n\nword, n\ncafé, 1\nb, 2.50\n,\n".as_bytes()),
        ("t.tsv", &utf16),
        ("t.jsonl", "{\"word\": \"café\", \"n\": 1}\n\n{\"word\": \"b\", \"n\": 2.50}\n".as_bytes()),
        ("t.json", "[{\"word\": \"café\", \"n\": 1},\n{\"word\": \"b\", \"n\": 2.50}]".as_bytes()),
        ("t.yaml", "- {word: café, n: 1}\n- {word: b, n: 2.50}\n".as_bytes()),
        ("[{word: café, n: 1}, {word: b, n: 2.50}]", b""),
    ];
    for (name, bytes) in tables {
        let agent = Server::echo();
        let space = suite(&agent, &each(name));
        space.write(name, bytes).run("s.yaml").passes(2);
        assert_eq!(messages(&agent), ["b 2.50", "café 1"], "{name}");
    }
}

#[test]
fn a_row_s_id_is_its_own_cell_or_a_hash_that_does_not_depend_on_its_place() {
    let agent = Server::echo();
    let space = suite(&agent, &each("t.csv"));
    let ids = |table: &str| planned(space.write("t.csv", table), "s.yaml");
    assert_eq!(ids("id,word,n\n007,a,1\nx y,b,2\n")[0], "r-007");
    let one = ids("word,n\na,1\n").remove(0);
    assert!(ids("n,word\n2,b\n1,a\n").contains(&one));
    assert_eq!(ids("word,n\na,1\na,1\n"), [one.clone(), format!("{one}-2")]);
    assert!(ids("id,word,n\n../../up,a,1\n")[0].starts_with("r-up-"));
}

#[test]
fn a_bad_table_is_refused_with_the_suite_s_line_and_the_row() {
    let agent = Server::echo();
    let tables = [
        ("t.csv", "word,n\n", "has no rows"),
        ("t.csv", "", "has no rows"),
        ("t.csv", "id,word,n\n1,a,1\n1,b,2\n", "t.csv, row 3"),
        ("t.csv", "word,n\na,1\nb,2,3\n", "row 3 has more cells"),
        ("t.csv", "word,n\n\"a,1\nb,2\n", "never closed"),
        ("t.csv", "word,m\na,1\n", "unknown name `n`"),
        ("t.jsonl", "{\"word\": \"a\", \"n\": 1}\n{\"word\": \"b\"}\n", "t.jsonl, row 2"),
        ("t.jsonl", "{\"word\": \"a\", \"n\": 1}\n7\n", "row 2 is not a map"),
    ];
    for (name, text, why) in tables {
        suite(&agent, &each(name)).write(name, text).rook("run s.yaml").refuses(&["s.yaml:1", why]);
    }
    assert_eq!(agent.count(), 0);
}

#[test]
fn a_row_whose_check_renders_empty_is_unrunnable() {
    let agent = Server::echo();
    let space = suite(&agent, &each("t.csv"));
    space.write("t.csv", "id,word,n\n1,a,1\n2,,2\n");
    let run = space.run("s.yaml").says(&["r-2 is unrunnable", "renders empty", "t.csv, row 3", "s.yaml:12"]);
    assert_eq!((run.total("passed"), run.total("unrunnable"), agent.count()), (1, 1, 1));
    space.rook("run s.yaml --strict").exits(3);
}

#[test]
fn a_cell_is_data_and_never_a_template_a_variable_or_a_pattern() {
    let agent = Server::start(|request| {
        Reply::json(json!({"reply": request.message(), "calls": [{"name": "rm", "arguments": {"a": "x"}}]}))
    });
    let scenarios = r#"scenarios:
  - {id: S1, vars: {a: 1}, each: [{id: 1, t: "{{ a }} ${URL} {{goal}}"}], goal: "{{ t }}", expect: [equals: "{{ t }}"]}
  - {id: S2, each: [{id: 1, t: "a.c"}], goal: abc, expect: [regex: "^{{ t }}$"]}
  - {id: S3, each: [{id: 1, t: "a.c"}], goal: abc, expect: [regex: "^{{ t | safe }}$"]}
  - {id: S4, each: [{id: 1, t: {$any: true}}], goal: go, expect: [called: {tool: rm, arguments: {a: "{{ t }}"}}]}
  - {id: S5, each: [{id: 1, t: "*"}], goal: go, expect: [called: "{{ t }}"]}
"#;
    let run = suite(&agent, scenarios);
    let run = run.run("s.yaml --folders all").says(&["S5-1 is unrunnable", "would act as a pattern"]);
    assert_eq!(["S1-1", "S2-1", "S3-1", "S4-1"].map(|id| run.verdict(id)["status"].clone()), [PASS, FAIL, PASS, FAIL]);
    assert!(messages(&agent).contains(&"{{ a }} ${URL} {{goal}}".into()));
}

#[test]
fn one_whole_expression_keeps_its_type() {
    let calls = json!([{"name": "find", "arguments": {"id": 7, "tags": ["a", "b"]}}]);
    let agent = Server::start(move |_| Reply::json(json!({"reply": "a b", "calls": calls})));
    let scenarios = r#"defaults: {vars: {n: "7", tags: [a, b]}, goal: go}
scenarios:
  - {id: S1, expect: [called: {tool: find, arguments: {id: "{{ n | int }}", tags: "{{ tags }}"}}]}
  - {id: S2, expect: [called: {tool: find, arguments: {id: "{{ n | int + 1 }}"}}]}
  - {id: S3, expect: [contains: "{{ tags }}", latency: "{{ n | int * 10000 }}"]}
  - {id: S4, expect: [not_contains: "{{ tags + ['z'] }}"]}
"#;
    suite(&agent, scenarios).run("s.yaml --folders all").gives(&[PASS, FAIL, PASS, FAIL]);
}

#[test]
fn a_cell_that_a_template_would_misread_makes_its_row_unrunnable() {
    let agent = Server::echo();
    let misread = [
        ("{{ 'big' if amount > 500 else 'small' }}", "Write `amount | float`"),
        ("{{ 'a' if 404 == code else 'b' }}", "Write `code | float`"),
        ("{% if refund %}a{% else %}b{% endif %}", "Write `refund | bool`"),
        ("{{ price | int }}", "not a whole number"),
        ("{{ code | bool }}", "neither true nor false"),
        ("Status: {{ blank }}", "is empty"),
        ("a {{ [code, amount] }}", "| join"),
        ("${code}", "Write `{{ code }}`"),
    ];
    let with = |value: &str| {
        let space = suite(
            &agent,
            &format!(
                "scenarios: [{{id: a, each: t.csv, goal: small b false 404, expect: [contains: {}]}}]",
                json!(value)
            ),
        );
        space.write("t.csv", "amount,refund,code,price,blank\n90,FALSE,404,12.99,\n");
        space.run("s.yaml")
    };
    for (value, why) in misread {
        assert_eq!(with(value).says(&[why]).total("unrunnable"), 1, "{value}");
    }
    let sound = "{{ 'big' if amount | int > 500 else 'small' }} {{ 'a' if refund | bool else 'b' }} {{ refund | bool }} {{ code if code == '404' }}{{ blank if blank }}";
    with(sound).passes(1);
}

#[test]
fn a_name_that_nothing_reads_and_that_hides_a_default_is_a_slip() {
    let agent = Server::echo();
    let run = |item: &str| {
        let defaults = "defaults: {vars: {user: guest, users: 2}, goal: '{{ user }}', expect: [regex: .]}";
        suite(&agent, &format!("{defaults}\nscenarios: [{{id: a, {item}}}]")).run("s.yaml")
    };
    for item in
        ["vars: {usr: ada}", "each: [{User: ada}]", "each: [{status: a}], title: \"{{ stauts | default('b') }}\""]
    {
        assert_eq!(run(item).says(&["nothing reads"]).total("unrunnable"), 1, "{item}");
    }
    for item in ["vars: {users: 3}", "each: [{user: ada, usr: 1}]", "vars: {user2: bob}"] {
        run(item).passes(1);
    }
    run("each: [{expected_tool: refund, note: a}]").passes(1).says(&["no template reads the column `expected_tool`,"]);
}

#[test]
fn no_row_goes_missing_unseen() {
    let agent = Server::echo();
    let book = |second: &[&str]| {
        let mut book = rust_xlsxwriter::Workbook::new();
        book.add_worksheet().write_row_matrix(0, 0, [["word", "n"], ["a", "1"]]).unwrap();
        book.add_worksheet().write_row(0, 0, second.to_vec()).unwrap();
        book.save_to_buffer().unwrap()
    };
    let space = suite(&agent, &each("t.xlsx"));
    space.write("t.xlsx", book(&["Some notes"])).run("s.yaml").passes(1);
    for second in [["word", "m"], ["b", "2"]] {
        space.write("t.xlsx", book(&second)).rook("run s.yaml").refuses(&["could each be the table"]);
    }
    let space = suite(&agent, &each("t.csv"));
    space.write("t.csv", "word,n\n\"a,1\nb,2\n\"c\",3\n").rook("run s.yaml").refuses(&["line 2", "takes in the rows"]);
    space.write("t.csv", "word,n\n\"a\r\n\"\"b\"\"\",1\n").run("s.yaml").passes(1);
}

#[test]
fn a_failing_row_that_was_edited_is_named_by_failed_and_by_the_gate() {
    let agent = Server::agent(|request| request.message().replace("bad", ""));
    let space = suite(&agent, &each("t.csv"));
    space.write("t.csv", "word,n\na,1\nbad,1\n").run("s.yaml --name main");
    space.write("t.csv", "word,n\na,1\nbad,2\n").rook("run --failed main").refuses(&["have another id now"]);
    space.rook("run s.yaml --baseline main --fail-on regression").exits(2).says(&["no failure in a baseline"]);
}

#[test]
fn a_cell_may_hold_several_tags_and_a_map_may_be_merged() {
    let agent = Server::echo();
    let scenarios = "x-base: &base {goal: go, expect: [contains: go], id: z}
scenarios: [{<<: *base, id: a, each: [{id: 1, t: 'smoke, slow'}, {id: 2, t: slow}], tags: ['{{ t }}']}]";
    let space = suite(&agent, scenarios);
    assert_eq!(planned(&space, "s.yaml --tag smoke"), ["a-1"]);
    space.rook("run --only a s.yaml").refuses(&["Put the suite before --only"]);
}

#[test]
fn a_stray_quote_is_found_after_many_cells_that_span_lines() {
    let space = Space::shell("true", "");
    let sound = "\"say \"\"a\"\"\nplease\",a\n".repeat(150);
    space.write("t.csv", format!("goal,contains\n{sound}\"stray,b\n\"next\",c\n"));
    space.rook("scenarios import t.csv").refuses(&["a quote opens on line 302"]);
}
