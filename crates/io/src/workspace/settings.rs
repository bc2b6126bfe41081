//! `settings.json`, as kept in a workspace and in home.

use std::collections::BTreeMap;
use std::path::Path;

use rook_core::spec::mcp::ServerApprovals;
use rook_core::{Context, Problem, Result, yaml};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

/// The keys of either file.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// The keys that are unknown or have no effect, each as a warning.
    #[serde(skip)]
    pub warnings: Vec<Problem>,
    /// Those among them that are a known key misspelt or misplaced.
    #[serde(skip)]
    pub(super) typos: Vec<String>,
    pub(super) active_project_id: Option<String>,
    pub(super) active_entity: Option<String>,
    pub(super) selections: BTreeMap<String, Selected>,
    pub models: Models,
    pub permissions: Permissions,
    #[schemars(with = "rook_core::limits::Limits")]
    pub limits: Map<String, Value>,
    pub sync: SyncSettings,
    pub folders: Option<rook_core::run::record::Folders>,
    /// Credits for a workspace's runs together, as `rook plan` counts them.
    pub budget: Option<f64>,
    /// In home only, by the workspace's root.
    pub workspaces: BTreeMap<String, UserChoices>,
}

/// What is selected in one `ROOK_ENV`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Selected {
    pub(super) project_id: Option<String>,
}

/// The models to use where no flag or variable names one.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Models {
    pub judge: Option<String>,
    pub judge_confidence: Option<LeastConfidence>,
    pub default: Option<String>,
}

/// How sure the judge must be for a Pass to stand.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LeastConfidence {
    #[serde(alias = "Low")]
    Low,
    #[serde(alias = "High")]
    High,
}

/// Rules for what needs a grant. Only home's `allow` counts.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Permissions {
    pub allow: Vec<String>,
    pub deny: Vec<String>,
}

/// Where `rook sync` goes by default.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SyncSettings {
    pub remote: Option<String>,
}

/// What the user has decided for one workspace.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct UserChoices {
    pub allow: Vec<String>,
    #[serde(rename = "mcpServers")]
    pub mcp_servers: Map<String, Value>,
    #[schemars(with = "Value")]
    pub mcp: ServerApprovals,
    /// Tokens of rook's own model calls so far.
    pub tokens: u64,
}

/// Keys that rook or TestMu's Rook writes, and that decide nothing here.
const BOOKKEEPING: [&str; 3] = ["version", "created", "permissions.autonomous"];

impl Settings {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let read = yaml::read_noting_unknown(document(path)?).context(|| path.display());
        let (mut settings, mut unknown): (Self, _) =
            read.map_err(|problem| problem.remedy("docs/workspace.md lists the settings."))?;
        unknown.retain(|key| {
            !BOOKKEEPING.contains(&key.path.as_str()) && !key.path.starts_with("selections.") && !key.is_note()
        });
        for key in unknown.iter().take(20) {
            let problem = key.problem();
            settings.warnings.push(Problem {
                message: format!("{}: unknown key `{}`", path.display(), key.path),
                key: None,
                ..problem
            });
        }
        unknown.retain(|key| key.is_near_miss() || key.belongs_at.is_some());
        settings.typos = unknown.into_iter().map(|key| key.path).collect();
        Ok(settings)
    }

    /// Reads a workspace's file. It comes with the repository, so it cannot grant anything.
    pub(super) fn read_shared(path: &Path) -> Result<Self> {
        let mut settings = Self::read(path)?;
        let keys = [
            ("permissions.allow", !settings.permissions.allow.is_empty()),
            ("workspaces", !settings.workspaces.is_empty()),
        ];
        for (key, _) in keys.into_iter().filter(|(_, is_set)| *is_set) {
            let problem = Problem::new(format!("{}: `{key}` has no effect in a workspace", path.display()));
            settings.warnings.push(problem.remedy("Grant with --allow, or in your home's settings.json."));
        }
        Ok(settings)
    }
}

/// A settings file as a map. One that is missing is empty; one early shape of it is YAML.
pub fn document(path: &Path) -> Result<Value> {
    let text = crate::sys::files::read_text_if_any(path)?.unwrap_or_default();
    let shown = path.display().to_string();
    let map: Map<String, Value> = match text.trim_start() {
        "" => return Ok(json!({"version": 1})),
        // The position is given without the line, which in some of these files holds a secret.
        json if json.starts_with(['{', '/']) => serde_json::from_str(&text).map_err(|error| {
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
