//! The scenario machine: one attempt, from its reset to the end of its last turn.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::admission::{Halt, HaltLevel};
use crate::evidence::{Answer, Evidence, Turn};
use crate::failure::{Failure, FailureKind, back_off};
use crate::judge::user::UserTurn;
use crate::profile::{ConversationContext, Polling, Reply, ReplyKind, Retry, Step};
use crate::record::{JournalEvent, Phase, Span};

/// What the profile and the scenario ask of one attempt.
#[derive(Debug, Clone)]
pub struct ConversationPlan {
    pub messages: Vec<String>,
    /// Above the number of messages, a simulated user carries on.
    pub max_turns: usize,
    pub timeout: Duration,
    pub retry: Retry,
    pub polling: Option<Polling>,
    pub resets: bool,
    pub prepares: bool,
    pub opens: bool,
    pub needs_id: bool,
    pub survives_restart: bool,
}

/// How far an attempt had come when an earlier process stopped.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Checkpoint {
    pub conversation: ConversationContext,
    pub turns: Vec<Turn>,
    /// A message that may have reached the agent, and was never answered.
    pub sent: Option<String>,
    pub handle: Option<String>,
}

#[derive(Debug)]
pub struct Conversation {
    plan: ConversationPlan,
    state: State,
    /// The id of the operation awaited. A reply to any other is dropped.
    op: u32,
    pub conversation: ConversationContext,
    pub turns: Vec<Turn>,
    /// The message of the turn in progress.
    pub asking: Option<String>,
    pub handle: Option<String>,
    resumed: bool,
    /// The agent's time on this turn, polling included.
    spent: Duration,
    user_is_done: bool,
    cap_reached: bool,
    spans: Vec<Span>,
    since: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum State {
    Admitted,
    Resetting,
    Baselining,
    /// `tries` counts from 1 for each request; `polls` counts those of the turn.
    Calling {
        step: Step,
        tries: u32,
        polls: u32,
    },
    Simulating,
    Stopping,
    Collecting,
}

#[derive(Debug, Clone)]
pub enum Event {
    Start,
    /// The reset or the preparation ended.
    Done {
        op: u32,
        result: Result<(), Failure>,
    },
    /// `took` is the agent's own time, without waits for the rate or a back-off.
    Replied {
        op: u32,
        result: Result<Reply, Failure>,
        took: Duration,
    },
    UserReplied {
        op: u32,
        result: Result<UserTurn, Failure>,
    },
    Cancel,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    Reset { op: u32 },
    Prepare { op: u32 },
    Call { op: u32, step: Step, after: Duration, within: Duration },
    AskUser { op: u32 },
    Record(JournalEvent),
    Halt(Halt),
    Collect(Ending),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Ending {
    Finished,
    Failed(Failure),
    /// Stopped by a halt, with no verdict, so that a resume can take it up.
    Abandoned(Failure),
}

impl Conversation {
    pub fn new(plan: ConversationPlan, session: String, checkpoint: Option<Checkpoint>) -> Self {
        let resumed = checkpoint.is_some();
        let Checkpoint { conversation, turns, sent, handle } = checkpoint
            .unwrap_or_else(|| Checkpoint { conversation: ConversationContext::new(session), ..Checkpoint::default() });
        Self {
            plan,
            state: State::Admitted,
            op: 0,
            conversation,
            turns,
            asking: sent,
            handle,
            resumed,
            spent: Duration::ZERO,
            user_is_done: false,
            cap_reached: false,
            spans: Vec::new(),
            since: Duration::ZERO,
        }
    }

