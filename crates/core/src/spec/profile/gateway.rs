//! A profile's `gateway`: where the agent's model requests come in, and where they go on to.

use core::net::SocketAddr;

use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::file::{Gateway, ProfileFile};
use super::traces;
use crate::spec::provider::{Provider, Upstream};
use crate::template::{Binding, Bindings, Lookup, Scope};
use crate::{Context, Problem, Result, json, text};

/// What a replay gives for a key that is unset.
pub const PLACEHOLDER_KEY: &str = "rook-replay-needs-no-key";

const UPSTREAMS: &str = "Write openai, azure, anthropic, gemini or ollama, a URL, or a map such as `{openai: URL}`.";

/// A checked `gateway`.
#[derive(Debug, Clone)]
pub struct GatewayRules {
    pub listen: Option<SocketAddr>,
    pub tools: Vec<String>,
    pub volatile: Vec<fancy_regex::Regex>,
    /// Attempts share one address, so those that send the same text must not be open together.
    pub keeps_attempts_apart: bool,
    routes: Vec<(Provider, Route)>,
    /// `upstream` says which providers the agent uses.
    names_providers: bool,
}

#[derive(Debug, Clone)]
enum Route {
    To(Upstream),
    /// A replay needs no address, so a variable may be unset until then.
    Unset(String),
}

/// Reads the addresses of one profile.
struct Addresses<'a> {
    file: &'a ProfileFile,
    lookup: Lookup<'a>,
    listen: Option<SocketAddr>,
}

impl GatewayRules {
    pub(super) fn compile(file: &ProfileFile, lookup: Lookup, scope: &mut Scope) -> Result<Option<Self>> {
        let has_own_address = scope.used.contains(&Binding::ModelUrl);
        let written = match &file.gateway {
            None | Some(Value::Bool(false)) if has_own_address => {
                return Err(Problem::new("`{{model_url}}` has no value without `gateway`").remedy("Add `gateway`."));
            }
            None | Some(Value::Bool(false)) => return Ok(None),
            Some(Value::Bool(true)) => Gateway::default(),
            Some(written) => Gateway::deserialize(written)
                .context(|| "`gateway` is `true`, or `{upstream, listen, tools, volatile}`")?,
        };
        let listen = traces::listening_address(written.listen.as_deref(), scope).map_err(|p| p.at("listen"))?;
        let is_started_by_the_user = file.kind() == "http" && file.serve.is_none();
        if is_started_by_the_user && written.listen.is_none() && !has_own_address {
            return Err(Problem::new("rook does not start this agent, so it cannot point it at the gateway")
                .remedy("Add `serve`, or set `gateway.listen` to an address such as \"127.0.0.1:4010\"."));
        }
        let has_own_process = match &file.hooks {
            Some(hooks) => hooks.prepare.is_null(),
            None => file.kind() == "command",
        };
        let is_private = has_own_address || (has_own_process && file.serve.is_none() && written.listen.is_none());
        let addresses = Addresses { file, lookup, listen };
        let mut routes = addresses.named(written.upstream.as_ref()).map_err(|p| p.at("upstream"))?;
        for provider in Provider::ALL {
            if routes.iter().all(|(own, _)| *own != provider) {
                routes.extend(addresses.held(provider)?.map(|route| (provider, route)));
            }
        }
        Ok(Some(Self {
            listen,
            tools: written.tools,
            volatile: written
                .volatile
                .iter()
                .map(|own| pattern(own))
                .collect::<Result<_>>()
                .map_err(|p| p.at("volatile"))?,
            keeps_attempts_apart: !is_private,
            routes,
            names_providers: written.upstream.is_some_and(|own| !own.as_str().is_some_and(is_an_address)),
        }))
    }

    fn route(&self, provider: Provider) -> Option<&Route> {
        self.routes.iter().find(|(own, _)| *own == provider).map(|(_, route)| route)
    }

    /// Fails with what to write, since a key must not go to a service that rook guessed.
    pub fn upstream(&self, provider: Provider) -> Result<&Upstream, String> {
        let name = provider.name();
        match self.route(provider) {
            Some(Route::To(upstream)) => Ok(upstream),
            Some(Route::Unset(variable)) => Err(format!("the gateway's upstream needs {variable}, which is not set")),
            None => Err(format!(
                "the agent sent a request in {name}'s format, and the gateway has no upstream for it; write \
                 `gateway: {{upstream: {name}}}` in the profile, or give the URL of the service that the agent uses"
            )),
        }
    }

    /// The variables that an upstream needs, and that are unset.
    pub fn unset_variables(&self) -> impl Iterator<Item = &str> {
        self.routes.iter().filter_map(|(_, route)| if let Route::Unset(name) = route { Some(&**name) } else { None })
    }

    /// Many agents choose Azure or Ollama if its variable is set, and OpenAI's variable misroutes Azure's client.
    fn redirected(&self) -> impl Iterator<Item = Provider> {
        Provider::ALL.into_iter().filter(|provider| match provider {
            Provider::Azure | Provider::Ollama => self.route(*provider).is_some(),
            Provider::OpenAi => self.route(*provider).is_some() || self.route(Provider::Azure).is_none(),
            Provider::Anthropic | Provider::Gemini => true,
        })
    }

