//! Turns text into the types that a resource's fields ask for.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::de::value::SeqDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};

use super::{PropertyError, Value};
use crate::text::{parse_duration, suggestion};

pub(super) fn from_fields<T: DeserializeOwned>(fields: &BTreeMap<String, Value>) -> Result<T, PropertyError> {
    T::deserialize(de::value::MapAccessDeserializer::new(Fields::of(fields)))
}

impl de::Error for PropertyError {
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        Self::new(message.to_string())
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new(format!("the field `{field}` is missing"))
    }

    fn unknown_field(field: &str, expected: &'static [&'static str]) -> Self {
        let mut hint = suggestion(field, expected.iter().copied());
        if hint.is_empty() && !expected.is_empty() {
            hint = format!("; the fields here are {}", expected.join(", "));
        }
        Self { is_unknown_field: true, ..Self::field(field, format!("unknown field `{field}`{hint}")) }
    }
}

struct Fields<'a> {
    entries: std::collections::btree_map::Iter<'a, String, Value>,
    current: Option<(&'a String, &'a Value)>,
}

impl<'a> Fields<'a> {
    fn of(fields: &'a BTreeMap<String, Value>) -> Self {
        Self { entries: fields.iter(), current: None }
    }
}

impl<'de> de::MapAccess<'de> for Fields<'_> {
    type Error = PropertyError;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, PropertyError> {
        self.current = self.entries.next();
        self.current.map(|(name, _)| seed.deserialize(name.as_str().into_deserializer())).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, PropertyError> {
        let (name, value) = self.current.ok_or_else(|| PropertyError::new("a value has no name"))?;
        seed.deserialize(Reader(value)).map_err(|error| PropertyError::field(name, error.to_string()))
    }
}

struct Reader<'a>(&'a Value);

impl Reader<'_> {
    fn text(&self, expected: &str) -> Result<&str, PropertyError> {
        match self.0 {
            Value::Text(text) => Ok(text),
            _ => Err(PropertyError::new(format!("expected {expected}, not a list or a mapping"))),
        }
    }

    fn parsed<T: FromStr>(&self, expected: &str) -> Result<T, PropertyError> {
        let text = self.text(expected)?;
        let parsed = text.trim().to_ascii_lowercase().parse();
        parsed.map_err(|_| PropertyError::new(format!("`{text}` is not {expected}")))
    }
}

impl IntoDeserializer<'_, PropertyError> for Reader<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! from_text {
    ($visit:ident, $expected:literal: $($method:ident)+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, PropertyError> {
            visitor.$visit(self.parsed($expected)?)
        }
    )+};
}

impl<'de> de::Deserializer<'de> for Reader<'_> {
    type Error = PropertyError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, PropertyError> {
        match self.0 {
            Value::Text(text) => visitor.visit_str(text),
            Value::List(items) => SeqDeserializer::new(items.iter().map(Reader)).deserialize_any(visitor),
            Value::Map(fields) => visitor.visit_map(Fields::of(fields)),
        }
    }

    from_text!(visit_bool, "true or false": deserialize_bool);
    from_text!(visit_u64, "a whole number from 0 up": deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    from_text!(visit_i64, "a whole number": deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    from_text!(visit_f64, "a number": deserialize_f32 deserialize_f64);

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, PropertyError> {
        visitor.visit_str(self.text("text")?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, PropertyError> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, PropertyError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, PropertyError> {
        if name != "Duration" {
            return self.deserialize_any(visitor);
        }
        let duration = parse_duration(self.text("a duration")?).map_err(de::Error::custom)?;
        let parts = [duration.as_secs(), duration.subsec_nanos().into()];
        visitor.visit_seq(SeqDeserializer::new(parts.into_iter()))
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, PropertyError> {
        visitor.visit_enum(self.text("a word")?.into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        char str bytes byte_buf unit unit_struct seq tuple tuple_struct map identifier ignored_any
    }
}
