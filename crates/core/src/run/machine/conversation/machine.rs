//! The conversation machine's transitions.

use crate::observe::evidence::{Decision, Pause};
use crate::template::Bindings;
use std::time::Duration;

use super::states::{ConversationPlan, Effect, Ending, Event, Output, State};
use crate::grade::judge::user::UserTurn;
use crate::observe::evidence::failure::{Failure, FailureKind, back_off};
use crate::observe::evidence::{Answer, EarlierTries, Evidence, OtherText, Turn};
use crate::observe::reply::{ConversationContext, Reply, ReplyKind, Step};
use crate::run::halt::HaltLevel;
use crate::run::record::{Checkpoint, JournalEvent, Phase, Span};

/// One attempt's conversation. It does nothing itself: [`Conversation::step`] says what is to be done.
#[derive(Debug)]
pub struct Conversation {
    plan: ConversationPlan,
    state: State,
    /// The id of the operation awaited. The end of any other is dropped.
    op: u32,
    pub context: ConversationContext,
    pub turns: Vec<Turn>,
    /// The message of the turn in progress.
    pub message: Option<String>,
    /// The job that the agent made of the turn.
    pub handle: Option<String>,
    resumed: bool,
    /// The agent's time on this turn: its requests, and the pauses between polls. The timeout bounds it.
    turn_time: Duration,
    user_is_done: bool,
    cap_reached: bool,
    earlier_tries: EarlierTries,
    /// A try at the turn in progress may have reached the agent, and was made again.
    was_resent: bool,
    spans: Vec<Span>,
    /// When the last span ended.
    last_span_end: Duration,
    /// Those of the step in progress.
    effects: Vec<Effect>,
}

/// An event as the table of transitions reads it.
enum Input {
    Start,
    Cancel,
    Done,
    Answered(Answer),
    JobPending,
    JobReady,
    UserReplied(UserTurn),
    /// With the time that the request took.
    Failed(Failure, Duration),
}

impl Conversation {
    pub fn new(plan: ConversationPlan, session: String, checkpoint: Option<Checkpoint>) -> Self {
        let resumed = checkpoint.is_some();
        let fresh = || Checkpoint { conversation: ConversationContext::new(session), ..Checkpoint::default() };
        let checkpoint = checkpoint.unwrap_or_else(fresh);
        Self {
            plan,
            state: State::Admitted,
            op: 0,
            context: checkpoint.conversation,
            turns: checkpoint.turns,
            message: checkpoint.sent,
            handle: checkpoint.handle,
            resumed,
            turn_time: Duration::ZERO,
            user_is_done: false,
            cap_reached: false,
            earlier_tries: EarlierTries::default(),
            was_resent: false,
            spans: Vec::new(),
            last_span_end: Duration::ZERO,
            effects: Vec::new(),
        }
    }

    /// Takes an event at `now`, on the run's clock, and gives the effects to carry out in order.
    pub fn step(&mut self, now: Duration, event: Event) -> Vec<Effect> {
        let input = match event {
            Event::Start if self.state == State::Admitted => {
                self.last_span_end = now;
                Input::Start
            }
            Event::Cancel => Input::Cancel,
            Event::Finished { op, result, took } if op == self.op => {
                self.record_span(now, took);
                self.apply_result(result, took.unwrap_or_default())
            }
            Event::Start | Event::Finished { .. } => return Vec::new(),
        };
        self.transition(input);
        std::mem::take(&mut self.effects)
    }

