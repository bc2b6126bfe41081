//! Which names say that their value is a credential.

use crate::text;

/// Whether a variable, header, query parameter or field of this name holds a credential.
pub fn names_a_credential(name: &str) -> bool {
    const WORDS: [&str; 9] = ["authorization", "auth", "cookie", "signature", "sig", "jwt", "pass", "pwd", "pat"];
    // These are often run together with what precedes them, as in `csrftoken`.
    const ENDINGS: [&str; 7] = ["token", "secret", "password", "passwd", "passphrase", "credential", "key"];
    let words = text::name_words(name);
    let words: Vec<_> = words.iter().map(|word| word.trim_end_matches(|c: char| c.is_ascii_digit())).collect();
    let is_one =
        |word: &&str| WORDS.contains(word) || ENDINGS.iter().any(|end| word.trim_end_matches('s').ends_with(end));
    let Some(at) = words.iter().rposition(is_one) else { return false };
    // `TOKEN_FILE` is a file's name, while `FILE_SERVER_TOKEN` is a token.
    let is_about_one = words[at + 1..].iter().any(|word| ["file", "path", "url", "type", "limit"].contains(word));
    let is_a_count = words.contains(&"max") || (words[at] == "tokens" && words.len() > 1 && !words.contains(&"api"));
    let is_an_index = words[at] == "key" && words.iter().any(|word| ["idempotency", "cache"].contains(word));
    !(is_about_one || is_a_count || is_an_index)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_carry_a_credential_are_told_from_those_that_do_not() {
        for name in [
            "X-CSRFToken",
            "xapikey",
            "accesstoken",
            "pwd",
            "pass",
            "api_keys",
            "clientSecret",
            "X-Api-Key",
            "DB_PASS",
            "MYKEY",
            "KEY2",
            "CACHE_PASSWORD",
            "URL_SIGNING_SECRET",
        ] {
            assert!(names_a_credential(name), "{name}");
        }
        for name in [
            "max_tokens",
            "token_type",
            "Idempotency-Key",
            "passenger",
            "author",
            "keyword",
            "code",
            "TOKEN_FILE",
            "input_tokens",
        ] {
            assert!(!names_a_credential(name), "{name}");
        }
    }
}
