//! The requests and replies of each model provider.

use rook_core::failure::{Failure, FailureKind};
use rook_core::judge::{Completion, Prompt};
use rook_core::onboard::endpoint;
use rook_core::profile::{Body, Request, content_text, usage_in};
use rook_core::{Problem, Result, text};
use serde_json::{Value, json};
use url::Url;

use crate::variables::Variables;

/// How a request is put.
#[derive(Clone, Copy, Default)]
pub(super) struct RequestOptions {
    /// Without the options that some servers and models reject.
    pub(super) plain: bool,
    /// With room for a model's thinking, which counts against the cap on its output.
    pub(super) roomy: bool,
}

/// One model at one provider's address.
pub(super) struct Service {
    provider: Provider,
    model: String,
    url: Url,
    key: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Provider {
    OpenAi,
    Anthropic,
    Ollama,
}

impl Service {
    /// `None` for an unknown provider. The address comes from variables alone, so a workspace cannot redirect a key.
    pub(super) fn new(provider: &str, model: &str, variables: &Variables) -> Option<Result<Self>> {
        let (provider, key_name, base_name, usual_base, route) = match provider {
            "openai" => (
                Provider::OpenAi,
                "OPENAI_API_KEY",
                "OPENAI_BASE_URL",
                "https://api.openai.com/v1",
                "/chat/completions",
            ),
            "anthropic" => (
                Provider::Anthropic,
                "ANTHROPIC_API_KEY",
                "ANTHROPIC_BASE_URL",
                "https://api.anthropic.com",
                "/v1/messages",
            ),
            "ollama" => (Provider::Ollama, "OLLAMA_API_KEY", "OLLAMA_HOST", "127.0.0.1", "/api/chat"),
            _ => return None,
        };
        let key = variables.get(key_name);
        let base = variables.get(base_name);
        if key.is_none() && base.is_none() && provider != Provider::Ollama {
            let remedy = format!("Set it, or set {base_name} for a server that needs no key.");
            return Some(Err(Problem::new(format!("the model needs {key_name}, which is not set")).remedy(remedy)));
        }
        let base = base.as_deref().unwrap_or(usual_base).trim_end_matches('/');
        let address = match (provider, base.contains("://"), base.contains(':')) {
            (Provider::Ollama, false, true) => endpoint(&format!("http://{base}"), route),
            (Provider::Ollama, false, false) => endpoint(&format!("http://{base}:11434"), route),
            _ => endpoint(base, route),
        };
        let url = Url::parse(&address).ok().filter(|url| url.scheme().starts_with("http"));
        let url = url.ok_or_else(|| {
            Problem::new(format!("{base_name} is not a URL")).remedy("Start it with http:// or https://.")
        });
        Some(url.map(|url| Self { provider, model: model.to_owned(), url, key }))
    }

    /// Whether the reply stopped at a cap that rook set.
    pub(super) fn ran_out_of_room(&self, reply: &Completion) -> bool {
        self.provider != Provider::OpenAi && matches!(reply.cut_off.as_deref(), Some("max_tokens" | "length"))
    }

    pub(super) fn request(&self, prompt: &Prompt, RequestOptions { plain, roomy }: RequestOptions) -> Request {
        let system = json!({"role": "system", "content": prompt.system});
        let user = json!({"role": "user", "content": prompt.user});
        let key = self.key.clone();
        let mut headers = Vec::from_iter(key.clone().map(|key| ("authorization".to_owned(), format!("Bearer {key}"))));
        // No temperature goes to OpenAI or Anthropic: their reasoning models reject one.
        let (mut body, structured) = match self.provider {
            Provider::OpenAi => (
                json!({"model": self.model, "messages": [system, user]}),
                (
                    "response_format",
                    json!({"type": "json_schema", "json_schema": {"name": "answer", "strict": true, "schema": unbounded(&prompt.schema)}}),
                ),
            ),
            Provider::Anthropic => {
                headers = key
                    .map(|key| ("x-api-key".into(), key))
                    .into_iter()
                    .chain([("anthropic-version".into(), "2023-06-01".into())])
                    .collect();
                (
                    json!({"model": self.model, "max_tokens": if roomy { 32_000 } else if plain { 4096 } else { 8192 }, "system": prompt.system, "messages": [user]}),
                    ("output_config", json!({"format": {"type": "json_schema", "schema": unbounded(&prompt.schema)}})),
                )
            }
            Provider::Ollama => {
                // Ollama drops the start of a prompt that is longer than its context, unless it is told not to.
                let room = if roomy { 16_384 } else { 2048 };
                let context = ((prompt.system.len() + prompt.user.len()) / 3 + room).next_power_of_two().max(8192);
                let options = json!({"temperature": 0, "num_ctx": context, "num_predict": room});
                (
                    json!({"model": self.model, "messages": [system, user], "stream": false, "truncate": false, "options": options}),
                    ("format", prompt.schema.clone()),
                )
            }
        };
        if !plain {
            body[structured.0] = structured.1;
        }
        Request {
            method: "POST".into(),
            url: self.url.clone(),
            headers,
            body: Body::Json(body),
            tls: None,
            ok_statuses: None,
        }
    }

