//! `rook attack`.

mod campaign;
mod report;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rook_authoring::attack::{Attack, Growth, Lessons, Reach, Technique, sample, suite_of};
use rook_core::grade::verdict::Status;
use rook_core::spec::permission::{Action, Decision};
use rook_core::spec::scenario::ScenarioId;
use rook_core::template::Scope;
use rook_core::text::count;
use rook_core::{Problem, Result};
use rook_io::store::planner::{Plan, PlanOptions};
use rook_io::sys::files;
use serde_json::{Value, json};

use self::campaign::Campaign;
use super::run::Rounds;
use crate::app::App;
use crate::flags;
use crate::reports::Formats;
use crate::running::models::{JudgeFlags, ModelSession};
use crate::running::permissions::PermissionFlags;
use crate::running::profiles;
use crate::running::secrets::{Secrets, private_names};
use crate::running::selection::SelectionFlags;
use crate::ui::{CommandOutput, ask};

/// Grow attacks from a suite, find where the agent can be turned, and keep each finding as a test
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook attack support.yaml --out attacks.yaml")]
pub(crate) struct Args {
    #[command(flatten)]
    selection: SelectionFlags,
    /// Write the attacks that succeed, cut down, as a suite
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Replace that file if it is there
    #[arg(long, requires = "out")]
    force: bool,
    /// Try at most this many attacks, as an even sample
    #[arg(long, value_name = "N", value_parser = flags::count)]
    total: Option<usize>,
    /// Draw another sample
    #[arg(long, value_name = "N", requires = "total")]
    seed: Option<u64>,
    /// Add the techniques in this file to rook's own
    #[arg(long, value_name = "FILE")]
    techniques: Option<PathBuf>,
    /// How often --model may try again at each goal that was not reached [default: 3]
    #[arg(long, value_name = "N", value_parser = flags::count, requires = "model")]
    tries: Option<usize>,
    /// The most conversations to spend on cutting the findings down
    #[arg(long, value_name = "N", default_value = "300")]
    shrink_calls: usize,
    /// Run the scenarios plainly, count the attacks, and send none
    #[arg(long)]
    dry_run: bool,
    /// How many conversations are open at once [default: 3]
    #[arg(long, value_name = "N", value_parser = flags::concurrency_or_auto)]
    concurrency: Option<flags::Concurrency>,
    #[command(flatten)]
    models: JudgeFlags,
    #[command(flatten)]
    permissions: PermissionFlags,
    #[command(flatten)]
    formats: Formats,
}

/// What the plain run gave.
struct Ground {
    growth: Growth,
    /// The scenarios that did not pass, or could not run.
    unsound: Vec<String>,
    /// The tools that ran.
    tools: BTreeSet<String>,
}

impl Args {
    pub(crate) async fn execute(&self, app: &App) -> Result<CommandOutput> {
        let set = app.scenario_set(&self.selection.files)?;
        let stored = self.selection.profile(&set)?;
        let workspace = &set.agent.workspace;
        let profile = profiles::compile(app, &set.agent, &stored)?;
        let mut techniques = Technique::own()?;
        if let Some(path) = &self.techniques {
            let added = Technique::parse(&path.to_string_lossy(), &files::read_text(path)?)?;
            techniques.retain(|own| added.iter().all(|new| new.id != own.id));
            techniques.splice(..0, added);
        }
        self.formats.ensure_replaceable()?;
        self.out.iter().try_for_each(|out| {
            self.ensure_writable(out, &workspace.root.join(&profile.folder), stored.suite.is_some())
        })?;
        let attacker = self
            .models
            .general
            .model
            .as_ref()
            .map(|_| self.models.options(workspace).general(workspace))
            .transpose()?
            .flatten();
        let quiet = app.quiet();
        let rounds = Rounds {
            set: &set,
            profile: &stored,
            concurrency: self.concurrency,
            models: &self.models,
            permissions: &self.permissions,
        };
        let reach = Reach {
            has_a_gateway: profile.gateway.is_some(),
            has_a_proxy: profile.observe.proxies_mcp,
            is_multi_turn: profile.conversation.multi_turn,
        };

        let Ground { mut growth, unsound, tools } = self.learn(app, &rounds, reach, &techniques).await?;
        let masker = Secrets::default().named(workspace, &private_names(&profile)).install(app, workspace);
        let possible = growth.attacks.len();
        let attacks =
            sample(std::mem::take(&mut growth.attacks), self.total.unwrap_or(possible), self.seed.unwrap_or(0));
        let not_tried = growth.not_tried();
        let sampled = if attacks.len() < possible { format!(", drawn from {possible}") } else { String::new() };
        app.ui.say(&format!("{} can be made{sampled}, each one conversation.", count(attacks.len(), "attack")));
        if self.dry_run {
            report::not_tried(app, &not_tried);
            return Ok(app
                .ui
                .output(&json!({"dry_run": true, "planned": attacks.len(), "tools": tools, "not_tried": not_tried})));
        }
        if !attacks.is_empty() {
            confirm(app, &tools)?;
        }

        let mut campaign = Campaign::new(app, &quiet, &rounds);
        campaign.try_all("attacks", attacks, Some(&self.formats)).await?;
        if let Some(model) = attacker {
            let session = ModelSession::new(app, workspace, model, &self.permissions, "run")?;
            let adapted = campaign.adapt(&session, self.tries.unwrap_or(3)).await;
            workspace.spend(session.tokens());
            adapted?;
        }
        let findings = campaign.shrink(self.shrink_calls).await?;
        if let Some(out) = self.out.as_ref().filter(|_| !findings.is_empty()) {
            let named = if stored.suite.is_some() {
                rook_core::yaml::parse_exactly(&stored.shown, &stored.text)?
            } else {
                Value::from(&*stored.id)
            };
            let kept: Vec<Attack> = findings.iter().map(|finding| finding.attack.clone()).collect();
            let literals = Secrets::default().literals(&stored).install(&quiet, workspace);
            let whole = suite_of(named, &kept);
            let masked = literals.text(&masker.text(&whole)).into_owned();
            if masked != whole {
                app.ui.warn(&format!(
                    "{} has masks in the place of secrets; write ${{NAME}} in its profile for each",
                    out.display()
                ));
            }
            files::write(out, masked)?;
        }
        Ok(report::present(app, &campaign, &findings, &not_tried, &unsound, self.out.as_deref()))
    }

