//! Every HTTP request of an attempt: signed in, with its cookies, and kept as it went.

use reqwest::header::HeaderMap;
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::run::record::wire::Purpose;
use rook_core::spec::profile::Request;

use super::sign_in::Credentials;
use crate::http::cookies::SetCookies;
use crate::http::received::Received;
use crate::{Attempt, Target, lock};

/// The requests of one attempt to its target.
#[derive(Clone, Copy)]
pub(crate) struct AgentHttp<'a> {
    pub(crate) target: &'a Target,
    pub(crate) attempt: &'a Attempt,
}

/// A request as it leaves, with the number of the sign-in that it carries.
pub(crate) struct Signed {
    pub(crate) request: Request,
    login: Option<u64>,
}

impl AgentHttp<'_> {
    /// Gives a response whose status counts as an answer. A request that is refused with 401 is sent once more, after
    /// signing in again.
    pub(crate) async fn send(self, purpose: Purpose, request: &Request, limit: usize) -> Result<Received, Failure> {
        if self.target.profile.sign_in.is_none() && !self.target.profile.keeps_cookies {
            return self.send_once(purpose, request, limit).await;
        }
        let signing = async {
            let signed = self.sign(request, None).await?;
            match self.send_once(purpose, &signed.request, limit).await {
                Err(failure) if signed.is_refused(&failure) => {
                    self.send_once(purpose, &self.sign(request, Some(&signed)).await?.request, limit).await
                }
                Ok(received) if signed.login.is_some() && received.is_a_login_page(&request.url) => {
                    // The attempts that follow get a new login, and a failure to get one is theirs to report.
                    let _ = self.sign(request, Some(&signed)).await;
                    Err(FailureKind::Status
                        .because("the agent redirected to a login page; set `auth.lifetime_seconds`, so that rook signs in again before the login expires"))
                }
                received => received,
            }
        };
        Box::pin(signing).await
    }

    async fn send_once(self, purpose: Purpose, request: &Request, limit: usize) -> Result<Received, Failure> {
        let tap = self.attempt.tap(purpose, request);
        let mut received = self.target.net.receive(request, limit).await?;
        self.keep_cookies(request, &received.headers);
        if let Some(tap) = tap {
            tap.head(received.status, &received.headers);
            received.chunks = tap.listen_to(received.chunks);
        }
        received.accepted(request).await
    }

    /// `request` with the token and the cookies, which are later than those of a `refused` one.
    pub(crate) async fn sign(self, request: &Request, refused: Option<&Signed>) -> Result<Signed, Failure> {
        let Self { target, attempt } = self;
        let mut signed = Signed { request: request.clone(), login: None };
        if let Some((rules, main)) = target.profile.sign_in.as_ref().zip(target.profile.main_request()) {
            let main = main.render(&attempt.bindings, None)?;
            if rules.covers(&request.url, &main.url) {
                let asked_at = tokio::time::Instant::now();
                lock(&attempt.resources).signing_in_since = Some(asked_at);
                let refused = refused.and_then(|refused| refused.login);
                let credentials = target.session.credentials(&target.profile, rules, &attempt.masker, refused).await;
                lock(&attempt.resources).signing_in_since = None;
                attempt.add_idle_time(asked_at.elapsed());
                let credentials = credentials?;
                rules.apply(&credentials.token.value, &mut signed.request, &main)?;
                signed.login = Some(credentials.number);
                if target.profile.keeps_cookies {
                    let of_cookies = self.seed_jar(&credentials, refused.is_some())?;
                    signed.login = signed.login.filter(|_| rules.gives_a_token()).or(Some(of_cookies));
                }
            }
        }
        if let Some(jar) = &lock(&attempt.resources).jar {
            jar.apply(&mut signed.request);
        }
        Ok(signed)
    }

    fn seed_jar(self, credentials: &Credentials, refused: bool) -> Result<u64, Failure> {
        let mut resources = lock(&self.attempt.resources);
        let replaces_cookies = refused && credentials.cookies.values().next().is_some();
        if replaces_cookies && resources.has_had_an_answer && self.target.profile.converses_by_cookies() {
            let why = "HTTP 401: the login ended in the middle of the conversation, which a new one may not continue";
            return Err(FailureKind::Status.because(why));
        }
        Ok(resources.jar.get_or_insert_default().seed(credentials.number, &credentials.cookies, refused))
    }

    pub(crate) fn keep_cookies(self, request: &Request, headers: &HeaderMap) {
        if !headers.contains_key(reqwest::header::SET_COOKIE) {
            return;
        }
        let cookies = SetCookies::of(&request.url, headers);
        cookies.values().for_each(|value| self.attempt.masker.add_cookie(value));
        if self.target.profile.keeps_cookies {
            lock(&self.attempt.resources).jar.get_or_insert_default().keep(&cookies);
        }
    }
}

impl Signed {
    pub(crate) fn is_refused(&self, failure: &Failure) -> bool {
        self.login.is_some() && failure.status == Some(401)
    }
}