    #[rustfmt::skip]
    fn transition(&mut self, input: Input) {
        use Input::*;
        use State::*;
        match (self.state, input) {
            (Admitted, Start) if self.resumed                     => self.resume(),
            (Admitted, Start)                                     => self.reset(),

            (Resetting, Done)                                     => self.baseline(),
            (Resetting, Failed(why, _))                           => self.halt(HaltLevel::Drain, why.during("the reset failed")),

            (Baselining, Done)                                    => self.open(),
            (Baselining, Failed(why, _))                          => self.fail(why),

            (Opening { .. }, Done)                                => self.next_turn(),
            (Opening { tries }, Failed(why, took))                => self.retry_or_fail(Step::Open, tries, why, took),

            (Invoking { .. }, Answered(answer))                   => self.end_turn(answer),
            (Invoking { .. }, JobPending)                         => self.poll(1, 1),
            (Invoking { .. }, JobReady)                           => self.request(Step::Fetch, 1),
            (Invoking { tries, .. }, Failed(why, took))           => self.retry_or_fail(Step::Invoke, tries, why, took),

            (BackingOff { step, tries }, Done)                    => self.request(step, tries + 1),
            (BackingOff { .. }, Failed(why, _))                   => self.fail(why),

            (Polling { .. }, Answered(answer))                    => self.end_turn(answer),
            (Polling { poll, .. }, JobPending)                    => self.poll(poll + 1, 1),
            (Polling { .. }, JobReady)                            => self.request(Step::Fetch, 1),
            (Polling { .. } | Fetching { .. }, Failed(why, took))
                if why.kind == FailureKind::Timeout               => self.time_out_job(took, why),
            (Polling { poll, tries, .. }, Failed(why, took))      => self.poll_again_or_fail(poll, tries, why, took),

            (TimingOut, Done)                                     => self.time_out_job(Duration::ZERO, FailureKind::Timeout.because("")),
            (TimingOut, Failed(why, _))                           => self.fail(why),

            (Fetching { .. }, Answered(answer))                   => self.end_turn(answer),
            (Fetching { tries }, Failed(why, took))               => self.retry_or_fail(Step::Fetch, tries, why, took),

            (Simulating, UserReplied(turn))                       => self.follow_user(turn),
            (Simulating, Failed(why, _))                          => self.fail(why),

            (Stopping | Collecting, Cancel)                       => {}
            (Admitted | BackingOff { .. } | TimingOut, Cancel)    => self.fail(Failure::cancelled()),
            // The operation sees the same cancellation, and ends once its process is reaped.
            (_, Cancel)                                           => self.state = Stopping,
            (Stopping, last)                                      => self.stop(last),

            // No operation gives any other input in its state.
            _ => {}
        }
    }

    /// Keeps what any reply tells, whatever the state: the context, the time, and a new job's handle.
    fn apply_result(&mut self, result: Result<Output, Failure>, took: Duration) -> Input {
        let Reply { conversation, kind } = match result {
            Ok(Output::Reply(reply)) => reply,
            Ok(Output::Nothing) => return Input::Done,
            Ok(Output::UserTurn(turn)) => return Input::UserReplied(turn),
            Err(failure) => return Input::Failed(failure, took),
        };
        self.context = conversation;
        let (input, handle) = match kind {
            ReplyKind::Opened => return Input::Done,
            ReplyKind::Answered(answer) => (Input::Answered(answer), None),
            ReplyKind::Pending(handle) => (Input::JobPending, handle),
            ReplyKind::Ready(handle) => (Input::JobReady, handle),
        };
        self.turn_time += took;
        if let Some(handle) = handle {
            self.handle = Some(handle.clone());
            self.record(JournalEvent::Handle { handle, conversation: self.context.clone() });
        }
        input
    }

    fn resume(&mut self) {
        match (&self.message, &self.handle) {
            (None, _) => self.next_turn(),
            (Some(_), Some(_)) if self.plan.polling.is_some() => self.request(Step::Poll, 1),
            (Some(_), _) => self.fail(FailureKind::Interrupted.because(
                "the rook process that held this attempt stopped, and its turn may have reached the agent; --resend runs it again",
            )),
        }
    }

    fn reset(&mut self) {
        if !self.plan.resets {
            return self.baseline();
        }
        let op = self.enter(State::Resetting);
        self.effects.push(Effect::Reset { op });
    }

    fn baseline(&mut self) {
        if !self.plan.needs_baseline {
            return self.open();
        }
        let op = self.enter(State::Baselining);
        self.effects.push(Effect::Baseline { op });
    }

    fn open(&mut self) {
        if self.plan.opens { self.request(Step::Open, 1) } else { self.next_turn() }
    }

