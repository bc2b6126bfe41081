//! Flaws of profiles that an earlier preset or `profile add` wrote. They still run, with a warning.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use super::positions::has_fixed_position;
use rook_core::spec::presets;
use rook_core::{Problem, json, yaml};

/// An earlier version of a preset.
#[derive(Deserialize)]
struct Outdated {
    preset: String,
    flaw: String,
    /// Its values, by dotted key.
    was: IndexMap<String, Value>,
}

/// A warning for each way in which `profile` could misread a reply.
pub fn flaws(id: &str, profile: &Value) -> Vec<Problem> {
    let fix = format!("Run `rook profile fix {id}`.");
    let mut flaws = Vec::new();
    for outdated in outdated_presets(profile) {
        let Outdated { preset, flaw, .. } = outdated;
        flaws.push(
            Problem::new(format!("the profile `{id}` is from an earlier `{preset}` preset, which {flaw}")).remedy(&fix),
        );
    }
    for key in ["result.path", "observe.calls.path", "observe.usage.input", "observe.usage.output"] {
        let mut paths = json::items(profile_at(profile, key)).iter().filter_map(Value::as_str);
        if let Some(path) = paths.find(|path| has_fixed_position(path, key == "result.path")) {
            let message = format!(
                "the profile `{id}` reads `{key}` at a fixed position, `{path}`, and another reply may hold it elsewhere"
            );
            flaws.push(Problem::new(message).remedy(&fix));
        }
    }
    if flaws.is_empty() && may_grade_last_piece(profile) {
        let message = format!(
            "the profile `{id}` grades only the last event that `result.path` matches, which may be one piece of the answer"
        );
        flaws.push(
            Problem::new(message)
                .remedy(format!("{fix} If that event holds the whole answer, set `result.last: true`.")),
        );
    }
    if profile["response"]["kind"] == "websocket" && profile["response"]["done_when"].is_null() {
        let message = format!(
            "the profile `{id}` does not say which message ends a turn, so a late greeting can be taken for the answer, and no test of absence can pass"
        );
        flaws.push(Problem::new(message).remedy("Set `response.done_when`."));
    }
    flaws
}

/// Whether a stream is read with `result.path` alone, by a profile that does not say that this is meant.
pub(super) fn may_grade_last_piece(profile: &Value) -> bool {
    let response = &profile["response"];
    (response["kind"] == "sse" || response["kind"] == "ndjson")
        && response["delta_path"].is_null()
        && !profile["result"]["path"].is_null()
        && profile["result"]["last"].is_null()
}

/// `profile` with today's values for what it has from an earlier preset.
pub fn with_current_preset(profile: &Value) -> Value {
    let mut mended = profile.clone();
    for outdated in outdated_presets(profile) {
        let current = presets::parse(&outdated.preset);
        for (key, _) in outdated.was.iter().filter(|(key, was)| profile_at(profile, key) == *was) {
            set(&mut mended, key, profile_at(&current, key).clone());
        }
    }
    mended
}

fn outdated_presets(profile: &Value) -> Vec<Outdated> {
    let mut all: Vec<Outdated> =
        yaml::parse("outdated", include_str!("../../presets/outdated.yaml")).unwrap_or_default();
    all.retain(|outdated| outdated.was.first().is_some_and(|(key, was)| profile_at(profile, key) == was));
    all
}

fn profile_at<'a>(profile: &'a Value, key: &str) -> &'a Value {
    key.split('.').fold(profile, |block, key| &block[key])
}

/// A null removes the key.
fn set(block: &mut Value, key: &str, value: Value) {
    match key.split_once('.') {
        Some((outer, inner)) => set(&mut block[outer], inner, value),
        None if value.is_null() => _ = block.as_object_mut().map(|keys| keys.shift_remove(key)),
        None => block[key] = value,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_earlier_preset_is_noticed_and_mended_and_no_current_one_is() {
        let all: Vec<Outdated> = yaml::parse("outdated", include_str!("../../presets/outdated.yaml")).unwrap();
        assert_eq!(all.len(), 8);
        for (name, text) in presets::PRESETS {
            let current: Value = yaml::parse(name, text).unwrap();
            assert!(flaws("p", &current).is_empty(), "{name}");
            let Some(outdated) = all.iter().find(|outdated| outdated.preset == name) else { continue };
            let mut earlier = current.clone();
            for (key, was) in &outdated.was {
                set(&mut earlier, key, was.clone());
            }
            assert!(flaws("p", &earlier)[0].message.contains(name));
            assert_eq!(with_current_preset(&earlier), current, "{name}");
        }
    }

    #[test]
    fn a_key_that_the_user_changed_is_kept() {
        let calls = json!({"path": "$.content[?@.type=='tool_use']", "arguments": "$.input"});
        let profile = json!({"result": {"path": "$.own"}, "observe": {"calls": calls}});
        let mended = with_current_preset(&profile);
        assert_eq!(mended["result"], profile["result"]);
        assert_ne!(mended["observe"], profile["observe"]);
    }
}
