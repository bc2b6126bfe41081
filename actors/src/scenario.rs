//! The Scenario actor: one for each open attempt, carrying out the effects of its conversation machine.
//!
//! Starting an actor costs a tenth of a short attempt, so one that is done is given the next.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use rook_core::grade::judge::user;
use rook_core::observe::reply::Step;
use rook_core::run::machine::admission;
use rook_core::run::machine::conversation::{Conversation, Effect, Ending, Event, Output};
use rook_core::run::plan;
use rook_core::run::record::{AttemptId, Checkpoint, JournalEvent, Span};
use rook_core::template::{Binding, Bindings};
use rook_io::agent::lifecycle;
use rook_io::{Attempt, lock};

use crate::collect::Collection;
use crate::endpoint::held;
use crate::handler::spawn_task;
use crate::messages::{
    Admitted, AgentRequest, Collected, PollerMessage, RecorderMessage, ReplyTo, ResetMessage, ResetRequest,
    ScenarioMessage, SupervisorMessage, tell,
};
use crate::progress::Progress;
use crate::scenario_context::ScenarioContext;
use crate::simulated_user;

/// The actor itself, which ractor keeps apart from its state.
pub(crate) struct Scenario;

/// The attempt that it holds, if any.
pub(crate) struct State {
    context: Arc<ScenarioContext>,
    /// How many attempts it has been given. A late reply to an earlier one is known by this.
    serial: u64,
    open: Option<Box<OpenAttempt>>,
}

struct OpenAttempt {
    context: Arc<ScenarioContext>,
    attempt_id: AttemptId,
    attempt: Arc<Attempt>,
    serial: u64,
    is_over: bool,
    resumed: bool,
    spans: Vec<Span>,
    machine: Conversation,
}

impl Actor for Scenario {
    type Msg = ScenarioMessage;
    type State = State;
    type Arguments = Arc<ScenarioContext>;

    async fn pre_start(
        &self,
        _: ActorRef<ScenarioMessage>,
        context: Self::Arguments,
    ) -> Result<State, ActorProcessingErr> {
        Ok(State { context, serial: 0, open: None })
    }

    async fn handle(
        &self,
        myself: ActorRef<ScenarioMessage>,
        message: ScenarioMessage,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match (message, &mut state.open) {
            (ScenarioMessage::Start(admitted), open) => {
                state.serial += 1;
                let attempt = OpenAttempt::new(state.context.clone(), *admitted, state.serial)?;
                open.insert(Box::new(attempt)).step(Event::Start, &myself);
            }
            (ScenarioMessage::Event(serial, event), Some(open)) if serial == open.serial => open.step(*event, &myself),
            (ScenarioMessage::Cancel, Some(open)) => open.step(Event::Cancel, &myself),
            (ScenarioMessage::Collected(collected), Some(open)) => open.finish(collected?),
            _ => {}
        }
        state.open.take_if(|open| open.is_over);
        Ok(())
    }
}

impl OpenAttempt {
    fn new(context: Arc<ScenarioContext>, admitted: Admitted, serial: u64) -> rook_core::Result<Self> {
        let Admitted { attempt_id, slot, alone, checkpoint, spans } = admitted;
        let run = &context.run;
        let target = &context.agent.target;
        let scenario = run.scenario(attempt_id)?;
        #[cfg(debug_assertions)]
        assert!(std::env::var("ROOK_TEST_PANIC").as_deref() != Ok(scenario.id.as_str()), "a test asked for this panic");
        let plan = plan::conversation_plan(&scenario, &target.profile, run.user.is_some());
        let resumed = checkpoint.is_some();
        let machine = Conversation::new(plan, uuid::Uuid::new_v4().to_string(), checkpoint.map(|boxed| *boxed));
        let bindings = Bindings {
            session: machine.context.session.clone(),
            run_id: run.run_id.clone(),
            attempt: attempt_id.attempt,
            slot,
            ..Bindings::default()
        };
        let attempt = Attempt::new(
            target,
            run.store.clone(),
            run.stored(attempt_id),
            scenario,
            bindings,
            alone,
            run.masker.clone(),
        );
        if run.is_recorded {
            attempt.keep_exchanges();
            let recorder = context.recorder.clone();
            let seen =
                move |call| RecorderMessage::event(Some(attempt_id), JournalEvent::Seen { call: Box::new(call) });
            attempt.witness.listen(move |call| tell(&recorder, seen(call)));
        }
        Ok(Self { attempt: Arc::new(attempt), context, attempt_id, serial, is_over: false, resumed, spans, machine })
    }

