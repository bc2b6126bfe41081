//! Keeps secrets out of whatever rook writes.

mod documents;
mod encodings;
mod fragments;
mod known;
mod many;
mod masker;
mod names;
mod tags;

pub(crate) use known::holds_a_mask;
pub use known::{as_typed, first_masked};
pub use many::credential_name;
pub use masker::{Masker, SIGN_IN_TOKEN};
pub use names::names_a_credential;
