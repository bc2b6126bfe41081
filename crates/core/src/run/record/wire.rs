//! An attempt's HTTP exchanges as they went, bounded, and without what masking alone would not hide.

use super::columns::Columns;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::observe::reply::Step;
use crate::secret::{Masker, as_typed, names_a_credential};
use crate::spec::profile::credentials::without_scheme;
use crate::spec::profile::{Body, Part, Request};
use crate::text::{self, CUT};
use crate::yaml::is_default;

/// So much of each body is kept.
pub const BODY_BYTES: usize = 64 << 10;
/// Of a longer conversation, or a job that is polled often, the first and the last are kept.
pub const MOST_EXCHANGES: usize = 40;
/// Stands for a credential that is no variable's value, such as a cookie.
pub const HIDDEN: &str = "[hidden]";
/// Stands as the method of a message on a WebSocket.
pub const SOCKET_MESSAGE: &str = "SEND";
const WITHHELD: &str = "[not kept: the stream holds a secret in pieces]";

/// One request and its response. Headers are lines of `name: value`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WireExchange {
    pub purpose: String,
    pub method: String,
    pub url: String,
    pub headers: Vec<String>,
    pub body: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<WirePart>,
    /// `None` if no response came.
    pub status: Option<u16>,
    pub response_headers: Vec<String>,
    pub response_body: String,
    /// The request's body was longer than is kept.
    #[serde(skip_serializing_if = "is_default")]
    pub body_cut: bool,
    /// How many exchanges before this one are not kept.
    #[serde(skip_serializing_if = "is_default")]
    pub omitted_before: usize,
}

/// Why a request is made.
#[derive(Debug, Clone, Copy)]
pub enum Purpose {
    /// With the turn's number.
    Step(Step, usize),
    Reset,
    Upload,
    Probe,
    Link,
}

impl fmt::Display for Purpose {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Step(Step::Open, _) => f.write_str("open"),
            Self::Step(Step::Invoke, turn) => write!(f, "turn {turn}"),
            Self::Step(Step::Poll, turn) => write!(f, "poll for turn {turn}"),
            Self::Step(Step::Fetch, turn) => write!(f, "fetch for turn {turn}"),
            Self::Reset => f.write_str("reset"),
            Self::Upload => f.write_str("upload"),
            Self::Probe => f.write_str("probe"),
            Self::Link => f.write_str("link"),
        }
    }
}

/// One part of a multipart body, as cURL writes it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WirePart {
    Text(String),
    File(String),
}

impl WireExchange {
    pub fn of_request(purpose: String, request: &Request) -> Self {
        let mut headers: Vec<_> = request.headers.iter().map(|(name, value)| header_line(name, value)).collect();
        let (body, usual_type) = request.encoded_body().unwrap_or_default();
        if let Some(kind) = usual_type.filter(|_| request.header("content-type").is_none()) {
            headers.push(header_line("content-type", kind));
        }
        let part = |(name, part): &(String, Part)| match part {
            Part::Text(text) => WirePart::Text(format!("{name}={}", as_typed(&text::clip(text, BODY_BYTES)))),
            Part::File(path, _) => WirePart::File(format!("{name}=@\"{path}\"")),
        };
        Self {
            purpose,
            method: request.method.clone(),
            url: as_typed(request.url.as_str()).into_owned(),
            headers,
            body_cut: body.len() > BODY_BYTES,
            body: as_typed(&text::clip(&body, BODY_BYTES)).into_owned(),
            parts: if let Body::Multipart(parts) = &request.body {
                parts.iter().map(part).collect()
            } else {
                Vec::new()
            },
            ..Self::default()
        }
    }

    /// Takes the start of the response's body, and hides what the masker would miss.
    pub fn finish(&mut self, received: &[u8], masker: &Masker) {
        self.response_body = text::clip(&String::from_utf8_lossy(received), BODY_BYTES);
        if !masker.is_empty() && splits_a_secret(&self.response_body, masker) {
            self.response_body = WITHHELD.into();
        }
        for line in self.headers.iter_mut().chain(&mut self.response_headers) {
            hide_credential(line, masker);
        }
    }

    pub fn weight(&self) -> usize {
        self.body.len() + self.response_body.len() + 512
    }
}

pub fn header_line(name: &str, value: &str) -> String {
    [name, ": ", &as_typed(value)].concat()
}

/// A value that is one known secret becomes its mask, which names its variable. Masking it here spares the masker a walk
/// through the whole document.
fn hide_credential(line: &mut String, masker: &Masker) {
    const USUAL: [&str; 6] = ["content-type", "content-length", "date", "server", "connection", "transfer-encoding"];
    let Some((name, _)) = line.split_once(": ").filter(|(name, _)| !USUAL.contains(name)) else { return };
    if !names_a_credential(name) {
        return;
    }
    let masked = masker.text(&line[name.len() + 2..]);
    let bare = without_scheme(&masked);
    let is_one_mask = bare.starts_with("[secret:") && bare.find(']') == Some(bare.len() - 1);
    // A secret such as `secret` stands in its own mask, and must be masked only once.
    if !is_one_mask || masker.text(&masked) == masked {
        *line = [name, ": ", if is_one_mask { &masked } else { HIDDEN }].concat();
    }
}

/// Whether the events of a stream give a secret when all or some of the texts that they hold in one place are joined.
fn splits_a_secret(body: &str, masker: &Masker) -> bool {
    if memchr::memchr(b'\n', body.trim().as_bytes()).is_none() {
        return false;
    }
    let lines = body.lines().filter(|line| !line.is_empty() && !line.starts_with("event:") && !line.starts_with("id:"));
    let events =
        lines.map(|line| line.strip_prefix("data:").map_or(line, |data| data.strip_prefix(' ').unwrap_or(data)));
    let end = if body.ends_with(CUT) { CUT.to_string() } else { String::new() };
    Columns::of(events).into_iter().any(|column| {
        let joined = column.text.clone() + &end;
        let masked = masker.text(&joined);
        let piece_by_piece = || column.pieces().map(|piece| masker.text(piece)).collect::<String>() + &end;
        (masked != joined && masked != piece_by_piece()) || !masker.spelt_in(column.pieces()).is_empty()
    })
}