    fn step(&mut self, event: Event, myself: &ActorRef<ScenarioMessage>) {
        if let Event::Finished { result: Err(failure), took, .. } = &event
            && failure.is_overload()
        {
            self.report_load(|now| admission::Event::Refused {
                now,
                sent_at: now.saturating_sub(took.unwrap_or_default()),
            });
        }
        let before = self.machine.state();
        let effects = self.machine.step(self.context.run.now(), event);
        let state = self.machine.state();
        if state != before {
            tracing::debug!(scenario = %self.attempt.scenario.id, attempt = self.attempt_id.attempt, "{before} -> {state}");
            self.context.run.slots.set(self.attempt.bindings.slot, Some((self.attempt_id, state)));
            if self.context.run.reports_states {
                self.context.run.report(Progress::StateChanged {
                    attempt_id: self.attempt_id,
                    slot: self.attempt.bindings.slot,
                    state,
                });
            }
        }
        // A late event must not claim again what the collection has released.
        if !effects.is_empty() {
            self.claim_ids();
        }
        for effect in effects {
            self.carry_out(effect, myself);
        }
    }

    fn carry_out(&mut self, effect: Effect, myself: &ActorRef<ScenarioMessage>) {
        let context = &self.context;
        let serial = self.serial;
        let reply_to = |op| ReplyTo { scenario: myself.clone(), serial, op };
        match effect {
            Effect::Reset { op } => {
                let request = ResetRequest { attempt: self.attempt.clone(), reply_to: reply_to(op) };
                tell(&context.reset, ResetMessage::Run(request));
            }
            Effect::Baseline { op } => self.baseline(reply_to(op)),
            Effect::Invoke { op, step, time_left } => {
                tell(&context.invoker, self.request(step, time_left, reply_to(op)))
            }
            Effect::Poll { op, step, pause, time_left } => {
                let request = self.request(step, time_left, reply_to(op));
                tell(&context.poller, PollerMessage::Schedule { pause, request });
            }
            Effect::Wait { op, pause } => self.wait(pause, reply_to(op)),
            Effect::AskUser { op } => self.ask_user(reply_to(op)),
            Effect::Record(event) => {
                if context.run.reports_jobs && matches!(event, JournalEvent::Handle { .. }) {
                    self.report_job();
                }
                if let JournalEvent::Turn { turn, .. } = &event {
                    self.report_load(|now| admission::Event::Answered {
                        now,
                        latency: Duration::from_micros(turn.latency_us),
                    });
                }
                if context.run.is_recorded {
                    tell(&context.recorder, RecorderMessage::event(Some(self.attempt_id), event));
                }
            }
            Effect::Halt(halt) => tell(&context.supervisor, SupervisorMessage::Halt(halt)),
            Effect::Collect(ending) => self.collect(ending, myself.clone()),
        }
    }

    fn report_load(&self, at: impl FnOnce(Duration) -> admission::Event) {
        if self.context.run.limits.is_auto {
            tell(&self.context.supervisor, SupervisorMessage::Load(at(self.context.run.now())));
        }
    }

