//! Receives the agent's OpenTelemetry spans, and gives each attempt those of its own turns.

mod attempt;
mod inbox;
mod otlp;
mod receiver;

pub(crate) use attempt::AttemptTraces;
pub(crate) use receiver::Receiver;
