//! A run across machines: one coordinator that keeps the record, and workers that call the agent.

mod coordinator;
mod worker;

pub use coordinator::coordinate;
pub use worker::{WorkerOptions, work};

use rook_core::machine::admission::Job;
use rook_io::fleet::QueuedJob;

fn job_of(ticket: QueuedJob) -> Job {
    Job { scenario: ticket.scenario, attempt: ticket.attempt }
}