    /// Only the last turn's job is told of: from an earlier one, another process could send the next turn again.
    fn report_job(&self) {
        let machine = &self.machine;
        let run = &self.context.run;
        if !machine.is_at_the_last_turn() || run.user.is_some() {
            return;
        }
        let checkpoint = Checkpoint {
            conversation: machine.context.clone(),
            turns: machine.turns.clone(),
            sent: machine.message.clone(),
            handle: machine.handle.clone(),
        };
        run.report(Progress::Polling(self.attempt_id, Box::new(checkpoint)));
    }

    fn baseline(&self, reply_to: ReplyTo) {
        let context = self.context.clone();
        let attempt = self.attempt.clone();
        let preparing = async move {
            lifecycle::prepare(&context.agent.target, &attempt, &context.run.cancel).await?;
            context.baseline_files(&attempt).await
        };
        spawn_task(preparing, move |result| reply_to.done(result.flatten()));
    }

    fn wait(&self, pause: Duration, reply_to: ReplyTo) {
        let hold = self.context.run.hold.clone();
        let waiting = async move { hold.run_until_cancelled(tokio::time::sleep(pause)).await.ok_or_else(held) };
        spawn_task(waiting, move |result| reply_to.done(result.flatten()));
    }

    fn ask_user(&self, reply_to: ReplyTo) {
        let prompt = user::prompt(&self.attempt.scenario.file, &self.machine.turns, &self.attempt.masker);
        let context = self.context.clone();
        let attempt = self.attempt.clone();
        let asking = async move { simulated_user::next_turn(&context.run, &context.recorder, &attempt, prompt).await };
        spawn_task(asking, move |result| reply_to.send(result.flatten().map(Output::UserTurn), None));
    }

    fn collect(&mut self, ending: Ending, myself: ActorRef<ScenarioMessage>) {
        let (mut evidence, turn_spans) = self.machine.take_evidence(&ending);
        if let Some(earlier) = self.context.run.earlier_tries.get(&self.attempt_id) {
            evidence.add_earlier_tries(earlier.clone());
        }
        self.spans.extend(turn_spans);
        let collection = Collection {
            context: self.context.clone(),
            attempt: self.attempt.clone(),
            attempt_id: self.attempt_id,
            spans: std::mem::take(&mut self.spans),
            resumed: self.resumed,
            ending,
        };
        let mut collecting = Box::pin(collection.run(evidence));
        // Most attempts have nothing to wait for, and are spared a task.
        match collecting.as_mut().now_or_never() {
            Some(Ok(collected)) => self.finish(collected),
            Some(failed) => tell(&myself, ScenarioMessage::Collected(failed)),
            None => {
                spawn_task(collecting, move |collected| tell(&myself, ScenarioMessage::Collected(collected.flatten())))
            }
        }
    }

    fn finish(&mut self, collected: Box<Collected>) {
        tell(&self.context.supervisor, SupervisorMessage::Collected { slot: self.attempt.bindings.slot, collected });
        self.is_over = true;
    }

    fn request(&self, step: Step, time_left: Duration, reply_to: ReplyTo) -> Box<AgentRequest> {
        Box::new(AgentRequest {
            attempt_id: self.attempt_id,
            attempt: self.attempt.clone(),
            bindings: self.bindings(),
            conversation: self.machine.context.clone(),
            at_goal: self.machine.is_at_goal(),
            step,
            time_left,
            reply_to,
        })
    }

    /// The attempt's bindings, with those of the turn in progress.
    fn bindings(&self) -> Bindings {
        let machine = &self.machine;
        let profile = &self.context.agent.target.profile;
        let goal = machine.message.clone().unwrap_or_default();
        // Where the agent gives no id of its own, ours stands for it.
        let own_id = if profile.conversation.needs_id { "" } else { &machine.context.session };
        let mut bindings = Bindings {
            conversation: machine.context.id_text().unwrap_or_else(|| own_id.to_owned()),
            handle: machine.handle.clone().unwrap_or_default(),
            turn: machine.turn_number(),
            goal,
            ..self.attempt.bindings.clone()
        };
        if let Some(rules) = &profile.approval {
            rules.bind(&machine.answering().unwrap_or_default(), &mut bindings);
        }
        if profile.uses(Binding::Messages) {
            bindings.messages = profile.history.messages(&machine.turns, &bindings);
            bindings.messages.extend(machine.earlier_calls(&bindings));
        }
        bindings
    }

