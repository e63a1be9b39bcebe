//! A resource's own fields, as its user typed them.

mod read;

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A field's value. Every scalar is text until a resource type asks for a number or a truth value,
/// so `0755`, `1.10` and `no` reach a command line or a URL as they were typed.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub enum Value {
    /// A scalar.
    Text(String),
    /// A sequence.
    List(Vec<Value>),
    /// A mapping.
    Map(BTreeMap<String, Value>),
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

/// A resource's own fields, by name.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Properties(BTreeMap<String, Value>);

impl Properties {
    /// No fields.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a field, replacing what it held.
    #[must_use]
    pub fn with(mut self, field: impl Into<String>, value: impl Into<Value>) -> Self {
        self.0.insert(field.into(), value.into());
        self
    }

    /// The value of a field.
    pub fn get(&self, field: &str) -> Option<&Value> {
        self.0.get(field)
    }

    /// Every field, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// Reads the fields into a struct, which should be `#[serde(deny_unknown_fields)]`.
    ///
    /// Text becomes a number, a `bool`, a unit variant or a `std::time::Duration` where the struct
    /// asks for one. Untagged enums and flattened structs see only text.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, PropertyError> {
        read::from_fields(&self.0)
    }
}

/// A field that is missing, unknown or wrong.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct PropertyError {
    field: Option<String>,
    message: String,
    is_unknown_field: bool,
}

impl PropertyError {
    /// Something is wrong with `field`. The stack file's reader adds its line.
    pub fn field(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { field: Some(field.into()), ..Self::new(message) }
    }

    /// Something is wrong with the resource as a whole.
    pub fn new(message: impl Into<String>) -> Self {
        Self { field: None, message: message.into(), is_unknown_field: false }
    }

    /// The top-level field at fault.
    pub fn field_name(&self) -> Option<&str> {
        self.field.as_deref()
    }

    /// Whether the resource type has no field of that name.
    pub fn is_unknown_field(&self) -> bool {
        self.is_unknown_field
    }
}

impl std::fmt::Display for PropertyError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.field {
            Some(field) if !self.is_unknown_field => write!(formatter, "`{field}`: {}", self.message),
            _ => formatter.write_str(&self.message),
        }
    }
}

impl std::error::Error for PropertyError {}

impl From<PropertyError> for crate::ResourceError {
    fn from(error: PropertyError) -> Self {
        Self::refused(error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[derive(Debug, Deserialize, PartialEq)]
    #[serde(deny_unknown_fields)]
    struct Fields {
        arguments: Vec<String>,
        pid: Option<u32>,
        #[serde(default)]
        verify: bool,
        poll: Option<Duration>,
    }

    fn arguments() -> Properties {
        Properties::new().with("arguments", vec!["0755", "1.10", "no"])
    }

    #[test]
    fn text_is_converted_only_where_the_type_asks() {
        let fields = arguments().with("pid", "42").with("verify", "true").with("poll", "500ms").parse();
        let arguments = ["0755", "1.10", "no"].map(String::from).to_vec();
        let poll = Some(Duration::from_millis(500));
        assert_eq!(fields, Ok(Fields { arguments, pid: Some(42), verify: true, poll }));
    }

    #[test]
    fn errors_name_the_field() {
        let error = |properties: Properties| properties.parse::<Fields>().unwrap_err();
        assert_eq!(error(arguments().with("pid", "x")).to_string(), "`pid`: `x` is not a whole number from 0 up");
        assert_eq!(error(Properties::new()).to_string(), "the field `arguments` is missing");
        let unknown = error(arguments().with("verfy", "true"));
        assert_eq!(unknown.to_string(), "unknown field `verfy`; did you mean `verify`?");
        assert_eq!(unknown.field_name(), Some("verfy"));
    }
}
