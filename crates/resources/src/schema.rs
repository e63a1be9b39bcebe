//! A resource type's fields as JSON Schema.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;

/// What [`ResourceType::schema`](winddown_core::ResourceType::schema) gives for the fields `T`.
pub(crate) fn of<T: JsonSchema>() -> Option<String> {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    Some(settings.into_generator().into_root_schema_for::<T>().as_value().to_string())
}
