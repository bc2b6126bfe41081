//! A scenario as it is written to a file, or as an item of a suite.

use rook_core::grade::check::{CallExpectation, CriterionFile};
use rook_core::json;
use rook_core::spec::scenario::ScenarioFile;
use serde_json::{Map, Value, json};

/// Its long form, but for the answers to pauses, which only `turns` can say.
pub fn written(file: &ScenarioFile) -> Value {
    let Value::Object(mut keys) = json!(file) else { return Value::Null };
    keys.shift_remove("expanded");
    if file.answers_pauses() {
        let turn =
            |(number, said): (usize, &String)| match file.expanded.decisions.iter().find(|own| own.turn == number) {
                Some(own) => json!({if own.approves { "approve" } else { "reject" }: own.tool}),
                None => json!({"say": said}),
            };
        keys.retain(|key, _| key != "goal" && key != "setup_messages");
        keys.insert("turns".into(), (1..).zip(file.setup_messages.iter().chain([&file.goal])).map(turn).collect());
    }
    keys.into()
}

/// With its checks under `expect`.
pub fn of(id: &str, mut file: ScenarioFile) -> Value {
    let calls = std::mem::take(&mut file.calls).into_iter().map(of_a_call);
    let expect: Vec<_> =
        calls.chain(std::mem::take(&mut file.acceptance_criteria).into_iter().map(of_a_criterion)).collect();
    let mut keys = Map::from_iter([("id".to_owned(), id.into())]);
    keys.extend(written(&file).as_object().cloned().unwrap_or_default());
    keys.extend((!expect.is_empty()).then(|| ("expect".to_owned(), expect.into())));
    let mut item = keys.into();
    json::change_strings(&mut item, &|text| *text = as_a_template(text));
    item
}

fn of_a_call(mut call: CallExpectation) -> Value {
    let name = if call.expect.take().as_deref() == Some("not_called") { "not_called" } else { "called" };
    json!({name: shortest(json!(call), "tool")})
}

fn of_a_criterion(own: CriterionFile) -> Value {
    let check = own.check.as_deref().filter(|check| *check != "llm_judge");
    let mut params = json!(own.params);
    if check.is_none() {
        params["statement"] = own.statement.as_str().into();
    }
    let main = ["statement", "value", "pattern", "tool", "tools"].into_iter().find(|key| params.get(key).is_some());
    let name = format!("{}{}", if own.is_negated() { "not_" } else { "" }, check.unwrap_or("judge"));
    let mut item = json!({name: shortest(params, main.unwrap_or_default())});
    for (key, value) in [
        ("turn", json!(own.turn)),
        ("required", json!(own.required)),
        ("statement", json!(check.and(Some(&own.statement)))),
    ] {
        if !value.is_null() && value != "" {
            item[key] = value;
        }
    }
    item
}

fn shortest(mut params: Value, main: &str) -> Value {
    if params.as_object().is_some_and(|all| all.len() == 1 && all.contains_key(main)) {
        params[main].take()
    } else {
        params
    }
}

/// A suite's texts are templates, so what would open one is written to stand for itself.
fn as_a_template(text: &str) -> String {
    ["{{", "{%", "{#"]
        .into_iter()
        .fold(text.to_owned(), |text, opener| text.replace(opener, &format!("{{{{ '{opener}' }}}}")))
}
