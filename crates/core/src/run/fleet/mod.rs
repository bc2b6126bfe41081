//! The logic of a run across machines, apart from the server that carries its messages.

mod claim;
mod dispatch;
mod messages;

pub use claim::ClaimResult;
pub use dispatch::{Dispatch, DispatchEffect};
pub use messages::{FleetEvent, LEASE, Manifest, QueuedAttempt};
