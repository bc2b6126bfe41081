//! What a worker may do with a job that the queue has handed it, perhaps not for the first time.

use super::messages::QueuedAttempt;
use crate::observe::reply::ConversationContext;
use crate::run::record::Checkpoint;
use crate::run::resume::Work;

/// What came of a worker's claim on a job. The server accepts only the first.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ClaimResult {
    First,
    /// An earlier holder claimed it, and left no result.
    Orphaned,
    /// An earlier holder gave it a result, and only the acknowledgement was lost.
    Completed,
}

impl ClaimResult {
    /// The work that is safe to do, if any. `session` stands in for that of a conversation that was lost, and
    /// `polling` is where an earlier holder had got to with a job.
    pub fn work(
        self,
        queued: QueuedAttempt,
        idempotent: bool,
        session: String,
        polling: Option<Checkpoint>,
    ) -> Option<Work> {
        let may_have_been_sent = match self {
            Self::Completed => return None,
            Self::Orphaned => true,
            Self::First => queued.cut_off,
        };
        if let Some(checkpoint) = polling {
            return Some(Work::Converse(queued.attempt_id(), Some(Box::new(checkpoint))));
        }
        if idempotent || !may_have_been_sent {
            return Some(Work::Converse(queued.attempt_id(), None));
        }
        // A conversation that resumes with a message unanswered ends as an error, and sends nothing.
        let conversation = ConversationContext::new(session);
        let checkpoint = Checkpoint { conversation, sent: Some(String::new()), ..Checkpoint::default() };
        Some(Work::Converse(queued.attempt_id(), Some(Box::new(checkpoint))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_sent_only_if_nobody_can_have_sent_it() {
        for (claim, cut_off, idempotent, expected) in [
            (ClaimResult::First, false, false, "sent"),
            (ClaimResult::First, true, false, "an error"),
            (ClaimResult::Orphaned, false, false, "an error"),
            (ClaimResult::Orphaned, true, true, "sent"),
            (ClaimResult::Completed, false, true, "left alone"),
        ] {
            let queued = QueuedAttempt { scenario: 0, attempt: 1, cut_off };
            let fate = match claim.work(queued, idempotent, "s".into(), None) {
                Some(Work::Converse(_, None)) => "sent",
                Some(Work::Converse(_, Some(checkpoint))) if checkpoint.sent.is_some() => "an error",
                _ => "left alone",
            };
            assert_eq!(fate, expected, "{claim:?}, cut off: {cut_off}, idempotent: {idempotent}");
        }
    }
}
