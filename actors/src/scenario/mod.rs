//! The Scenario actor: one for each open attempt, driving its conversation machine.

mod collect;

use std::sync::{Arc, Mutex};

use ractor::{Actor, ActorProcessingErr, ActorRef};
use rook_core::failure::{Failure, FailureKind};
use rook_core::judge::user;
use rook_core::machine::admission::Job;
use rook_core::machine::claims::Claims;
use rook_core::machine::conversation::{Checkpoint, Conversation, Effect, Event};
use rook_core::plan;
use rook_core::profile::Step;
use rook_core::record::{JournalEvent, Span};
use rook_core::template::{Binding, Bindings};
use rook_io::model::Model;
use rook_io::{Attempt, Target, lock};
use serde_json::json;

pub(crate) use collect::Collected;

use crate::engine::Shared;
use crate::helper::{task, tell};
use crate::invoker::Call;
use crate::observer::{self, Look};
use crate::recorder::Record;
use crate::reset::ResetFor;
use crate::supervisor::Command;

pub(crate) struct Scenario;

/// The actors and means that every attempt works with.
pub(crate) struct Crew {
    pub(crate) shared: Arc<Shared>,
    pub(crate) target: Arc<Target>,
    pub(crate) user: Option<Arc<Model>>,
    pub(crate) supervisor: ActorRef<Command>,
    pub(crate) recorder: ActorRef<Record>,
    pub(crate) invoker: ActorRef<Box<Call>>,
    pub(crate) poller: ActorRef<Box<Call>>,
    pub(crate) observer: Option<ActorRef<Look>>,
    pub(crate) reset: ActorRef<ResetFor>,
    pub(crate) claims: Mutex<Claims>,
}

pub(crate) struct Admitted {
    pub(crate) crew: Arc<Crew>,
    pub(crate) job: Job,
    pub(crate) slot: usize,
    pub(crate) alone: bool,
    pub(crate) checkpoint: Option<Box<Checkpoint>>,
    /// The wait for an exclusive lease.
    pub(crate) waited: Vec<Span>,
}

pub(crate) enum Input {
    Start,
    Event(Box<Event>),
    Collected(Result<Box<Collected>, Failure>),
}

pub(crate) struct State {
    admitted: Admitted,
    open: Option<Box<Open>>,
}

struct Open {
    attempt: Arc<Attempt>,
    source: String,
    resumed: bool,
    machine: Conversation,
}

impl Actor for Scenario {
    type Msg = Input;
    type State = State;
    type Arguments = Admitted;

    // This runs in the Supervisor's handler, so the work of opening waits for the first message.
    async fn pre_start(&self, myself: ActorRef<Input>, admitted: Admitted) -> Result<State, ActorProcessingErr> {
        tell(&myself, Input::Start);
        Ok(State { admitted, open: None })
    }

    async fn handle(&self, myself: ActorRef<Input>, input: Input, state: &mut State) -> Result<(), ActorProcessingErr> {
        let State { admitted, open } = state;
        let event = match input {
            Input::Start => {
                *open = Some(Box::new(Open::new(admitted)?));
                Event::Start
            }
            Input::Event(event) => *event,
            Input::Collected(collected) => {
                tell(&admitted.crew.supervisor, Command::Collected { slot: admitted.slot, collected: collected? });
                myself.stop(None);
                return Ok(());
            }
        };
        if let Some(open) = open {
            for effect in open.machine.step(admitted.crew.shared.now(), event) {
                open.carry_out(effect, admitted, myself.clone());
            }
        }
        Ok(())
    }
}

impl Open {
    fn new(admitted: &mut Admitted) -> rook_core::Result<Self> {
        let checkpoint = admitted.checkpoint.take().map(|checkpoint| *checkpoint);
        let Admitted { crew, job, slot, alone, .. } = &*admitted;
        let shared = &crew.shared;
        let setup = &crew.shared.setup;
        let (scenario, source) = shared.scenario(*job)?;
        #[cfg(debug_assertions)]
        assert!(std::env::var("ROOK_TEST_PANIC").as_deref() != Ok(scenario.id.as_str()), "a test asked for this panic");
        let script = plan::conversation_plan(&scenario, &crew.target.profile, crew.user.is_some());
        let resumed = checkpoint.is_some();
        let machine = Conversation::new(script, uuid::Uuid::new_v4().to_string(), checkpoint);
        let session = machine.conversation.session.clone();
        let run_id = setup.run_id.clone();
        let bindings = Bindings { session, run_id, attempt: job.attempt, slot: *slot, ..Bindings::default() };
        let dirs = (shared.run_dir.clone(), setup.run.attempt_dir(shared.entry(*job), job.attempt));
        let attempt = Arc::new(Attempt::new(&crew.target, scenario, bindings, dirs, *alone, setup.masker.clone()));
        Ok(Self { attempt, source, resumed, machine })
    }