    fn next_turn(&mut self) {
        let done = self.turns.len();
        // Grading pairs them again, and says what does not fit.
        let Ok(answering) = self.answering() else { return self.collect(Ending::Finished) };
        if let Some(Err(failure)) = self.plan.approval.as_ref().map(|rules| rules.ensure_takes(&answering)) {
            return self.fail(failure);
        }
        if let Some(capturing) = self.plan.capturing.clone() {
            let captured = capturing.read(self.turns.iter().map(|turn| (&*turn.answer.text, &*turn.answer.raw)));
            match capturing.message(done, &captured) {
                // Grading reads the captures again, and says which found nothing.
                _ if !captured.is_whole => return self.collect(Ending::Finished),
                Some(Ok(message)) => return self.send(message),
                Some(Err(why)) => return self.fail(FailureKind::Unreadable.because(why.message)),
                None => {}
            }
        }
        if let Some(message) = self.plan.messages.get(done) {
            return self.send(message.clone());
        }
        if done < self.plan.max_turns && !self.user_is_done {
            let op = self.enter(State::Simulating);
            return self.effects.push(Effect::AskUser { op });
        }
        self.cap_reached = done > self.plan.messages.len() && !self.user_is_done;
        self.collect(Ending::Finished);
    }

    fn follow_user(&mut self, turn: UserTurn) {
        self.user_is_done = turn.done;
        match turn.message {
            Some(message) => self.send(message),
            None => self.collect(Ending::Finished),
        }
    }

    fn send(&mut self, message: String) {
        if self.resumed && !self.plan.survives_restart {
            let why =
                "rook was stopped between turns, and this profile's state does not outlive it; --resend runs it again";
            return self.fail(FailureKind::Interrupted.because(why));
        }
        if !self.turns.is_empty() && self.plan.needs_id && self.context.id.is_none() {
            let why = format!("turn {} gave no conversation id, so the next cannot follow it", self.turns.len());
            return self.fail(FailureKind::Unreadable.because(why));
        }
        self.message = Some(message);
        self.handle = None;
        self.request(Step::Invoke, 1);
    }

    /// Makes a step's request with no pause before it.
    fn request(&mut self, step: Step, tries: u32) {
        let op = self.enter(match step {
            Step::Open => State::Opening { tries },
            Step::Invoke => State::Invoking { turn: self.turn_number(), tries },
            Step::Poll => State::Polling { poll: 1, max_polls: self.max_polls(), tries },
            Step::Fetch => State::Fetching { tries },
        });
        let time_left = self.time_left();
        self.effects.push(match step {
            Step::Open | Step::Invoke => Effect::Invoke { op, step, time_left },
            Step::Poll | Step::Fetch => Effect::Poll { op, step, pause: Duration::ZERO, time_left },
        });
    }

    /// Makes poll number `poll`, after the profile's interval.
    fn poll(&mut self, poll: u32, tries: u32) {
        let max_polls = self.max_polls();
        if let Some(most) = max_polls.filter(|most| poll > *most) {
            let why = format!("the job was not ready after {most} polls (`poll.max_attempts`)");
            return self.fail(FailureKind::Timeout.because(why));
        }

        let interval = self.plan.polling.map(|polling| polling.interval).unwrap_or_default();
        let pause = interval.min(self.time_left());
        self.turn_time += pause;
        let time_left = self.time_left();
        if time_left.is_zero() {
            let op = self.enter(State::TimingOut);
            return self.effects.push(Effect::Wait { op, pause });
        }
        let op = self.enter(State::Polling { poll, max_polls, tries });
        self.effects.push(Effect::Poll { op, step: Step::Poll, pause, time_left });
    }

    /// The turn's time ran out, in a pause or in a request, whose deadline was only what was left of it.
    fn time_out_job(&mut self, took: Duration, failure: Failure) {
        self.turn_time += took;
        let message =
            format!("polling: the job was not ready within the timeout of {} s", self.plan.timeout.as_secs_f64());
        self.fail(Failure { message, ..failure });
    }

    fn poll_again_or_fail(&mut self, poll: u32, tries: u32, failure: Failure, took: Duration) {
        self.turn_time += took;
        if self.may_retry(Step::Poll, tries, &failure) {
            self.keep_text_of(failure);
            return self.poll(poll + 1, tries + 1);
        }
        self.fail(failure.during(Step::Poll.activity()));
    }

