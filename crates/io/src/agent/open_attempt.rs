//! One open attempt, and the things outside its state machine that live as long as it does.

use crate::observe::gateway::{GatewaySeat, ModelTraffic, Opening};
use crate::workspace::recordings::Reel;
use rook_core::observe::evidence::failure::Failure;
use rook_core::observe::evidence::failure::FailureKind;
use rook_core::observe::reply::{Reply, ReplyKind};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};
use tokio_util::sync::CancellationToken;

use rook_core::observe::evidence::Evidence;
use rook_core::run::record::wire::{Purpose, WireExchange};
use rook_core::secret::Masker;
use rook_core::spec::profile::Request;
use rook_core::spec::scenario::{Scenario, ScenarioFile, ScenarioId};
use rook_core::spec::staging::Stage;
use rook_core::template::{Bindings, Vars};
use serde::Serialize;
use serde_json::Value;

use super::hook_log::HookLog;
use crate::http::cookies::CookieJar;
use crate::http::wire::{Tap, WireLog};
use crate::observe::staged_tools::AttemptTools;
use crate::observe::traces::AttemptTraces;
use crate::observe::witness::Witness;
use crate::scripts::Seat;
use crate::store::run::{RunStore, StoredAttempt};
use crate::sys::os::FileStamp;
use crate::{Target, lock, mcp, observe};

/// One open attempt, as its transport and observers see it.
pub struct Attempt {
    pub scenario: Arc<Scenario>,
    pub run: Arc<RunStore>,
    pub stored: StoredAttempt,
    /// Those that hold for the whole attempt.
    pub bindings: Bindings,
    /// No other attempt is running.
    pub alone: bool,
    pub masker: Arc<Masker>,
    pub witness: Witness,
    pub(crate) gateway: Option<GatewaySeat>,
    /// The simulated user's part of the recording, once it has been asked.
    pub user_reel: Mutex<Option<Box<Reel>>>,
    /// Set where the scenario stages anything.
    pub(crate) stage: Option<Arc<Mutex<Stage>>>,
    pub(crate) resources: Mutex<AttemptResources>,
}

/// What an attempt holds between its steps.
#[derive(Default)]
pub(crate) struct AttemptResources {
    pub(crate) baseline: Option<Result<Vec<observe::tree::FolderBaseline>, String>>,
    /// Those of its uploaded attachments.
    pub(crate) links: Vec<String>,
    /// How long rook has listened for more after a reply, or for a greeting before a message.
    pub(crate) idle_time: Duration,
    /// Since when it has been waiting for a token, if it is.
    pub(crate) signing_in_since: Option<tokio::time::Instant>,
    pub(crate) turn_start: Option<TurnStart>,
    pub(crate) socket: Option<Box<reqwest_websocket::WebSocket>>,
    pub(crate) hooks: Option<Box<HookLog>>,
    pub(crate) proxy: Option<mcp::Proxy>,
    pub(crate) traces: Option<Box<AttemptTraces>>,
    pub(crate) tools: Option<Box<AttemptTools>>,
    pub(crate) seat: Option<Seat>,
    /// The message that the scenario's `compose` made.
    pub(crate) composed: Option<String>,
    /// What its functions have printed.
    pub(crate) printed: String,
    pub(crate) has_had_an_answer: bool,
    pub(crate) jar: Option<Box<CookieJar>>,
    /// `None` in a run that keeps nothing.
    wire: Option<WireLog>,
}

/// How things stood when a turn began, to tell its file from one that an earlier turn left.
#[derive(Clone, Copy)]
pub(crate) struct TurnStart {
    pub(crate) at: SystemTime,
    pub(crate) stamp: Option<FileStamp>,
}

/// `request.json`.
#[derive(Serialize)]
struct RequestDocument<'a> {
    scenario_id: &'a ScenarioId,
    attempt: u32,
    goal: &'a str,
    setup_messages: &'a [String],
    profile: &'a str,
    invoked: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    attachments: &'a [String],
    #[serde(skip_serializing_if = "Vars::is_empty")]
    vars: &'a Vars,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    exchanges: &'a [WireExchange],
}

impl Attempt {
    /// `bindings` has the session, run, attempt and slot.
    pub fn new(
        target: &Target,
        run: Arc<RunStore>,
        stored: StoredAttempt,
        scenario: Arc<Scenario>,
        mut bindings: Bindings,
        alone: bool,
        masker: Arc<Masker>,
    ) -> Self {
        bindings.scenario_id = scenario.id.to_string();
        bindings.goal.clone_from(&scenario.file.goal);
        bindings.vars = Arc::new(scenario.file.vars.clone());
        if let Some(own) = target.scratch(&bindings.session) {
            bindings.workdir = own.join("work").to_string_lossy().into_owned();
            bindings.mcp_config = own.join("mcp.json").to_string_lossy().into_owned();
        }
        let stage = scenario.stage().map(|stage| Arc::new(Mutex::new(stage)));
        let witness = Witness::default();
        let tools =
            target.tools.get().map(|server| Box::new(server.open(stage.clone().unwrap_or_default(), witness.clone())));
        bindings.tools_url = tools.as_ref().map(|tools| tools.url.clone()).unwrap_or_default();
        let traces =
            target.traces.get().map(|receiver| Box::new(AttemptTraces::new(receiver.clone(), witness.clone())));
        let resources = Mutex::new(AttemptResources { tools, traces, ..AttemptResources::default() });
        let gateway = target.gateway().map(|gateway| {
            let stage = stage.clone();
            gateway.open(Opening {
                scenario: &scenario,
                bindings: &bindings,
                stage,
                witness: witness.clone(),
                is_alone: alone,
            })
        });
        bindings.model_url = gateway.as_ref().map(|seat| format!("{}/v1", seat.address)).unwrap_or_default();
        Self {
            scenario,
            run,
            stored,
            bindings,
            alone,
            masker,
            witness,
            gateway,
            user_reel: Mutex::default(),
            stage,
            resources,
        }
    }

