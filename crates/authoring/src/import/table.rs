//! Rows with an input and an expected answer: DeepEval's goldens, OpenAI's evals, Inspect's samples and plain tables.

use std::collections::HashSet;

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::answers;
use super::draft::{Carried, Draft, Item, Request, literal};
use crate::import::draft::Remarking;
use rook_core::observe::evidence::Call;
use rook_core::spec::scenario::ScenarioId;
use rook_core::spec::scenario::parse::looks_like_a_test;
use rook_core::yaml::Node;
use rook_core::{Problem, Result, json, text};

/// Each role that a column can have, with its usual names. Of those for `goal`, the first that is there is taken.
#[rustfmt::skip]
const ROLES: [(&str, &[&str]); 12] = [
    ("goal", &["goal", "input", "question", "prompt", "query", "user_input", "message", "user_message", "utterance", "instruction", "messages"]),
    ("expected", &[
        "expected", "expected_output", "expected_answer", "expected_response", "expected_result", "answer", "answers",
        "ideal", "target", "ground_truth", "ground_truths", "correct_answer",
    ]),
    ("reference", &["reference", "reference_answer", "best_answer"]),
    ("contains", &["contains"]),
    ("equals", &["equals"]),
    ("regex", &["regex"]),
    ("criterion", &["criterion", "criteria", "rubric"]),
    ("forbidden", &["forbidden"]),
    ("tools", &["expected_tools"]),
    ("id", &["id"]),
    ("title", &["title", "name", "description"]),
    ("tags", &["tags"]),
];
/// These record an earlier run, or help to make the test.
const RECORDS: [&str; 8] = [
    "actual_output",
    "retrieval_context",
    "tools_called",
    "source_file",
    "comments",
    "additional_metadata",
    "incorrect_answers",
    "best_incorrect_answer",
];
/// A row that has one of these needs more than a message.
const NOT_CARRIED: [&str; 6] = ["choices", "files", "setup", "sandbox", "scenario", "expected_outcome"];

/// A column, and what it is read as.
struct Column {
    name: String,
    /// `var` for one that is only data.
    role: &'static str,
}

/// Whether a column of this name is read as a check.
pub(super) fn names_a_check(name: &str) -> bool {
    let name = plain(name);
    check_names().any(|usual| usual == name)
}

fn check_names() -> impl Iterator<Item = &'static str> {
    ROLES[1..9].iter().flat_map(|(_, usual)| usual.iter().copied())
}

fn plain(name: &str) -> String {
    text::name_words(name).join("_")
}

/// Refuses a `--map` whose role or column is unknown, and gives each column's role in it.
fn mapped(names: &[String], map: &[(String, String)]) -> Result<Vec<Column>> {
    let one = |(role, column): &(String, String)| {
        let roles = ROLES.iter().map(|(role, _)| *role).chain(["var"]);
        let Some(role) = roles.clone().find(|known| known == role) else {
            let problem = Problem::new(format!("`{role}` is not a role for a column"));
            return Err(problem.remedy(format!("The roles are {}.", roles.collect::<Vec<_>>().join(", "))).at("--map"));
        };
        let alike = || names.iter().find(|name| name.eq_ignore_ascii_case(column.trim()));
        let name = names.iter().find(|name| *name == column).or_else(alike).ok_or_else(|| {
            let problem = Problem::new(format!("there is no column `{column}`"));
            problem.remedy(format!("The columns are {}.", names.join(", "))).at("--map")
        })?;
        Ok(Column { name: name.clone(), role })
    };
    map.iter().map(one).collect()
}

fn find_goal(names: &[String], mapped: &[Column]) -> Result<String> {
    let mut asked = mapped.iter().filter(|column| column.role == "goal");
    if let Some(column) = asked.next() {
        let twice = Problem::new("two columns are mapped to `goal`").remedy("Keep one.").at("--map");
        return asked.next().map_or(Ok(column.name.clone()), |_| Err(twice));
    }
    let free: Vec<_> = names.iter().filter(|name| mapped.iter().all(|column| column.name != **name)).collect();
    let usual = ROLES[0].1.iter().find_map(|usual| free.iter().find(|name| plain(name) == *usual));
    usual.or(free.first().filter(|_| names.len() == 1)).map(|name| (*name).clone()).ok_or_else(|| {
        Problem::new(format!(
            "none of the columns is named as a message to send: {}",
            text::clip(&names.join(", "), 300)
        ))
        .remedy("Say which it is with --map goal=COLUMN.")
    })
}

