//! Writes a value that a document repeats only once. Each later place has `{"$same": POINTER}`.

use std::collections::HashMap;

use serde_json::{Value, json};

const SAME: &str = "$same";
/// A shorter value is easier to read than a pointer to it.
const LEAST_BYTES: usize = 120;
/// Pointers to pointers can double a document at each step.
const MOST_BYTES: usize = 256 << 20;

pub fn fold_repeats(document: &mut Value) {
    fn fold(value: &mut Value, pointer: String, seen: &mut HashMap<String, String>) {
        let text = value.to_string();
        if text.len() < LEAST_BYTES {
            return;
        }
        let first = seen.entry(crate::text::revision(text)).or_insert_with(|| pointer.clone());
        if *first != pointer {
            return *value = json!({SAME: first});
        }
        for (step, child) in steps(value) {
            fold(child, format!("{pointer}/{step}"), seen);
        }
    }
    fold(document, String::new(), &mut HashMap::new());
}

/// Fails with the end of a sentence about the document.
pub fn unfold_repeats(document: &mut Value) -> Result<(), String> {
    fn find(value: &mut Value, pointer: String, found: &mut Vec<(String, String)>) {
        match value[SAME].as_str().filter(|_| value.as_object().is_some_and(|map| map.len() == 1)) {
            Some(first) => found.push((pointer, first.to_owned())),
            None => steps(value).into_iter().for_each(|(step, child)| find(child, format!("{pointer}/{step}"), found)),
        }
    }
    let mut places = Vec::new();
    find(document, String::new(), &mut places);
    let mut bytes = 0;
    for (place, first) in places {
        let value = document.pointer(&first).cloned().ok_or_else(|| format!("has nothing at `{first}`"))?;
        bytes += value.to_string().len();
        if bytes > MOST_BYTES {
            return Err("repeats more than 256 MiB".into());
        }
        document.pointer_mut(&place).into_iter().for_each(|slot| slot.clone_from(&value));
    }
    Ok(())
}

/// Each child, with its step in a pointer.
fn steps(value: &mut Value) -> Vec<(String, &mut Value)> {
    match value {
        Value::Array(items) => items.iter_mut().enumerate().map(|(n, item)| (n.to_string(), item)).collect(),
        Value::Object(map) => {
            map.iter_mut().map(|(key, item)| (key.replace('~', "~0").replace('/', "~1"), item)).collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_value_is_written_once_and_read_back_everywhere() {
        let prompt = "Be kind. ".repeat(20);
        let message = json!({"role": "system", "a/b": prompt});
        let whole = json!([[message], [message, prompt, "short"], [message, prompt, "short"]]);
        let mut document = whole.clone();
        fold_repeats(&mut document);
        assert_eq!(document.to_string().matches(&prompt).count(), 1);
        unfold_repeats(&mut document).unwrap();
        assert_eq!(document, whole);
        assert!(unfold_repeats(&mut json!([{"$same": "/7"}])).is_err());
    }
}
