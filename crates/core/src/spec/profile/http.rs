//! An HTTP request as a template, and as it is about to be sent.

use std::sync::Arc;

use serde_json::Value;
use url::{Origin, Url};

use super::invoke::{Invoke, InvokeKind, Tls};
use crate::observe::evidence::failure::{Failure, FailureKind};
use crate::spec::presets::endpoint;
use crate::template::{self, Binding, Bindings, Escaping, JsonTemplate, Scope, Template};
use crate::{Problem, Result, json, text};

/// A request whose parts may hold variables and bindings.
#[derive(Debug, Clone)]
pub struct HttpTemplate {
    method: String,
    url: Template,
    /// Parsed once, where it is the same in every request.
    fixed_url: Option<Url>,
    headers: Vec<(String, Template)>,
    body: BodyTemplate,
    tls: Option<Arc<Tls>>,
    ok_statuses: Option<Vec<u16>>,
}

#[derive(Debug, Clone)]
enum BodyTemplate {
    None,
    Json(JsonTemplate),
    Text(Template, Escaping),
    Form(Vec<(String, Template)>),
    /// With a file's labels, the template is its path.
    Multipart(Vec<(String, Template, Option<FileLabels>)>),
}

/// A request with every value filled in.
#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    pub url: Url,
    pub headers: Vec<(String, String)>,
    pub body: Body,
    /// In place of the profile's.
    pub tls: Option<Arc<Tls>>,
    pub ok_statuses: Option<Vec<u16>>,
}

/// What a request carries, before it is encoded.
#[derive(Debug, Clone, PartialEq)]
pub enum Body {
    None,
    Json(Value),
    Text(String),
    Form(Vec<(String, String)>),
    Multipart(Vec<(String, Part)>),
}

/// One part of a multipart body.
#[derive(Debug, Clone, PartialEq)]
pub enum Part {
    Text(String),
    /// A path from the workspace's root.
    File(String, FileLabels),
}

/// What a file is sent as, where that is not to be told from its path.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct FileLabels {
    pub media_type: Option<String>,
    pub name: Option<String>,
}

/// A place in a request that a value is put into: `body.a.b`, `header.X` or `query.x`.
#[derive(Debug, Clone, PartialEq)]
pub enum Field {
    Body(Vec<String>),
    Header(String),
    Query(String),
}

