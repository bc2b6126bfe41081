//! What the gateway keeps for one open attempt.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use rook_core::observe::evidence::failure::Failure;
use rook_core::observe::gateway::{ModelLog, SeatId};
use rook_core::spec::staging::{Stage, StagedModel};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::observe::witness::Witness;
use crate::workspace::recordings::Reel;

/// Shared by the attempt and the requests that it may own.
pub(super) struct Desk {
    pub(super) id: SeatId,
    pub(super) stage: Option<Arc<Mutex<Stage>>>,
    pub(super) model: Option<Arc<StagedModel>>,
    pub(super) witness: Witness,
    pub(super) state: Mutex<DeskState>,
    /// Has a token for each such request that awaits its answer.
    pub(super) in_flight: TaskTracker,
    /// Changes whenever a recorded answer has been given.
    pub(super) played: watch::Sender<()>,
    /// Cancelled once the attempt's turns are over.
    pub(super) is_over: CancellationToken,
}

/// What changes with each request.
#[derive(Default)]
pub(super) struct DeskState {
    pub(super) log: ModelLog,
    pub(super) reel: Option<Reel>,
    /// What the gateway could not do for the attempt, after which its answers show nothing of the agent.
    pub(super) fault: Option<Failure>,
    /// When the model last finished an answer.
    pub(super) last_answer: Option<Instant>,
}