    /// Notes the ids that the agent gave this attempt, so that one given to two is noticed.
    fn claim_ids(&self) {
        let id = self.machine.context.id_text().map(|id| format!("the conversation id `{id}`"));
        let handle = self.machine.handle.as_ref().map(|handle| format!("the job handle `{handle}`"));
        for what in id.into_iter().chain(handle) {
            lock(&self.context.ids_in_use).claim(self.attempt.bindings.slot, what);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rook_core::observe::evidence::failure::FailureKind;
    use rook_core::observe::reply::{ReplyKind, Step};
    use rook_core::run::halt::HaltLevel;

    use crate::testing::{Fixture, answer, fake_model, seconds};

    #[tokio::test(start_paused = true)]
    async fn an_attempt_goes_through_its_states_by_name() {
        let profile = "workdir: {from: .}
conversation: {kind: open, open: {url: 'http://127.0.0.1:1'}, id_path: $.id, send_as: body.id}
poll: {invoke: {url: 'http://127.0.0.1:1'}, fetch: {url: 'http://127.0.0.1:1'}, handle_path: $.id, ready_when: {json_path: $.done}, max_attempts: 60}";
        let fixture = Fixture::new(profile, 1).replying(|seen| {
            let reply = match (seen.step, seen.number) {
                (Step::Open, _) => Ok(ReplyKind::Opened),
                (Step::Invoke, 1) => Err(FailureKind::Connect.because("refused")),
                (Step::Invoke, _) => Ok(ReplyKind::Pending(Some("job".into()))),
                (Step::Poll, 3) => Ok(ReplyKind::Pending(None)),
                (Step::Poll, _) => Ok(ReplyKind::Ready(None)),
                (Step::Fetch, _) => answer("ok"),
            };
            (Duration::ZERO, reply)
        });
        let run = fixture.run(1).await;
        let expected =
            "Baselining, Opening, Invoking, BackingOff, Invoking, Polling 1/60, Polling 2/60, Fetching, Collecting";
        assert_eq!(run.states.join(", "), expected);
        assert_eq!(run.errors(), [None]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_pause_between_tries_doubles_until_they_run_out() {
        let refused = || Err(FailureKind::Connect.because("refused"));
        let fixture = Fixture::new("retry: {max_attempts: 4}", 1).replying(move |_| (Duration::ZERO, refused()));
        assert_eq!(fixture.run(1).await.errors(), [Some(FailureKind::Connect)]);
        assert_eq!(fixture.request_times(), [0.0, 0.2, 0.6, 1.4]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_halt_during_a_back_off_sends_nothing_more() {
        for level in [HaltLevel::Hold, HaltLevel::Cancel] {
            let fixture =
                Fixture::new("", 1).replying(|_| (Duration::ZERO, Err(FailureKind::Connect.because("refused"))));
            let run = fixture.run_and_halt(fixture.engine(1), seconds(0.1), level).await;
            assert_eq!((run.abandoned, run.ended_at, fixture.request_times().len()), (1, 0.1, 1));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_simulated_user_carries_on_to_the_cap() {
        let fixture = Fixture::of("conversation: {kind: session}", &["goal: hi\nmax_turns: 2\nforbidden: [no]"]);
        let (user, _) = fake_model(seconds(1.0), |_| Ok(r#"{"message": "more", "done": false}"#));
        let run = fixture.run_engine(fixture.engine(1).simulated_user(Some(user))).await;
        assert_eq!(run.states, ["Invoking", "Simulating", "Invoking turn 2", "Collecting"]);
        assert!(run.finished[0].verdict.turn_cap_reached);
    }
}