impl HttpTemplate {
    pub(crate) fn compile(invoke: &Invoke, scope: &mut Scope) -> Result<Self> {
        let url = invoke
            .url
            .as_ref()
            .ok_or_else(|| Problem::new("a request needs a `url`").remedy("Add `url: https://…`."))?;
        invoke.ensure_only_keys_of(InvokeKind::Request)?;
        let content_type = invoke.headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("content-type"));
        let content_type = content_type.map(|(_, value)| value.to_lowercase()).unwrap_or_default();
        let body = match (&invoke.body, &invoke.form, &invoke.multipart) {
            (None, None, None) => BodyTemplate::None,
            (Some(Value::String(source)), None, None) => {
                let looks_like_json = source.trim_start().starts_with(['{', '[']) && !source.starts_with("{{");
                let escaping = match content_type.as_str() {
                    kind if kind.contains("json") || (kind.is_empty() && looks_like_json) => Escaping::Json,
                    kind if kind.contains("urlencoded") => Escaping::Form,
                    kind if kind.contains("xml") => Escaping::Markup,
                    _ => Escaping::Plain,
                };
                BodyTemplate::Text(scope.parse(source).map_err(|p| p.at("body"))?, escaping)
            }
            (Some(body), None, None) => BodyTemplate::Json(scope.parse_json(body).map_err(|p| p.at("body"))?),
            (None, Some(form), None) => BodyTemplate::Form(scope.parse_map(form).map_err(|p| p.at("form"))?),
            (None, None, Some(parts)) => {
                let part = |(name, value): (&String, &Value)| {
                    refuse_unknown_label(value).map_err(|p| p.at(name).at("multipart"))?;
                    let source = json::as_text(value.get("file").unwrap_or(value));
                    let template = scope.parse(&source).map_err(|p| p.at(name).at("multipart"))?;
                    let label = |key| value.get(key).map(json::as_text);
                    let labels =
                        value.get("file").map(|_| FileLabels { media_type: label("type"), name: label("filename") });
                    Ok((name.clone(), template, labels))
                };
                let each =
                    parts.iter().flat_map(|(name, value)| json::items(value).iter().map(move |item| (name, item)));
                BodyTemplate::Multipart(each.map(part).collect::<Result<_>>()?)
            }
            _ => {
                return Err(
                    Problem::new("a request has one body").remedy("Keep one of `body`, `form` and `multipart`.")
                );
            }
        };
        let usual = if matches!(body, BodyTemplate::None) { "GET" } else { "POST" };
        let has_tls = invoke.tls.is_some() || invoke.insecure.is_some();
        let tls = has_tls.then(|| Tls::compile(Some(invoke), scope).map_err(|p| p.at("tls"))).transpose()?;
        let mut url = scope.parse(url.trim()).map_err(|p| p.at("url"))?;
        if let Some(route) = &invoke.route {
            if !url.is_fixed() {
                return Err(Problem::new("`route` cannot follow a `url` with a binding")
                    .remedy("Write it into `url`.")
                    .at("route"));
            }
            let base = template::literal(&url.plain(&Bindings::default()));
            url = scope.parse(&endpoint(&base, route)).map_err(|p| p.at("route"))?;
        }
        let fixed = url.is_fixed().then(|| url.render(&Bindings::default(), Escaping::Url));
        Ok(Self {
            fixed_url: fixed.and_then(|address| Url::parse(&address).ok()),
            url,
            tls: tls.map(Arc::new),
            method: invoke.method.as_deref().unwrap_or(usual).to_uppercase(),
            headers: scope.parse_map(&invoke.headers).map_err(|p| p.at("headers"))?,
            body,
            ok_statuses: invoke.ok_statuses.clone(),
        })
    }

    pub(crate) fn is_relative(&self) -> bool {
        Url::parse(&self.url.plain(&Bindings::default())) == Err(url::ParseError::RelativeUrlWithoutBase)
    }

    /// A relative URL takes the origin and the headers of `home`.
    pub fn render(&self, bindings: &Bindings, main_request: Option<&HttpTemplate>) -> Result<Request, Failure> {
        let address = self.url.render(bindings, Escaping::Url);
        if let Some(dots) = self.url.dot_segment(bindings, &address) {
            return Err(FailureKind::Setup
                .because(format!("the value `{dots}` cannot stand in a URL's path, since it would lead to another")));
        }
        let mut headers: Vec<_> =
            self.headers.iter().map(|(name, value)| (name.clone(), value.render(bindings, Escaping::Header))).collect();
        let parsed = match (self.fixed_url.clone().map_or_else(|| Url::parse(&address), Ok), main_request) {
            (Err(url::ParseError::RelativeUrlWithoutBase), Some(main_request)) => {
                let main_request = main_request.render(bindings, None)?;
                let url = main_request.url.join("/").and_then(|origin| origin.join(&address));
                if url.as_ref().is_ok_and(|url| url.origin() == main_request.url.origin()) {
                    let own = |name: &str| self.headers.iter().any(|(own, _)| own.eq_ignore_ascii_case(name));
                    headers.extend(main_request.credentials().into_iter().filter(|(name, _)| !own(name)));
                }
                url.map(|url| over_http(&url))
            }
            (parsed, _) => parsed,
        };
        let url =
            parsed.ok().filter(|url| matches!(url.scheme(), "http" | "https" | "ws" | "wss")).ok_or_else(|| {
                FailureKind::Setup
                    .because(format!("`{}` is not an http, https, ws or wss URL", text::clip(&address, 200)))
            })?;
        let body = match &self.body {
            BodyTemplate::None => Body::None,
            BodyTemplate::Json(body) => Body::Json(body.render(bindings)),
            BodyTemplate::Text(body, escaping) => {
                if *escaping == Escaping::Json
                    && !headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type"))
                {
                    headers.push(("Content-Type".into(), "application/json".into()));
                }
                Body::Text(body.render(bindings, *escaping))
            }
            BodyTemplate::Form(fields) => {
                Body::Form(fields.iter().map(|(name, v)| (name.clone(), v.plain(bindings))).collect())
            }
            BodyTemplate::Multipart(parts) => {
                let part = |(name, value, labels): &(String, Template, Option<FileLabels>)| match labels {
                    Some(labels) => (name.clone(), Part::File(value.plain(bindings), labels.clone())),
                    None => (name.clone(), Part::Text(value.plain(bindings))),
                };
                Body::Multipart(parts.iter().map(part).collect())
            }
        };
        Ok(Request {
            method: self.method.clone(),
            url,
            headers,
            body,
            tls: self.tls.clone(),
            ok_statuses: self.ok_statuses.clone(),
        })
    }
}