    pub fn step(&mut self, now: Duration, event: Event) -> Vec<Effect> {
        match &event {
            Event::Done { op, .. } | Event::Replied { op, .. } | Event::UserReplied { op, .. } if *op != self.op => {
                return Vec::new();
            }
            Event::Replied { took, .. } => self.mark(now, Some(*took)),
            Event::Done { .. } | Event::UserReplied { .. } => self.mark(now, None),
            Event::Start if self.state == State::Admitted => self.since = now,
            Event::Start | Event::Cancel => {}
        }
        match (self.state, event) {
            (State::Admitted, Event::Start) if self.resumed => self.resume(),
            (State::Admitted, Event::Start) if self.plan.resets => {
                vec![Effect::Reset { op: self.enter(State::Resetting) }]
            }
            (State::Admitted, Event::Start) | (State::Resetting, Event::Done { result: Ok(()), .. })
                if self.plan.prepares =>
            {
                vec![Effect::Prepare { op: self.enter(State::Baselining) }]
            }
            (State::Admitted, Event::Start)
            | (State::Resetting | State::Baselining, Event::Done { result: Ok(()), .. }) => {
                if self.plan.opens {
                    self.call(Step::Open, 1, 0, Duration::ZERO)
                } else {
                    self.next_turn()
                }
            }
            (State::Resetting, Event::Done { result: Err(failure), .. }) => {
                let failure = failure.during("the reset failed");
                self.halt(HaltLevel::Drain, failure)
            }
            (State::Baselining, Event::Done { result: Err(failure), .. })
            | (State::Simulating, Event::UserReplied { result: Err(failure), .. }) => self.fail(failure),
            (State::Calling { step, polls, .. }, Event::Replied { result: Ok(reply), took, .. }) => {
                self.spent += if step == Step::Open { Duration::ZERO } else { took };
                self.advance(reply, polls)
            }
            (State::Calling { step, tries, polls }, Event::Replied { result: Err(failure), took, .. }) => {
                self.retry(step, tries, polls, failure, took)
            }
            (State::Simulating, Event::UserReplied { result: Ok(UserTurn { message, done }), .. }) => {
                self.user_is_done = done;
                message
                    .map_or_else(Vec::new, |message| self.send(message))
                    .into_iter()
                    .chain(self.finish_if_idle())
                    .collect()
            }
            (State::Admitted, Event::Cancel) => self.fail(cancelled()),
            (State::Resetting | State::Baselining | State::Calling { .. } | State::Simulating, Event::Cancel) => {
                // The operation sees the same cancellation, and replies once its process is reaped.
                self.state = State::Stopping;
                Vec::new()
            }
            (State::Stopping, Event::Replied { result, took, .. }) => self.stop(result, took),
            (State::Stopping, Event::Done { .. } | Event::UserReplied { .. }) => self.fail(cancelled()),
            _ => Vec::new(),
        }
    }

    fn resume(&mut self) -> Vec<Effect> {
        match (&self.handle, &self.asking) {
            (Some(_), Some(_)) if self.plan.polling.is_some() => self.call(Step::Poll, 1, 1, Duration::ZERO),
            (_, Some(_)) => self.fail(FailureKind::Interrupted.because(
                "the rook process that held this attempt stopped, and its turn may have reached the agent; --resend runs it again",
            )),
            (_, None) => self.next_turn(),
        }
    }

    fn advance(&mut self, reply: Reply, polls: u32) -> Vec<Effect> {
        self.conversation = reply.conversation;
        let (handle, ready) = match reply.kind {
            ReplyKind::Opened => return self.next_turn(),
            ReplyKind::Answered(answer) => return [self.keep(answer)].into_iter().chain(self.next_turn()).collect(),
            ReplyKind::Pending(handle) => (handle, false),
            ReplyKind::Ready(handle) => (handle, true),
        };
        let noted = handle.map(|handle| self.keep_handle(handle));
        let next = if ready { self.call(Step::Fetch, 1, polls, Duration::ZERO) } else { self.poll(1, polls) };
        noted.into_iter().chain(next).collect()
    }

    fn poll(&mut self, tries: u32, polls: u32) -> Vec<Effect> {
        let Some(rules) = self.plan.polling.filter(|rules| polls < rules.max_attempts) else {
            return self.fail(
                FailureKind::Timeout
                    .because(format!("the job was not ready after {polls} polls (`poll.max_attempts`)")),
            );
        };
        let pause = rules.interval.min(self.plan.timeout.saturating_sub(self.spent));
        self.spent += pause;
        self.call(Step::Poll, tries, polls + 1, pause)
    }

