//! HTTP for everything that rook calls.

pub(crate) mod body;
pub(crate) mod client;
pub(crate) mod cookies;
pub(crate) mod events;
pub(crate) mod proxies;
pub(crate) mod received;
mod tls;
pub(crate) mod wire;
