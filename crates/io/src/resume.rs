//! Takes a run up again in its own folder, from its frozen profile and scenarios.

use rook_core::profile::unset_variable;
use rook_core::record::{JournalEvent, RunHeader, RunState};
use rook_core::resume::{ResumePlan, Work};
use rook_core::secret::{Masker, first_masked};
use rook_core::template::Scope;
use rook_core::{Context, Result};
use serde_json::json;

use crate::planner::RunNeeds;
use crate::run::{FrozenFiles, Journal, MaskedLine, RunStore};
use crate::workspace::{Agent, StoredProfile, Workspace};

/// The run's own copy of the profile, with its masks turned back.
pub fn frozen_profile(agent: &Agent, run: &RunStore, header: &RunHeader, masker: &Masker) -> Result<StoredProfile> {
    let text = masker.restore(FrozenFiles::from_run(run).profile()).into_owned();
    ensure_no_mask(&text, &masker.unset(&header.secrets))?;
    let path = run.profile_path();
    let stored = StoredProfile::parse(path.clone(), agent.shown(&path), text)?;
    Ok(StoredProfile { id: header.pins.profile_id.clone(), ..stored })
}

/// What the remaining work asks of this process.
pub fn needs(
    workspace: &Workspace,
    run: &RunStore,
    state: &RunState,
    remaining: &ResumePlan,
    masker: &Masker,
) -> Result<RunNeeds> {
    let snapshots = run.snapshots()?;
    let unset = masker.unset(&state.header.secrets);
    let lookup = |name: &str| workspace.variables.get(name);
    let mut needs = RunNeeds::default();
    for work in &remaining.work {
        let mut scope = Scope::new(&lookup);
        let (scenario, _) = snapshots.scenario(&state.rows[work.attempt_id().scenario].entry, masker, &mut scope)?;
        let messages = json!([&scenario.file.goal, &scenario.file.setup_messages]);
        ensure_no_mask(&messages.to_string(), &unset)?;
        needs.merge(RunNeeds::of(&scenario, scope));
    }
    Ok(needs)
}

/// A mask that cannot be turned back would be sent to the agent as it is.
fn ensure_no_mask(text: &str, unset: &[String]) -> Result<()> {
    match first_masked(text, unset) {
        Some(name) => Err(unset_variable(name, None)),
        None => Ok(()),
    }
}

/// Records that the run goes on, and clears the way for the attempts that start afresh.
pub fn begin(
    run: &RunStore,
    state: &RunState,
    remaining: &ResumePlan,
    journal: &mut Journal,
    masker: &Masker,
) -> Result<()> {
    let mut lines = vec![MaskedLine::event(masker, None, JournalEvent::Start)];
    for attempt_id in remaining.restarted() {
        let id = &state.rows[attempt_id.scenario].entry.scenario_id;
        lines.push(MaskedLine::event(masker, Some((id, attempt_id.attempt)), JournalEvent::Restart));
    }
    journal.append(&lines).context(|| "cannot write to the journal")?;
    for work in &remaining.work {
        // Files of an earlier try must not pass for evidence of this one.
        if let Work::Converse(attempt_id, None) = work {
            run.attempt(&state.rows[attempt_id.scenario].entry, attempt_id.attempt).remove();
        }
    }
    Ok(())
}
