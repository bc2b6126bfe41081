//! The gateway: a port between the agent and its model, which sees, stages, records and replays each request.

mod desk;
mod hub;
mod passage;
mod seat;
mod server;
mod upstream;

pub use seat::ModelTraffic;
pub(crate) use seat::{GatewaySeat, Opening};
pub use server::{Gateway, GatewaySummary};
pub use upstream::ask;