    fn carry_out(&mut self, effect: Effect, admitted: &mut Admitted, myself: ActorRef<Input>) {
        let crew = admitted.crew.clone();
        let job = admitted.job;
        let attempt = self.attempt.clone();
        match effect {
            Effect::Reset { op } => tell(&crew.reset, ResetFor { op, attempt, reply_to: myself }),
            Effect::Prepare { op } => {
                task(prepare(crew, attempt), move |result| {
                    tell(&myself, Input::Event(Box::new(Event::Done { op, result: result.flatten() })))
                });
            }
            Effect::Call { op, step, after, within } => {
                self.claim(&crew, admitted.slot);
                let bindings = self.bindings(&crew);
                let conversation = self.machine.conversation.clone();
                let at_goal = self.machine.is_at_goal();
                let actor = if matches!(step, Step::Poll | Step::Fetch) { &crew.poller } else { &crew.invoker };
                tell(
                    actor,
                    Box::new(Call {
                        job,
                        op,
                        step,
                        after,
                        within,
                        attempt,
                        bindings,
                        conversation,
                        at_goal,
                        reply_to: myself,
                    }),
                );
            }
            Effect::AskUser { op } => {
                let prompt = user::prompt(&attempt.scenario.file, &self.machine.turns, &attempt.masker);
                task(play_user(crew, prompt), move |result| {
                    tell(&myself, Input::Event(Box::new(Event::UserReplied { op, result: result.flatten() })))
                });
            }
            Effect::Record(note) => tell(&crew.recorder, Record::Note { job: Some(job), note, receipt: None }),
            Effect::Halt(halt) => tell(&crew.supervisor, Command::Halt(halt)),
            Effect::Collect(ending) => {
                self.claim(&crew, admitted.slot);
                let (evidence, spans) = self.machine.take_evidence(&ending);
                let spans = std::mem::take(&mut admitted.waited).into_iter().chain(spans).collect();
                let source = std::mem::take(&mut self.source);
                let resumed = self.resumed;
                let collecting = collect::Collecting { crew, job, attempt, source, resumed, ending, spans };
                task(collecting.run(evidence), move |collected| tell(&myself, Input::Collected(collected.flatten())));
            }
        }
    }

    fn bindings(&self, crew: &Crew) -> Bindings {
        let machine = &self.machine;
        let goal = machine.asking.clone().unwrap_or_default();
        let mut messages = Vec::new();
        if crew.target.profile.uses(Binding::Messages) {
            let said = |role: &str, content: &str| json!({"role": role, "content": content});
            messages.extend(
                machine.turns.iter().flat_map(|turn| [said("user", &turn.user), said("assistant", &turn.answer.text)]),
            );
            messages.push(said("user", &goal));
        }
        // Where the agent gives no id of its own, ours stands for it.
        let own_id = if crew.target.profile.conversation.needs_id { "" } else { &machine.conversation.session };
        Bindings {
            conversation: machine.conversation.id_text().unwrap_or_else(|| own_id.to_owned()),
            handle: machine.handle.clone().unwrap_or_default(),
            turn: machine.turn_number(),
            goal,
            messages,
            ..self.attempt.bindings.clone()
        }
    }

    fn claim(&self, crew: &Crew, slot: usize) {
        let id = self.machine.conversation.id_text().map(|id| format!("the conversation id `{id}`"));
        let handle = self.machine.handle.as_ref().map(|handle| format!("the job handle `{handle}`"));
        for what in id.into_iter().chain(handle) {
            lock(&crew.claims).claim(slot, what);
        }
    }
}

async fn prepare(crew: Arc<Crew>, attempt: Arc<Attempt>) -> Result<(), Failure> {
    attempt.prepare(&crew.target, &crew.shared.cancel).await?;
    match &crew.observer {
        Some(observer) => observer::look(observer, &attempt, None).await.map(drop),
        None => Ok(()),
    }
}

async fn play_user(crew: Arc<Crew>, prompt: rook_core::judge::Prompt) -> Result<user::UserTurn, Failure> {
    let failed = |why: &str| FailureKind::Simulator.because(format!("the simulated user failed: {why}"));
    let model = crew.user.as_ref().ok_or_else(|| failed("no model is set"))?;
    let ask = async |prompt: &rook_core::judge::Prompt| match model.complete(prompt, &crew.shared.cancel).await {
        Ok(reply) => {
            tell(
                &crew.recorder,
                Record::Note { job: None, note: JournalEvent::Spent { tokens: reply.tokens }, receipt: None },
            );
            tell(
                &crew.recorder,
                Record::Aside(
                    json!({"role": "user", "model": model.spec, "calls": [{"prompt": prompt, "reply": reply}]}),
                ),
            );
            Ok(user::read(&reply))
        }
        Err(failure) if matches!(failure.kind, FailureKind::Quota | FailureKind::Cancelled) => Err(failure),
        Err(failure) => Err(failed(&failure.message)),
    };
    match ask(&prompt).await? {
        Ok(said) => Ok(said),
        Err(fault) => ask(&prompt.again(&fault)).await?.map_err(|fault| failed(&fault)),
    }
}