    fn retry(&mut self, step: Step, tries: u32, polls: u32, failure: Failure, took: Duration) -> Vec<Effect> {
        let kind = failure.kind;
        let retry = self.plan.retry;
        let reads_only = matches!(step, Step::Poll | Step::Fetch);
        let mut effects = Vec::from_iter(
            (step == Step::Invoke && kind.never_arrived()).then_some(Effect::Record(JournalEvent::NotSent)),
        );
        let safe = reads_only || kind.never_arrived() || retry.idempotent;
        let out_of_time = reads_only && kind == FailureKind::Timeout;
        let again = safe && kind.is_transient() && !out_of_time && tries < retry.max_attempts;
        if reads_only || !again {
            self.spent += took;
        }
        effects.extend(match (again, step) {
            (true, Step::Poll) => self.poll(tries + 1, polls),
            // A wait that the server named is kept by the pacer, for every slot.
            (true, _) if failure.retry_after.is_some() && kind == FailureKind::Throttled => {
                self.call(step, tries + 1, polls, Duration::ZERO)
            }
            (true, _) => self.call(step, tries + 1, polls, back_off(tries)),
            (false, _) if out_of_time => {
                let limit = self.plan.timeout.as_secs_f64();
                self.fail(Failure {
                    message: format!("polling: the job was not ready within the timeout of {limit} s"),
                    ..failure
                })
            }
            (false, Step::Open) => self.fail(failure.during("opening the conversation")),
            (false, Step::Poll) => self.fail(failure.during("polling")),
            (false, Step::Fetch) => self.fail(failure.during("fetching the result")),
            (false, Step::Invoke) => self.fail(failure),
        });
        effects
    }

    /// Keeps what a last reply brought, since the agent has acted on it, and sends nothing more.
    fn stop(&mut self, result: Result<Reply, Failure>, took: Duration) -> Vec<Effect> {
        self.spent += took;
        let kept = match result {
            Ok(Reply { conversation, kind }) => {
                self.conversation = conversation;
                match kind {
                    ReplyKind::Answered(answer) => Some(self.keep(answer)),
                    ReplyKind::Pending(handle) | ReplyKind::Ready(handle) => {
                        handle.map(|handle| self.keep_handle(handle))
                    }
                    ReplyKind::Opened => None,
                }
            }
            Err(failure) => {
                (self.handle.is_none() && failure.kind.never_arrived()).then_some(Effect::Record(JournalEvent::NotSent))
            }
        };
        kept.into_iter().chain(self.fail(cancelled())).collect()
    }

    fn keep(&mut self, answer: Answer) -> Effect {
        let turn = Turn {
            user: self.asking.take().unwrap_or_default(),
            answer,
            latency_us: crate::micros(std::mem::take(&mut self.spent)),
        };
        self.turns.push(turn.clone());
        Effect::Record(JournalEvent::Turn { turn: Box::new(turn), conversation: self.conversation.clone() })
    }

    fn keep_handle(&mut self, handle: String) -> Effect {
        self.handle = Some(handle.clone());
        Effect::Record(JournalEvent::Handle { handle, conversation: self.conversation.clone() })
    }

    fn next_turn(&mut self) -> Vec<Effect> {
        let done = self.turns.len();
        let scripted = self.plan.messages.len();
        if done < scripted {
            return self.send(self.plan.messages[done].clone());
        }
        if done < self.plan.max_turns && !self.user_is_done {
            return vec![Effect::AskUser { op: self.enter(State::Simulating) }];
        }
        self.cap_reached = done > scripted && !self.user_is_done;
        self.collect(Ending::Finished)
    }

