//! Where each model provider is, and how rook signs in to it.

use rook_core::spec::presets::endpoint;
use rook_core::{Problem, Result};
use url::Url;

use crate::workspace::variables::Variables;

/// The variables that hold a provider's key, which are masked wherever they appear.
pub const KEY_VARIABLES: [&str; 9] = [
    "OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "AZURE_OPENAI_API_KEY",
    "AZURE_OPENAI_AD_TOKEN",
    "GOOGLE_API_KEY",
    "GEMINI_API_KEY",
    "AWS_BEARER_TOKEN_BEDROCK",
    "OLLAMA_API_KEY",
];
const BEARER: &str = "authorization";

/// One model at one provider's address.
pub(super) struct Service {
    pub(super) api: Api,
    pub(super) model: String,
    pub(super) url: Url,
    pub(super) headers: Vec<(String, String)>,
}

/// The shape of a provider's requests and replies. Azure has OpenAI's.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Api {
    OpenAi,
    Anthropic,
    Ollama,
    Gemini,
    Bedrock,
}

struct Provider {
    name: &'static str,
    api: Api,
    /// Each variable that can hold a key, with the header that it goes in. The first that is set counts, as in its SDK.
    keys: &'static [(&'static str, &'static str)],
    /// The variables that can hold the address, likewise.
    bases: &'static [&'static str],
}

#[rustfmt::skip]
const PROVIDERS: [Provider; 6] = [
    Provider { name: "openai", api: Api::OpenAi, keys: &[("OPENAI_API_KEY", BEARER)], bases: &["OPENAI_BASE_URL"] },
    Provider { name: "anthropic", api: Api::Anthropic, keys: &[("ANTHROPIC_API_KEY", "x-api-key"), ("ANTHROPIC_AUTH_TOKEN", BEARER)], bases: &["ANTHROPIC_BASE_URL"] },
    Provider { name: "ollama", api: Api::Ollama, keys: &[("OLLAMA_API_KEY", BEARER)], bases: &["OLLAMA_HOST"] },
    Provider { name: "azure", api: Api::OpenAi, keys: &[("AZURE_OPENAI_AD_TOKEN", BEARER), ("AZURE_OPENAI_API_KEY", "api-key")], bases: &["AZURE_OPENAI_ENDPOINT"] },
    Provider { name: "gemini", api: Api::Gemini, keys: &[("GOOGLE_API_KEY", "x-goog-api-key"), ("GEMINI_API_KEY", "x-goog-api-key")], bases: &["GOOGLE_GEMINI_BASE_URL", "GEMINI_BASE_URL"] },
    Provider { name: "bedrock", api: Api::Bedrock, keys: &[("AWS_BEARER_TOKEN_BEDROCK", BEARER)], bases: &["AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL"] },
];

impl Service {
    /// `None` for an unknown provider. The address comes from variables alone, so a workspace cannot redirect a key.
    pub(super) fn new(provider: &str, model: &str, variables: &Variables) -> Option<Result<Self>> {
        Some(PROVIDERS.iter().find(|known| known.name == provider)?.service(model, variables))
    }
}

impl Provider {
    fn service(&self, model: &str, variables: &Variables) -> Result<Service> {
        let header = |(variable, header): &(&str, &str)| {
            let key = variables.get(variable)?;
            Some(((*header).to_owned(), if *header == BEARER { format!("Bearer {key}") } else { key }))
        };
        let mut headers = Vec::from_iter(self.keys.iter().find_map(header));
        let base = self.bases.iter().find_map(|name| variables.get(name));
        let always_needs_a_key = ["azure", "bedrock"].contains(&self.name);
        if headers.is_empty() && self.api != Api::Ollama && (base.is_none() || always_needs_a_key) {
            let others = self.keys[1..].iter().map(|(name, _)| format!(", or set {name}"));
            let keyless =
                (!always_needs_a_key).then(|| format!(", or set {} for a server that needs no key", self.bases[0]));
            let remedy = format!("Set it{}.", others.chain(keyless).collect::<String>());
            return Err(Problem::new(format!("the model needs {}, which is not set", self.keys[0].0)).remedy(remedy));
        }
        if self.api == Api::Anthropic {
            headers.push(("anthropic-version".into(), "2023-06-01".into()));
        }
        let base = base.map_or_else(|| self.usual_base(variables), Ok)?;
        let url = self.url(base.trim_end_matches('/'), model, variables).filter(|url| url.scheme().starts_with("http"));
        let not_a_url =
            || Problem::new(format!("{} is not a URL", self.bases[0])).remedy("Start it with http:// or https://.");
        Ok(Service { api: self.api, model: model.to_owned(), url: url.ok_or_else(not_a_url)?, headers })
    }