/// A socket's address as that of the HTTP request which opens it.
pub fn over_http(url: &Url) -> Url {
    let of_socket = url.as_str().strip_prefix("ws").and_then(|rest| Url::parse(&format!("http{rest}")).ok());
    of_socket.unwrap_or_else(|| url.clone())
}

fn refuse_unknown_label(part: &Value) -> Result<()> {
    let mut keys = part.as_object().filter(|part| part.contains_key("file")).into_iter().flat_map(|part| part.keys());
    match keys.find(|key| !["file", "type", "filename"].contains(&key.as_str())) {
        Some(key) => {
            Err(Problem::new(format!("unknown key `{key}`")).remedy("A file takes `type` and `filename`.").at(key))
        }
        None => Ok(()),
    }
}

impl Request {
    pub fn get(url: Url, headers: Vec<(String, String)>) -> Self {
        Self { method: "GET".into(), url, headers, body: Body::None, tls: None, ok_statuses: None }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub fn accepts(&self, status: u16) -> bool {
        self.ok_statuses.as_ref().map_or((200..300).contains(&status), |ok| ok.contains(&status))
    }

    /// The headers that another request to the same origin should carry.
    pub fn credentials(&self) -> Vec<(String, String)> {
        let about_the_body = |name: &str| ["content-type", "accept"].iter().any(|own| name.eq_ignore_ascii_case(own));
        self.headers.iter().filter(|(name, _)| !about_the_body(name)).cloned().collect()
    }

    /// The body's bytes and their usual content type, for all but a multipart body.
    pub fn encoded_body(&self) -> Option<(String, Option<&'static str>)> {
        match &self.body {
            Body::None | Body::Multipart(_) => None,
            Body::Json(value) => Some((json::to_text(value), Some("application/json"))),
            Body::Text(text) => Some((text.clone(), Some("text/plain; charset=utf-8"))),
            Body::Form(fields) => {
                let encoded = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
                Some((encoded, Some("application/x-www-form-urlencoded")))
            }
        }
    }

    pub fn set(&mut self, field: &Field, value: Value) -> Result<(), Failure> {
        let text = json::as_text(&value);
        match field {
            Field::Header(name) => {
                self.headers.retain(|(own, _)| !own.eq_ignore_ascii_case(name));
                self.headers.push((name.clone(), text));
            }
            Field::Query(name) => {
                let kept: Vec<_> = self.url.query_pairs().into_owned().filter(|(own, _)| own != name).collect();
                self.url.query_pairs_mut().clear().extend_pairs(kept).append_pair(name, &text);
            }
            Field::Body(keys) => {
                let name = keys.join(".");
                match &mut self.body {
                    Body::Form(fields) => {
                        fields.retain(|(own, _)| *own != name);
                        fields.push((name, text));
                    }
                    Body::Multipart(parts) => {
                        parts.retain(|(own, _)| *own != name);
                        parts.push((name, Part::Text(text)));
                    }
                    _ => {
                        let misfit =
                            || FailureKind::Setup.because(format!("the request's body has no place for `{name}`"));
                        let mut body = self.json_body().ok_or_else(misfit)?;
                        *keys.iter().try_fold(&mut body, |at, key| child(at, key)).ok_or_else(misfit)? = value;
                        self.body = Body::Json(body);
                    }
                }
            }
        }
        Ok(())
    }

    /// Adds a file, and turns the body's other fields into parts beside it.
    pub fn attach(&mut self, name: &str, path: &str) -> Result<(), Failure> {
        let mut parts = match (&self.body, self.json_body()) {
            (Body::Multipart(parts), _) => parts.clone(),
            (Body::Form(fields), _) => {
                fields.iter().map(|(name, value)| (name.clone(), Part::Text(value.clone()))).collect()
            }
            (_, Some(Value::Object(map))) => {
                map.into_iter().map(|(name, v)| (name, Part::Text(json::as_text(&v)))).collect()
            }
            (Body::None, _) => Vec::new(),
            _ => return Err(FailureKind::Setup.because("a text body cannot carry a multipart file")),
        };
        parts.push((name.to_owned(), Part::File(path.to_owned(), FileLabels::default())));
        self.body = Body::Multipart(parts);
        Ok(())
    }

    fn json_body(&self) -> Option<Value> {
        match &self.body {
            Body::None => Some(Value::Null),
            Body::Json(value) => Some(value.clone()),
            Body::Text(text) => json::parse(text).ok(),
            Body::Form(_) | Body::Multipart(_) => None,
        }
    }
}

fn child<'a>(value: &'a mut Value, key: &str) -> Option<&'a mut Value> {
    match value {
        Value::Array(items) => items.get_mut(key.parse::<usize>().ok()?),
        Value::Null | Value::Object(_) => Some(&mut value[key]),
        _ => None,
    }
}

