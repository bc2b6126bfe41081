//! The addresses of the actors that every Scenario works with.

use std::sync::{Arc, Mutex};

use ractor::ActorRef;
use rook_core::observe::evidence::Evidence;
use rook_core::observe::evidence::failure::Failure;
use rook_core::run::machine::ids_in_use::IdsInUse;
use rook_io::Attempt;
use tokio::sync::oneshot;

use crate::context::{AgentClient, RunContext};
use crate::handler::crash;
use crate::messages::{
    AgentRequest, ObserverMessage, PollerMessage, RecorderMessage, ResetMessage, SupervisorMessage, tell,
};

/// One value that all of a run's Scenarios share, so that each costs one pointer.
pub(crate) struct ScenarioContext {
    pub(crate) run: Arc<RunContext>,
    pub(crate) agent: Arc<AgentClient>,
    pub(crate) supervisor: ActorRef<SupervisorMessage>,
    pub(crate) recorder: ActorRef<RecorderMessage>,
    pub(crate) invoker: ActorRef<Box<AgentRequest>>,
    pub(crate) poller: ActorRef<PollerMessage>,
    pub(crate) reset: ActorRef<ResetMessage>,
    /// `None` where the profile observes no folder.
    pub(crate) observer: Option<ActorRef<ObserverMessage>>,
    /// The conversation ids and job handles that open attempts hold.
    pub(crate) ids_in_use: Mutex<IdsInUse>,
}

impl ScenarioContext {
    pub(crate) async fn baseline_files(&self, attempt: &Arc<Attempt>) -> Result<(), Failure> {
        let Some(observer) = &self.observer else { return Ok(()) };
        let (reply, replied) = oneshot::channel();
        tell(observer, ObserverMessage::Baseline { attempt: attempt.clone(), reply });
        replied.await.map_err(crash)?
    }

    pub(crate) async fn compare_files(&self, attempt: &Arc<Attempt>, evidence: &mut Evidence) -> Result<(), Failure> {
        let Some(observer) = &self.observer else { return Ok(()) };
        let (reply, replied) = oneshot::channel();
        let lent = Box::new(std::mem::take(evidence));
        tell(observer, ObserverMessage::Compare { attempt: attempt.clone(), evidence: lent, reply });
        *evidence = *replied.await.map_err(crash)??;
        Ok(())
    }
}
