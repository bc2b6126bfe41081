//! The snapshots beside a suite: reading a scenario's file, and replacing it.

use std::path::Path;

use rook_core::spec::scenario::{ScenarioFile, ScenarioId};
use rook_core::template::Vars;
use rook_core::{Problem, Result, yaml};
use serde_json::Value;

use crate::sys::files;

const HEAD: &str = "# What rook accepted. `rook run --update-snapshots` writes this file.\n";

/// Empty where there is no file.
pub(crate) fn read(root: &Path, file: &ScenarioFile, id: &ScenarioId) -> Result<Vars> {
    let Some(shown) = file.snapshot_file(id.as_str()).filter(|shown| root.join(shown).is_file()) else {
        return Ok(Vars::new());
    };
    let remedy = "Restore it, or remove it and run with --update-snapshots.";
    match files::read_text(&root.join(&shown))
        .and_then(|text| yaml::parse_exactly(&shown, &text))
        .map_err(|p| p.remedy(remedy))?
    {
        Value::Object(values) => Ok(values),
        _ => Err(Problem::new(format!("{shown} holds no snapshot")).remedy(remedy)),
    }
}

pub(crate) fn write(path: &Path, values: Vars) -> Result<()> {
    files::write(path, format!("{HEAD}{}", yaml::to_string_exactly(&values.into())))
}
