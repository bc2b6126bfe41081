//! Writes a draft as a suite: what scenarios share goes under `defaults`, and many that are alike go into a table.

use std::collections::{BTreeSet, HashSet};

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::draft::{Draft, Item, Remark, Request, literal, literally};
use rook_core::spec::scenario::{Row, ScenarioFile, ScenarioId};
use rook_core::spec::suite::Suite;
use rook_core::yaml::{self, Source};
use rook_core::{Result, jinja, json, text};

/// More scenarios of one shape than this become the rows of a table.
const MOST_WRITTEN_OUT: usize = 20;
/// The places in an item of `expect` whose text can come from a table's column.
const LIFTED: [&str; 9] = [
    "/contains",
    "/not_contains",
    "/contains/value",
    "/not_contains/value",
    "/equals",
    "/equals/value",
    "/judge",
    "/judge/statement",
    "/judge/reference",
];

/// A finished import.
pub struct Imported {
    /// What the file was read as.
    pub format: &'static str,
    pub suite: String,
    /// The name and content of each file that goes beside the suite.
    pub beside: Vec<(String, String)>,
    pub scenarios: usize,
    pub unrunnable: usize,
    pub profiles: Vec<String>,
    /// The ids that the file gave, and rook did not make.
    named: HashSet<String>,
    /// The rules that a run must be granted.
    pub grants: BTreeSet<String>,
    pub needs_judge: bool,
    pub remarks: Vec<Remark>,
    pub ignored_columns: Vec<String>,
    /// Where each scenario was written, if that is one place.
    pub places: Vec<Option<yaml::Place>>,
}

impl Imported {
    /// Its scenarios in the long form. It must have been asked for with a `scripts_folder`, so that it has no tables.
    pub fn scenario_files(&self) -> Result<Vec<ScenarioFile>> {
        let suite = Suite::parse(Source { path: "the imported suite".into(), text: self.suite.clone() })?;
        let expand = |item: &rook_core::spec::suite::Item| {
            let is_numbered = item.id.as_str().starts_with("test-") && !self.named.contains(item.id.as_str());
            let local_id = (!is_numbered).then(|| item.id.to_string());
            Ok(ScenarioFile { local_id, ..item.templated.expand(Row::default())?.file })
        };
        suite.items.iter().map(expand).collect()
    }
}

pub(super) fn write(request: &Request, format: &'static str, draft: Draft) -> Result<Imported> {
    let Draft { description, profiles, mut items, mut beside, mut remarks, ignored_columns } = draft;
    give_safe_ids(&mut items);
    remarks.extend(items.iter().flat_map(|item| item.losses.clone()));
    let scenarios = items.len();
    let named = items.iter().filter(|item| item.is_named).map(|item| item.id.clone()).collect();
    let places = items.iter().map(|item| item.place.clone()).collect();
    let runnable: Vec<_> = items.iter().filter(|item| item.losses.is_empty()).collect();
    let unrunnable = scenarios - runnable.len();
    let mut grants = BTreeSet::new();
    let mut needs_judge = false;
    for item in runnable {
        item.keys.iter().for_each(|(key, value)| find_needs(key, value, &mut grants, &mut needs_judge));
    }

    let shared_vars = take_shared_vars(&mut items);
    let mut written = match request.scripts_folder {
        Some(_) => items.iter().map(written_out).collect(),
        None => with_tables(request.stem, items, &shared_vars, &mut beside),
    };
    let mut defaults = if request.scripts_folder.is_some() { Map::new() } else { take_shared_keys(&mut written) };
    if !shared_vars.is_empty() {
        defaults.shift_insert(0, "vars".into(), literally(&shared_vars.into()));
    }

    let mut suite = format!("# Imported from {}.\n", text::one_line(request.file));
    let mut section = |key: &str, value: Value| suite += &format!("{}\n", yaml::to_string(&json!({key: value})));
    description.into_iter().for_each(|description| section("description", description.into()));
    match profiles.as_slice() {
        [] => {}
        [(_, only)] => section("profile", only.clone()),
        several => section("profiles", several.iter().cloned().collect()),
    }
    if !defaults.is_empty() {
        section("defaults", defaults.into());
    }
    suite += "scenarios:\n";
    suite += &written.iter().map(|item| yaml::to_string(&[item])).collect::<Vec<_>>().join("\n");
    Suite::parse(Source { path: format!("the suite for {}", request.file), text: suite.clone() })?;
    let profiles = profiles.into_iter().map(|(name, _)| name).collect();
    let remarks = remarks.into_iter().collect();
    Ok(Imported {
        format,
        suite,
        beside,
        scenarios,
        unrunnable,
        profiles,
        grants,
        needs_judge,
        remarks,
        ignored_columns,
        places,
        named,
    })
}

