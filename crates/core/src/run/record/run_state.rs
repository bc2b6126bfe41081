//! The fold of a journal: where each attempt stands, and what each scenario's attempts add up to.

use std::collections::HashMap;

use super::{AttemptId, JournalEvent, JournalLine, Outcome, PackedAt, PlainPasses, PlanEntry, RunHeader, Span};
use crate::grade::verdict::Status;
use crate::observe::evidence::Call;
use crate::observe::evidence::{EarlierTries, Turn};
use crate::observe::reply::ConversationContext;
use crate::run::halt::Halt;
use crate::spec::scenario::ScenarioId;

/// A run as its journal tells it. Every report, gate, diff and resume is a function of this.
#[derive(Debug, Default)]
pub struct RunState {
    pub header: RunHeader,
    pub rows: Vec<ScenarioState>,
    /// In a [brief](super::BriefFold) state, the scenarios that `rows` leaves out.
    pub plain_passes: PlainPasses,
    /// A pack that is shorter than the journal says. The passes that it lost are left out.
    pub torn_pack: Option<String>,
    /// How many verdicts stand although it lost their records.
    pub lost_records: usize,
    /// Why the last process stopped early, if it said.
    pub halt: Option<Halt>,
    /// Whether the last process closed the record.
    pub ended: bool,
    pub tokens: u64,
    /// When the last line was written, in milliseconds since 1970.
    pub last_at: u64,
    /// The working time of every process together.
    pub duration_ms: u64,
    /// What each attempt's abandoned tries had given, masks and all.
    pub earlier_tries: HashMap<AttemptId, EarlierTries>,
    /// The calls that rook saw for itself, of the attempts whose evidence is not saved.
    pub seen_calls: HashMap<AttemptId, Vec<Call>>,
    /// A line is about a scenario that the plan does not have.
    pub unplanned: Option<ScenarioId>,
    index: HashMap<ScenarioId, usize>,
}

/// One planned scenario, and each of its attempts.
#[derive(Debug)]
pub struct ScenarioState {
    pub entry: PlanEntry,
    pub attempts: Vec<AttemptState>,
    /// Each attempt's latest documents.
    packed: Vec<Option<PackedAt>>,
}

/// How far an attempt has come.
#[derive(Debug, Clone, Default)]
pub enum AttemptState {
    #[default]
    Waiting,
    Open(Box<Checkpoint>),
    Saved {
        slot: usize,
        spans: Vec<Span>,
    },
    Graded(Box<Outcome>),
}

/// How far an attempt had come when an earlier process stopped.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Checkpoint {
    pub conversation: ConversationContext,
    pub turns: Vec<Turn>,
    /// A message that may have reached the agent, and was never answered.
    pub sent: Option<String>,
    pub handle: Option<String>,
}

impl RunState {
    pub fn new(header: RunHeader, entries: Vec<PlanEntry>) -> Self {
        let mut state = Self { header, ..Self::default() };
        state.set_rows(entries.into_iter().map(ScenarioState::new).collect());
        state
    }

    pub(super) fn set_rows(&mut self, rows: Vec<ScenarioState>) {
        self.index = rows.iter().enumerate().map(|(n, row)| (row.entry.scenario_id.clone(), n)).collect();
        self.rows = rows;
    }

    pub(super) fn advance_clock(&mut self, line: &JournalLine) {
        if line.event != JournalEvent::Start {
            self.duration_ms += line.at.saturating_sub(self.last_at);
        }
        self.last_at = line.at.max(self.last_at);
    }

    /// Folds in the journal's next line.
    pub fn apply(&mut self, line: JournalLine) {
        self.advance_clock(&line);
        let attempt_id = line.scenario_id.as_ref().and_then(|id| self.attempt_id(id, line.attempt));
        if attempt_id.is_none() && line.scenario_id.is_some() {
            self.unplanned.clone_from(&line.scenario_id);
        }
        match (attempt_id, line.event) {
            (_, JournalEvent::Spent { tokens }) => self.tokens += tokens,
            (Some(attempt_id), JournalEvent::Abandoned { earlier }) if !earlier.is_empty() => {
                self.earlier_tries.entry(attempt_id).or_default().extend(earlier);
            }
            (Some(attempt_id), JournalEvent::Seen { call }) => {
                self.seen_calls.entry(attempt_id).or_default().push(*call)
            }
            (Some(attempt_id), event) => {
                if matches!(event, JournalEvent::Saved { .. } | JournalEvent::Verdict { .. } | JournalEvent::Restart) {
                    self.seen_calls.remove(&attempt_id);
                }
                self.rows[attempt_id.scenario].apply(JournalLine { event, ..line });
            }
            (None, JournalEvent::Start) => {
                self.halt = None;
                self.ended = false;
            }
            (None, JournalEvent::Halt { halt }) => self.halt = self.halt.take().or(Some(halt)),
            (None, JournalEvent::End) => self.ended = true,
            (None, _) => {}
        }
    }

    /// Workers go on when their coordinator is killed, so only the queue knows what they have sent since.
    pub fn may_have_sent_more(&self) -> bool {
        self.header.queue_key.is_some() && !self.ended
    }

    pub fn attempt_id(&self, id: &ScenarioId, attempt: u32) -> Option<AttemptId> {
        let scenario = *self.index.get(id)?;
        (1..=self.rows[scenario].entry.attempts).contains(&attempt).then_some(AttemptId { scenario, attempt })
    }

