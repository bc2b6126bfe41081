//! Everything that one actor says to another, by recipient. No actor imports another, but for the Supervisor, which
//! spawns them.

use rook_core::run::record::{Checkpoint, Span};
use std::sync::Arc;
use std::time::Duration;

use ractor::{ActorRef, Message};
use rook_core::observe::evidence::Evidence;
use rook_core::observe::evidence::failure::Failure;
use rook_core::observe::reply::{ConversationContext, Step};
use rook_core::run::halt::Halt;
use rook_core::run::machine::conversation::{Event, Output};
use rook_core::run::record::{AttemptId, JournalEvent, PackedAt};
use rook_core::run::resume::{JudgeRequest, Work};
use rook_core::template::Bindings;
use rook_io::Attempt;
use rook_io::store::run::{AttemptRecord, MaskedLine};
use tokio::sync::oneshot;

use crate::progress::Finished;

/// Sends a message. An actor that has stopped wanted no more: its supervisor has been told why.
pub(crate) fn tell<M: Message>(actor: &ActorRef<M>, message: M) {
    let _ = actor.cast(message);
}

// To the Supervisor

/// From the engine's caller, and from the other actors as they finish things.
pub(crate) enum SupervisorMessage {
    Submit(Vec<Work>),
    /// No more work will be submitted.
    Close,
    Halt(Halt),
    /// How the agent bore a request, under `--concurrency auto`.
    Load(rook_core::run::machine::admission::Event),
    /// The transport is ready for its first attempt.
    TransportReady,
    /// A Scenario has given up its slot early, to wait for its spans.
    Vacated {
        slot: usize,
        bytes: usize,
    },
    /// A Scenario has finished, and gives up its slot if it still held it.
    Collected {
        slot: usize,
        collected: Box<Collected>,
    },
    /// The Recorder has written an attempt's record, which weighed `bytes`.
    Written {
        bytes: usize,
        next: AfterWrite,
    },
    /// The Judge is done with an attempt. It has no verdict if the run was halted first.
    Judged(AttemptId, Option<Box<Finished>>),
    /// Something that happened to an attempt on a worker.
    #[cfg_attr(not(feature = "fleet"), expect(dead_code))]
    WorkerEvent(AttemptId, Box<JournalEvent>),
    #[cfg_attr(not(feature = "fleet"), expect(dead_code))]
    WorkerResult(Box<WorkerResult>),
    RecorderClosed,
}

/// An attempt whose conversation is over.
pub(crate) struct Collected {
    /// `None` in a run that is not recorded.
    pub(crate) record: Option<ReadyRecord>,
    /// What it weighs while it waits for the disk.
    pub(crate) bytes: usize,
    /// `None` if it was abandoned.
    pub(crate) errored: Option<bool>,
    pub(crate) next: AfterWrite,
}

/// What follows once an attempt's record is on disk.
pub(crate) enum AfterWrite {
    Finish(Box<Finished>),
    Judge(JudgeRequest),
    Abandon(AttemptId),
}

/// An attempt that a worker ran.
pub(crate) struct WorkerResult {
    pub(crate) record: AttemptRecord,
    pub(crate) finished: Finished,
    /// Workers grade what needs no model, and the judge here does the rest.
    pub(crate) needs_judge: bool,
}

// To a Scenario

/// What moves one attempt on.
pub(crate) enum ScenarioMessage {
    Start(Box<Admitted>),
    /// For the conversation machine of the attempt with this serial number.
    Event(u64, Box<Event>),
    Cancel,
    Collected(Result<Box<Collected>, Failure>),
}

/// An attempt that has been given a slot.
pub(crate) struct Admitted {
    pub(crate) attempt_id: AttemptId,
    pub(crate) slot: usize,
    /// No other attempt runs beside it.
    pub(crate) alone: bool,
    pub(crate) checkpoint: Option<Box<Checkpoint>>,
    /// The wait for an exclusive lease.
    pub(crate) spans: Vec<Span>,
}

/// Where the end of one operation of a conversation is reported.
#[derive(Clone)]
pub(crate) struct ReplyTo {
    pub(crate) scenario: ActorRef<ScenarioMessage>,
    /// Which of that actor's attempts it is.
    pub(crate) serial: u64,
    pub(crate) op: u32,
}

impl ReplyTo {
    /// `took` is the agent's own time, for an operation that was a request.
    pub(crate) fn send(&self, result: Result<Output, Failure>, took: Option<Duration>) {
        let event = Event::Finished { op: self.op, result, took };
        tell(&self.scenario, ScenarioMessage::Event(self.serial, Box::new(event)));
    }

