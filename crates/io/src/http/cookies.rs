//! The cookies of one attempt.

use cookie_store::{CookieStore, RawCookie};
use reqwest::header::{HeaderMap, SET_COOKIE};
use rook_core::spec::profile::{Request, over_http};
use url::Url;

/// Cookies as one response set them.
#[derive(Default)]
pub(crate) struct SetCookies(Option<(Url, Vec<RawCookie<'static>>)>);

/// What an attempt has been given, over what the login was.
#[derive(Default)]
pub(crate) struct CookieJar {
    store: CookieStore,
    /// The number of the last login that it has the cookies of.
    login: u64,
}

impl SetCookies {
    pub(crate) fn of(url: &Url, headers: &HeaderMap) -> Self {
        let lines = headers.get_all(SET_COOKIE).iter().filter_map(|line| str::from_utf8(line.as_bytes()).ok());
        Self(Some((over_http(url), lines.filter_map(|line| RawCookie::parse(line.to_owned()).ok()).collect())))
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|(_, cookies)| cookies).map(RawCookie::value).filter(|value| !value.is_empty())
    }
}

impl CookieJar {
    pub(crate) fn keep(&mut self, cookies: &SetCookies) {
        if let Some((url, cookies)) = &cookies.0 {
            self.store.store_response_cookies(cookies.iter().cloned(), url);
        }
    }

    /// Takes the first login's cookies, and a later one's only when these were `refused`: the agent may keep the
    /// conversation under them. Gives the number of the login whose cookies it then has.
    pub(crate) fn seed(&mut self, login: u64, cookies: &SetCookies, refused: bool) -> u64 {
        if self.login != login && (self.login == 0 || refused) {
            self.login = login;
            self.keep(cookies);
        }
        self.login
    }

    /// Adds those for its address to `request`, in the place of any that the profile gives under the same names.
    pub(crate) fn apply(&self, request: &mut Request) {
        let kept: Vec<_> = self.store.get_request_values(&over_http(&request.url)).collect();
        if kept.is_empty() {
            return;
        }
        let written = request.header("cookie").into_iter().flat_map(|line| line.split(';')).map(str::trim);
        let written = written.filter(|pair| !kept.iter().any(|(name, _)| pair.split('=').next() == Some(name)));
        let pairs = written.map(str::to_owned).chain(kept.iter().map(|(name, value)| format!("{name}={value}")));
        let line = pairs.collect::<Vec<_>>().join("; ");
        request.headers.retain(|(name, _)| !name.eq_ignore_ascii_case("cookie"));
        request.headers.push(("Cookie".into(), line));
    }
}
