//! `rook run`: its flags, and a run from its launch to its report.

mod fresh;
mod resources;
mod resume;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rook_actors::{Calling, Engine, Setup, Work, fleet};
use rook_core::machine::admission::{AdmissionLimits, Job};
use rook_core::record::{FORMAT, PlanEntry, RunHeader, Shard};
use rook_core::text::count;
use rook_core::{Problem, Result};
use rook_io::fleet::Manifest;
use rook_io::observe;
use rook_io::run::{Journal, RunStore, Transcript};
use rook_io::workspace::Workspace;
use serde_json::{Value, json};

use crate::app::{App, CommandOutput};
use crate::flags;
use crate::running::models::{JudgeFlags, ModelSession};
use crate::running::permissions::PermissionFlags;
use crate::running::reporter::ReportFlags;
use crate::running::root_cause;
use crate::running::watch::{self, Interrupts};
use crate::ui::BOLD;
pub(crate) use fresh::SelectionFlags;
use resources::{Route, RunResources};

/// Send scenarios to the agent, and grade what it says and does
#[derive(clap::Parser)]
#[command(after_help = "Example:\n  rook run --concurrency 64 --strict --junit results.xml")]
pub(crate) struct Args {
    /// How many conversations are open at once [default: 3]
    #[arg(long, value_name = "N", value_parser = flags::concurrency)]
    concurrency: Option<usize>,
    #[command(flatten)]
    selection: SelectionFlags,
    /// Select what did not pass in this run
    #[arg(long, value_name = "RUN")]
    failed: Option<String>,
    /// Run one of N even parts of the selection, counted from 1
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// A name to find the run by
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,
    /// Attempts at each scenario, in place of its own `repeat`
    #[arg(long, value_name = "K", value_parser = flags::attempts)]
    repeat: Option<u32>,
    /// How many of a scenario's attempts must pass [default: all]
    #[arg(long, value_name = "K", value_parser = flags::attempts)]
    min_passes: Option<u32>,
    /// Let --model answer the agent's questions, up to a scenario's `max_turns`
    #[arg(long)]
    simulate_user: bool,
    /// Make this the run's folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Keep the run out of `rook sync`
    #[arg(long)]
    test: bool,
    /// Show the plan, and send nothing
    #[arg(long)]
    dry_run: bool,
    /// Finish a run that was halted or killed, from its own snapshots
    #[arg(long, value_name = "RUN", conflicts_with_all = [
        "profile", "only", "class", "category", "tag", "failed", "shard", "name", "repeat", "min_passes", "simulate_user", "out", "test",
    ])]
    resume: Option<String>,
    /// With --resume, start errored attempts again, though the agent may have acted on them
    #[arg(long)]
    resend: bool,
    /// The most requests a second, in place of the profile's `rate_limit`
    #[arg(long, value_name = "PER_S", value_parser = flags::positive)]
    rate: Option<f64>,
    /// Halt once this many scenarios have failed
    #[arg(long, value_name = "N", value_parser = flags::count)]
    max_failures: Option<usize>,
    /// Halt after this many invocation errors in a row; 0 for never
    #[arg(long, value_name = "N", default_value = "20")]
    max_errors: usize,
    /// Halt after this long
    #[arg(long, value_name = "SECONDS", value_parser = flags::seconds)]
    deadline: Option<Duration>,
    /// Hand the conversations to `rook worker`s through this NATS server
    #[arg(long, value_name = "URL", conflicts_with = "simulate_user")]
    queue: Option<String>,
    /// Each worker has a target of its own, so resets, folders and rates are each worker's own
    #[arg(long, requires = "queue")]
    target_per_worker: bool,
    /// Ask --model for the root cause of each cluster of failures
    #[arg(long)]
    rca: bool,
    #[command(flatten)]
    models: JudgeFlags,
    #[command(flatten)]
    permissions: PermissionFlags,
    #[command(flatten)]
    reporter: ReportFlags,
}

/// A run whose folder is ready, and whose journal this process holds.
struct Launch {
    run: RunStore,
    journal: Journal,
    header: RunHeader,
    entries: Vec<PlanEntry>,
    work: Vec<Work>,
    restarted: Vec<Job>,
    elapsed: Duration,
    resources: RunResources,
    interrupts: Interrupts,
}

enum Prepared {
    Launch(Box<Launch>),
    Declined,
    DryRun(Value),
}

