//! The bindings that have no value yet, or no longer, in each place that takes a template.

use crate::template::Binding::{self, Conversation, Goal, Handle, Messages, Turn};

/// A reset, an upload and an observed folder come before the conversation.
pub(super) const BEFORE_THE_TURNS: [Binding; 4] = [Conversation, Handle, Messages, Turn];
/// `open` comes before the first message, and gives the conversation its id.
pub(super) const IN_OPEN: [Binding; 4] = [Goal, Messages, Conversation, Handle];
/// A turn has no handle until it is answered.
pub(super) const IN_A_TURN: [Binding; 1] = [Handle];
