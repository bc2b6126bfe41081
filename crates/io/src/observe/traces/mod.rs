//! Receives the agent's OpenTelemetry spans, and gives each attempt those of its own turns.

mod awaited;
mod inbox;
mod otlp;
mod otlp_json;
mod receiver;

pub(crate) use awaited::AttemptTraces;
pub(crate) use receiver::Receiver;
