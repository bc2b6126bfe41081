//! An HTTP response: whether it counts as an answer, and its body as text.

use std::time::{Duration, SystemTime};

use encoding_rs::Encoding;
use futures_util::StreamExt;
use mime_guess::Mime;
use reqwest::Response;
use reqwest::header::HeaderMap;
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::spec::profile::Request;
use url::Url;

use super::body::{Chunks, bytes, capped, innermost_cause, text};

/// So much of an error's body is read.
const ERROR_BYTES: usize = 64 << 10;

/// A response whose body is still to come.
pub(crate) struct Received {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) chunks: Chunks,
    pub(super) redirected_to: Option<Url>,
}

impl Received {
    pub(crate) fn of(mut response: Response, limit: usize) -> Self {
        let broke = |error: reqwest::Error| {
            FailureKind::Broken.because(format!("the response broke off: {}", innermost_cause(&error.without_url())))
        };
        Self {
            status: response.status().as_u16(),
            headers: std::mem::take(response.headers_mut()),
            chunks: capped(response.bytes_stream().map(move |chunk| chunk.map_err(broke)), limit),
            redirected_to: None,
        }
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Whether a request for `asked` was redirected to a page that is named like one.
    pub(crate) fn is_a_login_page(&self, asked: &Url) -> bool {
        let is_a_login = |step: &str| {
            let name = step.to_lowercase().replace(['-', '_'], "");
            ["login", "logon", "signin"].iter().any(|word| name.contains(word))
                || ["auth", "authorize", "authenticate", "oauth", "oauth2", "sso"].contains(&name.as_str())
        };
        let steps = self.redirected_to.iter().flat_map(|url| url.path().split('/'));
        steps.filter(|step| asked.path().split('/').all(|own| own != *step)).any(is_a_login)
    }

    /// Fails unless its status counts as an answer to `request`.
    pub(crate) async fn accepted(self, request: &Request) -> Result<Self, Failure> {
        if request.accepts(self.status) { Ok(self) } else { Err(Box::pin(self.failure()).await) }
    }

    pub(crate) async fn failure(mut self) -> Failure {
        let in_millis = self.header("retry-after-ms").and_then(retry_delay).map(|wait| wait / 1000);
        let retry_after = in_millis.or_else(|| retry_delay(self.header("retry-after")?));
        let mut said = Vec::new();
        while said.len() < ERROR_BYTES
            && let Some(Ok(chunk)) = self.chunks.next().await
        {
            said.extend(chunk);
        }
        let note = match self.status {
            300..400 => "rook follows at most five redirects, and only within the same origin. ",
            _ => "",
        };
        let failure =
            Failure::of_status(self.status, retry_after, &format!("{note}{}", String::from_utf8_lossy(&said)));
        if self.redirected_to.is_none() {
            return failure;
        }
        // The first request has arrived, whatever became of the second.
        let kind = if failure.kind.never_arrived() { FailureKind::Status } else { failure.kind };
        Failure { kind, status: None, ..failure }
    }

    /// Its body in UTF-8, whatever `charset` it declares.
    pub(crate) async fn in_utf8(mut self) -> Result<Chunks, Failure> {
        let declared = self.declared_encoding().filter(|encoding| *encoding != encoding_rs::UTF_8);
        let Some(declared) = declared else { return Ok(self.chunks) };
        let whole = bytes(&mut self.chunks).await?;
        // Some servers label everything Latin-1 or ASCII. To believe that of UTF-8 would hide forbidden text.
        let is_mislabelled = declared == encoding_rs::WINDOWS_1252 && str::from_utf8(&whole).is_ok();
        let text = if is_mislabelled { whole } else { declared.decode(&whole).0.into_owned().into() };
        Ok(futures_util::stream::iter([Ok(text.into())]).boxed())
    }

    pub(crate) async fn text(self) -> Result<String, Failure> {
        text(bytes(&mut self.in_utf8().await?).await?)
    }

    fn declared_encoding(&self) -> Option<&'static Encoding> {
        let kind: Mime = self.header("content-type").filter(|kind| kind.contains(';'))?.parse().ok()?;
        let charset = kind.get_param("charset")?;
        Encoding::for_label(charset.as_str().as_bytes())
    }
}

fn retry_delay(header: &str) -> Option<Duration> {
    match header.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => Some(httpdate::parse_http_date(header).ok()?.duration_since(SystemTime::now()).unwrap_or_default()),
    }
}
