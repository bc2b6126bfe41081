//! MCP: the servers that a workspace knows, a client for them, and the recording proxy.

mod client;
mod proxy;
mod registry;
mod relay;

pub(crate) use client::Servers;
pub(crate) use proxy::Proxy;
pub use proxy::{BRIDGE, bridge};
pub use registry::{Registry, change_servers};
