//! Finds the keys that a type does not know, and the known key nearest to each.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Problem, Result, text};

/// A key that the file's type does not have.
#[derive(Debug)]
pub(crate) struct UnknownKey {
    /// Dotted, from the top of the file.
    pub(crate) path: String,
    pub(crate) name: String,
    pub(crate) nearest: Option<(String, usize)>,
}

impl UnknownKey {
    pub(crate) fn problem(&self) -> Problem {
        let problem = Problem::new(format!("unknown key `{}`", self.name)).at(&self.path);
        match &self.nearest {
            _ if self.name == "<<" => problem.remedy("Merge keys are not applied; write the keys out."),
            Some((known, _)) => problem.remedy(format!("The nearest known key is `{known}`.")),
            None => problem,
        }
    }
}

/// `schema` is asked for only when a key is unknown.
pub(crate) fn parse_noting_unknown<T: DeserializeOwned + JsonSchema>(
    path: &str,
    text: &str,
    schema: fn() -> &'static Value,
) -> Result<(T, Vec<UnknownKey>)> {
    super::guard::refuse_bombs(text).map_err(|problem| problem.on_line(path, text, 1, 1))?;
    let mut unknown = Vec::new();
    let value = serde_ignored::deserialize(serde_yaml::Deserializer::from_str(text), |at| {
        let mut steps = Vec::new();
        collect_steps(&at, &mut steps);
        let Some((name, parents)) = steps.split_last() else { return };
        let mut known = Vec::new();
        keys_below(schema(), parents, &mut known);
        let nearest = text::nearest(name, known).map(|(key, edits)| (key.to_owned(), edits));
        unknown.push(UnknownKey { path: steps.join("."), name: name.clone(), nearest });
    })
    .map_err(|error| super::document::explain(path, text, &error))?;
    Ok((value, unknown))
}

fn collect_steps(path: &serde_ignored::Path, steps: &mut Vec<String>) {
    use serde_ignored::Path;
    let (parent, step) = match path {
        Path::Root => return,
        Path::Seq { parent, index } => (parent, Some(index.to_string())),
        Path::Map { parent, key } => (parent, Some(key.clone())),
        Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => (parent, None),
    };
    collect_steps(parent, steps);
    steps.extend(step);
}

fn keys_below<'a>(schema: &'a Value, steps: &[String], known: &mut Vec<&'a str>) {
    for choice in schema["anyOf"].as_array().into_iter().flatten() {
        keys_below(choice, steps, known);
    }
    match steps.split_first() {
        None => {
            known.extend(schema["properties"].as_object().into_iter().flat_map(|keys| keys.keys()).map(String::as_str))
        }
        Some((step, rest)) => {
            if let Some(inner) = schema["properties"].get(step).or_else(|| schema.get("items")) {
                keys_below(inner, rest, known);
            }
        }
    }
}

/// The JSON Schema of a file that users write, generated from the type that reads it.
pub(crate) fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}
