//! Keeps secrets out of whatever rook writes.

mod documents;
mod encodings;
mod fragments;
mod known;
mod masker;
mod tags;

pub(crate) use known::holds_a_mask;
pub use known::{as_typed, first_masked, names_a_credential};
pub use masker::{Masker, SIGN_IN_TOKEN};
