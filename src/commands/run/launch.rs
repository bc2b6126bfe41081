//! A run from its start to its report, whether it is new or resumed.

use crate::ui::BAD;
use rook_io::store::accepting::Update;
use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use rook_actors::{EngineBuilder, Interrupts};
use rook_core::Result;
use rook_core::observe::evidence::EarlierTries;
use rook_core::run::machine::admission::AdmissionLimits;
use rook_core::run::machine::auto_concurrency::FoundConcurrency;
use rook_core::run::record::{AttemptId, PlanEntry, RunHeader};
use rook_core::run::resume::Work;
use rook_core::text::count;
use rook_io::observe;
use rook_io::store::run::{Journal, RunStore};
use serde_json::{Value, json};

use super::args::Args;
use super::resources::{Route, RunResources};
use crate::app::App;
use crate::running::follow::{self, Ending};
use crate::running::models::ModelSession;
use crate::running::reporter::RunReporter;
use crate::running::{profiles, root_cause};
use crate::ui::{BOLD, CommandOutput, LongList};

/// What came of preparing a run.
pub(super) enum Prepared {
    Launch(Box<Launch>),
    /// The user would not grant what it needs.
    Declined,
    /// With the signal's name, and the exit status that it calls for.
    Interrupted(&'static str, u8),
    /// With the JSON that describes the plan.
    DryRun(Value, Option<LongList>),
}

/// A run whose folder is ready, and whose journal this process holds.
pub(super) struct Launch {
    pub run: RunStore,
    pub journal: Journal,
    pub header: RunHeader,
    pub entries: Vec<PlanEntry>,
    pub work: Vec<Work>,
    /// The attempts whose earlier results no longer count.
    pub restarted: Vec<AttemptId>,
    /// What their earlier tries had given.
    pub earlier_tries: HashMap<AttemptId, EarlierTries>,
    /// How long earlier processes worked on it.
    pub elapsed: Duration,
    pub resources: RunResources,
    pub interrupts: Interrupts,
}

impl Launch {
    pub(super) async fn run(self, app: &App, args: &Args, reporter: &RunReporter) -> Result<CommandOutput> {
        let Self {
            run,
            journal,
            header,
            entries,
            mut work,
            restarted,
            earlier_tries,
            elapsed,
            resources,
            mut interrupts,
        } = self;
        let pace = resources.describe_slots();
        let RunResources { workspace, route, masker, judge, user, analyst, recordings, meter, slots, is_auto, lengths } =
            resources;
        let target = if let Route::Direct(target) = &route { Some(target.clone()) } else { None };
        let server = target.as_ref().and_then(|target| target.server());
        server.map(|server| server.keep_log(&run.server_log())).transpose()?;
        let conversations = count(work.len(), "conversation");
        let profile = &header.pins.profile_id;
        app.ui.styled(BOLD, &format!("Run {}: {conversations} through `{profile}`, {pace}", header.id));

        if let Some(lengths) = lengths.as_ref().filter(|_| work.len() > slots) {
            lengths.put_longest_first(&entries, &mut work);
        }
        let rate = args.rate.or(header.rate);
        let max_errors = Some(args.max_errors).filter(|most| *most > 0);
        let builder = EngineBuilder::recorded(&workspace, &run, journal, &header, entries, masker.clone())?
            .limits(AdmissionLimits { slots, is_auto, max_failures: args.max_failures, max_errors })
            .judge(judge, args.models.judge_concurrency)
            .recordings(recordings)
            .resumed(elapsed, earlier_tries)
            .report_states(app.ui.verbose);
        let engine = match route {
            Route::Direct(target) => builder.target(target, rate).simulated_user(user).start().await?,
            Route::Queue(broker) => broker.coordinate(builder, &header, rate, slots, &restarted).await?,
        };
        let entries = engine.entries();
        let Ending { halt, concurrency, milliseconds } =
            follow::run_to_end(&app.ui, &run, engine, work, &mut interrupts).await;
        if let Some(lengths) = lengths.and_then(|earlier| earlier.updated(profile, &entries, &milliseconds)) {
            run.save_lengths(&lengths);
        }
        drop((entries, milliseconds));
        if let Some(target) = &target {
            profiles::stop(app, target, None).await;
        }
        match concurrency {
            Some(FoundConcurrency { level, settled: true }) => app.ui.say(&format!("Concurrency settled at {level}.")),
            Some(FoundConcurrency { level, .. }) => {
                app.ui.say(&format!("Concurrency had not settled: it was at {level} when the scenarios ran out."));
            }
            None => {}
        }
        observe::artifacts::mask_in_place(&run.hook_state(), &masker, &workspace.limits);
        workspace.spend(meter.tokens());
        workspace.home.prune_sessions(&workspace.limits);

        // Both read the whole journal. A failure to write the index comes up again when the run is concluded.
        let mut run_state = std::thread::scope(|scope| {
            scope.spawn(|| run.write_index());
            reporter.read(&run)
        })?;
        // A failing disk may not have taken the line that tells of it.
        run_state.halt = run_state.halt.take().or(halt);
        if let Some(model) = analyst.filter(|_| interrupts.status.is_none()) {
            let session = ModelSession::new(app, &workspace, model, &args.permissions, "run")?;
            if let Err(problem) = root_cause::explain(app, &session, &run, &run_state).await {
                app.ui.warning(&problem);
            }
            run_state.tokens += session.tokens();
            interrupts.status = Some(session.status()).filter(|status| *status != 0);
        }
        let more = concurrency.map_or_else(|| json!({}), |found| json!({"auto_concurrency": found}));
        if !(args.no_gate || args.watch || header.shard.is_some()) {
            reporter.note_if_ungated(app);
        }
        let are_accepted = !header.updates_snapshots || accept_snapshots(app, &workspace.root, &run)?;
        let output = reporter.conclude(app, &run, &run_state, more);
        if !are_accepted {
            app.ui.styled(BAD, "Not every snapshot was written, so the run fails.");
        }
        let status = if output.status == 0 && !are_accepted { 3 } else { output.status };
        Ok(CommandOutput { status: interrupts.status.unwrap_or(status), ..output })
    }
}

/// Returns whether every snapshot could be taken.
fn accept_snapshots(app: &App, root: &Path, run: &RunStore) -> Result<bool> {
    let updates = run.accept_snapshots(root, &run.results()?)?;
    for update in &updates {
        match update {
            Update::Written { file, changes } => {
                app.ui.styled(BOLD, &format!("Wrote {file}"));
                changes.iter().for_each(|change| app.ui.say(&format!("  {change}")));
            }
            Update::Refused { scenario_id, why } => {
                app.ui.warn(&format!("no snapshot of {scenario_id} was written: {why}"))
            }
        }
    }
    if updates.is_empty() {
        app.ui.say("No snapshot has changed.");
    }
    Ok(updates.iter().all(|update| matches!(update, Update::Written { .. })))
}
