//! A run across machines: one coordinator that keeps the record, and workers that call the agent.

mod coordinator;
mod worker;

pub use coordinator::coordinate;
pub use worker::{Shift, work};

use rook_core::machine::admission::Job;
use rook_io::fleet::Ticket;

fn job_of(ticket: Ticket) -> Job {
    Job { scenario: ticket.scenario, attempt: ticket.attempt }
}
