//! `settings.json`, as kept in a workspace and in home.

use std::collections::BTreeMap;
use std::path::Path;

use rook_core::mcp::ServerApprovals;
use rook_core::{Context, Problem, Result, yaml};
use serde::Deserialize;
use serde_json::{Map, Value, json};

/// The keys of either file.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub(super) active_project_id: Option<String>,
    pub(super) active_entity: Option<String>,
    pub(super) selections: BTreeMap<String, Selected>,
    pub models: Models,
    pub permissions: Permissions,
    pub limits: Map<String, Value>,
    pub sync: SyncSettings,
    /// Credits for a workspace's runs together, as `rook plan` counts them.
    pub budget: Option<f64>,
    /// In home only, by the workspace's root.
    pub workspaces: BTreeMap<String, UserChoices>,
}

/// What is selected in one `ROOK_ENV`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Selected {
    pub(super) project_id: Option<String>,
}

/// The models to use where no flag or variable names one.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Models {
    pub judge: Option<String>,
    pub default: Option<String>,
}

/// Rules for what needs a grant. Only home's `allow` counts.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Permissions {
    pub allow: Vec<String>,
    pub deny: Vec<String>,
}

/// Where `rook sync` goes by default.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct SyncSettings {
    pub remote: Option<String>,
}

/// What the user has decided for one workspace.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct UserChoices {
    pub allow: Vec<String>,
    #[serde(rename = "mcpServers")]
    pub mcp_servers: Map<String, Value>,
    pub mcp: ServerApprovals,
    /// Tokens of rook's own model calls so far.
    pub tokens: u64,
}

impl Settings {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let settings = Self::deserialize(document(path)?).context(|| path.display());
        settings.map_err(|problem| problem.remedy("docs/workspace.md lists the settings."))
    }
}

/// A settings file as a map. One that is missing is empty; one early shape of it is YAML.
pub fn document(path: &Path) -> Result<Value> {
    let text = crate::files::read_text_if_any(path)?.unwrap_or_default();
    let shown = path.display().to_string();
    let map: Map<String, Value> = match text.trim_start() {
        "" => return Ok(json!({"version": 1})),
        // The position is given without the line, which in some of these files holds a secret.
        json if json.starts_with('{') => serde_json::from_str(&text).map_err(|error| {
            Problem::new(format!("{shown}: {error}"))
                .remedy("Mend the JSON there; it takes no comments or trailing commas.")
        })?,
        _ => yaml::parse(&shown, &text)?,
    };
    rook_core::known_version(&shown, map.get("version").and_then(Value::as_u64).unwrap_or(1), 1)?;
    Ok(map.into())
}

/// The map at `keys`, made if it is missing.
pub fn section<'a>(document: &'a mut Value, keys: &[&str]) -> &'a mut Value {
    keys.iter().fold(document, |at, key| {
        if !at[key].is_object() {
            at[key] = json!({});
        }
        &mut at[key]
    })
}
