//! The schemas that a workspace keeps for editors, and the comment that points a file to one.

use std::path::Path;

use rook_core::Result;
use rook_core::spec::schemas;

use super::Workspace;
use crate::sys::files;

/// How the comment starts that editors with the YAML language server read.
pub const SCHEMA_COMMENT: &str = "# yaml-language-server: $schema=";

impl Workspace {
    /// Writes the schemas that are missing or out of date.
    pub fn write_schemas(&self) -> Result<()> {
        for kind in schemas::KINDS {
            let path = self.dir().join(format!("schemas/{kind}.json"));
            let schema = files::pretty(&schemas::of(kind));
            if files::read_text(&path).ok().as_ref() != Some(&schema) {
                files::write(&path, schema)?;
            }
        }
        Ok(())
    }

    /// `text`, for a file of this `kind` at `path`, below a line that points an editor to its schema.
    pub fn with_schema_comment(&self, kind: &str, path: &Path, text: &str) -> String {
        let schema = self.dir().join(format!("schemas/{kind}.json"));
        let steps_up = path.ancestors().skip(1).take_while(|folder| !schema.starts_with(folder)).count();
        let common = path.ancestors().nth(steps_up + 1).unwrap_or(Path::new(""));
        let start = if steps_up == 0 { "./".to_owned() } else { "../".repeat(steps_up) };
        format!("{SCHEMA_COMMENT}{start}{}\n{text}", files::relative(&schema, common))
    }
}
