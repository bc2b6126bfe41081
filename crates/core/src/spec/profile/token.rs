//! A token that signing in gave, and when it is to be renewed.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::Value;

use crate::json::{self, JsonPath};
use crate::observe::evidence::failure::{Failure, FailureKind};

/// A token is renewed when a fifth of its life is left, or this much of a long one.
const MARGIN: Duration = Duration::from_secs(60);

/// It has no `Debug`, so that no log can hold it.
#[derive(Default)]
pub struct Token {
    /// Empty where the login gives only cookies.
    pub value: String,
    pub(super) lifetime: Option<Duration>,
}

impl Token {
    /// No error quotes more than an error code of the response, which may hold a token that is not yet masked.
    pub(super) fn in_json(path: &JsonPath, said: &str, now: u64) -> Result<Self, Failure> {
        let body = json::parse(said).map_err(|_| FailureKind::Unreadable.because("its answer is not JSON"))?;
        let found = path.nodes(&body).into_iter().find(|node| node.value.is_string());
        let why = || match body["error"].as_str() {
            Some(code) => format!("it answered with the error `{}`", crate::text::clip(code, 80)),
            None => path.miss(&body),
        };
        let found = found.ok_or_else(|| FailureKind::Unreadable.because(why()))?;
        let holders = found.parent.into_iter().chain([&body]);
        let mut stated = holders.flat_map(|holder| ["expires_in", "expiresIn"].map(|key| &holder[key]));
        let stated = stated.find_map(|seconds| Duration::try_from_secs_f64(json::as_text(seconds).parse().ok()?).ok());
        let token = Self::printed(&json::as_text(found.value), now)?;
        Ok(Self { lifetime: stated.filter(|stated| !stated.is_zero()).or(token.lifetime), ..token })
    }

    pub(super) fn printed(said: &str, now: u64) -> Result<Self, Failure> {
        let value = said.trim();
        let value = value.strip_prefix("Bearer ").unwrap_or(value);
        if value.is_empty() || value.contains(char::is_whitespace) || value.starts_with('{') {
            let why = "the token is blank or more than one word; for JSON, give `auth.token_path`";
            return Err(FailureKind::Unreadable.because(why));
        }
        // One that has expired by this machine's clock is left for a 401 to tell of.
        let left = jwt_expiry(value).and_then(|expiry| expiry.checked_sub(now)).filter(|left| *left > 0);
        Ok(Self { value: value.to_owned(), lifetime: left.map(Duration::from_secs) })
    }

    /// How long after it was asked for it is to be renewed. With `None`, only a 401 tells.
    pub fn renew_after(&self) -> Option<Duration> {
        self.lifetime.map(|lifetime| lifetime - MARGIN.min(lifetime / 5))
    }
}

fn jwt_expiry(token: &str) -> Option<u64> {
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    Some(serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()? as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_renewed_by_what_its_response_or_its_own_claims_say() {
        let jwt = format!("h.{}.s", URL_SAFE_NO_PAD.encode(r#"{"exp": 1100}"#));
        let path = JsonPath::parse("$.data.token").unwrap();
        for (response, now, seconds) in [
            (r#"{"data": {"token": "t", "expires_in": 3600}}"#.to_owned(), 0, Some(3540)),
            (r#"{"data": {"token": "t"}, "expiresIn": "10"}"#.to_owned(), 0, Some(8)),
            (r#"{"data": {"token": "t"}, "expires_in": -1}"#.to_owned(), 0, None),
            (format!(r#"{{"data": {{"token": "{jwt}"}}}}"#), 1000, Some(80)),
            (format!(r#"{{"data": {{"token": "{jwt}"}}}}"#), 2000, None),
        ] {
            let token = Token::in_json(&path, &response, now).unwrap();
            assert_eq!(token.renew_after(), seconds.map(Duration::from_secs), "{response}");
        }
    }
}
