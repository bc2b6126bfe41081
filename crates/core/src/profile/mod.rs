//! Profiles: as users write them, and as a run uses them.

mod auth;
mod bindings;
mod call_results;
mod command;
mod compiled;
mod conditions;
mod conversation;
pub(crate) mod credentials;
mod cumulative;
mod data_stream;
mod effects;
pub(crate) mod file;
mod history;
mod hooks;
mod http;
mod invocation;
mod keys;
mod messages;
mod reader;
pub(crate) mod released;
pub(crate) mod response;
mod serve;
mod stray_calls;
mod token;
mod tool_calls;
mod turn_text;
pub(crate) mod usage;

pub use auth::{Login, SignIn};
pub use command::{CommandLine, CommandTemplate};
pub use compiled::{Polling, Profile, unset_variable};
pub use conversation::{ConversationContext, ConversationRules};
pub use credentials::{literal_credentials, replace_credentials};
pub use effects::{AttachmentDelivery, Observation, Reset, ResetBy};
pub use file::{Encoding, Framing, ProfileFile, ResetScope, Retry, Tls};
pub use history::History;
pub use hooks::{Hook, HookOutput, Hooks};
pub use http::{Body, Field, HttpTemplate, Part, Request};
pub use invocation::{Invocation, McpCall, Step, Steps};
pub use reader::{Reply, ReplyKind, ResponseReader};
pub use response::{AnswerFile, ResponseRules};
pub use serve::ServerRules;
pub use token::Token;

pub use messages::content_text;
pub use usage::usage_in;
