//! The JSON Schemas that editors use. They are made from the types that read the files, and refuse what rook does.

use serde_json::{Map, Value, json};

use super::presets::PRESETS;
use super::profile::ProfileFile;
use super::scenario::ScenarioFile;
use super::scenario::expectation::{self, OPTIONS};
use super::suite::NOTES;
use crate::grade::check;

/// The kinds of file that have a schema.
pub const KINDS: [&str; 3] = ["scenario", "suite", "profile"];
/// Keys for people or for other tools.
const NOTE_KEYS: &str = "^([_$#/]|[xX][-_]|(description|comments?|notes?)$)";
const SCALARS: [&str; 3] = ["string", "number", "boolean"];

/// The schema for one of [`KINDS`].
pub fn of(kind: &str) -> Value {
    match kind {
        "scenario" => scenario(),
        "suite" => suite(),
        _ => profile(),
    }
}

fn profile() -> Value {
    let mut schema = ProfileFile::schema().clone();
    schema["properties"]["kind"]["enum"] = json!(["http", "command", "mcp", "script", "hooks", null]);
    schema["properties"]["preset"] = json!({"description": "A known kind of server. The other keys override or add to it.", "enum": PRESETS.map(|(name, _)| name)});
    schema["properties"]["url"] = json!({"description": "The server's address, for a preset.", "type": "string"});
    schema["properties"]["model"] =
        json!({"description": "The model, assistant or app that a preset asks for.", "type": SCALARS});
    close(&mut schema);
    let has = |key: &str| json!({"required": [key], "properties": {key: {"type": "object"}}});
    let mut own = has("invoke");
    own["properties"]["invoke"]["anyOf"] = one_of_keys(&["url", "argv", "server", "file"]);
    schema["anyOf"] = json!([own, has("hooks"), {"required": ["preset"]}]);
    schema["dependencies"] = json!({"url": ["preset"], "model": ["preset"]});
    schema["properties"]["invoke"]["properties"]["headers"]["additionalProperties"] =
        json!({"not": {"type": ["object", "array"]}});
    schema
}

fn scenario() -> Value {
    let mut schema = scenario_keys();
    let has_items =
        |key: &str| json!({"required": [key], "properties": {key: {"type": ["array", "object"], "minItems": 1}}});
    let tests = ["expect", "turns", "acceptance_criteria", "calls", "forbidden"].map(has_items);
    let has_a_goal = json!({"required": ["goal"], "properties": {"goal": {"type": SCALARS, "pattern": "\\S"}}});
    schema["allOf"] = json!([{"oneOf": [has_a_goal, has_items("turns")]}, {"anyOf": tests}]);
    schema["definitions"] = json!({"expectation": expectation_item()});
    schema
}

fn suite() -> Value {
    let mut item = scenario_keys();
    let mut expectation = expectation_item();
    allow_templates(&mut item);
    allow_templates(&mut expectation);
    item["properties"]["id"] =
        json!({"type": SCALARS, "description": "A row's id is this, a hyphen, and the row's key."});
    item["properties"]["each"] = json!({
        "description": "A table with a scenario for each row: a CSV, JSON Lines, JSON, xlsx or YAML file, or a list of maps.",
        "type": ["string", "array"], "items": {"type": "object"}, "minItems": 1,
    });
    item["properties"]["profiles"] = json!({
        "description": "Those of the suite's profiles that it is sent through. Without it, all of them.",
        "type": ["array", "string"], "items": {"type": SCALARS}, "minItems": 1,
    });
    item["not"] = json!({"required": ["goal", "turns"]});
    let mut profile = profile();
    for part in [&mut item, &mut profile] {
        part.as_object_mut().map(|keys| keys.shift_remove("$schema"));
    }
    let mut properties = json!({
        "profile": {"description": "A profile, or a stored profile's id. Without it, the active one is used.", "anyOf": [{"type": SCALARS}, {"$ref": "#/definitions/profile"}]},
        "profiles": {"description": "Several profiles by name, with a run for each.", "type": "object", "minProperties": 1, "additionalProperties": {"$ref": "#/definitions/profile"}},
        "defaults": {"description": "Keys for every scenario. Lists add up, and for the rest the scenario wins.", "anyOf": [{"type": "null"}, {"$ref": "#/definitions/scenario"}]},
        "scenarios": {"type": "array", "minItems": 1, "items": {"$ref": "#/definitions/scenario"}},
    });
    for note in NOTES {
        properties[note] = json!({});
    }
    let sends = json!({"type": "object", "anyOf": one_of_keys(&["goal", "turns"])});
    json!({
        "$schema": ScenarioFile::schema()["$schema"],
        "title": "rook suite",
        "description": "Many scenarios in one file, with their profile, defaults and data.",
        "type": "object",
        "required": ["scenarios"],
        "properties": properties,
        "patternProperties": {"^([_$.]|x-)": {}},
        "additionalProperties": false,
        "if": {"required": ["defaults"], "properties": {"defaults": sends}},
        "else": {"properties": {"scenarios": {"items": sends}}},
        "definitions": {"scenario": item, "expectation": expectation, "profile": profile},
        "not": {"required": ["profile", "profiles"]},
    })
}

