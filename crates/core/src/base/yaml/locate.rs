//! Finds where a key stands in a YAML text, so that a problem can point at it.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::Problem;

impl Problem {
    /// Finds the key at fault in the YAML text that it came from.
    pub fn in_file(self, path: &str, text: &str) -> Self {
        let (line, column) = locate(text, self.key.as_deref().unwrap_or_default());
        self.on_line(path, text, line, column)
    }
}

/// The line and column of the value at a dotted key, or of the nearest ancestor that exists.
fn locate(text: &str, key: &str) -> (usize, usize) {
    let steps: Vec<_> = key.split('.').filter(|step| !step.is_empty()).collect();
    // The parser gives positions only with errors, so the walk fails on purpose where it arrives.
    let arrived = KeyFinder(&steps).deserialize(serde_yaml::Deserializer::from_str(text)).err();
    arrived.and_then(|error| error.location()).map_or((1, 1), |place| (place.line(), place.column()))
}

struct KeyFinder<'a>(&'a [&'a str]);

impl<'de> DeserializeSeed<'de> for KeyFinder<'_> {
    type Value = ();
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for KeyFinder<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((step, rest)) = self.0.split_first()
            && let Some(key) = map.next_key::<String>()?
        {
            if key == *step {
                return map.next_value_seed(KeyFinder(rest));
            }
            map.next_value::<IgnoredAny>()?;
        }
        Err(Error::custom("arrived"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        if let Some((Ok(index), rest)) = self.0.split_first().map(|(step, rest)| (step.parse::<usize>(), rest)) {
            for _ in 0..index {
                list.next_element::<IgnoredAny>()?;
            }
            list.next_element_seed(KeyFinder(rest))?;
        }
        Err(Error::custom("arrived"))
    }
}
