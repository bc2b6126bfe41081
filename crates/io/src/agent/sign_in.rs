//! Signs in once for all slots, and again when the token is due or refused.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rook_core::observe::evidence::failure::{Failure, FailureKind, back_off};
use rook_core::secret::Masker;
use rook_core::spec::profile::{Login, Profile, Request, SignIn, Token};
use rook_core::template::Bindings;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::Deadline;
use crate::http::body;
use crate::http::client::HttpClient;
use crate::http::cookies::SetCookies;
use crate::sys::clock;
use crate::sys::process::{self, OrphanPolicy};

const TIMEOUT: Duration = Duration::from_secs(60);
const TRIES: u32 = 3;
const ANSWER_BYTES: usize = 1 << 20;

/// The latest sign-in. A failure stays, since it halts the run and a thousand slots must not each try again.
pub(crate) struct Session {
    client: HttpClient,
    /// Where a login command runs.
    root: PathBuf,
    latest: tokio::sync::Mutex<Option<Result<Arc<Credentials>, Failure>>>,
}

/// What one sign-in gave.
pub(crate) struct Credentials {
    /// From 1.
    pub(crate) number: u64,
    pub(crate) token: Token,
    pub(crate) cookies: SetCookies,
    renew_at: Option<Instant>,
}

impl Session {
    pub(crate) fn new(profile: &Profile, root: &Path) -> Self {
        let client = HttpClient::new(profile.tls.clone(), root, false).without_redirects();
        Self { client, root: root.to_owned(), latest: tokio::sync::Mutex::default() }
    }

    /// Credentials that are not due, and are later than the `refused` ones.
    pub(crate) async fn credentials(
        &self,
        profile: &Profile,
        rules: &SignIn,
        masker: &Masker,
        refused: Option<u64>,
    ) -> Result<Arc<Credentials>, Failure> {
        let mut latest = self.latest.lock().await;
        let current = latest.clone().transpose()?;
        let number = current.as_ref().map_or(1, |current| current.number + 1);
        let is_due = |current: &Credentials| current.renew_at.is_some_and(|at| at <= Instant::now());
        if let Some(current) = current.filter(|current| Some(current.number) != refused && !is_due(current)) {
            return Ok(current);
        }
        let signed_in = Box::pin(self.sign_in(profile, rules, number)).await;
        if let Ok(Credentials { token, cookies, .. }) = &signed_in {
            // A short cookie is a setting, such as a language.
            let cookies = cookies.values().filter(|value| value.len() >= 8);
            masker.add_tokens(cookies.chain(Some(token.value.as_str()).filter(|value| !value.is_empty())));
        }
        let what = if number == 1 { "signing in failed" } else { "signing in again failed" };
        let failed = |failure: Failure| FailureKind::SignIn.because(failure.message).during(what);
        latest.insert(signed_in.map(Arc::new).map_err(failed)).clone()
    }

    async fn sign_in(&self, profile: &Profile, rules: &SignIn, number: u64) -> Result<Credentials, Failure> {
        let mut tries = 1;
        loop {
            let asked_at = Instant::now();
            match self.ask(profile, rules).await {
                Err(failure)
                    if failure.kind.is_transient() && failure.kind != FailureKind::Timeout && tries < TRIES =>
                {
                    tokio::time::sleep(failure.retry_delay().unwrap_or_else(|| back_off(tries))).await;
                    tries += 1;
                }
                answer => {
                    let (said, cookies) = answer?;
                    if !rules.gives_a_token() && cookies.values().next().is_none() {
                        return Err(FailureKind::Unreadable.because("the login set no cookie"));
                    }
                    let token = rules.read(&said, clock::now_ms() / 1000)?;
                    let renew_at = token.renew_after().and_then(|after| asked_at.checked_add(after));
                    return Ok(Credentials { number, token, cookies, renew_at });
                }
            }
        }
    }

    async fn ask(&self, profile: &Profile, rules: &SignIn) -> Result<(String, SetCookies), Failure> {
        let deadline = Deadline::new("it", TIMEOUT, &CancellationToken::new());
        let template = match &rules.login {
            Login::Oauth2(template) | Login::Request(template) => template,
            Login::Command(command) => {
                let line = command.render(&Bindings::default());
                // A helper may leave an agent of its own running, as those of password managers do.
                let (exit, stdout) =
                    process::output(line, &self.root, &deadline, ANSWER_BYTES, OrphanPolicy::Kept).await?;
                exit.ensure(&[0], &[])?;
                return Ok((body::text(stdout)?, SetCookies::default()));
            }
        };
        let request = template.render(&Bindings::default(), profile.main_request())?;
        let is_a_refusal =
            |failure: &Failure| matches!((&rules.login, failure.status), (Login::Oauth2(_), Some(400 | 401)));
        let mut telling = match deadline.run(self.send(rules, &request)).await {
            Err(first) if is_a_refusal(&first) => first,
            answer => return answer,
        };
        // That the client is not known says only that this form of the request was the wrong one.
        let is_of_the_form =
            |failure: &Failure| failure.status == Some(401) || failure.message.contains("invalid_client");
        for request in Login::with_basic_client(request) {
            match deadline.run(self.send(rules, &request)).await {
                Err(later) if is_a_refusal(&later) && is_of_the_form(&telling) && !is_of_the_form(&later) => {
                    telling = later
                }
                Err(later) if is_a_refusal(&later) => {}
                answer => return answer,
            }
        }
        Err(telling)
    }

    async fn send(&self, rules: &SignIn, request: &Request) -> Result<(String, SetCookies), Failure> {
        let received = self.client.receive(request, ANSWER_BYTES).await?;
        let cookies = SetCookies::of(&request.url, &received.headers);
        if matches!(received.status, 300..400) && request.ok_statuses.is_none() {
            let unfollowed = "a login's redirect is not followed; give the address that it leads to";
            let unfollowed = FailureKind::Status.because(format!("HTTP {}: {unfollowed}", received.status));
            return if rules.gives_a_token() { Err(unfollowed) } else { Ok((String::new(), cookies)) };
        }
        Ok((received.accepted(request).await?.text().await?, cookies))
    }
}