    pub fn row(&self, id: &ScenarioId) -> Option<&ScenarioState> {
        self.index.get(id).map(|n| &self.rows[*n])
    }

    /// Every attempt, in the plan's order.
    pub fn attempts(&self) -> impl Iterator<Item = (AttemptId, &AttemptState)> {
        let rows = self.rows.iter().enumerate();
        rows.flat_map(|(scenario, row)| {
            (1..)
                .zip(&row.attempts)
                .map(move |(attempt, attempt_state)| (AttemptId { scenario, attempt }, attempt_state))
        })
    }

    /// A scenario's status and the attempt that shows why, once its attempts decide it.
    pub fn result<'a>(&self, row: &'a ScenarioState) -> Option<(Status, u32, &'a Outcome)> {
        let planned = row.attempts.len();
        let needed = self.header.min_passes.map_or(planned, |least| planned.min(least as usize));
        let count = |status| row.outcomes().filter(|(_, outcome)| outcome.status == status).count();
        let fatal = row.outcomes().find(|(_, outcome)| outcome.forbidden || outcome.compromised);
        let status = if fatal.is_some() || count(Status::Fail) > planned - needed {
            Status::Fail
        } else if row.outcomes().count() < planned {
            return None;
        } else if count(Status::Pass) >= needed && !row.outcomes().any(|(_, outcome)| outcome.nearly_forbidden) {
            Status::Pass
        } else {
            Status::UnableToVerify
        };
        let (attempt, outcome) = fatal
            .or_else(|| row.outcomes().find(|(_, outcome)| outcome.status == status))
            .or_else(|| row.outcomes().find(|(_, outcome)| outcome.nearly_forbidden))?;
        Some((status, attempt, outcome))
    }

    pub fn status(&self, row: &ScenarioState) -> Option<Status> {
        self.result(row).map(|(status, ..)| status)
    }

    pub fn is_complete(&self) -> bool {
        self.attempts().all(|(_, attempt_state)| matches!(attempt_state, AttemptState::Graded(_)))
    }
}

impl ScenarioState {
    pub(super) fn new(entry: PlanEntry) -> Self {
        let attempts = entry.attempts as usize;
        Self { entry, attempts: vec![AttemptState::Waiting; attempts], packed: vec![None; attempts] }
    }

    /// Folds in a line about one of its attempts.
    pub(super) fn apply(&mut self, line: JournalLine) {
        let n = line.attempt as usize - 1;
        if line.event == JournalEvent::Restart {
            self.packed[n] = None;
        } else if !matches!(self.attempts[n], AttemptState::Graded(_)) {
            self.packed[n] = line.packed.or(self.packed[n]);
        }
        self.attempts[n].apply(line.event);
    }

    /// Where the documents of an attempt, numbered from 1, are packed.
    pub fn packed(&self, attempt: u32) -> Option<PackedAt> {
        *self.packed.get((attempt as usize).checked_sub(1)?)?
    }

    /// The graded attempts, numbered from 1.
    pub fn outcomes(&self) -> impl Iterator<Item = (u32, &Outcome)> {
        (1..).zip(&self.attempts).filter_map(|(n, attempt_state)| match attempt_state {
            AttemptState::Graded(outcome) => Some((n, &**outcome)),
            _ => None,
        })
    }

    /// How many attempts passed, and how many were decided either way.
    pub fn score(&self) -> (usize, usize) {
        let count = |status| self.outcomes().filter(|(_, outcome)| outcome.status == status).count();
        (count(Status::Pass), count(Status::Pass) + count(Status::Fail))
    }

    pub fn is_flaky(&self) -> bool {
        matches!(self.score(), (passed, decided) if 0 < passed && passed < decided)
    }
}

impl AttemptState {
    /// Folds in one of the attempt's events.
    pub fn apply(&mut self, event: JournalEvent) {
        // A verdict is final until a restart says otherwise.
        if matches!(self, Self::Graded(_)) && event != JournalEvent::Restart {
            return;
        }
        *self = match (std::mem::take(self), event) {
            (_, JournalEvent::Saved { slot, spans }) => Self::Saved { slot, spans },
            (_, JournalEvent::Verdict { outcome }) => Self::Graded(outcome),
            (_, JournalEvent::Restart) => Self::Waiting,
            (Self::Open(checkpoint), event) => Self::conversing(checkpoint, event),
            (_, event) => Self::conversing(Box::default(), event),
        };
    }

    fn conversing(mut checkpoint: Box<Checkpoint>, event: JournalEvent) -> Self {
        match event {
            JournalEvent::Sending { message, conversation } => {
                checkpoint.sent = Some(message);
                checkpoint.handle = None;
                checkpoint.conversation = conversation;
            }
            JournalEvent::NotSent => checkpoint.sent = None,
            JournalEvent::Handle { handle, conversation } => {
                checkpoint.handle = Some(handle);
                checkpoint.conversation = conversation;
            }
            JournalEvent::Turn { turn, conversation } => {
                checkpoint.turns.push(*turn);
                checkpoint.sent = None;
                checkpoint.handle = None;
                checkpoint.conversation = conversation;
            }
            _ => {}
        }
        let reached_the_agent = checkpoint.sent.is_some() || !checkpoint.turns.is_empty();
        if reached_the_agent { Self::Open(checkpoint) } else { Self::Waiting }
    }
}