impl Field {
    pub fn parse(source: &str) -> Result<Self> {
        Ok(match source.split_once('.') {
            Some(("header" | "headers", name)) if !name.is_empty() => Self::Header(name.into()),
            Some(("query", name)) if !name.is_empty() => Self::Query(name.into()),
            Some(("body", keys)) if !keys.is_empty() => Self::Body(keys.split('.').map(str::to_owned).collect()),
            None if !source.is_empty() => Self::Body(vec![source.into()]),
            _ => {
                return Err(Problem::new(format!("`{source}` is not a place in a request"))
                    .remedy("Write `body.a.b`, `header.X-Name` or `query.name`."));
            }
        })
    }

    pub fn name(&self) -> String {
        match self {
            Self::Body(keys) => keys.join("."),
            Self::Header(name) | Self::Query(name) => name.clone(),
        }
    }
}

impl Tls {
    pub(super) fn compile(invoke: Option<&Invoke>, scope: &mut Scope) -> Result<Self> {
        let mut tls = invoke.and_then(|invoke| invoke.tls.clone()).unwrap_or_default();
        tls.insecure |= invoke.is_some_and(|invoke| invoke.insecure == Some(true));
        for path in [&mut tls.ca_file, &mut tls.cert_file, &mut tls.key_file].into_iter().flatten() {
            *path = scope.without(&Binding::all(), |scope| scope.parse(path))?.plain(&Bindings::default());
        }
        match (tls.trust.as_deref(), &tls.ca_file) {
            (None | Some("system"), _) | (Some("file"), Some(_)) => Ok(tls),
            _ => {
                Err(Problem::new("`trust` is `system`, or `file` with a `ca_file`")
                    .remedy("Set `ca_file` to a PEM file."))
            }
        }
    }
}

pub(super) fn origins(written: &[String], scope: &mut Scope) -> Result<Vec<Origin>> {
    let mut origins = Vec::new();
    for origin in scope.without(&Binding::all(), |scope| scope.parse_each(written))? {
        let origin = origin.plain(&Bindings::default());
        match Url::parse(&origin).map(|url| url.origin()) {
            Ok(origin) if origin.is_tuple() => origins.push(origin),
            // An unset variable is reported by name, once the profile is about to be used.
            _ if origin.contains("${") => {}
            _ => {
                let problem = Problem::new(format!("`{origin}` is not an origin"));
                return Err(problem.remedy("Write it as https://files.example.com."));
            }
        }
    }
    Ok(origins)
}
