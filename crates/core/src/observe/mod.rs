//! Turns an agent's replies and traces into evidence.

pub mod evidence;
pub mod failure;
pub mod reply;
pub mod trace;