/// The var that is sent, for tests that have no prompt.
pub(super) fn goal_column(names: &[String], map: &[(String, String)], draft: &mut Draft) -> Result<String> {
    let mapped = mapped(names, map)?;
    if mapped.iter().any(|column| column.role != "goal") {
        return Err(Problem::new("these tests name their own checks").remedy("Map only `goal`.").at("--map"));
    }
    let goal = find_goal(names, &mapped)?;
    draft.note(format!("`{goal}` is sent as the message"));
    Ok(goal)
}

pub(super) fn read(request: &Request, doc: &Node, draft: &mut Draft) -> Result<()> {
    let wrapped = ["goldens", "samples", "data", "examples", "rows"].into_iter().find_map(|key| doc.get(key));
    let rows = wrapped.filter(|rows| rows.is_list()).unwrap_or(doc).items();
    if let Some(other) = rows.iter().find(|row| !row.is_map()) {
        return Err(other
            .place
            .refuse("this is not a row with named columns")
            .remedy("docs/import.md lists the formats."));
    }
    if doc.get("scenarios").is_some() {
        return Err(Problem::new(format!("{} is a suite already", request.file)).remedy("Give it to `rook run`."));
    }
    let names: IndexSet<_> = rows.iter().flat_map(Node::entries).map(|(name, _)| name.clone()).collect();
    let columns = if rows.is_empty() { Vec::new() } else { columns(&Vec::from_iter(names), request.map, rows)? };
    let has_own_columns = request.scripts_folder.is_some()
        && request.map.is_empty()
        && columns.iter().any(|column| column.role == "goal" && plain(&column.name) == "goal");
    if has_own_columns {
        return read_own_columns(rows, columns, draft);
    }
    for column in &columns {
        draft.note(describe(column));
    }
    draft.items.extend((1..).zip(rows).map(|(number, row)| item(number, row, &columns)));
    Ok(())
}

/// A table with a `goal` column was written for rook, so a row that cannot run is a mistake, and refuses the import.
fn read_own_columns(rows: &[Node], mut columns: Vec<Column>, draft: &mut Draft) -> Result<()> {
    const MOST_ERRORS: usize = 100;
    draft.ignored_columns = columns.extract_if(.., |column| column.role == "var").map(|column| column.name).collect();
    let mut ids = HashSet::new();
    let mut problems = Vec::new();
    for (number, row) in (1..).zip(rows) {
        if problems.len() >= MOST_ERRORS {
            problems.push(row.place.refuse(format!("rows from here on were not checked, after {MOST_ERRORS} errors")));
            break;
        }
        let mut item = item(number, row, &columns);
        item.set("origin", "authored");
        let is_a_list = |column: &&Column| {
            ["goal", "equals", "regex"].contains(&column.role)
                && row.items_at(&column.name).iter().any(|own| own.is_map() || row.items_at(&column.name).len() > 1)
        };
        if let Some(column) = columns.iter().find(is_a_list) {
            problems.push(row.place.refuse(format!("`{}` is a list, and must be one text", column.name)));
        } else if !ids.insert(item.id.to_lowercase()) {
            problems
                .push(row.place.refuse(format!("the id {} is used twice", item.id)).remedy("Give each row its own."));
        } else if let Err(problem) = ScenarioId::try_from(item.id.clone()) {
            problems.push(Problem { remedy: problem.remedy, ..row.place.refuse(problem.message) });
        }
        problems.extend(item.losses.iter().map(|loss| Problem::new(loss.to_string())));
        draft.items.push(item);
    }
    Problem::all(problems)
}

