//! Reads an agent's response, whole or event by event. [`ResponseReader`] is the way in.

mod call_results;
mod conditions;
pub(crate) mod context;
mod cumulative;
mod data_stream;
mod ending;
pub(crate) mod format;
mod messages;
mod outcome;
mod reader;
mod rules;
mod stray_calls;
mod tool_calls;
mod turn_text;
pub mod usage;

pub(crate) use conditions::Conditions;
pub(crate) use context::IdRules;
pub use context::{ConversationContext, Step};
pub use ending::Ending;
pub use format::Framing;
pub use messages::content_text;
pub use outcome::{Reply, ReplyKind};
pub use reader::ResponseReader;
pub(crate) use rules::JobPaths;
pub use rules::{AnswerFile, ResponseRules};
pub(crate) use tool_calls::CallPaths;
pub(crate) use usage::UsagePaths;
pub use usage::{tokens_in, usage_in};