    fn usual_base(&self, variables: &Variables) -> Result<String> {
        let lacking = |name: &str, example: &str| {
            Problem::new(format!("the model needs {name}")).remedy(format!("Set it to a value such as {example}."))
        };
        Ok(match self.name {
            "openai" => "https://api.openai.com/v1".into(),
            "anthropic" => "https://api.anthropic.com".into(),
            "gemini" => "https://generativelanguage.googleapis.com".into(),
            "ollama" => "127.0.0.1".into(),
            "bedrock" => {
                let region = variables.get("AWS_REGION").or_else(|| variables.get("AWS_DEFAULT_REGION"));
                let region = region.filter(|region| region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'));
                format!(
                    "https://bedrock-runtime.{}.amazonaws.com",
                    region.ok_or_else(|| lacking("AWS_REGION", "us-east-1"))?
                )
            }
            _ => return Err(lacking(self.bases[0], "https://NAME.openai.azure.com")),
        })
    }

    fn url(&self, base: &str, model: &str, variables: &Variables) -> Option<Url> {
        let parsed = |address: String| Url::parse(&address).ok();
        match self.name {
            "openai" => parsed(endpoint(base, "/chat/completions")),
            "anthropic" => parsed(endpoint(base, "/v1/messages")),
            "gemini" => {
                let (kind, name) = model
                    .split_once('/')
                    .filter(|(kind, _)| ["models", "tunedModels"].contains(kind))
                    .unwrap_or(("models", model));
                let models = endpoint(base, "/v1beta/models");
                below(models.strip_suffix("/models")?, &[kind, &format!("{name}:generateContent")])
            }
            "bedrock" => below(base, &["model", model, "converse"]),
            "azure" => azure_url(base, model, variables),
            _ if base.contains("://") => parsed(endpoint(base, "/api/chat")),
            _ if base.contains(':') => parsed(endpoint(&format!("http://{base}"), "/api/chat")),
            _ => parsed(endpoint(&format!("http://{base}:11434"), "/api/chat")),
        }
    }
}

/// Azure's v1 route takes no version. A dated version has a route for each deployment.
fn azure_url(base: &str, deployment: &str, variables: &Variables) -> Option<Url> {
    // The portal shows a deployment's whole address.
    if let Some(url) = Url::parse(base).ok().filter(|url| url.path().ends_with("/chat/completions")) {
        return Some(url);
    }
    let base = base.split("/openai/deployments/").next()?;
    let resource = base.trim_end_matches("/v1").trim_end_matches("/openai");
    let version = variables.get("AZURE_OPENAI_API_VERSION").or_else(|| variables.get("OPENAI_API_VERSION"));
    let Some(version) = version.filter(|version| version.starts_with("20")) else {
        return below(resource, &["openai", "v1", "chat", "completions"]);
    };
    let mut url = below(resource, &["openai", "deployments", deployment, "chat", "completions"])?;
    url.query_pairs_mut().append_pair("api-version", &version);
    Some(url)
}

/// Each segment stays one, whatever a model's name holds.
fn below(base: &str, segments: &[&str]) -> Option<Url> {
    let mut url = Url::parse(base).ok()?;
    url.path_segments_mut().ok()?.pop_if_empty().extend(segments);
    Some(url)
}