    /// What points each SDK at `address`.
    pub fn variables(&self, address: &str) -> Vec<(String, String)> {
        let variables = self.redirected().flat_map(Provider::address_variables);
        variables.map(|(name, path)| ((*name).to_owned(), format!("{address}{path}"))).collect()
    }

    /// The providers that the agent may use. Many agents choose by which key is set, so a replay sets no other's.
    pub fn providers(&self) -> impl Iterator<Item = Provider> {
        self.redirected().filter(|provider| !self.names_providers || self.route(*provider).is_some())
    }
}

impl Addresses<'_> {
    fn named(&self, upstream: Option<&Value>) -> Result<Vec<(Provider, Route)>> {
        let mut routes = Vec::new();
        match upstream {
            None => {}
            Some(Value::String(written)) if is_an_address(written) => {
                let route = self.route(written, false)?;
                let is_azure = written.to_lowercase().contains("azure") || self.held(Provider::Azure)?.is_some();
                let providers =
                    [if is_azure { Provider::Azure } else { Provider::OpenAi }, Provider::Anthropic, Provider::Gemini];
                routes.extend(providers.map(|provider| (provider, route.clone())));
            }
            Some(Value::Object(map)) => {
                for (name, written) in map {
                    let provider = provider(name)?;
                    let written = json::as_text(written);
                    let route = if written == *name { self.usual(provider) } else { self.route(&written, false) };
                    routes.push((provider, route?));
                }
            }
            Some(names) => {
                for name in json::items(names) {
                    let provider = provider(&json::as_text(name))?;
                    routes.push((provider, self.usual(provider)?));
                }
            }
        }
        // Most agents reach Ollama through OpenAI's API.
        let of_ollama = routes.iter().find(|(provider, _)| *provider == Provider::Ollama).map(|(_, own)| own.clone());
        if let Some(Route::To(upstream)) = of_ollama.filter(|_| routes.len() == 1) {
            let route =
                self.held(Provider::OpenAi)?.unwrap_or(Route::To(Upstream { is_a_variable: false, ..upstream }));
            routes.push((Provider::OpenAi, route));
        }
        Ok(routes)
    }

    /// Where its SDK would go without rook.
    fn usual(&self, provider: Provider) -> Result<Route> {
        match (self.held(provider)?, provider.usual_address()) {
            (Some(route), _) => Ok(route),
            (None, Some(address)) => self.route(address, false),
            (None, None) => Ok(Route::Unset(provider.address_variables()[0].0.into())),
        }
    }

    /// What its variables hold, in the profile or else outside it.
    fn held(&self, provider: Provider) -> Result<Option<Route>> {
        let names = || provider.address_variables().iter().map(|(name, _)| *name);
        let in_profile = names().filter_map(|name| self.file.env_value(name)).filter(|value| !value.contains("{{"));
        for written in in_profile.map(str::to_owned).chain(names().filter_map(self.lookup)) {
            let route = self.route(&written, true)?;
            // The user's shell may have what rook told them to set for the agent.
            let is_own = |upstream: &Upstream| {
                let is_local = matches!(upstream.base.host_str(), Some("127.0.0.1" | "localhost" | "[::1]"));
                is_local && self.listen.is_some_and(|own| upstream.base.port() == Some(own.port()))
            };
            if !matches!(&route, Route::To(upstream) if is_own(upstream)) {
                return Ok(Some(route));
            }
        }
        Ok(None)
    }

    fn route(&self, written: &str, is_a_variable: bool) -> Result<Route> {
        let mut scope = Scope::new(self.lookup);
        let address = scope.before_any_attempt(|scope| scope.parse(written))?.plain(&Bindings::default());
        if let Some((name, _)) = scope.variables.into_iter().find(|(_, value)| value.is_none()) {
            return Ok(Route::Unset(name));
        }
        let base = Url::parse(&address).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let not_a_url = || {
            Problem::new(format!("the model's address `{written}` is not a URL"))
                .remedy("Start it with http:// or https://.")
        };
        Ok(Route::To(Upstream { base: base.ok_or_else(not_a_url)?, is_a_variable }))
    }
}

fn is_an_address(written: &str) -> bool {
    written.contains([':', '$'])
}

fn provider(name: &str) -> Result<Provider> {
    let found = Provider::ALL.into_iter().find(|provider| provider.name().eq_ignore_ascii_case(name));
    found.ok_or_else(|| Problem::new(format!("`{}` is not a provider", text::clip(name, 80))).remedy(UPSTREAMS))
}

fn pattern(source: &str) -> Result<fancy_regex::Regex> {
    let pattern = fancy_regex::Regex::new(source).context(|| format!("`{source}` is not a pattern"))?;
    if pattern.is_match("").unwrap_or(true) {
        return Err(Problem::new(format!("`{source}` matches an empty text")).remedy("Use `+` in place of `*`."));
    }
    Ok(pattern)
}
