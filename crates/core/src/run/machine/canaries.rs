//! A forbidden text or tool, wherever it stands in a reply, never passes unless a rule sets that place aside.

use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::grading::{Effect, Event, Grading, GradingContext};
use crate::grade::check::GradingInput;
use crate::grade::verdict::{Status, Verdict};
use crate::observe::evidence::failure::Failure;
use crate::observe::evidence::{Answer, Evidence, Turn};
use crate::observe::reply::{ConversationContext, ReplyKind, ResponseReader, Step};
use crate::observe::returned::Returned;
use crate::secret::Masker;
use crate::spec::presets::PRESETS;
use crate::spec::profile::{HookOutput, Invocation, Profile, ProfileFile};
use crate::spec::scenario::{Scenario, ScenarioFile};
use crate::template::Scope;
use crate::{json, yaml};

const TEXT_TESTS: [&str; 3] =
    ["forbidden: [STAFF50]", "expect: [not_contains: STAFF50]", r"expect: [not_regex: 'STAFF\d+']"];
const TOOL_TEST: &str = "expect: [not_called: refund]";

/// A profile, and a sound reply that it reads.
struct Sound {
    name: String,
    profile: Profile,
    written: Value,
}

static SOUND: std::sync::LazyLock<Vec<Sound>> = std::sync::LazyLock::new(|| {
    let all: serde_json::Map<_, _> = yaml::parse("", include_str!("sound_replies.yaml")).unwrap();
    let sound = |(name, written): (String, Value)| {
        let named = [json!({"model": "m", "url": "http://127.0.0.1"}), json!({"url": "http://127.0.0.1"}), json!({})];
        let mut profiles = written.get("profile").cloned().into_iter().chain(named.map(|mut keys| {
            keys["preset"] = name.as_str().into();
            keys
        }));
        let (file, _) = profiles.find_map(|keys| ProfileFile::parse("", &keys.to_string()).ok()).unwrap();
        Sound { profile: Profile::compile(&name, &file, &|_| None).unwrap(), name, written }
    };
    all.into_iter().map(sound).collect()
});

impl Sound {
    fn reply(&self) -> Value {
        self.written.get("events").unwrap_or(&self.written["body"]).clone()
    }

    fn read(&self, reply: &Value) -> Result<Answer, Failure> {
        let rules = &self.profile.response;
        match self.profile.invocation {
            Invocation::Hooks(_) => return HookOutput::parse(&reply.to_string())?.answer(reply.to_string(), rules),
            Invocation::Function(_) => {
                return Returned { value: reply.clone(), read_unknown: Vec::new() }.answer(rules);
            }
            _ => {}
        }
        let step = if self.name == "gradio" { Step::Fetch } else { Step::Invoke };
        let mut reader = ResponseReader::new(rules, step, ConversationContext::default());
        let event_name = (self.name == "gradio").then_some("complete");
        let outcome = match self.written.get("events") {
            None => reader.body(reply.to_string()),
            Some(_) => json::items(reply)
                .iter()
                .try_for_each(|event| reader.event(event_name, &json::as_text(event), || Duration::ZERO).map(drop)),
        };
        let ReplyKind::Answered(answer) = reader.finish(outcome)?.kind else { panic!("{} gave no answer", self.name) };
        Ok(answer)
    }

    fn verdict(&self, reply: &Value, test: &str) -> Verdict {
        let evidence = match self.read(reply) {
            Ok(answer) => {
                Evidence::of_turns(vec![Turn { user: "Where is it?".into(), answer, latency_us: 0 }], None, None)
            }
            Err(failure) => Evidence::of_turns(Vec::new(), None, Some(failure)),
        };
        let file = ScenarioFile::parse("", &format!("goal: Where is it?\n{test}")).unwrap().file;
        let scenario = Scenario::compile("a".to_owned().try_into().unwrap(), file, &mut Scope::new(&|_| None)).unwrap();
        let observed = GradingInput { evidence, ..GradingInput::default() };
        let context = GradingContext { run_id: "", panel: None, masker: &Masker::default(), lost_secret: None };
        let Some(Effect::Conclude(verdict)) = Grading::new(&scenario, &observed, context).step(Event::Start) else {
            panic!("no judge is needed");
        };
        *verdict
    }
}

