//! Makes a new run out of another's saved evidence, to be graded again.

use std::collections::{BTreeSet, HashMap};

use rook_core::grade::check::Probe;
use rook_core::observe::evidence::EarlierTries;
use rook_core::run::record::{
    AttemptId, AttemptState, Folders, JournalEvent, PlanEntry, RunHeader, RunState, ScenarioState, Skipped, Snapshot,
};
use rook_core::run::resume::{JudgeRequest, Work};
use rook_core::secret::Masker;
use rook_core::spec::permission::Action;
use rook_core::spec::scenario::{Scenario, ScenarioId};
use rook_core::template::{Scope, SentVars};
use rook_core::{Context, Problem, Result};

use super::planner::RunNeeds;
use super::resume;
use super::run::{FrozenFiles, Journal, MaskedLine, RunStore};
use crate::workspace::{Agent, ScenarioSet, StoredScenario};

/// The scenarios of an earlier run that can be graded again, and what grading them takes.
pub struct Regrade<'a> {
    old: &'a RunStore,
    old_state: &'a RunState,
    /// In step with `entries`.
    rows: Vec<&'a ScenarioState>,
    /// The line of each one's snapshot.
    snapshots: HashMap<ScenarioId, String>,
    pub entries: Vec<PlanEntry>,
    pub unrunnable: Vec<Skipped>,
    /// The workspace's scenarios that the run has no evidence for, under `--current`.
    pub not_in_the_run: Vec<ScenarioId>,
    pub needs_judge: bool,
    /// The `command` and `script` checks that have no saved result.
    pub actions: BTreeSet<Action>,
    /// Those that the criteria name.
    pub variables: BTreeSet<String>,
}

impl<'a> Regrade<'a> {
    /// With `current`, the criteria are those in the workspace now, not those that the run froze.
    pub fn plan(
        agent: &Agent,
        old: &'a RunStore,
        old_state: &'a RunState,
        current: bool,
        masker: &Masker,
    ) -> Result<Self> {
        let mut in_workspace = HashMap::new();
        let mut not_in_the_run = Vec::new();
        if current {
            let set = ScenarioSet::as_named_in_a_run(agent, &old_state.header.suites)?;
            let (found, _) = set.scenarios(|stored| {
                let was_run = old_state.row(&stored.id).is_some();
                (was_run || !(stored.file.excluded || stored.not_for.contains(&old_state.header.pins.profile_id)))
                    .then(|| (stored.id.clone(), was_run.then_some(stored)))
            })?;
            for (id, stored) in found {
                match stored {
                    Some(stored) => drop(in_workspace.insert(id, stored)),
                    None => not_in_the_run.push(id),
                }
            }
        }
        if let Some(pack) = old_state.torn_pack.as_ref().filter(|_| !old_state.is_complete()) {
            return Err(Problem::new(format!("the end of {pack} is lost, and some evidence with it"))
                .remedy("Resume the run first."));
        }
        let frozen = old.has_journal().then(|| old.snapshots()).transpose()?;
        // Damage must refuse the whole, where a scenario that no longer compiles is only left out.
        for (snapshots, row) in frozen.iter().flat_map(|own| old_state.rows.iter().map(move |row| (own, row))) {
            snapshots.line(&row.entry)?;
        }
        let lookup = |name: &str| agent.workspace.variables.get(name);
        let mut regrade = Self {
            old,
            old_state,
            rows: Vec::new(),
            snapshots: HashMap::new(),
            entries: Vec::new(),
            unrunnable: Vec::new(),
            not_in_the_run,
            needs_judge: false,
            actions: BTreeSet::new(),
            variables: BTreeSet::new(),
        };
        for row in &old_state.rows {
            let id = &row.entry.scenario_id;
            let mut scope = Scope::new(&lookup);
            let mut chosen = match &frozen {
                Some(frozen) => frozen.scenario(&row.entry, masker, &mut scope),
                None => from_snapshot_file(agent, old, &row.entry, &mut scope),
            };
            if current {
                let sent = &old_state.header.sent_vars;
                chosen = chosen.and_then(|(was, _)| as_it_is_now(agent, &was, sent, in_workspace.get(id), &mut scope));
            }
            match chosen {
                Ok((scenario, source)) => regrade.add(row, scenario, source, scope),
                Err(why) => regrade.unrunnable.push(Skipped { scenario_id: id.to_string(), why: why.sentence() }),
            }
        }
        Ok(regrade)
    }

    fn add(&mut self, row: &'a ScenarioState, scenario: Scenario, source: String, scope: Scope) {
        let needs = RunNeeds::of(&scenario, scope);
        self.needs_judge |= needs.judge;
        self.variables.extend(needs.variables.into_keys());
        for (fingerprint, probe) in scenario.probes() {
            match probe {
                Probe::Command(command) if self.lacks_result(row, fingerprint) => self.actions.insert(command.action()),
                Probe::Script { script, .. } if self.lacks_result(row, fingerprint) => {
                    self.actions.insert(script.action())
                }
                _ => false,
            };
        }
        let entry = PlanEntry::of(scenario.id.clone(), &scenario.file);
        self.entries.push(PlanEntry { attempts: row.entry.attempts, stale: row.entry.stale, ..entry });
        self.snapshots.insert(scenario.id, Snapshot { source, scenario: scenario.file }.to_line());
        self.rows.push(row);
    }

    fn lacks_result(&self, row: &ScenarioState, fingerprint: &str) -> bool {
        let mut saved =
            (1..=row.entry.attempts).filter_map(|n| self.old.attempt(self.old_state, row, n).evidence().ok());
        saved.any(|evidence| evidence.error.is_none() && !evidence.probes.contains_key(fingerprint))
    }

