//! Keeps secrets out of whatever rook writes.

mod encodings;
mod fragments;
mod masker;

pub use masker::{Masker, first_masked, names_a_credential};