    pub(crate) fn gateway_fault(&self) -> Option<Failure> {
        self.gateway.as_ref()?.fault()
    }

    /// Gives an exchange's result its true cause, where that is the gateway or a staged failure.
    pub(crate) fn blame(&self, result: Result<Reply, Failure>) -> Result<Reply, Failure> {
        match (result, self.gateway_fault()) {
            (Ok(Reply { kind: ReplyKind::Answered(answer), .. }), Some(fault)) => {
                Err(Failure { also_said: answer.also_said, ..fault }.with_partial(answer.text))
            }
            (Ok(_), Some(fault)) => Err(fault),
            (Err(Failure { partial, also_said, rest, .. }), Some(fault)) => {
                Err(Failure { partial, also_said, rest, ..fault })
            }
            (Err(failure), None) if self.stage.as_ref().is_some_and(|stage| lock(stage).has_failed_in_this_turn()) => {
                Err(failure.after_a_staged_failure())
            }
            (result, None) => result,
        }
    }

    /// Gives up its place at the gateway, and saves its recording.
    pub async fn leave_gateway(
        &self,
        evidence: &mut Evidence,
        resumed: bool,
        cancel: &CancellationToken,
    ) -> Option<ModelTraffic> {
        let traffic = Box::pin(self.gateway.as_ref()?.close(evidence, !resumed, cancel)).await;
        let reel = lock(&self.user_reel).take();
        if let Some(Err(problem)) = reel.map(|mut reel| reel.save(!resumed && evidence.error.is_none())) {
            evidence.fail(FailureKind::Gateway.because(problem.sentence()));
        }
        Some(traffic)
    }

    /// Gives the turn's `traceparent`, if the profile observes traces.
    pub(crate) fn begin_turn(&self, turn: usize) -> Option<String> {
        if let Some(stage) = &self.stage {
            lock(stage).begin_turn(turn);
        }
        let mut resources = lock(&self.resources);
        if let Some(tools) = &resources.tools {
            tools.begin_turn(turn);
        }
        Some(resources.traces.as_mut()?.begin_turn(turn))
    }

    pub(crate) fn end_turn(&self) {
        let mut resources = lock(&self.resources);
        resources.has_had_an_answer = true;
        if let Some(traces) = &mut resources.traces {
            traces.end_turn();
        }
    }

    /// Adds what its functions printed, and the message that `compose` made in place of the goal.
    pub fn note_scripts(&self, evidence: &mut Evidence) {
        evidence.printed = std::mem::take(&mut lock(&self.resources).printed);
        if let Some((first, composed)) = evidence.transcript.first_mut().zip(lock(&self.resources).composed.take()) {
            first.content = composed;
        }
    }

    pub fn keep_exchanges(&self) {
        lock(&self.resources).wire = Some(WireLog::default());
    }

    /// Notes a request that is about to leave, if exchanges are kept.
    pub(crate) fn tap(&self, purpose: Purpose, request: &Request) -> Option<Tap> {
        Some(lock(&self.resources).wire.as_mut()?.add(purpose.to_string(), request))
    }

    pub fn take_exchanges(&self) -> Vec<WireExchange> {
        let wire = lock(&self.resources).wire.take();
        wire.map(|wire| wire.finish(&self.masker)).unwrap_or_default()
    }

    pub(crate) fn idle_time_so_far(&self) -> Duration {
        let resources = lock(&self.resources);
        resources.idle_time + resources.signing_in_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub(crate) fn add_idle_time(&self, idle: Duration) {
        lock(&self.resources).idle_time += idle;
    }

    /// The part of the last exchange that was rook's own waiting, and so no latency of the agent's.
    pub fn take_idle_time(&self) -> Duration {
        std::mem::take(&mut lock(&self.resources).idle_time)
    }

    /// What was asked, and through what. `file` is the scenario with its captures filled in.
    pub fn request_document<'a>(
        &'a self,
        target: &'a Target,
        file: &'a ScenarioFile,
        exchanges: &'a [WireExchange],
    ) -> impl Serialize + 'a {
        RequestDocument {
            scenario_id: &self.scenario.id,
            attempt: self.bindings.attempt,
            goal: &file.goal,
            setup_messages: &file.setup_messages,
            profile: &target.profile.id,
            invoked: &target.profile.invoked,
            attachments: &file.attachments,
            vars: &file.vars,
            exchanges,
        }
    }

    /// What each hook did, if any ran.
    pub fn hooks_document(&self) -> Option<Value> {
        lock(&self.resources).hooks.as_deref().map(HookLog::document)
    }
}
