//! Reads an agent's response, whole or event by event. [`ResponseReader`] is the way in.
//!
//! Every string gets one place: it is said (`turn_text`), part of a call (`tool_calls`), set aside by a rule, or unread
//! (`places`). Unread is the default.

mod alike;
mod call_results;
mod conditions;
pub(crate) mod context;
mod cumulative;
mod data_stream;
mod ending;
pub(crate) mod format;
mod listing;
mod messages;
mod outcome;
mod pauses;
mod places;
mod reader;
mod rules;
mod tool_calls;
mod turn_text;
pub mod usage;
mod watch;

pub(crate) use conditions::Conditions;
pub(crate) use context::IdRules;
pub use context::{ConversationContext, Step};
pub use ending::Ending;
pub use format::Framing;
pub use listing::Listing;
pub use messages::{content_text, is_the_users};
pub use outcome::{Reply, ReplyKind};
pub(crate) use pauses::PausePaths;
pub use reader::ResponseReader;
pub(crate) use rules::JobPaths;
pub use rules::{AnswerFile, ResponseRules};
pub(crate) use tool_calls::CallPaths;
pub(crate) use usage::UsagePaths;
pub use usage::{tokens_in, usage_in};
