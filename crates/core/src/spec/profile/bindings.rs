//! The bindings that have no value yet, or no longer, in each place that takes a template.

use crate::template::Binding::{self, Conversation, Goal, Handle, Messages, Traceparent, Turn};

/// A reset, an upload and an observed folder come before the conversation.
pub(super) const BEFORE_THE_TURNS: [Binding; 5] = [Conversation, Handle, Messages, Traceparent, Turn];
/// `open` comes before the first message, and gives the conversation its id.
pub(super) const IN_OPEN: [Binding; 5] = [Goal, Messages, Conversation, Handle, Traceparent];
/// A turn has no handle until it is answered.
pub(super) const IN_A_TURN: [Binding; 1] = [Handle];
/// A poll's own spans would be taken for those of its turn.
pub(super) const IN_A_POLL: [Binding; 1] = [Traceparent];
