//! `rook schema`, `completions` and `man`: what editors, shells and `man` need, generated from the types.

use clap::CommandFactory;
use rook_core::{Context, Result};
use serde_json::json;

use crate::app::App;
use crate::cli::Cli;
use crate::ui::CommandOutput;

/// Print the JSON Schema of suite, scenario or profile files, for an editor
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook schema suite > suite.schema.json")]
pub(crate) struct Schema {
    #[arg(value_parser = rook_core::spec::schemas::KINDS)]
    file: String,
}

/// Print completions for a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook completions bash > ~/.local/share/bash-completion/completions/rook")]
pub(crate) struct Completions {
    shell: clap_complete::Shell,
}

/// Print the man page
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook man | man -l -")]
pub(crate) struct Man {}

impl Schema {
    pub(crate) fn execute(self, app: &App) -> Result<CommandOutput> {
        let schema = &rook_core::spec::schemas::of(&self.file);
        if !app.ui.json {
            app.ui.verbatim(rook_io::sys::files::pretty(schema).as_bytes());
        }
        Ok(app.ui.output(&json!({"schema": schema})))
    }
}

impl Completions {
    pub(crate) fn execute(self, app: &App) -> Result<CommandOutput> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "rook", &mut script);
        Ok(print(app, &script))
    }
}

impl Man {
    pub(crate) fn execute(self, app: &App) -> Result<CommandOutput> {
        let mut page = Vec::new();
        clap_mangen::Man::new(Cli::command()).render(&mut page).context(|| "cannot make the man page")?;
        for command in Cli::command().get_subcommands() {
            page.extend(format!(".SH \"ROOK {}\"\n", command.get_name().to_uppercase()).bytes());
            let mut own = Vec::new();
            let man = clap_mangen::Man::new(command.clone().bin_name(format!("rook {}", command.get_name())));
            let sections = [clap_mangen::Man::render_synopsis_section, clap_mangen::Man::render_options_section];
            sections.iter().try_for_each(|section| section(&man, &mut own)).context(|| "cannot make the man page")?;
            page.extend(String::from_utf8_lossy(&own).replace("\n.SH ", "\n.SS ").bytes());
        }
        Ok(print(app, &page))
    }
}

fn print(app: &App, text: &[u8]) -> CommandOutput {
    if !app.ui.json {
        app.ui.verbatim(text);
    }
    app.ui.output(&json!({"text": String::from_utf8_lossy(text)}))
}
