//! Turns an agent's replies and traces into evidence.

pub mod evidence;
pub mod gateway;
pub mod reply;
pub mod returned;
pub mod trace;
