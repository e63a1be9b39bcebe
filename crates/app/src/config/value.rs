//! From figment's values, which are typed by their spelling, to the core's, which are typed by their use.

use std::time::Duration;

use figment::value::{Dict, Value};
use winddown_core::Properties;
use winddown_core::text::format_duration;

/// The value as text, or `None` if it is unset.
pub(super) fn to_text(value: &Value) -> Option<winddown_core::Value> {
    use winddown_core::Value::{List, Map, Text};
    Some(match value {
        Value::Empty(..) => return None,
        Value::String(_, text) => Text(text.clone()),
        Value::Array(_, items) => List(items.iter().filter_map(to_text).collect()),
        Value::Dict(_, fields) => match as_duration(value) {
            Some(duration) => Text(format_duration(duration)),
            None => Map(fields.iter().filter_map(|(name, field)| Some((name.clone(), to_text(field)?))).collect()),
        },
        scalar => Text(serde_json::to_string(scalar).ok()?),
    })
}

/// A default or a flag of type `Duration` arrives as serde writes it: seconds and nanoseconds.
pub(super) fn as_duration(value: &Value) -> Option<Duration> {
    value.as_dict().filter(|fields| fields.keys().eq(["nanos", "secs"]))?;
    value.deserialize().ok()
}

pub(super) fn to_properties<'a>(fields: impl IntoIterator<Item = (&'a String, &'a Value)>) -> Properties {
    let fields = fields.into_iter().filter_map(|(name, value)| Some((name, to_text(value)?)));
    fields.fold(Properties::new(), |properties, (name, value)| properties.with(name, value))
}

pub(super) fn to_dict(settings: &impl serde::Serialize) -> Dict {
    Value::serialize(settings).ok().and_then(Value::into_dict).unwrap_or_default()
}

/// The table `name` inside `parent`, or an empty one.
pub(super) fn table<'a>(parent: &'a Dict, name: &str) -> &'a Dict {
    static EMPTY: Dict = Dict::new();
    parent.get(name).and_then(Value::as_dict).unwrap_or(&EMPTY)
}
