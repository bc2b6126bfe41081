//! JSON Schemas for the files that users write, generated from the types that read them.

use std::sync::LazyLock;

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::Value;

pub fn scenario() -> &'static Value {
    static SCHEMA: LazyLock<Value> = LazyLock::new(generate::<crate::scenario::ScenarioFile>);
    &SCHEMA
}

pub fn profile() -> &'static Value {
    static SCHEMA: LazyLock<Value> = LazyLock::new(generate::<crate::profile::ProfileFile>);
    &SCHEMA
}

fn generate<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}