/// A scenario's keys, none of them required.
fn scenario_keys() -> Value {
    let mut schema = ScenarioFile::schema().clone();
    let keys = &mut schema["properties"];
    let or_null = |names: Vec<&str>| names.into_iter().map(Value::from).chain([Value::Null]).collect();
    keys["acceptance_criteria"]["items"]["properties"]["check"]["enum"] = or_null(check::names());
    keys["calls"]["items"]["properties"]["expect"]["enum"] = or_null(vec!["called", "not_called", "called_with"]);
    keys["calls"]["items"]["required"] = json!(["tool"]);
    close(&mut schema);
    let item = json!({"$ref": "#/definitions/expectation"});
    let expect = json!({
        "description": "Checks, each a name with its main value or its params. `not_` before the name negates it.",
        "anyOf": [{"type": "array", "items": {"anyOf": [item, {"type": "array", "items": item}]}}, item],
    });
    let finder = json!({
        "type": "object", "minProperties": 1, "maxProperties": 1, "additionalProperties": false,
        "properties": {"regex": {"type": SCALARS}, "path": {"type": "string"}},
    });
    let capture = json!({
        "description": "Values to take from the reply, by name.",
        "type": "object", "minProperties": 1, "additionalProperties": finder,
    });
    let answer = json!({
        "description": "The tool that the agent has asked about, or `{tool, reason, arguments}`, or a list of them.",
        "type": ["string", "object", "array"], "required": ["tool"], "additionalProperties": false,
        "properties": {"tool": {"type": "string"}, "reason": {"type": SCALARS}, "arguments": {}},
    });
    schema["properties"]["turns"] = json!({
        "description": "The user's messages, each with what its reply must meet.",
        "type": "array", "minItems": 1,
        "items": {
            "type": ["object", "string", "number", "boolean"], "additionalProperties": false,
            "anyOf": one_of_keys(&["say", "approve", "reject"]),
            "properties": {"say": {"type": SCALARS}, "approve": answer, "reject": answer, "capture": capture, "expect": expect},
        },
    });
    schema["properties"]["expect"] = expect;
    schema
}

fn expectation_item() -> Value {
    let mut criterion = ScenarioFile::schema()["properties"]["acceptance_criteria"]["items"].clone();
    close(&mut criterion);
    let known = &criterion["properties"];
    let options: Map<_, _> = OPTIONS.iter().map(|key| ((*key).to_owned(), known[key].clone())).collect();
    let mut properties = options.clone();
    let mut names = Vec::new();
    for name in expectation::names() {
        let params =
            check::params_of(name).iter().map(|key| ((*key).to_owned(), known["params"]["properties"][key].clone()));
        let value = match name {
            "any_of" => json!({"type": "array", "minItems": 1, "items": {"$ref": "#/definitions/expectation"}}),
            _ => json!({
                "type": ["string", "number", "boolean", "array", "object"],
                "properties": params.chain(options.clone()).collect::<Map<_, _>>(),
                // The schema itself may stand here.
                "additionalProperties": name == "json_schema",
            }),
        };
        for key in [name.to_owned(), format!("not_{name}")] {
            names.push(json!({"required": [key]}));
            properties.insert(key, value.clone());
        }
    }
    json!({"type": "object", "properties": properties, "additionalProperties": false, "oneOf": names})
}

fn one_of_keys(keys: &[&str]) -> Value {
    keys.iter().map(|key| json!({"required": [key]})).collect()
}

/// Refuses unknown keys, and accepts what rook reads too: a bare number as text, and null for an optional key.
fn close(schema: &mut Value) {
    let required = schema.get("required").cloned().unwrap_or_default();
    if types_of(schema).contains(&"string".into()) && schema.get("enum").is_none() {
        allow(schema, &["number", "boolean"]);
    }
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        for (key, property) in properties {
            if !required.as_array().is_some_and(|required| required.contains(&key.as_str().into())) {
                allow(property, &["null"]);
            }
        }
        schema["patternProperties"] = json!({NOTE_KEYS: {}});
        schema["additionalProperties"] = false.into();
    }
    inner_schemas(schema).for_each(close);
}

/// Lets a template stand wherever a value can.
fn allow_templates(schema: &mut Value) {
    inner_schemas(schema).for_each(allow_templates);
    let types = types_of(schema);
    if !types.is_empty() && !types.contains(&"string".into()) && !types.contains(&"object".into()) {
        allow(schema, &["string"]);
        if !types.contains(&"array".into()) {
            schema["pattern"] = "\\{[{%]".into();
        }
    }
}

fn types_of(schema: &Value) -> Vec<Value> {
    schema.get("type").map(|types| crate::json::items(types).to_vec()).unwrap_or_default()
}

fn allow(schema: &mut Value, more: &[&str]) {
    let mut types = types_of(schema);
    if !types.is_empty() {
        types.extend(more.iter().map(|kind| Value::from(*kind)).filter(|kind| !types_of(schema).contains(kind)));
        schema["type"] = types.into();
    }
}

fn inner_schemas(schema: &mut Value) -> impl Iterator<Item = &mut Value> {
    schema.as_object_mut().into_iter().flatten().flat_map(|(keyword, inner)| match (keyword.as_str(), inner) {
        ("properties", Value::Object(named)) => named.values_mut().collect(),
        ("anyOf" | "oneOf", Value::Array(choices)) => choices.iter_mut().collect(),
        ("items" | "additionalProperties", inner @ Value::Object(_)) => vec![inner],
        _ => Vec::new(),
    })
}
