//! The hash that identifies a text.

use sha2::{Digest, Sha256};

/// `sha256:<hex>`, the form of every revision id.
pub fn revision(bytes: impl AsRef<[u8]>) -> String {
    let digits = Sha256::digest(bytes).into_iter().flat_map(|byte| [byte >> 4, byte & 15]);
    let mut id = String::with_capacity(71);
    id.push_str("sha256:");
    id.extend(digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])));
    id
}