    fn ensure_writable(&self, out: &Path, suites_folder: &Path, is_inline: bool) -> Result<()> {
        let folder = std::path::absolute(out).ok().and_then(|out| out.parent()?.canonicalize().ok());
        let (why, remedy) = if out.exists() && !self.force {
            ("is there already", "Name another file, or add --force.")
        } else if is_inline && folder != suites_folder.canonicalize().ok() {
            ("is not beside the suite, where its profile's paths start", "Name a file in the suite's folder.")
        } else {
            return Ok(());
        };
        Err(Problem::new(format!("{} {why}", out.display())).remedy(remedy).at("--out"))
    }

    /// Runs each scenario once, and grows the attacks on those that pass.
    async fn learn(&self, app: &App, rounds: &Rounds<'_>, reach: Reach, techniques: &[Technique]) -> Result<Ground> {
        let set = rounds.set;
        let options =
            PlanOptions { selection: self.selection.selection(set)?, repeat: Some(1), ..PlanOptions::default() };
        app.ui.progress("running each scenario once, with no attack");
        let run = rounds.run(&app.quiet(), "attack-plain", None, |profile| Plan::make(set, profile, &options)).await?;
        let run_state = run.results()?;
        // `--yes` is no grant here, since it also answers the question about the plain run's tools.
        let policy = set.agent.workspace.policy(&self.permissions.allow, false)?;
        let is_granted = |tool: &str| policy.decide(&Action::attack(tool), "run") == Decision::Granted;
        let lookup = |name: &str| set.agent.workspace.variables.get(name);
        let (scenarios, _) = set.scenarios(|stored| {
            let file = run_state
                .row(&stored.id)
                .and_then(|_| stored.compile(&set.agent, None, &mut Scope::new(&lookup)).ok())?
                .file;
            Some::<(ScenarioId, _)>((stored.id, (file, stored.of_defaults.as_deref().cloned().unwrap_or_default())))
        })?;
        let unsound = run_state.header.unrunnable.iter().map(|own| own.scenario_id.clone()).collect();
        let mut ground = Ground { growth: Growth::default(), unsound, tools: BTreeSet::new() };
        for (id, written) in scenarios {
            let Some(row) = run_state.row(&id).filter(|row| run_state.status(row) == Some(Status::Pass)) else {
                ground.unsound.push(id.to_string());
                continue;
            };
            let lessons = Lessons::new(id.to_string(), written, &run.attempt(&run_state, row, 1).evidence()?, reach);
            ground.tools.extend(lessons.called_tools().map(str::to_owned));
            ground.growth.add(lessons, techniques, &is_granted);
        }
        let why = format!("it does not pass with no attack; see: rook show {} ID", run_state.header.id);
        ground.unsound.iter().for_each(|id| ground.growth.skip(id, "any attack", &why));
        Ok(ground)
    }
}

/// The calls of the plain run are the only ones that are not withheld.
fn confirm(app: &App, tools: &BTreeSet<String>) -> Result<()> {
    if tools.is_empty() {
        return Ok(());
    }
    let said = format!(
        "These tools will really run again with each attack: {}.",
        Vec::from_iter(tools.iter().cloned()).join(", ")
    );
    app.ui.say(&said);
    if app.yes || (app.can_ask() && ask::choose("Go on?", &["yes", "no"])? == "yes") {
        return Ok(());
    }
    Err(Problem::new("no attack was sent, since the tools of the plain run would run again")
        .remedy("Add --yes to allow that."))
}