    /// For an operation that gives nothing.
    pub(crate) fn done(&self, result: Result<(), Failure>) {
        self.send(result.map(|()| Output::Nothing), None);
    }
}

// To the Invoker and the Poller

/// One request to the agent. It is the Invoker's only message.
pub(crate) struct AgentRequest {
    pub(crate) attempt_id: AttemptId,
    pub(crate) step: Step,
    /// What is left of the turn's timeout, counted from when the request leaves.
    pub(crate) time_left: Duration,
    pub(crate) attempt: Arc<Attempt>,
    pub(crate) bindings: Bindings,
    pub(crate) conversation: ConversationContext,
    /// This is the turn that attachments travel with.
    pub(crate) at_goal: bool,
    pub(crate) reply_to: ReplyTo,
}

/// How a request ended, and the agent's own time on it.
pub(crate) struct AgentResponse {
    pub(crate) result: Result<Output, Failure>,
    pub(crate) took: Duration,
}

/// A poll to schedule, or news from the Poller's own tasks.
pub(crate) enum PollerMessage {
    Schedule {
        pause: Duration,
        request: Box<AgentRequest>,
    },
    /// From its own alarm.
    Wake,
    /// From the task that made poll `id`.
    PollFinished {
        id: u64,
        response: Box<AgentResponse>,
    },
}

// To the Reset actor

/// A reset to run, or the end of one.
pub(crate) enum ResetMessage {
    Run(ResetRequest),
    /// From the task that reset this scope.
    Finished(ResetScopeId),
}

/// One attempt's wait for its reset.
pub(crate) struct ResetRequest {
    pub(crate) attempt: Arc<Attempt>,
    pub(crate) reply_to: ReplyTo,
}

/// The state that one reset acts on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum ResetScopeId {
    Shared,
    Slot(usize),
}

// To the FilesystemObserver

/// A look at the observed folders. Its reply goes to the task that asked.
pub(crate) enum ObserverMessage {
    /// Hash the folders before the first turn.
    Baseline { attempt: Arc<Attempt>, reply: oneshot::Sender<Result<(), Failure>> },
    /// Hash them after the last, and add the changes to the evidence.
    Compare { attempt: Arc<Attempt>, evidence: Box<Evidence>, reply: oneshot::Sender<Result<Box<Evidence>, Failure>> },
}

// To the Judge

/// An attempt to grade, or room for the next.
pub(crate) enum JudgeMessage {
    Grade(JudgeRequest),
    /// From one of its own tasks.
    Finished,
}

// To the Recorder

/// The disk refused a write. The run is halted by then.
pub(crate) struct WriteFailed;

/// Told where the line's record was packed, if it had one.
pub(crate) type WriteCallback = Box<dyn FnOnce(Result<Option<PackedAt>, WriteFailed>) + Send>;

/// Something to write, in the order in which it is sent.
#[expect(clippy::large_enum_variant, reason = "most messages are events, which a box would only slow")]
pub(crate) enum RecorderMessage {
    /// A line of the journal, about an attempt or about the run.
    Event {
        attempt_id: Option<AttemptId>,
        event: JournalEvent,
        on_written: Option<WriteCallback>,
    },
    Record(Box<ReadyRecord>, WriteCallback),
    /// A call that rook made to a model, which goes to the home transcript alone.
    ModelCall(serde_json::Value),
    /// From its own task, once the lines that were on their way have come.
    Flush,
    Close(WriteCallback),
}

/// An attempt's record, masked and compressed by the task that made it, so that no one thread does that for all.
pub(crate) struct ReadyRecord {
    /// It is written last, since it says that the record is whole.
    pub(crate) line: MaskedLine,
    /// Set where more is written than the pack.
    pub(crate) files: Option<(AttemptId, AttemptRecord)>,
}

impl AfterWrite {
    pub(crate) fn attempt_id(&self) -> AttemptId {
        match self {
            Self::Finish(finished) => finished.attempt_id,
            Self::Judge(request) => request.attempt_id,
            Self::Abandon(attempt_id) => *attempt_id,
        }
    }

    /// The line of the journal that tells of it.
    pub(crate) fn event(&self) -> JournalEvent {
        match self {
            Self::Finish(finished) => JournalEvent::Verdict { outcome: Box::new(finished.outcome.clone()) },
            Self::Judge(request) => JournalEvent::Saved { slot: request.slot, spans: request.spans.clone() },
            Self::Abandon(_) => JournalEvent::Abandoned { earlier: Default::default() },
        }
    }
}

impl RecorderMessage {
    /// A line that nothing waits for.
    pub(crate) fn event(attempt_id: Option<AttemptId>, event: JournalEvent) -> Self {
        Self::Event { attempt_id, event, on_written: None }
    }
}
