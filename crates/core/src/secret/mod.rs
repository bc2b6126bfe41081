//! Keeps secrets out of whatever rook writes.

mod encodings;
mod fragments;
mod masker;

pub use masker::{Masker, as_typed, first_masked, names_a_credential};
