//! The `json_schema` check. A validator skips what it does not know, so a schema is itself checked first.

use serde_json::Value;

use super::extract;
use super::finding::{Check, CheckInput, Sighting};
use super::params::{Params, needed};
use crate::template::Scope;
use crate::{Context, Problem, Result, json, text};

/// Keywords that hold a schema, or a list of them.
#[rustfmt::skip]
const HOLD_SCHEMAS: [&str; 16] = [
    "items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "additionalProperties", "propertyNames",
    "unevaluatedProperties", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contentSchema",
];
/// Keywords that hold schemas by name.
const HOLD_NAMED_SCHEMAS: [&str; 6] =
    ["properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"];
/// The other keywords, and the annotations of OpenAPI, which say nothing of what is valid.
#[rustfmt::skip]
const HOLD_VALUES: [&str; 47] = [
    "type", "enum", "const", "multipleOf", "maximum", "exclusiveMaximum", "minimum", "exclusiveMinimum", "maxLength",
    "minLength", "pattern", "format", "maxItems", "minItems", "uniqueItems", "maxContains", "minContains",
    "maxProperties", "minProperties", "required", "dependentRequired", "contentEncoding", "contentMediaType", "$schema",
    "$id", "id", "$ref", "$anchor", "$dynamicRef", "$dynamicAnchor", "$recursiveRef", "$recursiveAnchor", "$vocabulary",
    "$comment", "title", "description", "default", "examples", "example", "deprecated", "readOnly", "writeOnly",
    "nullable", "discriminator", "externalDocs", "xml", "propertyOrdering",
];
/// Keywords that a schema of draft 7 or before does not have.
#[rustfmt::skip]
const SINCE_2019: [&str; 7] = [
    "prefixItems", "unevaluatedItems", "unevaluatedProperties", "dependentSchemas", "dependentRequired", "maxContains",
    "minContains",
];

struct Schema {
    validator: jsonschema::Validator,
    extract: bool,
}

pub(super) fn json_schema(params: &Params, _: &mut Scope) -> Result<Box<dyn Check>> {
    let written = needed(&params.schema, "schema")?;
    let schema = unwrapped(&written);
    let is_old_draft = schema["$schema"].as_str().is_some_and(|draft| draft.contains("draft-0"));
    ensure_known_keywords(schema, is_old_draft).map_err(|p| p.at("schema"))?;
    let validator =
        jsonschema::options().should_validate_formats(true).build(schema).context(|| "the schema is not valid");
    let validator = validator.map_err(|p| p.remedy("Write a JSON Schema with no remote `$ref`.").at("schema"))?;
    Ok(Box::new(Schema { validator, extract: params.extract }))
}

/// The schema inside a model's `response_format`: `{name, schema}`, perhaps under `json_schema`.
fn unwrapped(written: &Value) -> &Value {
    let named = written.get("json_schema").filter(|_| written["type"] == "json_schema").unwrap_or(written);
    let mut keys = named.as_object().into_iter().flat_map(|map| map.keys());
    let only_wraps = keys.all(|key| ["name", "description", "strict", "schema", "type"].contains(&key.as_str()));
    named.get("schema").filter(|_| only_wraps).unwrap_or(written)
}

fn ensure_known_keywords(schema: &Value, is_old_draft: bool) -> Result<()> {
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let keyword = keyword.as_str();
        let inner: Vec<_> = if is_old_draft && SINCE_2019.contains(&keyword) {
            let problem = Problem::new(format!("`{keyword}` checks nothing in the draft that `$schema` names"));
            return Err(problem.remedy("Remove `$schema`, or name draft 2020-12.").at(keyword));
        } else if HOLD_SCHEMAS.contains(&keyword) {
            json::items(value).iter().collect()
        } else if HOLD_NAMED_SCHEMAS.contains(&keyword) {
            value.as_object().into_iter().flat_map(|named| named.values()).collect()
        } else if HOLD_VALUES.contains(&keyword) || keyword.starts_with("x-") {
            Vec::new()
        } else {
            let known = HOLD_SCHEMAS.into_iter().chain(HOLD_NAMED_SCHEMAS).chain(HOLD_VALUES);
            let nearest = text::nearest(keyword, known).map_or("properties", |(known, _)| known);
            let problem = Problem::new(format!("`{keyword}` is no keyword of JSON Schema, so it would check nothing"));
            let remedy =
                format!("The nearest is `{nearest}`. A field goes under `properties`, and a note starts with `x-`.");
            return Err(problem.remedy(remedy).at(keyword));
        };
        for inner in inner {
            ensure_known_keywords(inner, is_old_draft).map_err(|p| p.at(keyword))?;
        }
    }
    Ok(())
}

impl Check for Schema {
    fn expected(&self) -> String {
        "the reply is JSON that fits the schema".into()
    }

    fn examine(&self, input: &CheckInput) -> Sighting {
        let opening = text::clip(input.reply, 300);
        let validate = |reply| match self.validator.validate(&json::long_numbers_rounded(reply)) {
            Ok(()) => Sighting::decided(true, "the reply fits the schema", &opening),
            Err(error) => Sighting::decided(
                false,
                text::clip(&format!("the reply breaks the schema at `{}`: {error}", error.instance_path()), 300),
                &opening,
            ),
        };
        extract::examine(input.reply, self.extract, false, validate).unwrap_or_else(|why| {
            // JSON in a fence or in prose may well be what the schema describes.
            Sighting::decided(false, format!("the reply {why}"), &opening).doubted(|| Some(format!("the reply {why}")))
        })
    }

    fn needs_json(&self) -> bool {
        true
    }

    fn applies_per_turn(&self) -> bool {
        true
    }
}