    fn retry_or_fail(&mut self, step: Step, tries: u32, failure: Failure, took: Duration) {
        if step == Step::Invoke && failure.kind.never_arrived() {
            self.record(JournalEvent::NotSent);
        }
        if !self.may_retry(step, tries, &failure) {
            self.turn_time += took;
            return self.fail(if step == Step::Invoke { failure } else { failure.during(step.activity()) });
        }
        // A turn that is sent again has its whole timeout again, but a job's time runs on.
        if step == Step::Fetch {
            self.turn_time += took;
        }
        let pause = failure.retry_delay().unwrap_or_else(|| back_off(tries));
        self.was_resent |= step == Step::Invoke && !failure.kind.never_arrived();
        self.keep_text_of(failure);
        let op = self.enter(State::BackingOff { step, tries });
        self.effects.push(Effect::Wait { op, pause });
    }

    /// The one rule that keeps a request from reaching the agent twice.
    fn may_retry(&self, step: Step, tries: u32, failure: &Failure) -> bool {
        let only_reads = matches!(step, Step::Poll | Step::Fetch);
        let is_a_message = self.answering().is_ok_and(|answers| answers.is_empty());
        let is_safe = only_reads || failure.kind.never_arrived() || (self.plan.retry.idempotent && is_a_message);
        is_safe && failure.kind.is_transient() && tries < self.plan.retry.max_attempts
    }

    /// Keeps what a try had said before it failed, which no later try may erase.
    fn keep_text_of(&mut self, failure: Failure) {
        let turn = self.turn_number();
        let said = failure.partial.into_iter().chain(failure.also_said).map(|text| OtherText { turn, text }).collect();
        let mut earlier = EarlierTries { said, ..*failure.rest.unwrap_or_default() };
        earlier.unread.iter_mut().for_each(|unread| unread.turn = turn);
        if !earlier.is_empty() {
            self.earlier_tries.extend(earlier.clone());
            self.record(JournalEvent::Abandoned { earlier });
        }
    }

    fn end_turn(&mut self, answer: Answer) {
        self.keep_turn(answer);
        self.next_turn();
    }

    fn keep_turn(&mut self, mut answer: Answer) {
        if std::mem::take(&mut self.was_resent) {
            answer.calls_gap.get_or_insert(
                "a try that may have reached the agent was made again, and its calls were not observed".into(),
            );
        }
        self.context.open_calls = answer.settle_pauses(&self.context.open_calls, &self.answering().unwrap_or_default());
        let user = self.message.take().unwrap_or_default();
        let latency_us = crate::micros(std::mem::take(&mut self.turn_time));
        let turn = Turn { user, answer, latency_us };
        self.turns.push(turn.clone());
        self.record(JournalEvent::Turn { turn: Box::new(turn), conversation: self.context.clone() });
    }

    /// Keeps what the last operation brought, since the agent has acted on it, and sends nothing more.
    fn stop(&mut self, last: Input) {
        match last {
            Input::Answered(answer) => self.keep_turn(answer),
            Input::Failed(failure, took) => {
                self.turn_time += took;
                let was_invoking = self.message.is_some() && self.handle.is_none();
                if was_invoking && failure.kind.never_arrived() {
                    self.record(JournalEvent::NotSent);
                }
                self.keep_text_of(failure);
            }
            _ => {}
        }
        self.fail(Failure::cancelled());
    }

    fn fail(&mut self, failure: Failure) {
        match failure.kind {
            FailureKind::Quota => self.halt(HaltLevel::Hold, failure.during("no more requests can be made")),
            FailureKind::SignIn => self.halt(HaltLevel::Hold, failure),
            FailureKind::Held | FailureKind::Cancelled => self.collect(Ending::Abandoned(failure)),
            _ => self.collect(Ending::Failed(failure)),
        }
    }

    fn halt(&mut self, level: HaltLevel, failure: Failure) {
        self.effects.push(Effect::Halt(level.because(&failure.message)));
        self.collect(Ending::Abandoned(failure));
    }