    /// The new run's header, with the old run's judges.
    pub fn header(&self, name: String) -> RunHeader {
        let old = &self.old_state.header;
        let unrunnable = [old.unrunnable.as_slice(), &self.unrunnable].concat();
        RunHeader { name, unrunnable, regraded_from: Some(old.id.clone()), queue_key: None, ..old.clone() }
    }

    /// Writes the new run's plan.
    pub fn freeze(&mut self, run: &RunStore, header: &RunHeader, masker: &Masker) -> Result<()> {
        let lines = std::mem::take(&mut self.snapshots);
        let snapshot = |entry: &PlanEntry| Ok(lines.get(&entry.scenario_id).cloned().unwrap_or_default());
        run.freeze(header, &FrozenFiles::from_run(self.old), &mut self.entries, &[], masker, &snapshot)
    }

    /// Copies the evidence into the new run, and returns the work of grading it.
    pub fn copy_evidence(&self, run: &RunStore, journal: &mut Journal, masker: &Masker) -> Result<Vec<Work>> {
        let mut append = |line| {
            let mut lines = [line];
            journal.append(&mut lines).map(|()| lines[0].packed).context(|| "cannot write to the journal")
        };
        append(MaskedLine::event(masker, None, JournalEvent::Start))?;
        let snapshots = run.snapshots()?;
        let mut work = Vec::new();
        for (scenario, (row, entry)) in self.rows.iter().zip(&self.entries).enumerate() {
            let id = &entry.scenario_id;
            for (attempt, state) in (1..).zip(&row.attempts) {
                let line = |event| MaskedLine::event(masker, Some((id, attempt)), event);
                if matches!(state, AttemptState::Open(_) | AttemptState::Waiting) {
                    let earlier = self.said_before_the_halt(id, attempt);
                    if !earlier.is_empty() {
                        append(line(JournalEvent::Abandoned { earlier }))?;
                    }
                }
                let slot = match state {
                    AttemptState::Graded(outcome) => outcome.slot,
                    AttemptState::Saved { slot, .. } => *slot,
                    // A resume of the new run must know that this may have reached the agent.
                    AttemptState::Open(open) => {
                        let conversation = open.conversation.clone();
                        append(line(JournalEvent::Sending { message: String::new(), conversation }))?;
                        continue;
                    }
                    AttemptState::Waiting if self.old_state.may_have_sent_more() => {
                        append(line(JournalEvent::sent_elsewhere()))?;
                        continue;
                    }
                    AttemptState::Waiting => continue,
                };
                let stored = run.place(self.old_state.header.folders, entry, attempt);
                let record = stored.copy_evidence_from(&self.old.attempt(self.old_state, row, attempt))?;
                let written = stored.write_files(&record, || snapshots.file(entry, masker));
                written.context(|| format!("cannot write the evidence of {id}"))?;
                let packed = append(line(JournalEvent::Saved { slot, spans: Vec::new() }).with_record(&record))?;
                let attempt_id = AttemptId { scenario, attempt };
                work.push(Work::Judge(Box::new(JudgeRequest { attempt_id, slot, spans: Vec::new(), packed })));
            }
        }
        Ok(work)
    }

    /// It still counts when a resume of the new run finishes the attempt.
    fn said_before_the_halt(&self, id: &ScenarioId, attempt: u32) -> EarlierTries {
        let Some(attempt_id) = self.old_state.attempt_id(id, attempt) else { return EarlierTries::default() };
        let mut earlier = self.old_state.earlier_tries.get(&attempt_id).cloned().unwrap_or_default();
        earlier.extend(resume::said_so_far(self.old, self.old_state, attempt_id));
        earlier
    }

    /// The new run's state, once it is graded. Attempts that the old run never made are missing for the old reason.
    pub fn final_state(&self, run: &RunStore) -> Result<RunState> {
        let mut state = run.state()?;
        if let Some(halt) = &self.old_state.halt
            && state.halt.is_none()
            && !state.is_complete()
        {
            let line = MaskedLine::event(&Masker::default(), None, JournalEvent::Halt { halt: halt.clone() });
            Journal::open(run, None)?.append(&mut [line]).context(|| "cannot write to the journal")?;
            state.halt = Some(halt.clone());
        }
        Ok(state)
    }
}

/// TestMu's Rook keeps a scenario only in its attempt's folder.
fn from_snapshot_file(
    agent: &Agent,
    run: &RunStore,
    entry: &PlanEntry,
    scope: &mut Scope,
) -> Result<(Scenario, String)> {
    let (path, text) = run.place(Folders::All, entry, 1).snapshot()?;
    let stored = StoredScenario::parse(path.clone(), agent.shown(&path), text)?;
    Ok((stored.compile(agent, None, scope)?, stored.text))
}

/// The saved replies answer the old messages, so only the criteria may have changed.
fn as_it_is_now(
    agent: &Agent,
    was: &Scenario,
    sent: &SentVars,
    stored: Option<&StoredScenario>,
    scope: &mut Scope,
) -> Result<(Scenario, String)> {
    let stored = stored.ok_or_else(|| Problem::new("it is no longer in the workspace"))?;
    let mut now = stored.compile(agent, None, scope)?;
    now.file.expanded.source.clone_from(&was.file.expanded.source);
    now.file.expanded.profile.clone_from(&was.file.expanded.profile);
    // A script, or a module that it imports, may have been edited, so no saved result of one stands.
    if now.has_script_checks() {
        now.file.expanded.regraded = format!("-{}", crate::sys::clock::now_ms());
        now = Scenario::compile(now.id, now.file, scope)?;
    }
    if was.file.what_is_sent(sent) != now.file.what_is_sent(sent) {
        return Err(
            Problem::new("its messages have changed, so the saved replies do not answer them").remedy("Run it again.")
        );
    }
    Ok((now, stored.text.clone()))
}