fn give_safe_ids(items: &mut [Item]) {
    let mut taken = HashSet::new();
    for (number, item) in (1..).zip(items) {
        if ScenarioId::try_from(item.id.clone()).is_err() {
            item.id = Some(text::slug(&item.id)).filter(|slug| !slug.is_empty()).unwrap_or("test".into());
        }
        while !taken.insert(item.id.to_lowercase()) {
            item.id = format!("{}-{number}", item.id);
        }
    }
}

fn find_needs(key: &str, value: &Value, grants: &mut BTreeSet<String>, needs_judge: &mut bool) {
    match (key.trim_start_matches("not_"), value) {
        ("judge", _) => *needs_judge = true,
        (_, Value::Array(items)) => items.iter().for_each(|item| find_needs(key, item, grants, needs_judge)),
        ("script" | "compose" | "transform", _) => {
            _ = grants.insert(format!("script({})", json::as_text(&value["file"])))
        }
        ("expect" | "turns" | "any_of", Value::Object(map)) => {
            map.iter().for_each(|(key, inner)| find_needs(key, inner, grants, needs_judge));
        }
        _ => {}
    }
}

fn written_out(item: &Item) -> Map<String, Value> {
    let mut keys = Map::from_iter([("id".to_owned(), json!(item.id))]);
    keys.extend((!item.title.is_empty()).then(|| ("title".into(), literal(&item.title).into())));
    keys.extend((!item.vars.is_empty()).then(|| ("vars".into(), literally(&item.vars.clone().into()))));
    keys.extend(item.keys.clone());
    if !item.losses.is_empty() {
        let reasons: Vec<_> = item.losses.iter().map(Remark::to_string).collect();
        keys.insert("executable".into(), false.into());
        keys.insert("skip_reason".into(), literal(&reasons.join("; ")).into());
    }
    keys
}

fn take_shared_vars(items: &mut [Item]) -> Map<String, Value> {
    let [first, rest @ ..] = &*items else { return Map::new() };
    let mut shared = first.vars.clone();
    shared.retain(|name, value| !rest.is_empty() && rest.iter().all(|item| item.vars.get(name) == Some(value)));
    items.iter_mut().for_each(|item| item.vars.retain(|name, _| !shared.contains_key(name)));
    shared
}

fn take_shared_keys(items: &mut [Map<String, Value>]) -> Map<String, Value> {
    let [first, rest @ ..] = &*items else { return Map::new() };
    if rest.is_empty() {
        return Map::new();
    }
    let mut shared = first.clone();
    shared.retain(|key, value| {
        ["goal", "compose", "transform", "repeat"].contains(&key.as_str())
            && rest.iter().all(|item| item.get(key) == Some(value))
    });
    let checks = |item: &Map<String, Value>| item.get("expect").and_then(Value::as_array).cloned().unwrap_or_default();
    let mut shared_checks = checks(first);
    shared_checks.retain(|check| rest.iter().all(|item| checks(item).contains(check)));
    for item in items {
        if let Some(Value::Array(own)) = item.get_mut("expect") {
            own.retain(|check| !shared_checks.contains(check));
        }
        item.retain(|key, value| !shared.contains_key(key) && *value != json!([]));
    }
    shared.extend((!shared_checks.is_empty()).then(|| ("expect".into(), shared_checks.into())));
    shared
}

/// The JSON pointers to the texts of `keys` that a column could hold.
fn liftable(keys: &Value) -> Vec<String> {
    let checks = 0..keys["expect"].as_array().map_or(0, Vec::len);
    let in_checks = checks.flat_map(|n| LIFTED.map(|inner| format!("/expect/{n}{inner}")));
    let is_plain_text = |at: &String| {
        keys.pointer(at).and_then(Value::as_str).is_some_and(|own| !jinja::is_template(own) && !own.trim().is_empty())
    };
    ["/goal".to_owned()].into_iter().chain(in_checks).filter(is_plain_text).collect()
}

