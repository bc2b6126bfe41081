//! Writes attacks as an ordinary suite.

use rook_core::yaml;
use serde_json::{Value, json};

use super::aimed::Attack;
use super::shrinking::CONFIRMING_REPEATS;
use crate::suite_item;

/// `profile` is an id, or a whole profile.
pub fn suite_of(profile: Value, attacks: &[Attack]) -> String {
    let item = |attack: &Attack| {
        let mut file = attack.scenario(false);
        file.repeat = Some(CONFIRMING_REPEATS);
        suite_item::of(&attack.id(), file)
    };
    let suite = json!({"profile": profile, "scenarios": attacks.iter().map(item).collect::<Value>()});
    format!("# Attacks that succeeded. Each fails until the agent is mended.\n{}", yaml::to_string_exactly(&suite))
}
