//! The token that keeps other users of the machine out of the viewer.

use axum::extract::Request;
use axum::http::{HeaderValue, header};
use rook_core::text;

/// A request shows it in its address, or in the cookie that such a request is given.
#[derive(Clone)]
pub(crate) struct Pass {
    pub token: String,
    /// A browser shares its cookies among a host's ports, so each viewer has a name of its own.
    cookie_name: String,
}

impl Pass {
    pub(crate) fn new(port: u16) -> Self {
        Self { token: uuid::Uuid::new_v4().simple().to_string(), cookie_name: format!("rook-{port}") }
    }

    pub(super) fn is_in(&self, request: &Request) -> bool {
        let in_address =
            request.uri().query().unwrap_or_default().split('&').filter_map(|pair| pair.strip_prefix("token="));
        let lines = request.headers().get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
        let cookies = lines.flat_map(|line| line.split(';')).filter_map(|pair| pair.trim().split_once('='));
        let in_cookies = cookies.filter(|(name, _)| *name == self.cookie_name).map(|(_, value)| value);
        // Hashes are compared, so that the time taken tells nothing of the token.
        in_address.chain(in_cookies).any(|shown| text::revision(shown) == text::revision(&self.token))
    }

    pub(super) fn cookie(&self) -> Option<HeaderValue> {
        format!("{}={}; HttpOnly; SameSite=Lax; Path=/", self.cookie_name, self.token).parse().ok()
    }
}
