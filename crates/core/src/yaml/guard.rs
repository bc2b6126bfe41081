//! Refuses YAML that is small to store and costly to read.

use std::cell::Cell;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use crate::{Problem, Result};

/// Refuses a small text that would take long to scan or expand to a large value.
pub(super) fn refuse_bombs(text: &str) -> Result<()> {
    // The scanner is quadratic in open brackets, and it runs before the parser's own depth limit.
    let mut open = 0_usize;
    for byte in text.bytes() {
        match byte {
            b'[' | b'{' => open += 1,
            b']' | b'}' => open = open.saturating_sub(1),
            _ => {}
        }
        if open > 4096 {
            return Err(Problem::new("the nesting is past the limit of 128").remedy("Nest at most 128 levels deep."));
        }
    }
    if !(text.contains('&') && text.contains('*')) {
        return Ok(());
    }
    let room = Cell::new(Some(text.len() * 16 + (4 << 20)));
    let walked = AliasBudget(&room).deserialize(serde_yaml::Deserializer::from_str(text));
    if room.get().is_none() || walked.is_err_and(|error| error.to_string().contains("repetition limit")) {
        return Err(Problem::new("the aliases in this file expand past the limit for a YAML file")
            .remedy("Write the values out in place of `*alias` references."));
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct AliasBudget<'a>(&'a Cell<Option<usize>>);

impl AliasBudget<'_> {
    fn take<E: Error>(self, bytes: usize) -> Result<(), E> {
        self.0.set(self.0.get().and_then(|room| room.checked_sub(bytes + 8)));
        self.0.get().map(drop).ok_or_else(|| E::custom("too large"))
    }
}

impl<'de> DeserializeSeed<'de> for AliasBudget<'_> {
    type Value = ();
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! weigh_scalars {
    ($($visit:ident($kind:ty)),*) => {
        $(fn $visit<E: Error>(self, _: $kind) -> Result<(), E> { self.take(0) })*
    };
}

impl<'de> Visitor<'de> for AliasBudget<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    weigh_scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_i128(i128),
        visit_u128(u128),
        visit_f64(f64)
    );

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.take(0)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        self.take(text.len())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while list.next_element_seed(self)?.is_some() {}
        self.take(0)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while map.next_entry_seed(self, self)?.is_some() {}
        self.take(0)
    }
}
