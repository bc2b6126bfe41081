//! The hash that identifies a text.

use sha2::{Digest, Sha256};

/// `sha256:<hex>`, the form of every revision id.
pub fn revision(bytes: impl AsRef<[u8]>) -> String {
    let digits = Sha256::digest(bytes).into_iter().flat_map(|byte| [byte >> 4, byte & 15]);
    "sha256:".chars().chain(digits.filter_map(|digit| char::from_digit(digit.into(), 16))).collect()
}
