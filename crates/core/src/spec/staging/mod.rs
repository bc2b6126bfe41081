//! Staged tools: what a scenario says that a tool gives, in that attempt alone.

mod mcp;
mod stage;
mod tools;

pub use mcp::{Interception, McpStage};
pub use stage::{Given, Stage};
pub(crate) use tools::ToolsSchema;
pub use tools::{StagedTools, ToolResult};
