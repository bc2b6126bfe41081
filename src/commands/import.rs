//! `rook import`.

use std::path::PathBuf;

use crate::running::source_folder::not_yet_written;
use rook_core::{Problem, Result, text};
use rook_io::sys::files;
use serde_json::json;

use crate::app::App;
use crate::running::importing::{ImportFlags, bare_name, flags_to_run, show_remarks};
use crate::ui::{CommandOutput, quoted};

/// Write a suite from another tool's tests, without running any of their code
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook import promptfooconfig.yaml --out support.yaml")]
pub(crate) struct Args {
    #[command(flatten)]
    source: ImportFlags,
    /// The suite to write; its scripts and tables go beside it [default: NAME.rook.yaml, beside FILE]
    #[arg(long, value_name = "SUITE")]
    out: Option<PathBuf>,
}

impl Args {
    pub(crate) fn execute(self, app: &App) -> Result<CommandOutput> {
        let file = self.source.file(app);
        let usual = || file.with_file_name(format!("{}.rook.yaml", files::name(&file.with_extension(""))));
        let suite = self.out.as_ref().map_or_else(usual, |out| {
            app.start.join(out).components().skip_while(|step| step.as_os_str() == ".").collect()
        });
        if !suite.extension().is_some_and(|ending| ending == "yaml" || ending == "yml") {
            return Err(Problem::new("a suite's name ends in .yaml")
                .remedy("Give the file, not its folder.")
                .at("--out"));
        }
        let folder = suite.with_file_name("");
        let imported = self.source.translate(app, &folder, &bare_name(&suite), None)?;

        let remedy = "Name another suite with --out, or move that file away.";
        if suite.symlink_metadata().is_ok() {
            return Err(
                Problem::new(format!("{} exists, and an import overwrites nothing", suite.display())).remedy(remedy)
            );
        }
        let beside = imported.beside.iter().map(|(name, content)| (folder.join(name), content.clone()));
        let mut new = not_yet_written(beside.collect(), remedy)?;
        new.push((suite.clone(), imported.suite.clone()));
        new.iter().try_for_each(|(path, content)| files::write(path, content))?;

        show_remarks(app, &imported);
        if imported.suite.len() > app.workspace_or_here()?.limits.yaml_bytes {
            app.ui.warn("the suite is past the limit for a YAML file; `limits.yaml_bytes` in settings.json raises it");
        }
        let written: Vec<_> = new.iter().rev().map(|(path, _)| path.display().to_string()).collect();
        app.ui.say(&format!("Wrote {} in {}.", text::count(imported.scenarios, "scenario"), written.join(", ")));
        let steps = [
            (imported.unrunnable == imported.scenarios, "mend the scenarios that cannot run, and then "),
            (imported.profiles.is_empty(), "add a `profile` to the suite, and then "),
        ];
        let first: String = steps.iter().filter(|(is_needed, _)| *is_needed).map(|(_, step)| *step).collect();
        app.ui.say(&format!("Next: {first}rook run {}{}", quoted(&suite.to_string_lossy()), flags_to_run(&imported)));
        Ok(app.ui.output(&json!({
            "format": imported.format,
            "suite": suite,
            "written": written,
            "scenarios": imported.scenarios,
            "unrunnable": imported.unrunnable,
            "profiles": imported.profiles,
            "grants": imported.grants,
            "needs_judge": imported.needs_judge,
            "remarks": imported.remarks,
        })))
    }
}
