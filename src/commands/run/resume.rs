//! `rook run --resume`.

use rook_core::run::record::RecordingMode;
use std::time::Duration;

use rook_actors::Interrupts;
use rook_core::run::record::{PlanEntry, RunHeader};
use rook_core::run::resume::{ResumePlan, Resumption, Work};
use rook_core::{Problem, Result};
use rook_io::store::resume;
use serde_json::json;

use super::args::Args;
use super::launch::{Launch, Prepared};
use super::resources::{ResourceRequest, Route, RunResources};
use crate::app::App;
use crate::running::journal::open_journal;
use crate::running::profiles;
use crate::running::secrets::Secrets;
use crate::ui::results::some_of;

pub(super) async fn prepare(app: &App, args: &Args, wanted: &str) -> Result<Prepared> {
    let run = app.run(wanted)?;
    run.ensure_journal("resume")?;
    let RunHeader { agent_id, suites, recordings, .. } = run.header()?;
    let mut agent = app.agent_of_run(&agent_id, &suites)?;
    if recordings == Some(RecordingMode::Replay) {
        agent.workspace.variables.allow_unset_keys();
    }
    let workspace = agent.workspace.clone();
    // The journal is taken before it is read, so that nothing is added in between.
    let mut journal = open_journal(app, &workspace, &run)?;
    let run_state = run.state()?;
    let header = run_state.header.clone();
    if header.queue_key.is_some() != args.queue.is_some() {
        let remedy = if args.queue.is_some() {
            "Remove --queue."
        } else {
            "Add --queue with the same server, which knows what was sent."
        };
        return Err(Problem::new("a run is resumed as it was started, on a queue or without one")
            .remedy(remedy)
            .at("--queue"));
    }
    let masker = Secrets::default().of_run(&agent, &header).install(app, &workspace);
    let stored = resume::frozen_profile(&agent, &run, &header, &masker)?;
    let profile = profiles::compile(app, &agent, &stored)?;

    let resend = args.resend || (profile.retry.idempotent && !header.answers_pauses);
    if !resend {
        run.ensure_whole_journal(&run_state)?;
    }
    let mut remaining = ResumePlan::of(&run_state, resend, profile.survives_restart());
    let needs = resume::needs(&workspace, &run, &run_state, &remaining, &masker)?;
    let entries: Vec<_> = run_state.rows.iter().map(|row| row.entry.clone()).collect();
    let request = ResourceRequest { agent: &agent, stored: &stored, header: &header, entries: &entries, needs: &needs };
    let mut resources = RunResources::gather(app, args, request, profile).await?;
    if let (Route::Queue(broker), Some(key)) = (&resources.route, &header.queue_key)
        && !resend
        && remaining.work.iter().any(|work| matches!(work, Work::Converse(..)))
        && !broker.has_queue(key).await
    {
        return Err(Problem::new("this NATS server does not have the run's queue, so rook cannot tell what the workers already sent")
            .remedy("Point --queue at the server that the run used, with its data intact, or add --resend to run every attempt that has no verdict, perhaps a second time.")
            .at("--queue"));
    }
    describe(app, &remaining, &entries);
    if args.dry_run {
        return Ok(Prepared::DryRun(
            json!({"dry_run": true, "run_id": header.id, "halted": false, "credits": 0, "planned": remaining.work.len()}),
            None,
        ));
    }
    if !resources.ask_for_grants(app, args)? {
        return Ok(Prepared::Declined);
    }

    let mut deadline = args.deadline;
    if remaining.work.iter().any(|work| matches!(work, Work::Converse(..))) {
        deadline = resources.start_target(app, deadline).await?;
    }
    let interrupts = Interrupts::new(deadline)?;
    let earlier_tries = resume::begin(&run, &run_state, &mut remaining, &mut journal, &masker)?;
    let restarted = remaining.restarted().to_vec();
    let work = remaining.work;
    let elapsed = Duration::from_millis(run_state.duration_ms);
    Ok(Prepared::Launch(Box::new(Launch {
        run,
        journal,
        header,
        entries,
        work,
        restarted,
        earlier_tries,
        elapsed,
        resources,
        interrupts,
    })))
}

fn describe(app: &App, remaining: &ResumePlan, entries: &[PlanEntry]) {
    for (resumption, attempt_ids) in &remaining.attempts {
        let mut line = format!("{} {}", attempt_ids.len(), resumption.describe());
        if !matches!(resumption, Resumption::Keep | Resumption::Run) {
            let ids = attempt_ids.iter().map(|attempt_id| entries[attempt_id.scenario].scenario_id.as_str());
            line += &format!(": {}", some_of(ids));
        }
        app.ui.say(&line);
    }
}
