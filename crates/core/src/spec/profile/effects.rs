//! The parts of a profile that concern side effects: what is observed, reset and attached.

use serde_json::Value;
use url::Origin;

use super::file::{self, Encoding, ProfileFile, ResetScope, Via};
use super::http::origins;
use super::invoke::Invoke;
use super::traces::TraceRules;
use super::{CommandTemplate, Field, HttpTemplate};
use crate::json::JsonPath;
use crate::observe::evidence::failure::{Failure, FailureKind};
use crate::template::{Binding, Scope, Template};
use crate::{Problem, Result};

/// What a profile lets rook see beyond the reply.
#[derive(Debug)]
pub struct Observation {
    pub folders: Vec<Template>,
    pub workdir_from: Option<String>,
    pub link_origins: Vec<Origin>,
    pub proxies_mcp: bool,
    pub traces: Option<TraceRules>,
    pub sees_calls: bool,
    pub sees_usage: bool,
}

/// What puts the target back before each scenario, and how much that touches.
#[derive(Debug)]
pub struct Reset {
    pub by: ResetBy,
    pub scope: ResetScope,
}

/// How a reset is made.
#[derive(Debug)]
pub enum ResetBy {
    Command(CommandTemplate),
    Request(HttpTemplate),
}

/// How a scenario's attachments reach the agent.
#[derive(Debug)]
pub struct AttachmentDelivery {
    /// Where the file or link goes. With none, a command gets further arguments and a link follows the goal.
    pub field: Option<Field>,
    pub encoding: Encoding,
    pub upload: Option<HttpTemplate>,
    link_path: Option<JsonPath>,
}

impl Observation {
    pub(super) fn compile(file: &ProfileFile, scope: &mut Scope) -> Result<Self> {
        let observe = &file.observe;
        let proxies_mcp = match observe.mcp.as_deref() {
            None | Some("none" | "false") => false,
            Some("proxy") => true,
            Some(other) => {
                return Err(Problem::new(format!("unknown mode `{other}`")).remedy("Use `proxy`.").at("observe.mcp"));
            }
        };
        let link_origins = origins(&observe.link_origins, scope).map_err(|p| p.at("observe.link_origins"))?;
        let traces = TraceRules::compile(observe.traces.as_ref(), scope).map_err(|p| p.at("observe.traces"))?;
        let has_script = file.kind() == "script" || file.result.as_ref().is_some_and(|result| result.file.is_some());
        let script_may = |capability: Option<bool>| has_script || (file.hooks.is_some() && capability != Some(false));
        let folders = scope
            .without(&super::bindings::BEFORE_THE_TURNS, |scope| scope.parse_each(&observe.filesystem))
            .map_err(|p| p.at("observe.filesystem"))?;
        let workdir_from = file.workdir.as_ref().and_then(|workdir| workdir.from.clone());
        scope.used.extend(workdir_from.as_ref().map(|_| Binding::Workdir));
        Ok(Self {
            folders,
            workdir_from,
            link_origins,
            proxies_mcp,
            traces,
            sees_calls: proxies_mcp
                || file.has_a_gateway()
                || traces.is_some()
                || scope.used.contains(&Binding::ToolsUrl)
                || observe.calls.is_some()
                || file.kind() == "mcp"
                || script_may(file.capabilities.calls),
            sees_usage: observe.usage.as_ref().is_some_and(|usage| *usage != false)
                || traces.is_some()
                || file.has_a_gateway()
                || script_may(file.capabilities.usage),
        })
    }

    /// Whether no other attempt can be writing to `folder` at the same time.
    pub fn is_private(folder: &Template) -> bool {
        [Binding::Workdir, Binding::Session, Binding::Slot].into_iter().any(|binding| folder.uses(binding))
    }

    pub fn has_shared_folder(&self) -> bool {
        !self.folders.iter().all(Self::is_private)
    }
}

impl Reset {
    pub(super) fn compile(written: &file::Reset, scope: &mut Scope) -> Result<Self> {
        let before = scope.used.len();
        let by = match (&written.argv, &written.request) {
            (None, Some(request)) => {
                ResetBy::Request(HttpTemplate::compile(request, scope).map_err(|p| p.at("request"))?)
            }
            (Some(argv), None) => {
                let invoke = Invoke {
                    argv: Some(argv.clone()),
                    cwd: written.cwd.clone(),
                    env: written.env.clone(),
                    ..Invoke::default()
                };
                ResetBy::Command(CommandTemplate::compile(&invoke, scope)?)
            }
            _ => return Err(Problem::new("a reset has either `argv` or `request`").remedy("Give exactly one of them.")),
        };
        let own = |binding: &Binding| matches!(binding, Binding::Slot | Binding::Session | Binding::Workdir);
        if written.scope == ResetScope::Slot && !scope.used[before..].iter().any(own) {
            return Err(Problem::new("this reset does not say which slot it resets, so it would disturb the others")
                .remedy("Pass {{slot}} to it, or remove `scope: slot`.")
                .at("scope"));
        }
        Ok(Self { by, scope: written.scope })
    }
}

impl AttachmentDelivery {
    pub(super) fn compile(file: &ProfileFile, scope: &mut Scope) -> Result<Option<Self>> {
        let Some(written) = &file.attachments else { return Ok(None) };
        let http = file.kind() == "http";
        let uploads = written.via == Via::Endpoint;
        let encoding = written.encoding.unwrap_or(if uploads { Encoding::Multipart } else { Encoding::Path });
        let field = written.field.as_deref().filter(|field| http || *field != "argv");
        let lacking = if uploads && (written.upload.is_none() || written.link_path.is_none()) {
            Some("`upload` and `link_path`")
        } else if !uploads && http && field.is_none() {
            Some("a `field`")
        } else if !uploads
            && encoding == Encoding::Multipart
            && file.response.kind == Some(crate::observe::reply::Framing::Websocket)
        {
            Some("`encoding: base64`, or an upload, since a WebSocket carries no multipart body")
        } else if !http && field.is_some() {
            Some("an HTTP request for that `field`; a command takes `field: argv`")
        } else if !uploads && !http && (file.kind() != "command" || encoding != Encoding::Path) {
            Some("an HTTP profile, or a command with `encoding: path`")
        } else {
            None
        };
        if let Some(lacking) = lacking {
            return Err(Problem::new(format!("these attachments need {lacking}")).remedy("See docs/side-effects.md."));
        }
        let upload = written.upload.as_ref().filter(|_| uploads).map(|upload| {
            let upload = Invoke { method: upload.method.clone().or(Some("POST".into())), ..upload.clone() };
            HttpTemplate::compile(&upload, scope).map_err(|p| p.at("upload"))
        });
        Ok(Some(Self {
            field: field.map(Field::parse).transpose().map_err(|p| p.at("field"))?,
            encoding,
            upload: upload.transpose()?,
            link_path: written.link_path.as_deref().map(JsonPath::any_of).transpose().map_err(|p| p.at("link_path"))?,
        }))
    }

    /// The link in an upload's response.
    pub fn link(&self, response: &str) -> Result<String, Failure> {
        let body: Value = crate::json::parse(response).unwrap_or_default();
        let link = self.link_path.as_ref().map(|path| path.text(&body, "").ok_or_else(|| path.miss(&body)));
        link.unwrap_or_else(|| Ok(response.to_owned())).map_err(|miss| FailureKind::Unreadable.because(miss))
    }
}
