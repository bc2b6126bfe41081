//! A profile's `auth`: how a token is got, and where requests carry it.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use url::{Origin, Url};

use super::invoke::{Invoke, refuse_set};
use super::token::Token;
use super::{Body, CommandTemplate, Field, HttpTemplate, Request, over_http};
use crate::json::JsonPath;
use crate::observe::evidence::failure::Failure;
use crate::template::{Bindings, Scope, Template};
use crate::yaml::OneOrMany;
use crate::{Problem, Result, limits, text};

/// How to get the token that requests carry.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(crate) struct Auth {
    kind: AuthKind,
    token_url: Option<String>,
    client_id: Option<String>,
    client_secret: Option<String>,
    scope: Option<OneOrMany<String>>,
    /// Further fields for `token_url`, such as `audience`.
    params: Option<IndexMap<String, String>>,
    /// The login call.
    request: Option<Invoke>,
    /// A command that prints the token.
    argv: Option<Vec<String>>,
    /// Where the token is in the login's response, or in the command's output.
    token_path: Option<OneOrMany<String>>,
    /// `header.X`, `query.x` or `body.a.b`. The default is `header.Authorization`.
    send_as: Option<String>,
    /// What comes before the token. The default is `Bearer ` in `Authorization`, and nothing elsewhere.
    prefix: Option<String>,
    /// How long a token lasts, where neither it nor its response says.
    lifetime_seconds: Option<f64>,
    /// Other origins than that of `invoke`, whose requests carry the token too.
    origins: Option<Vec<String>>,
}

/// OAuth's client credentials, a login call, or a command.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum AuthKind {
    Oauth2,
    Request,
    Command,
}

/// A checked `auth` block.
#[derive(Debug)]
pub struct SignIn {
    pub login: Login,
    token_path: Option<JsonPath>,
    lifetime: Option<Duration>,
    send_as: Field,
    prefix: Template,
    origins: Vec<Origin>,
}

/// What gives the token.
#[derive(Debug)]
pub enum Login {
    Oauth2(HttpTemplate),
    Request(HttpTemplate),
    Command(CommandTemplate),
}

impl SignIn {
    pub(super) fn compile(auth: &Auth, keeps_cookies: bool, scope: &mut Scope) -> Result<Self> {
        auth.ensure_own_keys(keeps_cookies)?;
        let login = match auth.kind {
            AuthKind::Oauth2 => Login::Oauth2(HttpTemplate::compile(&auth.token_request(), scope)?),
            AuthKind::Request => {
                let request = HttpTemplate::compile(&auth.request.clone().unwrap_or_default(), scope);
                Login::Request(request.map_err(|p| p.at("request"))?)
            }
            AuthKind::Command => Login::Command(CommandTemplate::compile(
                &Invoke { argv: auth.argv.clone(), ..Invoke::default() },
                scope,
            )?),
        };
        let usual_path = (auth.kind == AuthKind::Oauth2).then(|| JsonPath::parse("$.access_token"));
        let token_path = auth.token_path.as_deref().map(JsonPath::any_of).or(usual_path);
        let send_as = auth.send_as.as_deref().unwrap_or("header.Authorization");
        let send_as = Field::parse(send_as).map_err(|p| p.at("send_as"))?;
        let is_bearer = matches!(&send_as, Field::Header(name) if name.eq_ignore_ascii_case("authorization"));
        let prefix = auth.prefix.as_deref().unwrap_or(if is_bearer { "Bearer " } else { "" });
        let origins = super::http::origins(auth.origins.as_deref().unwrap_or_default(), scope);
        Ok(Self {
            login,
            token_path: token_path.transpose().map_err(|p| p.at("token_path"))?,
            lifetime: auth.lifetime_seconds.map(limits::seconds).transpose().map_err(|p| p.at("lifetime_seconds"))?,
            send_as,
            prefix: scope.parse(prefix).map_err(|p| p.at("prefix"))?,
            origins: origins.map_err(|p| p.at("origins"))?,
        })
    }

    /// Whether the login gives a token, and not only cookies.
    pub fn gives_a_token(&self) -> bool {
        self.token_path.is_some() || matches!(self.login, Login::Command(_))
    }

