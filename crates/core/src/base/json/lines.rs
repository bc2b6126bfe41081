//! JSON Lines: values one after another, each of which may take several lines.

use std::io::Read;

use serde_json::value::RawValue;

use crate::{Context, Result};

/// Each value as it was written, with the offset of its first byte.
pub fn each_value(text: impl Read) -> impl Iterator<Item = Result<(usize, Box<RawValue>)>> {
    let mut values = serde_json::Deserializer::from_reader(text).into_iter::<Box<RawValue>>();
    std::iter::from_fn(move || {
        let value = values.next()?.context(|| "it is not JSON").map_err(|p| p.remedy("Write one JSON value a line."));
        Some(value.map(|value| (values.byte_offset().saturating_sub(value.get().len()), value)))
    })
}
