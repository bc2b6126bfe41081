//! Keeps secrets out of whatever rook writes.

mod encodings;
mod fragments;
mod masker;

pub(crate) use masker::holds_a_mask;
pub use masker::{Masker, as_typed, first_masked, names_a_credential};
