//! What passes between an agent and its model: reading it, telling whose it is, and recording it.

mod api;
mod body;
mod canned;
mod evidence;
mod in_text;
mod log;
mod pieces;
mod recording;
mod reply;
mod request;
mod shape;
mod switchboard;
mod tape;
mod telling;
mod times;

pub use api::Api;
pub use body::{Body, Event};
pub use log::{Answered, ModelLog, Ticket};
pub use recording::{Caller, Exchange, Recording};
pub use reply::ModelReply;
pub use request::Request;
pub use shape::{Shape, Volatile};
pub use switchboard::{Owner, SeatId, Switchboard};
pub use tape::{Played, Tape};
pub use telling::TextKeys;
pub use times::Moment;