    fn send(&mut self, message: String) -> Vec<Effect> {
        if self.resumed && !self.plan.survives_restart {
            let why =
                "rook was stopped between turns, and this profile's state does not outlive it; --resend runs it again";
            return self.fail(FailureKind::Interrupted.because(why));
        }
        if !self.turns.is_empty() && self.plan.needs_id && self.conversation.id.is_none() {
            let turn = self.turns.len();
            return self.fail(
                FailureKind::Unreadable
                    .because(format!("turn {turn} gave no conversation id, so the next cannot follow it")),
            );
        }
        self.asking = Some(message);
        self.handle = None;
        self.call(Step::Invoke, 1, 0, Duration::ZERO)
    }

    fn finish_if_idle(&mut self) -> Vec<Effect> {
        if self.state == State::Simulating { self.collect(Ending::Finished) } else { Vec::new() }
    }

    fn call(&mut self, step: Step, tries: u32, polls: u32, after: Duration) -> Vec<Effect> {
        let within = self.plan.timeout.saturating_sub(self.spent);
        vec![Effect::Call { op: self.enter(State::Calling { step, tries, polls }), step, after, within }]
    }

    fn fail(&mut self, failure: Failure) -> Vec<Effect> {
        match failure.kind {
            FailureKind::Quota => self.halt(HaltLevel::Hold, failure.during("no more requests can be made")),
            FailureKind::Held | FailureKind::Cancelled => self.collect(Ending::Abandoned(failure)),
            _ => self.collect(Ending::Failed(failure)),
        }
    }

    fn halt(&mut self, level: HaltLevel, failure: Failure) -> Vec<Effect> {
        [Effect::Halt(level.because(&failure.message))]
            .into_iter()
            .chain(self.collect(Ending::Abandoned(failure)))
            .collect()
    }

    fn collect(&mut self, ending: Ending) -> Vec<Effect> {
        self.enter(State::Collecting);
        vec![Effect::Collect(ending)]
    }

    fn enter(&mut self, state: State) -> u32 {
        self.state = state;
        self.op += 1;
        self.op
    }

    /// Adds the time since the last mark to the timeline. `working` is the part of it that was not waiting.
    fn mark(&mut self, now: Duration, working: Option<Duration>) {
        let began = working.map_or(self.since, |working| now.saturating_sub(working).max(self.since));
        let (waiting, working) = match self.state {
            State::Calling { step: Step::Poll | Step::Fetch, .. } => (Phase::Polling, Phase::Polling),
            State::Calling { .. } | State::Stopping => (Phase::BackOff, Phase::Agent),
            State::Simulating => (Phase::Judge, Phase::Judge),
            _ => (Phase::Setup, Phase::Setup),
        };
        Span::extend(&mut self.spans, waiting, self.since, began);
        Span::extend(&mut self.spans, working, began, now);
        self.since = now;
    }

    /// The turn in progress, from 1.
    pub fn turn_number(&self) -> usize {
        self.turns.len() + 1
    }

    /// Whether the turn in progress is the goal, which attachments travel with.
    pub fn is_at_goal(&self) -> bool {
        self.turn_number() == self.plan.messages.len()
    }

    /// The evidence of the turns, and where the time went.
    pub fn take_evidence(&mut self, ending: &Ending) -> (Evidence, Vec<Span>) {
        let failure = match ending {
            Ending::Finished => None,
            Ending::Failed(failure) | Ending::Abandoned(failure) => Some(failure.clone()),
        };
        let mut evidence = Evidence::of_turns(std::mem::take(&mut self.turns), self.asking.take(), failure);
        evidence.latency_us += crate::micros(self.spent);
        evidence.latency_ms = (evidence.latency_us + 500) / 1000;
        evidence.clarifications = evidence.turns.saturating_sub(self.plan.messages.len());
        evidence.turn_cap_reached = self.cap_reached;
        evidence.handle = self.handle.take();
        evidence.execution = self.conversation.session.clone();
        evidence.conversation = self.conversation.id_text();
        (evidence, std::mem::take(&mut self.spans))
    }
}

fn cancelled() -> Failure {
    FailureKind::Cancelled.because("the run was halted")
}
