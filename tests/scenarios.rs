//! The commands that manage scenarios, and files as people really save them.

use crate::support::*;

#[test]
fn an_import_keeps_a_number_as_typed_and_tells_of_an_edited_row() {
    let space = Space::shell("true", "");
    space.write("t.jsonl", r#"{"goal": "a", "contains": 2.50}"#).rook("scenarios import t.jsonl").ok();
    assert_eq!(
        space.yaml(&format!("{AGENT}/scenarios/SC-001.yaml"))["acceptance_criteria"][0]["params"]["value"],
        "2.50"
    );
    space
        .write("t.jsonl", r#"{"goal": "a", "contains": 3}"#)
        .rook("scenarios import t.jsonl")
        .ok()
        .says(&["the same goal"]);
}

#[test]
fn excluding_keeps_comments_and_key_order() {
    let space = Space::shell("echo $1", "");
    let path = format!("{AGENT}/scenarios/S1.yaml");
    let written = "# why\r\ngoal: a # inline\r\nexcluded: false # for now\r\nforbidden: [b]\r\n";
    let excluded = space.echoes(2).scenario("S1", written).rook("scenarios exclude S1 S9 --json").ok().json;
    assert_eq!(
        (&excluded["changed"], &excluded["unknown"], space.read(&path)),
        (&json!(["S1"]), &json!(["S9"]), written.replace("false", "true"))
    );
    space.run("").passes(1);
    space.sh("rook scenarios include S1; rook scenarios delete S2; rook scenarios show S1").says(&["# inline"]);
    assert_eq!((space.read(&path).as_str(), &space.rook("scenarios --json").json["total"]), (written, &json!(1)));
}

#[test]
fn check_warns_of_scenarios_that_do_not_test_what_they_say() {
    let space = Space::shell("echo $1", "");
    space
        .scenario("S1", &checking("a", "{statement: It must not say sorry., check: contains, params: {value: sorry}}"));
    space.scenario("S2", "goal: a\nforbidden: [Any mention of a competitor]\ncalls: [{tool: pay}]");
    space
        .write(&format!("{AGENT}/features/F-1.yaml"), "name: f")
        .scenario("S3", "goal: a\nforbidden: [b]\nfeature_id: F-1\nfeature_revision_id: sha256:0");
    space.rook("scenarios check").refuses(&["negate: true", "cannot observe", "stale", "2 warnings"]);
    space.scenario("S4", "goal: a").rook("scenarios check --json").refuses(&["S4.yaml", "nothing in it can fail"]);
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn tables_import_alike_however_they_were_saved() {
    let mut book = rust_xlsxwriter::Workbook::new();
    let sheet = book.add_worksheet();
    sheet
        .write(0, 0, "My tests")
        .unwrap()
        .write_row(2, 1, ["ID", "Goal", "Contains"])
        .unwrap()
        .write_row(3, 1, ["007", "two\nlines, é"])
        .unwrap()
        .write(3, 3, 42)
        .unwrap();
    let files = [
        ("a.csv", b"id,goal,contains\n007,\"two\nlines, \xc3\xa9\",42\n".to_vec()),
        ("b.csv", "\u{feff}id,goal,contains\r\n007,\"two\r\nlines, é\",42\r\n".into()),
        ("c.csv", "My tests;;\n\n ID ;Goal;CONTAINS\n007;\"two\nlines, é\";42\n;;\n".into()),
        ("d.txt", utf16("id\tgoal\tcontains\r\n007\t\"two\nlines, é\"\t42\r\n")),
        ("e.jsonl", "\u{feff}{\"id\": \"007\", \"Goal\": \"two\\nlines, é\", \"contains\": 42}\r\n\r\n".into()),
        ("f.xlsx", book.save_to_buffer().unwrap()),
    ];
    for (name, bytes) in files {
        let space = Space::shell("true", "");
        assert_eq!(
            space.write(name, bytes).rook(&format!("scenarios import {name} --json")).ok().json["changed"],
            json!(["007"]),
            "{name}"
        );
        let criteria = json!([{"check": "contains", "params": {"value": "42"}}]);
        assert_eq!(
            space.yaml(&format!("{AGENT}/scenarios/007.yaml")),
            json!({"local_id": "007", "goal": "two\nlines, é", "acceptance_criteria": criteria, "origin": "authored"})
        );
        assert_eq!(space.rook(&format!("scenarios import {name} --json")).json["unchanged"], 1);
    }
}

#[test]
fn a_doubtful_table_imports_nothing_and_says_why() {
    let tables: [(&[u8], _); 6] = [
        (b"goal,contains\nfine,a\nno check,\n", "t.csv:3"),
        (b"id,goal,contains\nA,x,x\nA,y,y\n", "used twice"),
        (b"goal,contains,forbiden\nx,x,y\n", "`forbidden`"),
        (b"goal,contains\n\"open,x\nb,b\n", "never closed"),
        (b"goal,contains\ncaf\xe9,x\n", "UTF-8"),
        (b"id,goal,contains\nS1,other,x\n", "--force"),
    ];
    for (table, cause) in tables {
        let space = Space::shell("true", "");
        space.echoes(1).write("t.csv", table).rook("scenarios import t.csv").refuses(&[cause]);
        assert_eq!(files_below(&space.root.join(AGENT).join("scenarios")).len(), 1);
    }
}

#[test]
fn yaml_files_read_alike_however_they_were_saved() {
    let savers: [fn(&str) -> Vec<u8>; 3] =
        [utf16, |text| format!("\u{feff}{text}").into(), |text| format!("---\n{text}").replace('\n', "\r\n").into()];
    for save in savers {
        let space = Space::empty();
        space.write(&format!("{AGENT}/profiles/p.yml"), save("invoke:\n  argv: [echo, '{{goal}}']\nverified: true\n"));
        space.write(&format!("{AGENT}/scenarios/S1.YML"), save("goal: |\n  café\n  two\nacceptance_criteria:\n  - check: equals\n    params: {value: \"café\\ntwo\"}\n"));
        space.run("").passes(1);
    }
    let doubtful = [
        ("goal: a\nforbidden:\n\t- b\n", "tabs", 1),
        ("```yaml\ngoal: a\n```\n", "Markdown", 1),
        ("goal:\u{a0}a\nforbidden: [b]\n", "no-break", 1),
        ("goal: a\ntimeout_seconds: 30s\n", "no quotes or unit", 1),
        ("goal: Where is order #12?\nforbidden: [b]\n", "as a comment", 0),
    ];
    for (text, cause, status) in doubtful {
        Space::shell("true", "").scenario("S1", text).rook("run").exits(status).says(&["S1.yaml:", cause]);
    }
    assert_eq!(
        Space::shell("true", "")
            .scenario("S1", "goal: >-\n  Order #12\nforbidden: [b] #c\n")
            .rook("scenarios check")
            .err,
        ""
    );
}

#[test]
fn a_forced_import_leaves_a_scenario_excluded() {
    let space = Space::shell("true", "");
    space.echoes(1).write("t.csv", "id,goal,contains\nS1,other,x\n");
    space.sh("rook scenarios exclude S1; rook scenarios import t.csv --force").ok();
    let file = space.yaml(&format!("{AGENT}/scenarios/S1.yaml"));
    assert_eq!((&file["goal"], &file["excluded"]), (&json!("other"), &json!(true)));
}

#[test]
fn a_sheet_s_cells_arrive_as_they_are_shown_and_a_merged_cell_is_in_each_row() {
    use rust_xlsxwriter::{Format, Workbook};
    let mut book = Workbook::new();
    let sheet = book.add_worksheet();
    sheet.write_row(0, 0, ["id", "goal", "contains"]).unwrap();
    for row in 1..=6 {
        sheet.write_row(row, 0, [format!("S{row}"), "go".into()]).unwrap();
    }
    for (row, (number, format)) in
        (1..).zip([(19.0 / 48.0, "h:mm"), (0.15, "0%"), (2134.0, "00000"), (1234.5, "$#,##0.00")])
    {
        sheet.write_with_format(row, 2, number, &Format::new().set_num_format(format)).unwrap();
    }
    sheet.merge_range(5, 2, 6, 2, "shipped", &Format::new()).unwrap();
    let space = Space::shell("true", "");
    space.write("t.xlsx", book.save_to_buffer().unwrap()).rook("scenarios import t.xlsx").ok();
    for (n, shown) in (1..).zip(["9:30", "15%", "02134", "$1,234.50", "shipped", "shipped"]) {
        assert_eq!(
            space.yaml(&format!("{AGENT}/scenarios/S{n}.yaml"))["acceptance_criteria"][0]["params"]["value"],
            shown
        );
    }
}

#[test]
fn a_cell_that_would_be_misread_is_named() {
    let space = Space::shell("true", "");
    space
        .write("t.csv", "goal, forbidden\nHello, \"refund\"\n")
        .rook("scenarios import t.csv")
        .refuses(&["line 2", "space before"]);
    space.write("t.csv", "goal,forbidden\nHello,\" \"\"refund\"\"\"\n").rook("scenarios import t.csv").ok();
    for row in [r#"{"goal": [{"role": "user"}], "contains": "a"}"#, r#"{"goal": "go", "equals": [1, 2]}"#] {
        space.write("t.jsonl", row).rook("scenarios import t.jsonl").refuses(&["is a list"]);
    }
}

#[test]
fn an_application_s_env_file_is_read() {
    let agent = Server::echo();
    let space = Space::calling(&agent, "invoke: {body: {values: ['${A}', '${B}', '${C}', '${D}', '${E}', '${F}']}}");
    let file = "A=My App's # name\nB=\"C:\\tools\\bin\"\nexport C={\"a\":1}\nD=\"one\ntwo \\\"x\\\"\"\nG=7\nE=${G}8\nF='$x y'\n";
    space.write("app.env", file).echoes(1).run("--env-file app.env");
    assert_eq!(
        agent.requests()[0].json()["values"],
        json!(["My App's", r"C:\tools\bin", r#"{"a":1}"#, "one\ntwo \"x\"", "78", "$x y"])
    );
    space.write("app.env", "A=O'Brien\nB=b\nC=D'Arcy\nD={\"a\": \"b #c\"}\nE=Hi ${B}\nF=f\n").run("--env-file app.env");
    assert_eq!(
        agent.requests()[1].json()["values"],
        json!(["O'Brien", "b", "D'Arcy", r#"{"a": "b #c"}"#, "Hi b", "f"])
    );
    space.write("app.env", "A=My App\nno name\n").rook("run --env-file app.env").refuses(&["app.env:2"]);
}
