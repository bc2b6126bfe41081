//! Takes a run up again in its own folder, from its frozen profile and scenarios.

use std::collections::HashMap;

use rook_core::observe::evidence::{EarlierTries, Evidence};
use rook_core::run::record::{AttemptId, AttemptState, JournalEvent, RunHeader, RunState};
use rook_core::run::resume::{ResumePlan, Work};
use rook_core::secret::{Masker, first_masked};
use rook_core::spec::profile::unset_variable;
use rook_core::template::Scope;
use rook_core::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use super::planner::RunNeeds;
use super::run::{FrozenFiles, Journal, MaskedLine, RunStore};
use crate::workspace::{Agent, StoredProfile, Workspace};
use rook_core::Problem;

const LOST_TOKEN: &str = "a response from before the resume holds a sign-in token; rook saved only its mask, so the original text cannot be checked";

/// The run's own copy of the profile, with its masks turned back.
pub fn frozen_profile(agent: &Agent, run: &RunStore, header: &RunHeader, masker: &Masker) -> Result<StoredProfile> {
    let text = masker.restore(FrozenFiles::from_run(run).profile()).into_owned();
    ensure_no_mask(&text, &masker.unset(&header.secrets))?;
    let path = run.profile_path();
    let mut stored = StoredProfile::parse(path.clone(), agent.shown(&path), text)?;
    stored.id.clone_from(&header.pins.profile_id);
    stored.suite.clone_from(&header.profile_suite);
    Ok(stored)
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
        let messages = json!([
            &scenario.file.goal,
            &scenario.file.setup_messages,
            &scenario.file.vars,
            &scenario.file.expanded,
            &scenario.file.tools
        ]);
        ensure_no_mask(&messages.to_string(), &unset)?;
        if masker.lacks_a_token_of(&json!(scenario.file).to_string()) {
            return Err(Problem::new(format!(
                "{} held a credential that its suite or table no longer gives",
                scenario.id
            ))
            .remedy("Put it back, or start a new run."));
        }
        // Grading would search the masks, not what the agent said.
        let attempt_id = work.attempt_id();
        let checkpoint = if let Work::Converse(_, checkpoint) = work { checkpoint.as_ref() } else { None };
        let turns = checkpoint.map(|checkpoint| &checkpoint.turns);
        ensure_no_mask(&json!([json!(turns), json!(state.earlier_tries.get(&attempt_id))]).to_string(), &unset)?;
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

/// Records that the run goes on, and clears the way for the attempts that start afresh. Returns what earlier tries at
/// the remaining attempts had given, and leaves their checkpoints with the masks turned back.
pub fn begin(
    run: &RunStore,
    state: &RunState,
    remaining: &mut ResumePlan,
    journal: &mut Journal,
    masker: &Masker,
) -> Result<HashMap<AttemptId, EarlierTries>> {
    let mut earlier_tries = state.earlier_tries.clone();
    let mut lines = vec![MaskedLine::event(masker, None, JournalEvent::Start)];
    for attempt_id in remaining.restarted() {
        let about = Some((&state.rows[attempt_id.scenario].entry.scenario_id, attempt_id.attempt));
        let earlier = said_so_far(run, state, *attempt_id);
        if !earlier.is_empty() {
            earlier_tries.entry(*attempt_id).or_default().extend(earlier.clone());
            lines.push(MaskedLine::event(masker, about, JournalEvent::Abandoned { earlier }));
        }
        lines.push(MaskedLine::event(masker, about, JournalEvent::Restart));
    }
    journal.append(&mut lines).context(|| "cannot write to the journal")?;
    for attempt_id in state.seen_calls.keys() {
        earlier_tries.entry(*attempt_id).or_default().extend(seen_calls(state, *attempt_id));
    }
    for work in &mut remaining.work {
        let AttemptId { scenario, attempt } = work.attempt_id();
        let stored = run.attempt(state, &state.rows[scenario], attempt);
        stored.remove_export();
        match work {
            // Files of an earlier try must not pass for evidence of this one.
            Work::Converse(_, None) => stored.remove_files(),
            Work::Converse(_, Some(checkpoint)) => {
                **checkpoint = restored(&**checkpoint, masker)?;
                for turn in checkpoint.turns.iter_mut().filter(|turn| masker.lacks_a_token_of(&json!(turn).to_string()))
                {
                    turn.answer.text_gap.get_or_insert_with(|| LOST_TOKEN.into());
                    turn.answer.calls_gap.get_or_insert_with(|| LOST_TOKEN.into());
                }
            }
            Work::Judge(request) => drop(earlier_tries.remove(&request.attempt_id)),
        }
    }
    earlier_tries.into_iter().map(|(attempt_id, earlier)| Ok((attempt_id, restored(&earlier, masker)?))).collect()
}

/// All that an attempt's journal and files hold of the conversation that is about to be replaced.
pub(crate) fn said_so_far(run: &RunStore, state: &RunState, attempt_id: AttemptId) -> EarlierTries {
    let row = &state.rows[attempt_id.scenario];
    let saved = run.attempt(state, row, attempt_id.attempt).evidence();
    let mut earlier = saved.map(Evidence::into_earlier_tries).unwrap_or_default();
    if let AttemptState::Open(checkpoint) = &row.attempts[attempt_id.attempt as usize - 1] {
        earlier.extend(Evidence::of_turns(checkpoint.turns.clone(), None, None).into_earlier_tries());
    }
    earlier.extend(seen_calls(state, attempt_id));
    earlier
}

fn seen_calls(state: &RunState, attempt_id: AttemptId) -> EarlierTries {
    EarlierTries { calls: state.seen_calls.get(&attempt_id).cloned().unwrap_or_default(), ..EarlierTries::default() }
}

fn restored<T: Serialize + DeserializeOwned>(masked: &T, masker: &Masker) -> Result<T> {
    masker.restore_json(&json!(masked).to_string()).context(|| "cannot read the journal")
}