    fn collect(&mut self, ending: Ending) {
        self.enter(State::Collecting);
        self.effects.push(Effect::Collect(ending));
    }

    fn record(&mut self, event: JournalEvent) {
        self.effects.push(Effect::Record(event));
    }

    /// Returns the id of the new state's operation.
    fn enter(&mut self, state: State) -> u32 {
        self.state = state;
        self.op += 1;
        self.op
    }

    fn time_left(&self) -> Duration {
        self.plan.timeout.saturating_sub(self.turn_time)
    }

    fn max_polls(&self) -> Option<u32> {
        self.plan.polling?.max_attempts
    }

    /// Adds the time since the last mark to the timeline. `working` is the part of it that was not waiting.
    fn record_span(&mut self, now: Duration, working: Option<Duration>) {
        let phase = match self.state {
            State::Polling { .. }
            | State::TimingOut
            | State::Fetching { .. }
            | State::BackingOff { step: Step::Fetch, .. } => Phase::Polling,
            State::Opening { .. } | State::Invoking { .. } | State::Stopping => Phase::Agent,
            State::BackingOff { .. } => Phase::BackOff,
            State::Simulating => Phase::Judge,
            State::Admitted | State::Resetting | State::Baselining | State::Collecting => Phase::Setup,
        };
        let began = working.map_or(self.last_span_end, |working| now.saturating_sub(working).max(self.last_span_end));
        let waiting = if phase == Phase::Agent { Phase::BackOff } else { phase };
        Span::extend(&mut self.spans, waiting, self.last_span_end, began);
        Span::extend(&mut self.spans, phase, began, now);
        self.last_span_end = now;
    }

    pub fn state(&self) -> State {
        self.state
    }

    /// The pauses that the turn in progress answers, each with its answer.
    pub fn answering(&self) -> Result<Vec<(Pause, Decision)>, String> {
        let decisions: Vec<_> = self.plan.decisions.iter().filter(|own| own.turn == self.turn_number()).collect();
        let asked = self.turns.last().filter(|_| !decisions.is_empty());
        Decision::pair(&decisions, asked.iter().flat_map(|turn| &turn.answer.pauses))
    }

    /// The messages for the calls that the answer in `bindings` must carry.
    pub fn earlier_calls(&self, bindings: &Bindings) -> Vec<serde_json::Value> {
        let rules = self.plan.approval.as_ref();
        rules.map(|rules| rules.earlier_calls(&self.turns, &self.plan.decisions, bindings)).unwrap_or_default()
    }

    /// The turn in progress, from 1.
    pub fn turn_number(&self) -> usize {
        self.turns.len() + 1
    }

    pub fn is_at_the_last_turn(&self) -> bool {
        self.turn_number() == self.plan.messages.len()
    }

    /// Whether the turn in progress is the last message, which attachments travel with.
    pub fn is_at_goal(&self) -> bool {
        let is_said = |turn: &usize| self.plan.decisions.iter().all(|own| own.turn != *turn);
        (1..=self.plan.messages.len()).rfind(is_said) == Some(self.turn_number())
    }

    /// The evidence of the turns, and where the time went.
    pub fn take_evidence(&mut self, ending: &Ending) -> (Evidence, Vec<Span>) {
        let mut failure = match ending {
            Ending::Finished => None,
            Ending::Failed(failure) | Ending::Abandoned(failure) => Some(failure.clone()),
        };
        if let Some(failure) = &mut failure {
            failure.also_said.extend(self.context.take_job_texts());
        }
        let mut evidence = Evidence::of_turns(std::mem::take(&mut self.turns), self.message.take(), failure);
        evidence.add_earlier_tries(std::mem::take(&mut self.earlier_tries));
        evidence.latency_us += crate::micros(self.turn_time);
        evidence.latency_ms = evidence.latency_us.div_ceil(1000);
        evidence.clarifications = evidence.turns.saturating_sub(self.plan.messages.len());
        evidence.turn_cap_reached = self.cap_reached;
        evidence.handle = self.handle.take();
        evidence.execution = self.context.session.clone();
        evidence.conversation = self.context.id_text();
        (evidence, std::mem::take(&mut self.spans))
    }
}
