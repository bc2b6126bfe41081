//! Profiles: as users write them, and as a run uses them.

mod auth;
mod bindings;
mod command;
mod compiled;
mod conversation;
pub mod credentials;
mod effects;
pub(crate) mod file;
mod function;
mod history;
mod hooks;
mod http;
mod invocation;
pub(crate) mod invoke;
mod keys;
mod response;
mod serve;
mod token;
mod traces;

pub use auth::{Login, SignIn};
pub use command::{CommandLine, CommandTemplate};
pub use compiled::{Polling, Profile, unset_variable};
pub use conversation::ConversationRules;
pub use credentials::{literal_credentials, replace_credentials};
pub use effects::{AttachmentDelivery, Observation, Reset, ResetBy};
pub use file::{Encoding, ProfileFile, ResetScope, Retry};
pub use function::AgentFunction;
pub use history::History;
pub use hooks::{Hook, HookOutput, Hooks};
pub use http::{Body, Field, HttpTemplate, Part, Request, over_http};
pub use invocation::{Invocation, McpCall, Steps};
pub use invoke::Tls;
pub use serve::ServerRules;
pub use token::Token;
pub use traces::TraceRules;