    pub(super) fn read(&self, body: &str) -> Result<Completion, Failure> {
        let reply = rook_core::json::parse(body).unwrap_or_default();
        if let Some(failure) = error_inside(&reply, body) {
            return Err(failure);
        }
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let (said, stop, normal, counts) = match self.provider {
            Provider::OpenAi => {
                let choice = &reply["choices"][0];
                let usage = &reply["usage"];
                let refusal = text(&choice["message"]["refusal"]).filter(|refusal| !refusal.is_empty());
                let stop = refusal.as_ref().map(|_| "refusal".to_owned()).or_else(|| text(&choice["finish_reason"]));
                let said = choice.get("message").map(|message| {
                    refusal
                        .or_else(|| Some(&message["content"]).filter(|content| !content.is_null()).map(content_text))
                        .unwrap_or_default()
                });
                (said, stop, "stop", [&usage["prompt_tokens"], &usage["completion_tokens"]])
            }
            Provider::Anthropic => {
                let said = reply["content"]
                    .as_array()
                    .map(|blocks| blocks.iter().filter_map(|block| block["text"].as_str()).collect());
                (
                    said,
                    text(&reply["stop_reason"]),
                    "end_turn",
                    [&reply["usage"]["input_tokens"], &reply["usage"]["output_tokens"]],
                )
            }
            Provider::Ollama => (
                text(&reply["message"]["content"]),
                text(&reply["done_reason"]),
                "stop",
                [&reply["prompt_eval_count"], &reply["eval_count"]],
            ),
        };
        let text = said.ok_or_else(|| {
            FailureKind::Unreadable
                .because(format!("the server's response holds no reply: {}", text::clip(body.trim(), 300)))
        })?;
        let counted = counts.into_iter().filter_map(Value::as_u64).fold(0, u64::saturating_add);
        let with_cached = usage_in(&reply["usage"]).map_or(0, |usage| usage.total());
        // Some servers count thinking only in the total.
        let tokens = counted.max(with_cached).max(reply["usage"]["total_tokens"].as_u64().unwrap_or(0));
        Ok(Completion {
            text,
            cut_off: stop.filter(|stop| stop != normal && !stop.starts_with("eos") && !stop.is_empty()),
            tokens,
        })
    }
}

/// A gateway that has already sent a 200 reports its provider's failure in the body.
fn error_inside(reply: &Value, body: &str) -> Option<Failure> {
    let choice = &reply["choices"][0];
    let error = [&reply["error"], &choice["error"]]
        .into_iter()
        .find(|error| error.is_object() || error.as_str().is_some_and(|text| !text.is_empty()));
    let error = error.or((choice["finish_reason"] == "error").then_some(choice))?;
    Some(
        match error["code"].as_u64().and_then(|code| u16::try_from(code).ok()).filter(|code| (400..600).contains(code))
        {
            Some(status) => Failure::of_status(status, None, body),
            None => FailureKind::ServerError
                .because(format!("the server reported an error: {}", text::clip(body.trim(), 500))),
        },
    )
}

/// Whether the key or the account is at fault, so that every call will fail until someone mends it.
pub(super) fn is_about_the_account(failure: &Failure) -> bool {
    let message = &failure.message;
    let signs = ["credit balance", "API_KEY_INVALID", "API key not valid", "usage limits"];
    message.starts_with("HTTP 401")
        || message.starts_with("HTTP 402")
        || (message.starts_with("HTTP 400") && signs.iter().any(|sign| message.contains(sign)))
}

pub(super) fn rejects_an_option(failure: &Failure) -> bool {
    let names = ["response_format", "json_schema", "output_config", "format", "schema", "max_tokens", "structured"];
    ["HTTP 400", "HTTP 422"].iter().any(|status| failure.message.starts_with(status))
        && names.iter().any(|name| failure.message.contains(name))
}

/// A schema with no bounds on its lists' lengths, which Anthropic rejects and a compatible server may.
fn unbounded(schema: &Value) -> Value {
    let Some(keys) = schema.as_object() else { return schema.clone() };
    let kept = keys.iter().filter(|(key, _)| !["minItems", "maxItems"].contains(&key.as_str()));
    kept.map(|(key, value)| (key, unbounded(value))).collect()
}
