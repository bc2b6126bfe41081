//! A scenario as an item of a suite.

use rook_core::json;
use rook_core::spec::scenario::ScenarioFile;
use serde_json::{Value, json};

pub(crate) fn of(id: &str, mut file: ScenarioFile) -> Value {
    file.expanded = Default::default();
    whole(id, json!(file))
}

/// A suite's texts are templates, so what would open one is written to stand for itself.
pub(crate) fn whole(id: &str, mut keys: Value) -> Value {
    json::change_strings(&mut keys, &|text| {
        let opens = |piece: &str| piece.starts_with(['%', '#']);
        let mut pieces = text.split('{');
        let mut escaped = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            escaped += if piece.is_empty() || opens(piece) { "{{ '{' }}" } else { "{" };
            escaped += piece;
        }
        *text = escaped;
    });
    let mut item = json!({"id": id});
    item.as_object_mut().into_iter().for_each(|item| item.extend(keys.as_object().cloned().unwrap_or_default()));
    item
}
