//! Takes a run up again in its own folder, from its frozen snapshots.

use std::collections::BTreeMap;
use std::time::Duration;

use rook_actors::Work;
use rook_core::plan::Resumption;
use rook_core::profile::unset_variable;
use rook_core::record::{AttemptState, JournalEvent, RunHeader};
use rook_core::secret::{Masker, first_masked};
use rook_core::template::Scope;
use rook_core::{Context, Problem, Result};
use rook_io::planner::RunNeeds;
use rook_io::run::{self, FrozenFiles, RunStore};
use rook_io::workspace::{Agent, StoredProfile};
use serde_json::json;

use super::resources::{ResourceRequest, RunResources};
use super::{Args, Launch, Prepared};
use crate::app::App;
use crate::running::profiles;
use crate::running::secrets::Secrets;
use crate::running::watch::Interrupts;
use crate::ui::results::some_of;

pub(super) async fn prepare(app: &App, args: &Args, wanted: &str) -> Result<Prepared> {
    let run = app.run(wanted)?;
    let workspace = app.workspace()?;
    run.ensure_journal("resume")?;
    // The journal is taken before it is read, so that nothing is added in between.
    let mut journal = super::open_journal(app, &workspace, &run)?;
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
    let agent = workspace.agent(Some(&header.agent_id))?;
    let (stored, masker) = frozen_profile(app, &agent, &run, &header)?;
    let profile = profiles::compile(app, &agent, &stored)?;
    let unset = masker.unset(&header.secrets);

    let resend = args.resend || profile.retry.idempotent;
    let snapshots = run.snapshots()?;
    let lookup = |name: &str| workspace.variables.get(name);
    let mut work = Vec::new();
    let mut restarted = Vec::new();
    let mut needs = RunNeeds::default();
    let mut groups = BTreeMap::<_, Vec<&str>>::new();
    for (job, attempt_state) in run_state.attempts() {
        let entry = &run_state.rows[job.scenario].entry;
        let resumption = Resumption::of(attempt_state, resend, profile.survives_restart());
        groups.entry(resumption).or_default().push(entry.scenario_id.as_str());
        if resumption == Resumption::Restart {
            restarted.push(job);
        }
        work.push(match (resumption, attempt_state) {
            (Resumption::Keep, _) => continue,
            (_, AttemptState::Saved { slot, spans }) => Work::Judge { job, slot: *slot, spans: spans.clone() },
            (Resumption::Poll | Resumption::Continue | Resumption::CutOff, AttemptState::Open(open)) => {
                Work::Converse(job, Some(open.clone()))
            }
            _ => Work::Converse(job, None),
        });
        let mut scope = Scope::new(&lookup);
        let (scenario, _) = snapshots.scenario(entry, &masker, &mut scope)?;
        if let Some(name) =
            first_masked(&json!((&scenario.file.goal, &scenario.file.setup_messages)).to_string(), &unset)
        {
            return Err(unset_variable(name, None));
        }
        needs.merge(RunNeeds::of(&scenario, scope));
    }
    // A job that is still running must end before a reset for another scenario can disturb it.
    work.sort_by_key(|work| matches!(work, Work::Converse(_, None)));
    let entries: Vec<_> = run_state.rows.iter().map(|row| row.entry.clone()).collect();
    let request = ResourceRequest { agent: &agent, stored: &stored, header: &header, entries: &entries, needs: &needs };
    let mut resources = RunResources::gather(app, args, request, profile).await?;
    for (resumption, ids) in &groups {
        let named = if matches!(resumption, Resumption::Keep | Resumption::Run) {
            String::new()
        } else {
            format!(": {}", some_of(ids.iter().copied()))
        };
        app.ui.say(&format!("{} {}{named}", ids.len(), resumption.describe()));
    }
    if args.dry_run {
        return Ok(Prepared::DryRun(
            json!({"dry_run": true, "run_id": header.id, "halted": false, "credits": 0, "planned": work.len()}),
        ));
    }
    if !resources.ask_for_grants(app, args)? {
        return Ok(Prepared::Declined);
    }

    let interrupts = Interrupts::new(args.deadline)?;
    let restarts = restarted.iter().map(|job| {
        run::MaskedLine::event(&masker, Some((&entries[job.scenario].scenario_id, job.attempt)), JournalEvent::Restart)
    });
    let lines: Vec<_> =
        [run::MaskedLine::event(&masker, None, JournalEvent::Start)].into_iter().chain(restarts).collect();
    journal.append(&lines).context(|| "cannot write to the journal")?;
    for job in work.iter().filter_map(|work| if let Work::Converse(job, None) = work { Some(job) } else { None }) {
        // Files of an earlier try must not pass for evidence of this one. Most attempts have none.
        let _ = std::fs::remove_dir_all(run.attempt_dir(&entries[job.scenario], job.attempt));
    }
    let elapsed = Duration::from_millis(run_state.duration_ms);
    Ok(Prepared::Launch(Box::new(Launch {
        run,
        journal,
        header,
        entries,
        work,
        restarted,
        elapsed,
        resources,
        interrupts,
    })))
}

/// The run's own copy of the profile, with its masks turned back.
fn frozen_profile(
    app: &App,
    agent: &Agent,
    run: &RunStore,
    header: &RunHeader,
) -> Result<(StoredProfile, std::sync::Arc<Masker>)> {
    let secrets = Secrets::default().named(&agent.workspace, &header.secrets);
    let masker = agent
        .profile(Some(&header.pins.profile_id))
        .iter()
        .fold(secrets, Secrets::literals)
        .install(app, &agent.workspace);
    let text = masker.restore(FrozenFiles::from_run(run).profile()).into_owned();
    if let Some(name) = first_masked(&text, &masker.unset(&header.secrets)) {
        return Err(unset_variable(name, None));
    }
    let path = run.dir.join("profile.yaml");
    let stored = StoredProfile::parse(path.clone(), agent.shown(&path), text)?;
    Ok((StoredProfile { id: header.pins.profile_id.clone(), ..stored }, masker))
}