    /// Reads the login's response, or the command's output. `now` is in seconds since 1970.
    pub fn read(&self, said: &str, now: u64) -> Result<Token, Failure> {
        let token = match &self.token_path {
            Some(path) => Token::in_json(path, said, now)?,
            None if self.gives_a_token() => Token::printed(said, now)?,
            None => Token::default(),
        };
        Ok(Token { lifetime: self.lifetime.or(token.lifetime), ..token })
    }

    /// Whether a request to `url` is signed in, where `main` is the address of `invoke`.
    pub fn covers(&self, url: &Url, main: &Url) -> bool {
        let origin = over_http(url).origin();
        origin == over_http(main).origin() || self.origins.contains(&origin)
    }

    /// Puts `token` into `request`, unless that has a header of its own there, as a probe of an admin route may.
    pub fn apply(&self, token: &str, request: &mut Request, main: &Request) -> Result<(), Failure> {
        let is_taken = match &self.send_as {
            Field::Header(name) => request.header(name).is_some_and(|own| Some(own) != main.header(name)),
            Field::Body(_) => request.body == Body::None,
            Field::Query(_) => false,
        };
        if is_taken || token.is_empty() {
            return Ok(());
        }
        request.set(&self.send_as, (self.prefix.plain(&Bindings::default()) + token).into())
    }
}

impl Login {
    /// A token request with the client's id and secret in a header, which some servers insist on: URL-encoded as the
    /// standard says, and then as typed, if that differs.
    pub fn with_basic_client(mut request: Request) -> Vec<Request> {
        let Body::Form(fields) = &mut request.body else { return Vec::new() };
        let client = fields.extract_if(.., |(name, _)| name == "client_id" || name == "client_secret");
        let typed: Vec<_> = client.map(|(_, value)| value).collect();
        let mut pairs =
            vec![typed.iter().map(|value| text::escape_url(value)).collect::<Vec<_>>().join(":"), typed.join(":")];
        pairs.dedup();
        let with_header = |pair| {
            let mut request = request.clone();
            request.headers.push(("Authorization".into(), format!("Basic {}", STANDARD.encode(pair))));
            request
        };
        pairs.into_iter().map(with_header).collect()
    }
}

impl Auth {
    fn ensure_own_keys(&self, keeps_cookies: bool) -> Result<()> {
        use AuthKind::{Command, Oauth2, Request};
        let needed = [
            (Oauth2, "token_url", self.token_url.is_some()),
            (Oauth2, "client_id", self.client_id.is_some()),
            (Oauth2, "client_secret", self.client_secret.is_some()),
            (Request, "request", self.request.is_some()),
            (Command, "argv", self.argv.is_some()),
        ];
        let optional = [(Oauth2, "scope", self.scope.is_some()), (Oauth2, "params", self.params.is_some())];
        let of_others = needed.iter().chain(&optional).map(|(kind, key, is_set)| (*key, *is_set && *kind != self.kind));
        refuse_set(&of_others.collect::<Vec<_>>(), "with this `kind`")?;
        if let Some((_, key, _)) = needed.iter().find(|(kind, _, is_set)| *kind == self.kind && !is_set) {
            return Err(Problem::new(format!("this kind of sign-in needs `{key}`")).remedy("See docs/sign-in.md."));
        }
        if self.kind != Request || self.token_path.is_some() {
            return Ok(());
        }
        if !keeps_cookies {
            return Err(Problem::new("nothing of the login's response would be used")
                .remedy("Add `token_path`, or `cookies: true` to the profile."));
        }
        refuse_set(&[("send_as", self.send_as.is_some()), ("prefix", self.prefix.is_some())], "without `token_path`")
    }

    fn token_request(&self) -> Invoke {
        let fields = [
            ("grant_type", Some("client_credentials".to_owned())),
            ("client_id", self.client_id.clone()),
            ("client_secret", self.client_secret.clone()),
            ("scope", self.scope.as_ref().map(|scopes| scopes.join(" "))),
        ];
        let fields = fields.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        Invoke {
            url: self.token_url.clone(),
            headers: [("Accept".to_owned(), "application/json".to_owned())].into(),
            form: Some(fields.chain(self.params.clone().unwrap_or_default()).collect()),
            ..Invoke::default()
        }
    }
}
