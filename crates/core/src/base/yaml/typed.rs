//! Reads a type from a tree. A scalar is text where text is wanted, and a number where a number is.

use std::fmt;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, Deserializer, IntoDeserializer, Unexpected, Visitor};
use serde_json::Value;

use super::tree::{Content, Node, Place, Reading};
use crate::json::EXACT_VALUE;

/// A value of the wrong type, and where it is.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ReadError {
    pub(super) message: String,
    pub(super) place: Option<Place>,
}

impl de::Error for ReadError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { message: message.to_string(), place: None }
    }
}

impl Node {
    fn placed<T>(&self, read: Result<T, ReadError>) -> Result<T, ReadError> {
        read.map_err(|error| ReadError { place: error.place.or_else(|| Some(self.place.clone())), ..error })
    }

    /// Whether nothing at all was written, as after a key whose block is empty.
    pub(crate) fn is_blank(&self) -> bool {
        matches!(&self.content, Content::Scalar(text, Reading::Typed(_)) if text.is_empty())
    }

    /// A table's cell is text, and may stand where a number or a flag is wanted.
    fn as_typed<'de, V: Visitor<'de>>(&'de self, stand_in: Value, visitor: V) -> Result<V::Value, ReadError> {
        let value = match &self.content {
            Content::Scalar(_, Reading::Pending) => Some(stand_in),
            Content::Scalar(text, Reading::Text) => serde_json::from_str(&text.to_ascii_lowercase()).ok(),
            _ => None,
        };
        match value.filter(|value| value.is_number() || value.is_boolean()) {
            Some(value) => self.placed(value.deserialize_any(visitor).map_err(de::Error::custom)),
            None => self.deserialize_any(visitor),
        }
    }
}

macro_rules! read_as_typed {
    ($stand_in:literal: $($method:ident)*) => {
        $(fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
            self.as_typed($stand_in.into(), visitor)
        })*
    };
}

impl<'de> Deserializer<'de> for &'de Node {
    type Error = ReadError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        self.placed(match &self.content {
            Content::Scalar(_, Reading::Typed(value)) if !value.is_string() => {
                value.deserialize_any(visitor).map_err(de::Error::custom)
            }
            Content::Scalar(text, _) => visitor.visit_borrowed_str(text),
            Content::List(items) => visitor.visit_seq(SeqDeserializer::new(items.iter())),
            Content::Map(entries) => {
                visitor.visit_map(MapDeserializer::new(entries.iter().map(|(key, value)| (key.as_str(), value))))
            }
        })
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        match &self.content {
            Content::Scalar(text, _) => self.placed(visitor.visit_borrowed_str(text)),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        self.deserialize_string(visitor)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        match &self.content {
            Content::Map(_) => self.deserialize_any(visitor),
            _ => self.placed(visitor.visit_seq(SeqDeserializer::new(self.flat_items()))),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ReadError> {
        // serde would take a list's items for the fields, in order.
        let found = if self.is_list() { Unexpected::Seq } else { Unexpected::Str(self.text().unwrap_or_default()) };
        if self.is_map() || self.is_blank() {
            self.deserialize_map(visitor)
        } else {
            self.placed(Err(de::Error::invalid_type(found, &"a map of keys")))
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ReadError> {
        let name = match &self.content {
            Content::Scalar(_, Reading::Pending) => variants.first().copied(),
            _ => self.text(),
        };
        self.placed(visitor.visit_enum(name.unwrap_or_default().into_deserializer()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        if self.is_blank() {
            self.placed(visitor.visit_map(MapDeserializer::new(std::iter::empty::<((), ())>())))
        } else {
            self.deserialize_any(visitor)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, ReadError> {
        match name {
            EXACT_VALUE => visitor.visit_newtype_struct(self.exact_value()).map_err(de::Error::custom),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    read_as_typed!(true: deserialize_bool);
    read_as_typed!(1: deserialize_u16 deserialize_u32 deserialize_u64 deserialize_i32 deserialize_i64 deserialize_f64);

    serde::forward_to_deserialize_any! {
        i8 i16 u8 f32 char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, ReadError> for &'de Node {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
