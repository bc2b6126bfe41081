//! What is left to do in a run that was halted or killed.

use std::collections::BTreeMap;

use super::record::{AttemptId, AttemptState, Checkpoint, PackedAt, RunState, Span};

/// One piece of work for the engine.
#[derive(Debug)]
pub enum Work {
    /// Hold a conversation, from its start or from where an earlier process left it.
    Converse(AttemptId, Option<Box<Checkpoint>>),
    /// Grade evidence that is already saved.
    Judge(Box<JudgeRequest>),
}

/// An attempt whose evidence is on disk. It holds none of it, so a long queue costs little.
#[derive(Debug)]
pub struct JudgeRequest {
    pub attempt_id: AttemptId,
    pub slot: usize,
    pub spans: Vec<Span>,
    pub packed: Option<PackedAt>,
}

/// All that a resume will do.
#[derive(Debug, Default)]
pub struct ResumePlan {
    pub work: Vec<Work>,
    /// Every attempt of the run, by what becomes of it.
    pub attempts: BTreeMap<Resumption, Vec<AttemptId>>,
}

/// What a resume does with an attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resumption {
    Keep,
    Judge,
    Poll,
    /// Its next turn, or its collection, is still to come.
    Continue,
    /// It may have reached the agent, so it ends as an invocation error.
    CutOff,
    Restart,
    Run,
}

impl Work {
    pub fn attempt_id(&self) -> AttemptId {
        match self {
            Self::Converse(attempt_id, _) => *attempt_id,
            Self::Judge(request) => request.attempt_id,
        }
    }
}

impl ResumePlan {
    /// With `resend`, what may have reached the agent is sent again.
    pub fn of(run: &RunState, resend: bool, survives_restart: bool) -> Self {
        let mut remaining = Self::default();
        for (attempt_id, state) in run.attempts() {
            let resumption = Resumption::of(state, resend, survives_restart);
            remaining.attempts.entry(resumption).or_default().push(attempt_id);
            remaining.work.push(match (resumption, state) {
                (Resumption::Keep, _) => continue,
                (_, AttemptState::Saved { slot, spans }) => {
                    let packed = run.rows[attempt_id.scenario].packed(attempt_id.attempt);
                    Work::Judge(Box::new(JudgeRequest { attempt_id, slot: *slot, spans: spans.clone(), packed }))
                }
                (Resumption::Poll | Resumption::Continue | Resumption::CutOff, AttemptState::Open(checkpoint)) => {
                    Work::Converse(attempt_id, Some(checkpoint.clone()))
                }
                _ => Work::Converse(attempt_id, None),
            });
        }
        // A job that is still running must end before a reset for another scenario can disturb it.
        remaining.work.sort_by_key(|work| matches!(work, Work::Converse(_, None)));
        remaining
    }

    /// The attempts whose earlier results no longer count.
    pub fn restarted(&self) -> &[AttemptId] {
        self.attempts.get(&Resumption::Restart).map_or(&[], Vec::as_slice)
    }
}

impl Resumption {
    pub fn of(attempt_state: &AttemptState, resend: bool, survives_restart: bool) -> Self {
        match attempt_state {
            AttemptState::Waiting => Self::Run,
            AttemptState::Saved { .. } => Self::Judge,
            AttemptState::Graded(outcome) if resend && outcome.errored() => Self::Restart,
            AttemptState::Graded(_) => Self::Keep,
            AttemptState::Open(open) if open.handle.is_some() => Self::Poll,
            AttemptState::Open(open) if open.sent.is_none() && (survives_restart || !resend) => Self::Continue,
            AttemptState::Open(_) if resend => Self::Restart,
            AttemptState::Open(_) => Self::CutOff,
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Keep => "kept",
            Self::Judge => "to judge",
            Self::Poll => "to poll on",
            Self::Continue => "to continue",
            Self::CutOff => "cut off after sending (an error; --resend runs those again)",
            Self::Restart => "to send again as new conversations",
            Self::Run => "to run",
        }
    }
}
