//! Making profiles and scenarios from what users already have: a cURL command, a response, a table.

mod answer;
mod call_lists;
mod chat;
mod curl;
mod curl_line;
mod draft;
mod fields;
mod infer;
mod names;
mod positions;
mod protocols;
mod roles;
mod words;

pub use curl_line::{curl_line, saved_curl_line};
pub use draft::Draft;
pub use infer::{AnswerLocation, for_raw_probe, propose};