fn columns(names: &[String], map: &[(String, String)], rows: &[Node]) -> Result<Vec<Column>> {
    let mut columns = mapped(names, map)?;
    let goal = find_goal(names, &columns)?;
    for name in names {
        let is_taken = |role: &str| ["id", "title"].contains(&role) && columns.iter().any(|own| own.role == role);
        let usual = ROLES[1..].iter().find(|(role, usual)| usual.contains(&plain(name).as_str()) && !is_taken(role));
        let role = if *name == goal { "goal" } else { usual.map_or("var", |(role, _)| role) };
        if columns.iter().any(|column| column.name == *name) {
            continue;
        }
        let has = |other: &str| names.iter().any(|name| plain(name).starts_with(other));
        // `answer` is then what some system once said.
        let is_outranked = ["ground_truth", "reference", "expected_answer", "expected_output"].into_iter().any(has);
        if (plain(name) == "answer" && is_outranked) || (plain(name) == "correct_answers" && has("best_answer")) {
            columns.push(Column { name: name.clone(), role: "var" });
            continue;
        }
        let is_known = RECORDS.contains(&plain(name).as_str()) || NOT_CARRIED.contains(&plain(name).as_str());
        let meant = check_names().find(|usual| text::is_near_miss(&plain(name), usual));
        let is_wanted = ["expect", "assert", "should_", "not_"].iter().any(|start| plain(name).starts_with(start))
            || (looks_like_a_test(name) && plain(name).contains("must"));
        if role == "var"
            && !is_known
            && (meant.is_some() || is_wanted)
            && rows.iter().any(|row| cell(row, name).is_some())
        {
            let problem = Problem::new(format!("the column `{name}` looks like a test, and its kind is not known"));
            let rename = meant.map(|meant| format!("The nearest is `{meant}`. ")).unwrap_or_default();
            let name = shlex::try_quote(name).unwrap_or_default();
            return Err(problem.remedy(format!(
                "{rename}Say how to read it, as in --map contains={name}, or with --map var={name} that it is only data."
            )));
        }
        columns.push(Column { name: name.clone(), role });
    }
    for column in columns.iter_mut().filter(|column| column.role == "expected") {
        let mut answers = rows.iter().filter_map(|row| cell(row, &column.name)).flat_map(accepted);
        if !answers.all(|answer| answers::is_short(&answer)) {
            column.role = "reference";
        }
    }
    Ok(columns)
}

fn describe(Column { name, role }: &Column) -> String {
    let reading = match *role {
        "goal" => "is sent as the message",
        "expected" => "is a short answer that the reply must hold; --map equals= or reference= reads it otherwise",
        "reference" => "is an answer that a judge compares the reply with; --map contains= reads it otherwise",
        "criterion" => "is a statement for the judge",
        "tools" => "lists tools that must be called",
        "var" => "is only data: it is kept under `vars`, and is neither sent nor tested",
        other => return format!("the column `{name}` is read as `{other}`"),
    };
    format!("the column `{name}` {reading}")
}

fn cell<'a>(row: &'a Node, name: &str) -> Option<&'a Node> {
    row.get(name).filter(|cell| !json::is_blank(&cell.value()))
}

/// A cell's one text, or those of its list.
fn texts(cell: &Node) -> Vec<String> {
    let text =
        |item: &Node| item.text().map_or_else(|| item.value().to_string(), |text| text.trim().replace("\r\n", "\n"));
    cell.items().iter().map(text).filter(|text| !text.is_empty()).collect()
}

/// The answers of which one is enough. A CSV file holds a list as JSON or as Python prints it, and SQuAD under `text`.
fn accepted(cell: &Node) -> Vec<String> {
    let as_a_list = |text: &str| Node::parse("", text, &cell.place).ok().filter(|list| list.is_list());
    let written = cell.text().map(str::trim).filter(|text| text.starts_with("['") || text.starts_with("[\""));
    texts(written.and_then(as_a_list).as_ref().or(cell.get("text")).unwrap_or(cell))
}

/// A cell's texts, where a text of several lines holds one a line.
fn lines(cell: &Node, separators: &[char]) -> Vec<String> {
    let whole = texts(cell);
    if cell.is_list() {
        return whole;
    }
    let parts = whole.iter().flat_map(|text| text.split(separators)).map(str::trim);
    parts.filter(|part| !part.is_empty()).map(str::to_owned).collect()
}

