//! The conversation machine: one attempt, from its reset to the end of its last turn.

mod machine;
#[cfg(test)]
mod properties;
mod states;

pub use machine::Conversation;
pub use states::{ConversationPlan, Effect, Ending, Event, Output, State};
