//! A checksum as the last key of a line of JSON, so that damage to a run is found and not graded.
//!
//! Earlier releases wrote lines without one.

const KEY: &str = r#","crc":""#;
/// The key, eight hex digits, a quote and the brace.
const SEAL_BYTES: usize = KEY.len() + 10;

/// Seals the JSON object that `text` holds from `start` to its end.
pub(super) fn seal(text: &mut String, start: usize) {
    text.pop();
    let sum = crc32fast::hash(&text.as_bytes()[start..]);
    text.push_str(KEY);
    text.extend((0..8).rev().filter_map(|digit| char::from_digit(sum >> (4 * digit) & 15, 16)));
    text.push_str("\"}");
}

pub(super) fn sealed(mut line: String) -> String {
    seal(&mut line, 0);
    line
}

/// How much of `line` stands before its checksum, if it has one.
pub(super) fn verify(line: &str) -> std::io::Result<Option<usize>> {
    let line = line.trim_end();
    let parts = line.len().checked_sub(SEAL_BYTES).and_then(|at| line.split_at_checked(at));
    let Some((body, sum)) = parts.and_then(|(body, seal)| Some((body, seal.strip_prefix(KEY)?.get(..8)?))) else {
        return Ok(None);
    };
    if u32::from_str_radix(sum, 16) == Ok(crc32fast::hash(body.as_bytes())) {
        return Ok(Some(body.len()));
    }
    Err(std::io::Error::other("a line does not match its checksum"))
}

/// `line` as it was before it was sealed.
pub(super) fn opened(mut line: String) -> std::io::Result<String> {
    if let Some(length) = verify(&line)? {
        line.truncate(length);
        line.push('}');
    }
    Ok(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_flipped_bit_changes_what_a_line_says() {
        let line = r#"{"scenario_id":"s4","status":"Fail"}"#;
        let whole = sealed(line.to_owned());
        assert_eq!(opened(whole.clone()).ok().as_deref(), Some(line));
        for (at, bit) in (0..whole.len()).flat_map(|at| (0..7).map(move |bit| (at, bit))) {
            let mut bytes = whole.clone().into_bytes();
            bytes[at] ^= 1 << bit;
            let read = opened(String::from_utf8_lossy(&bytes).into_owned());
            assert!(read.ok().is_none_or(|read| read.starts_with(line.trim_end_matches('}'))), "{at}, {bit}");
        }
    }
}
