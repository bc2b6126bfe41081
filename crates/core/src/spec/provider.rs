//! The model providers that the gateway stands in front of, and how their SDKs are pointed elsewhere.

use url::Url;

/// Whose API a request is meant for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Provider {
    OpenAi,
    Azure,
    Anthropic,
    Gemini,
    Ollama,
}

/// Where one provider's requests go.
#[derive(Debug, Clone, PartialEq)]
pub struct Upstream {
    pub(crate) base: Url,
    /// It was an SDK's variable, so it is used exactly as that SDK would use it.
    pub(crate) is_a_variable: bool,
}

impl Provider {
    pub const ALL: [Self; 5] = [Self::OpenAi, Self::Azure, Self::Anthropic, Self::Gemini, Self::Ollama];

    pub fn name(self) -> &'static str {
        match self {
            Self::OpenAi => "openai",
            Self::Azure => "azure",
            Self::Anthropic => "anthropic",
            Self::Gemini => "gemini",
            Self::Ollama => "ollama",
        }
    }

    /// Each variable that holds its address, with the path that the SDKs which read it expect there.
    pub fn address_variables(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::OpenAi => &[("OPENAI_BASE_URL", "/v1"), ("OPENAI_API_BASE", "/v1")],
            Self::Azure => &[("AZURE_OPENAI_ENDPOINT", ""), ("AZURE_API_BASE", "")],
            Self::Anthropic => &[("ANTHROPIC_BASE_URL", ""), ("ANTHROPIC_API_URL", ""), ("ANTHROPIC_API_BASE", "")],
            Self::Gemini => &[("GOOGLE_GEMINI_BASE_URL", ""), ("GEMINI_API_BASE", "/v1beta")],
            Self::Ollama => &[("OLLAMA_API_BASE", "")],
        }
    }

    /// The variables without which its SDKs refuse to start.
    pub fn key_variables(self) -> &'static [&'static str] {
        match self {
            Self::OpenAi => &["OPENAI_API_KEY"],
            Self::Azure => &["AZURE_OPENAI_API_KEY"],
            Self::Anthropic => &["ANTHROPIC_API_KEY"],
            Self::Gemini => &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
            Self::Ollama => &[],
        }
    }

    /// Azure has one for each customer.
    pub fn usual_address(self) -> Option<&'static str> {
        match self {
            Self::OpenAi => Some("https://api.openai.com/v1"),
            Self::Azure => None,
            Self::Anthropic => Some("https://api.anthropic.com"),
            Self::Gemini => Some("https://generativelanguage.googleapis.com"),
            Self::Ollama => Some("http://127.0.0.1:11434"),
        }
    }

    /// Tells by a request's path, and by the headers that only one provider's SDKs send.
    pub fn of_request(path: &str, has_header: impl Fn(&str) -> bool) -> Self {
        let route = path.strip_prefix("/v1").unwrap_or(path);
        if has_header("anthropic-version") || route.starts_with("/messages") {
            Self::Anthropic
        } else if has_header("x-goog-api-key") || route.starts_with("beta/") || path.contains("enerateContent") {
            Self::Gemini
        } else if path.starts_with("/openai/") {
            Self::Azure
        } else if path.starts_with("/api/") {
            Self::Ollama
        } else {
            Self::OpenAi
        }
    }
}

impl Upstream {
    /// Where a request that came to the gateway with this path and query goes.
    pub fn url(&self, provider: Provider, path: &str, query: Option<&str>) -> Url {
        let base = self.base.path().trim_end_matches('/');
        let route = path.strip_prefix("/v1").filter(|route| route.starts_with('/')).unwrap_or(path);
        let whole = match provider {
            Provider::OpenAi if base.is_empty() && !self.is_a_variable => path.to_owned(),
            Provider::OpenAi => format!("{base}{route}"),
            // Vercel's provider adds no version to the address that it is given.
            Provider::Anthropic => format!("{}/v1{route}", base.trim_end_matches("/v1")),
            Provider::Gemini => format!("{}{path}", base.trim_end_matches("/v1beta").trim_end_matches("/v1")),
            Provider::Azure | Provider::Ollama => format!("{base}{path}"),
        };
        let queries: Vec<_> = self.base.query().into_iter().chain(query).collect();
        let mut url = self.base.clone();
        url.set_path(&whole);
        url.set_query(Some(queries.join("&").as_str()).filter(|joined| !joined.is_empty()));
        url
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_stands_once_in_the_upstream_s_path() {
        for (base, is_a_variable, path, wanted) in [
            ("http://m/", false, "/v1/responses", "http://m/v1/responses"),
            ("http://m/", true, "/v1/responses", "http://m/responses"),
            ("http://m/openai/v1/", false, "/v1/embeddings", "http://m/openai/v1/embeddings"),
            ("http://m/v1", true, "/v1/messages", "http://m/v1/messages"),
            ("http://m", true, "/messages", "http://m/v1/messages"),
            ("http://m/v1beta", true, "/v1beta/models/g:generateContent", "http://m/v1beta/models/g:generateContent"),
            ("http://m", true, "/openai/deployments/d/embeddings", "http://m/openai/deployments/d/embeddings"),
        ] {
            let upstream = Upstream { base: base.parse().unwrap(), is_a_variable };
            assert_eq!(upstream.url(Provider::of_request(path, |_| false), path, None).as_str(), wanted);
        }
    }
}
