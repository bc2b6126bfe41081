//! Making profiles and scenarios from what users already have: a cURL command, a response, a table.

mod answer;
mod call_lists;
mod chat;
mod curl;
mod curl_line;
mod draft;
mod endpoint;
mod fields;
mod flaws;
mod import;
mod infer;
mod positions;
mod presets;
mod protocols;
mod roles;
mod words;

pub use curl_line::{curl_line, saved_curl_line};
pub use draft::Draft;
pub use endpoint::endpoint;
pub use import::{COLUMNS, Row};
pub use infer::{AnswerLocation, for_raw_probe, propose};
pub use presets::PRESETS;
pub(crate) use presets::parse as preset;

pub use flaws::{flaws, with_current_preset};
