//! What `rook import` and `rook scenarios import` share: reading the file, and saying what became of it.

use std::path::{Path, PathBuf};

use super::source_folder::{SourceFolder, way};
use rook_authoring::import::{self, Imported, RemarkKind, Request};
use rook_core::{Result, text};
use rook_io::sys::files;

use crate::app::App;

/// `--json` has them all.
const REMARKS_SHOWN: usize = 40;

#[derive(clap::Args)]
pub(crate) struct ImportFlags {
    /// A promptfoo config, an ADK eval set, chat transcripts, or a table in CSV, xlsx, JSON or JSON Lines
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// Read a table's column as goal, expected, reference, contains, equals, regex, criterion, forbidden or var
    #[arg(long, value_name = "ROLE=COLUMN", value_parser = crate::flags::named_value)]
    pub map: Vec<(String, String)>,
}

impl ImportFlags {
    pub(crate) fn file(&self, app: &App) -> PathBuf {
        let there = app.start.join(&self.file);
        if app.start != Path::new(".") && there.exists() { there } else { self.file.clone() }
    }

    /// Its scripts and tables are to go into `folder`, under names that start with `stem`.
    pub(crate) fn translate(
        &self,
        app: &App,
        folder: &Path,
        stem: &str,
        scripts_folder: Option<&str>,
    ) -> Result<Imported> {
        let file = self.file(app);
        let columns = self.map.iter().map(|(_, column)| column.clone()).collect();
        let source = SourceFolder { path: file.with_file_name(""), variables: &app.given, columns };
        let way_back = &way(folder, &source.path)?;
        import::translate(
            &Request { file: &files::name(&file), stem, way_back, map: &self.map, scripts_folder },
            &source,
        )
    }
}

/// A file's name without any of its endings.
pub(crate) fn bare_name(path: &Path) -> String {
    files::name(path).split('.').find(|part| !part.is_empty()).unwrap_or("imported").to_owned()
}

pub(crate) fn show_remarks(app: &App, imported: &Imported) {
    app.ui.say(&format!("Read as {}.", imported.format));
    for remark in imported.remarks.iter().take(REMARKS_SHOWN) {
        match remark.kind {
            RemarkKind::NotCarried => app.ui.say(&format!("  cannot run: {remark}")),
            RemarkKind::Ignored => app.ui.say(&format!("  ignored: {remark}")),
            RemarkKind::Note => app.ui.say(&format!("  note: {remark}")),
        }
    }
    if let Some(more @ 1..) = imported.remarks.len().checked_sub(REMARKS_SHOWN) {
        app.ui.say(&format!("  and {more} more, which --json lists"));
    }
    if imported.unrunnable > 0 {
        let all = text::count(imported.scenarios, "scenario");
        app.ui.warn(&format!(
            "{} of {all} cannot run, and are marked `executable: false` with the reason",
            imported.unrunnable
        ));
    }
}

/// The flags that a run of what was imported needs.
pub(crate) fn flags_to_run(imported: &Imported) -> String {
    let grants = imported.grants.iter().map(|rule| format!(" --allow {}", crate::ui::quoted(rule)));
    grants.chain(imported.needs_judge.then(|| " --judge MODEL".to_owned())).collect()
}