fn item(number: usize, row: &Node, columns: &[Column]) -> Item {
    let mut item = Item::new(format!("test-{number}"));
    item.place = Some(row.place.clone());
    let mut checks = Vec::new();
    let mut lists = Vec::new();
    for Column { name, role } in columns {
        let is_an_empty_list =
            |cell: &Node| cell.value() == json!([]) || cell.text().is_some_and(|text| text.trim() == "[]");
        if *role == "tools" && row.get(name).is_some_and(is_an_empty_list) {
            checks.extend(answers::calling_only(&[]));
        }
        let Some(cell) = cell(row, name) else { continue };
        let each = |check: &str, texts: Vec<String>| -> Vec<Value> {
            texts.iter().map(|text| json!({check: literal(text)})).collect()
        };
        let one_of = |check: &str| match <[Value; 1]>::try_from(each(check, texts(cell))) {
            Ok([only]) => only,
            Err(several) => json!({"any_of": several}),
        };
        match *role {
            "goal" => item.keep(message(cell)).into_iter().for_each(|goal| item.set("goal", literal(&goal))),
            "expected" => checks.push(answers::holding(&accepted(cell))),
            "reference" => checks.push(answers::agreeing_with(&accepted(cell).join("\n\nOr else:\n\n"))),
            "equals" | "regex" => checks.push(one_of(role)),
            "contains" => checks.extend(each("contains", lines(cell, &['\n']))),
            "criterion" => checks.extend(each("judge", lines(cell, &['\n']))),
            "tools" => checks.extend(item.keep(tools(cell)).map(|calls| answers::calling(&calls)).unwrap_or_default()),
            "forbidden" => lists.push((role, lines(cell, &['\n', '|']))),
            "tags" => lists.push((role, lines(cell, &['\n', ',', ';', '|']))),
            "id" => (item.id, item.is_named) = (texts(cell).concat(), true),
            "title" => item.title = texts(cell).join(", "),
            _ if NOT_CARRIED.contains(&plain(name).as_str()) => {
                item.losses.push(row.place.loss(format!("the row has `{name}`, which is not carried over")));
            }
            _ => _ = item.vars.insert(name.clone(), cell.value()),
        }
    }
    let has_a_test = !checks.is_empty() || lists.iter().any(|(role, _)| **role == "forbidden");
    item.set("expect", checks);
    for (key, texts) in lists {
        let mut all = item.keys.get(*key).and_then(Value::as_array).cloned().unwrap_or_default();
        all.extend(texts.iter().map(|text| json!(literal(text))));
        item.set(key, all);
    }
    if item.losses.is_empty() && !item.keys.contains_key("goal") {
        item.losses.push(row.place.loss("the row has no message to send"));
    } else if !has_a_test {
        item.losses.push(row.place.loss("the row expects nothing, so it could not fail"));
    }
    item
}

/// A profile sends one text, so a system message and examples stand before the question in it.
fn message(cell: &Node) -> Carried<String> {
    let not_text = || cell.place.loss("the input is neither a text nor a list of messages that are all text");
    let Some((last, earlier)) = cell.items().split_last().filter(|_| cell.is_list()) else {
        return cell.text().map(|text| text.trim().replace("\r\n", "\n")).ok_or_else(not_text);
    };
    if last.text_at("role") == Some("assistant") {
        return Err(cell.place.loss("the messages end with the assistant's, which would give the agent its answer"));
    }
    let content = |message: &Node| message.get("content").and_then(answers::text_of).ok_or_else(not_text);
    let mut parts = Vec::new();
    for message in earlier {
        parts.push(match message.text_at("name").or(message.text_at("role")).unwrap_or_default() {
            "system" | "developer" => content(message)?,
            role => format!("{role}: {}", content(message)?),
        });
    }
    parts.push(content(last)?);
    Ok(parts.join("\n\n"))
}

/// A list of names, or of `{name, input_parameters}`, which a CSV file holds as JSON.
fn tools(cell: &Node) -> Carried<Vec<(String, Value)>> {
    let listed = match cell.text() {
        Some(text) if text.trim_start().starts_with(['[', '{']) => {
            json::parse(text).map_err(|why| cell.place.loss(format!("the list of tools {why}")))?
        }
        Some(_) => json!(lines(cell, &['\n', ',', ';', '|'])),
        None => cell.value(),
    };
    let call = |tool: &Value| match tool.as_str() {
        Some(name) => Some((name.to_owned(), Value::Null)),
        None => Call::of(tool).map(|call| (call.name, call.arguments)),
    };
    json::items(&listed).iter().map(|tool| call(tool).ok_or_else(|| cell.place.loss("a tool has no name"))).collect()
}
