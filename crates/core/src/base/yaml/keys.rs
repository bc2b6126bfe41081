//! Finds the keys that a type does not know, and the known key nearest to each.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Problem, text};

/// A key that the file's type does not have.
#[derive(Debug)]
pub struct UnknownKey {
    /// Dotted, from the top of the file.
    pub path: String,
    pub name: String,
    /// The keys that are known where it stands.
    siblings: Vec<String>,
    /// Where a key of this name is known, if anywhere.
    pub belongs_at: Option<String>,
}

impl UnknownKey {
    /// `schema` is a JSON Schema of the whole file, with no references.
    pub fn new(steps: &[String], schema: &Value) -> Option<Self> {
        let (name, parents) = steps.split_last()?;
        let mut siblings = Vec::new();
        keys_below(schema, parents, &mut siblings);
        let siblings = siblings.into_iter().map(str::to_owned).collect();
        Some(Self { path: steps.join("."), name: name.clone(), siblings, belongs_at: find_key(schema, name) })
    }

    /// Whether it is a known key misspelt, cut short or added to.
    pub fn is_near_miss(&self) -> bool {
        self.meant().is_some()
    }

    fn meant(&self) -> Option<&str> {
        let siblings = || self.siblings.iter().map(String::as_str);
        let misspelt = text::nearest(&self.name, siblings().filter(|known| text::is_near_miss(&self.name, known)));
        // `timeout` for `timeout_seconds`, and `error_if` for `error_when`. A short word is in too many names.
        let first_word =
            |name: &str| name.split(['_', '-']).next().unwrap_or_default().trim_end_matches('s').to_owned();
        let starts_alike = |known: &&str| {
            known.contains('_') && first_word(known).len() > 3 && first_word(known) == first_word(&self.name)
        };
        misspelt.map(|(known, _)| known).or_else(|| siblings().find(starts_alike))
    }

    /// Whether its name says that it is for people or for another tool.
    pub fn is_note(&self) -> bool {
        let name = self.name.to_lowercase();
        name.starts_with(['_', '$', '/', '#'])
            || name.starts_with("x-")
            || name.starts_with("x_")
            || ["description", "comment", "comments", "note", "notes"].contains(&name.as_str())
    }

    pub fn problem(&self) -> Problem {
        let problem = Problem::new(format!("unknown key `{}`", self.name)).at(&self.path);
        let nearest = || text::nearest(&self.name, self.siblings.iter().map(String::as_str)).map(|(known, _)| known);
        match (&self.belongs_at, self.meant().or_else(nearest)) {
            (Some(place), _) if !self.is_near_miss() => problem.remedy(format!("It belongs at `{place}`.")),
            (_, Some(known)) => {
                problem.remedy(format!("The nearest known key is `{known}`. A key of your own may start with `x-`."))
            }
            (_, None) => problem,
        }
    }
}

/// The dotted path of the shallowest key that is called `name`.
fn find_key(schema: &Value, name: &str) -> Option<String> {
    let mut pending = std::collections::VecDeque::from([(String::new(), schema)]);
    while let Some((path, schema)) = pending.pop_front() {
        for inner in schema["anyOf"].as_array().into_iter().flatten().chain(schema.get("items")) {
            pending.push_front((path.clone(), inner));
        }
        for (key, inner) in schema["properties"].as_object().into_iter().flatten() {
            if key == name {
                return Some(format!("{path}{key}"));
            }
            pending.push_back((format!("{path}{key}."), inner));
        }
    }
    None
}

pub(super) fn note_unknown(at: &serde_ignored::Path, schema: fn() -> &'static Value, unknown: &mut Vec<UnknownKey>) {
    let mut steps = Vec::new();
    collect_steps(at, &mut steps);
    // A flood of them is not worth a search of the schema each.
    if unknown.len() < 1000 {
        unknown.extend(UnknownKey::new(&steps, schema()));
    }
}

/// Reads a document that is already parsed, such as `settings.json`, and gives the keys that `T` does not know.
pub fn read_noting_unknown<T: DeserializeOwned + JsonSchema>(
    document: Value,
) -> serde_json::Result<(T, Vec<UnknownKey>)> {
    let schema = std::cell::LazyCell::new(schema_of::<T>);
    let mut unknown = Vec::new();
    let value = serde_ignored::deserialize(document, |at| {
        let mut steps = Vec::new();
        collect_steps(&at, &mut steps);
        unknown.extend(UnknownKey::new(&steps, &schema));
    })?;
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
            if let Some(inner) = schema["properties"]
                .get(step)
                .or_else(|| schema.get("items"))
                .or_else(|| schema.get("additionalProperties"))
            {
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