impl Args {
    pub(crate) async fn execute(&self, app: &App) -> Result<CommandOutput> {
        let prepared = async {
            // Not clap's `requires`, which it waives beside any flag that conflicts with --resume.
            if self.resend && self.resume.is_none() {
                return Err(Problem::new("--resend applies to a run that is resumed")
                    .remedy("Add --resume RUN.")
                    .at("--resend"));
            }
            let reporter = self.reporter.prepare(app)?;
            Ok((
                reporter,
                if let Some(run) = &self.resume {
                    resume::prepare(app, self, run).await?
                } else {
                    fresh::prepare(app, self).await?
                },
            ))
        };
        let nothing = |discarded: &str| json!({"discarded": discarded, "halted": false, "credits": 0});
        let (reporter, launch) = match prepared.await {
            Ok((reporter, Prepared::Launch(launch))) => (reporter, *launch),
            Ok((reporter, Prepared::Declined)) => {
                return Ok(reporter.without_a_run(app, "permission was declined", nothing("declined")));
            }
            Ok((reporter, Prepared::DryRun(plan))) => {
                return Ok(reporter.without_a_run(app, "this is a dry run", plan));
            }
            Err(problem) => return Ok(app.ui.failed(&problem, nothing("refused"))),
        };
        let Launch { run, journal, header, entries, work, restarted, elapsed, resources, mut interrupts } = launch;
        let RunResources { workspace, route, masker, judge, user, analyst, meter, slots } = resources;
        let setup = Setup {
            run_id: header.id.clone(),
            lost_secrets: header.lost_secrets(&masker),
            judge: judge.map(Arc::new),
            judge_concurrency: self.models.judge_concurrency,
            rules: AdmissionLimits {
                slots,
                max_failures: self.max_failures,
                max_errors: Some(self.max_errors).filter(|most| *most > 0),
            },
            elapsed,
            ..Setup::new(&workspace, run.clone(), entries, run.snapshots()?, masker.clone())
        };
        let entries = setup.entries.clone();
        let total = work.len();
        let rate = self.rate.or(header.rate);
        app.ui.styled(
            BOLD,
            &format!(
                "Run {}: {} through `{}`, {slots} at a time",
                header.id,
                count(total, "conversation"),
                header.pins.profile_id
            ),
        );
        let engine = match route {
            Route::Direct(target) => {
                let calling = Calling { rate: rate.or(target.profile.rate), target, user: user.map(Arc::new) };
                Engine::start(Setup { calling: Some(calling), ..setup }, Some(journal)).await?
            }
            Route::Queue(broker) => {
                let key = header.queue_key.as_deref().unwrap_or_default();
                let queue = broker.create(key, &manifest(&header, &entries, rate), slots).await?;
                fleet::coordinate(setup, journal, queue, restarted).await?
            }
        };
        engine.submit(work);
        engine.close();
        let halt = watch::follow(&app.ui, engine, &entries, total, &mut interrupts).await;
        drop(entries);
        observe::mask_in_place(&run.dir.join("hook-state"), &masker, &workspace.limits);
        workspace.spend(meter.tokens());
        workspace.home.prune_sessions(&workspace.limits);

        let mut run_state = run.state()?;
        // A failing disk may not have taken the line that tells of it.
        run_state.halt = run_state.halt.take().or(halt);
        if let Some(model) = analyst.filter(|_| interrupts.status.is_none()) {
            let session = ModelSession::new(app, &workspace, model, &self.permissions, "run")?;
            root_cause::explain(app, &session, &run, &run_state)
                .await
                .unwrap_or_else(|problem| app.ui.warning(&problem));
            run_state.tokens += session.tokens();
            interrupts.status = Some(session.status()).filter(|status| *status != 0);
        }
        let report = run.report(&run_state);
        let output = reporter.present(app, &run, &run_state, &report, run.conclude(&run_state, &report), json!({}));
        Ok(CommandOutput { status: interrupts.status.unwrap_or(output.status), ..output })
    }
}

fn manifest(header: &RunHeader, entries: &[PlanEntry], rate: Option<f64>) -> Manifest {
    Manifest {
        version: FORMAT,
        run_id: header.id.clone(),
        agent_id: header.agent_id.clone(),
        profile_id: header.pins.profile_id.clone(),
        profile_revision: header.pins.profile_revision.clone(),
        rate,
        scenarios: entries
            .iter()
            .map(|entry| (entry.scenario_id.clone(), entry.definition.clone(), entry.attempts))
            .collect(),
    }
}

/// Takes the sole right to write to a run, with a transcript in home if one can be kept.
pub(crate) fn open_journal(app: &App, workspace: &Workspace, run: &RunStore) -> Result<Journal> {
    Journal::open(run, Transcript::start(&workspace.home).inspect_err(|problem| app.ui.warning(problem)).ok())
}
