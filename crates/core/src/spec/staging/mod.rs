//! Staging: what a scenario says that a tool gives or its model does, in that attempt alone.

mod amend;
mod mcp;
mod model;
mod stage;
mod tools;

pub use mcp::{Interception, McpStage, WITHHELD_CALL};
pub(crate) use model::ModelFile;
pub use model::{ModelFault, StagedModel};
pub(crate) use stage::THE_MODEL;
pub use stage::{Given, ModelAct, Stage};
pub(crate) use tools::ToolsSchema;
pub use tools::{StagedTools, ToolResult};