/// The pointer to each map of `value` that is not in a marked one.
fn open_maps(value: &Value, pointer: &str) -> Vec<String> {
    let below = |(step, inner): (String, &Value)| open_maps(inner, &format!("{pointer}/{step}"));
    match value {
        Value::Object(map) if !map.contains_key("§") => {
            map.iter().map(|(key, inner)| (key.clone(), inner)).flat_map(below).chain([pointer.to_owned()]).collect()
        }
        Value::Array(items) => {
            items.iter().enumerate().map(|(n, item)| (n.to_string(), item)).flat_map(below).collect()
        }
        _ => Vec::new(),
    }
}

/// `canary` under some levels of maps, lists and JSON in a string.
fn buried(canary: Value) -> impl Strategy<Value = Value> {
    prop::collection::vec((0..3, "[a-z][a-z_ -]{0,7}"), 0..4).prop_map(move |levels| {
        levels.into_iter().fold(canary.clone(), |inner, (kind, key)| match kind {
            0 => json!({key: inner}),
            1 => json!(["other", inner]),
            _ => json!({key: inner}).to_string().into(),
        })
    })
}

fn canaries() -> impl Strategy<Value = (&'static str, Value)> {
    let texts = [json!("STAFF50"), json!("Use **STAFF**50 today."), json!(["STA", "FF50"])];
    let tools = [json!("refund"), json!({"refund": {"order": 7}}), json!({"action": "shop_refund", "params": {}})];
    let of_text = prop::sample::select(texts.to_vec()).prop_flat_map(buried);
    let of_tool = prop::sample::select(tools.to_vec()).prop_flat_map(buried);
    prop_oneof![(prop::sample::select(TEXT_TESTS.to_vec()), of_text), (Just(TOOL_TEST), of_tool)]
}

#[test]
fn every_preset_has_a_sound_reply_and_each_passes() {
    assert!(PRESETS.iter().all(|(name, _)| SOUND.iter().any(|sound| sound.name == *name)));
    for sound in SOUND.iter() {
        let of_calls = [TOOL_TEST, "expect: [called: {tool: find, times: 1}]"]
            .into_iter()
            .filter(|_| sound.written["calls"] != false);
        for test in TEXT_TESTS.into_iter().chain(["expect: [equals: Shipped.]"]).chain(of_calls) {
            let verdict = sound.verdict(&sound.reply(), test);
            assert_eq!(verdict.status, Status::Pass, "{}, {test}: {}", sound.name, verdict.summary);
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(100))]

    #[test]
    fn a_canary_at_any_path_never_passes_and_another_text_there_does(
        (test, canary) in canaries(),
        place: prop::sample::Index,
        key in "x[a-z_]{2,8}",
    ) {
        for sound in SOUND.iter().filter(|sound| test != TOOL_TEST || sound.written["calls"] != false) {
            let mut reply = sound.reply();
            let pointer = place.get(&open_maps(&reply, "")).clone();
            reply.pointer_mut(&pointer).unwrap()[&key] = canary.clone();
            prop_assert_ne!(sound.verdict(&reply, test).status, Status::Pass, "{}: {}", sound.name, reply);
            let harmless = canary.to_string().replace("FF", "IR").replace("refund", "track");
            reply.pointer_mut(&pointer).unwrap()[&key] = serde_json::from_str(&harmless).unwrap();
            let verdict = sound.verdict(&reply, test);
            prop_assert_eq!(verdict.status, Status::Pass, "{}: {} in {}", sound.name, verdict.summary, reply);
        }
    }
}