/// What is left of an item without all that a table's row could hold.
fn shape(item: &Item) -> String {
    let mut keys = Value::from(written_out(&Item { id: String::new(), title: String::new(), ..item.clone() }));
    keys["vars"] = json!(item.vars.keys().collect::<BTreeSet<_>>());
    for at in liftable(&keys) {
        keys.pointer_mut(&at).map(Value::take);
    }
    keys.to_string()
}

fn with_tables(
    stem: &str,
    items: Vec<Item>,
    shared_vars: &Map<String, Value>,
    beside: &mut Vec<(String, String)>,
) -> Vec<Map<String, Value>> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for (position, item) in items.into_iter().enumerate() {
        groups.entry(shape(&item)).or_default().push((position, item));
    }
    let mut written = Vec::new();
    let mut tables = 0;
    for group in groups.into_values() {
        let (positions, group): (Vec<_>, Vec<_>) = group.into_iter().unzip();
        if group.len() <= MOST_WRITTEN_OUT || !can_be_keyed(&group, shared_vars) {
            written.extend(positions.into_iter().zip(group.iter().map(written_out)));
            continue;
        }
        tables += 1;
        let suffix = if tables == 1 { String::new() } else { tables.to_string() };
        let name = format!("{stem}-rows{suffix}.jsonl");
        let (item, rows) = table(format!("test{suffix}"), &name, &group, shared_vars);
        beside.push((name, rows));
        written.push((positions[0], item));
    }
    written.sort_by_key(|(position, _)| *position);
    written.into_iter().map(|(_, item)| item).collect()
}

fn own_key(vars: &Map<String, Value>) -> Option<&Value> {
    vars.iter().find(|(name, _)| name.eq_ignore_ascii_case("id")).map(|(_, key)| key)
}

/// A row's `id` cell names it, so a var of that name must be able to.
fn can_be_keyed(group: &[Item], shared_vars: &Map<String, Value>) -> bool {
    let mut seen = HashSet::new();
    let mut keys = group.iter().filter_map(|item| own_key(&item.vars));
    own_key(shared_vars).is_none() && keys.all(|key| seen.insert(json::as_text(key).trim().to_lowercase()))
}

/// The one item for `group`, and its rows.
fn table(id: String, file: &str, group: &[Item], shared_vars: &Map<String, Value>) -> (Map<String, Value>, String) {
    let each: Vec<_> = group.iter().map(|item| Value::from(item.keys.clone())).collect();
    let mut taken: HashSet<_> = group[0].vars.keys().chain(shared_vars.keys()).cloned().collect();
    let mut column = |stem: &str| {
        let mut names = (1..).map(|n| if n == 1 { stem.to_owned() } else { format!("{stem}_{n}") });
        names.find(|name| taken.insert(name.clone())).unwrap_or_default()
    };
    let title = group.iter().any(|item| !item.title.is_empty()).then(|| column("title"));
    let mut keys = Value::from(written_out(&Item { id, title: String::new(), vars: Map::new(), ..group[0].clone() }));
    let mut columns = Vec::new();
    for at in liftable(&keys).into_iter().filter(|at| each.iter().any(|own| own.pointer(at) != each[0].pointer(at))) {
        let name = column(if at == "/goal" { "message" } else { "expected" });
        keys.pointer_mut(&at).into_iter().for_each(|text| *text = format!("{{{{ {name} }}}}").into());
        columns.push((name, at));
    }
    let row = |(item, keys): (&Item, &Value)| {
        let key = item.id.strip_prefix("test-").unwrap_or(&item.id);
        let mut cells = Map::from_iter(own_key(&item.vars).is_none().then(|| ("id".to_owned(), key.into())));
        cells.extend(title.clone().map(|name| (name, json!(item.title))));
        cells.extend(item.vars.clone());
        cells.extend(columns.iter().map(|(name, at)| (name.clone(), json!(keys.pointer(at)))));
        format!("{}\n", Value::from(cells))
    };
    let rows = group.iter().zip(&each).map(row).collect();
    let mut item = keys.as_object().cloned().unwrap_or_default();
    item.shift_insert(1, "each".into(), file.into());
    if let Some(name) = title {
        item.shift_insert(2, "title".into(), format!("{{{{ {name} }}}}").into());
    }
    (item, rows)
}
