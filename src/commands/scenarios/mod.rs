//! `rook scenarios`: the verbs that change existing files are here.

mod survey;
mod write;

use std::collections::BTreeSet;
use std::path::PathBuf;

use rook_core::{Context, Problem, Result, text, yaml};
use rook_io::sys::files;
use rook_io::workspace::{Agent, ScenarioSet, StoredScenario};
use serde_json::{Value, json};

use crate::app::App;
use crate::ui::{CommandOutput, DIM, ask};

/// List, check, add and import scenarios
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook scenarios import tests.csv")]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Option<Verb>,
    /// For `list` and `check`, the profile to hold the scenarios against [default: the suite's, or the active one]
    #[arg(long, value_name = "ID", global = true)]
    profile: Option<String>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the scenarios, and whether each can run
    #[command(after_help = "Example:\n  rook scenarios list --json")]
    List(Suites),
    /// Find scenarios that cannot run (exit 1), or that do not test what they say
    #[command(after_help = "Example:\n  rook scenarios check support.yaml")]
    Check(Suites),
    /// Print a scenario; one of a suite is printed in the long form that it expands to
    #[command(after_help = "Example:\n  rook scenarios show SC-001")]
    Show {
        id: String,
        #[command(flatten)]
        suites: Suites,
    },
    Add(Box<write::Add>),
    Import(write::Import),
    /// Keep scenarios out of every run, total and gate
    #[command(after_help = "Example:\n  rook scenarios exclude SC-004 SC-007")]
    Exclude(Ids),
    /// Let excluded scenarios run again
    #[command(after_help = "Example:\n  rook scenarios include SC-004")]
    Include(Ids),
    /// Delete scenarios' files
    #[command(after_help = "Example:\n  rook scenarios delete SC-004")]
    Delete(Ids),
}

#[derive(clap::Args, Default)]
struct Suites {
    /// Suites to take, or folders of them [default: the agent's scenarios and suites]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
}

#[derive(clap::Args)]
struct Ids {
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
}

impl Args {
    pub(crate) fn execute(self, app: &App) -> Result<CommandOutput> {
        let profile = self.profile.as_deref();
        match self.verb.unwrap_or(Verb::List(Suites::default())) {
            Verb::List(suites) => survey::list(app, &app.scenario_set(&suites.files)?, profile),
            Verb::Check(suites) => survey::check(app, &app.scenario_set(&suites.files)?, profile),
            _ if profile.is_some() => {
                Err(Problem::new("--profile applies to `list` and `check`").remedy("Remove it.").at("--profile"))
            }
            Verb::Show { id, suites } => show(app, &app.scenario_set(&suites.files)?, &id),
            Verb::Add(args) => args.execute(app, &app.agent()?),
            Verb::Import(args) => args.execute(app, &app.agent()?),
            Verb::Exclude(ids) => ids.change(app, &app.agent()?, "exclude"),
            Verb::Include(ids) => ids.change(app, &app.agent()?, "include"),
            Verb::Delete(ids) => ids.change(app, &app.agent()?, "delete"),
        }
    }
}

fn show(app: &App, set: &ScenarioSet, id: &str) -> Result<CommandOutput> {
    let (mut found, _) = set.scenarios(|stored| (stored.id.as_str() == id).then_some(stored))?;
    let stored = found.pop().ok_or_else(|| {
        Problem::new(format!("no scenario has the id {id}")).remedy("`rook scenarios list` shows them all.")
    })?;
    app.ui.styled(DIM, &format!("# {}", stored.shown));
    app.ui.say(stored.as_yaml().trim_end());
    let scenario = yaml::parse::<Value>(&stored.shown, &stored.as_yaml()).unwrap_or_else(|_| json!(stored.file));
    Ok(app.ui.output(&json!({"scenario_id": id, "path": stored.shown, "scenario": scenario})))
}

impl Ids {
    fn change(self, app: &App, agent: &Agent, verb: &str) -> Result<CommandOutput> {
        let mut unknown: BTreeSet<_> = crate::flags::list(&self.ids).into_iter().collect();
        let asked = |id: &str| unknown.contains(id) || self.ids.iter().any(|whole| whole == id);
        let (mut found, _) =
            agent.scenarios(|stored| stored.names().iter().any(|id| asked(id.as_str())).then_some(stored))?;
        found.iter().try_for_each(StoredScenario::ensure_own_file)?;
        for word in found.iter().flat_map(|stored| stored.id.as_str().split(' ')) {
            let _ = unknown.remove(word);
        }
        found.retain(|stored| verb == "delete" || stored.file.excluded != (verb == "exclude"));
        if verb == "delete"
            && !found.is_empty()
            && !ask::confirm(app, &format!("Delete {}?", text::count(found.len(), "scenario")))?
        {
            return Err(Problem::new("nothing was deleted"));
        }
        for stored in &found {
            match verb {
                "delete" => std::fs::remove_file(&stored.path).context(|| format!("cannot delete {}", stored.shown))?,
                _ => files::write(
                    &stored.path,
                    yaml::set_top_level(&stored.shown, &stored.text, "excluded", &(verb == "exclude").into())?,
                )?,
            }
        }
        for id in &unknown {
            app.ui.warn(&format!("no scenario has the id {id}"));
        }
        app.ui.say(&format!("{} {verb}d.", text::count(found.len(), "scenario")));
        Ok(app.ui.output(&json!({"verb": verb, "changed": found.iter().map(|stored| &stored.id).collect::<Vec<_>>(), "unknown": unknown})))
    }
}
