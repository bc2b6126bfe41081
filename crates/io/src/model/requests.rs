//! A prompt in the shape that each provider takes. Only Ollama gets a temperature, since reasoning models reject one.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rook_core::grade::check::Image;
use rook_core::grade::judge::Prompt;
use rook_core::spec::profile::{Body, Request};
use serde_json::{Value, json};
use url::Url;

use super::providers::{Api, Service};

/// How a request is put.
#[derive(Clone, Copy, Default)]
pub(super) struct RequestOptions {
    /// Without the options that some servers and models reject.
    pub(super) plain: bool,
    /// With room for a model's thinking, which counts against the cap on its output.
    pub(super) roomy: bool,
}

/// A request's body, and the key and value that ask for structured output.
type Parts = (Value, &'static str, Value);

impl Service {
    pub(super) fn request(&self, prompt: &Prompt, options: RequestOptions) -> Request {
        let (mut body, key, structured) = match self.api {
            Api::OpenAi => openai(&self.model, prompt),
            Api::Anthropic => anthropic(&self.model, prompt, options),
            Api::Ollama => ollama(&self.model, prompt, options),
            Api::Gemini => gemini(prompt),
            Api::Bedrock => bedrock(prompt, options),
        };
        if !options.plain {
            body[key] = structured;
        }
        self.post(self.url.clone(), body)
    }

    /// Asks Ollama what the model can do, since it may drop an image without a word.
    pub(super) fn capabilities_request(&self) -> Option<Request> {
        let url = self.url.join("show").ok().filter(|_| self.api == Api::Ollama)?;
        Some(self.post(url, json!({"model": self.model})))
    }

    fn post(&self, url: Url, body: Value) -> Request {
        let headers = self.headers.clone();
        Request { method: "POST".into(), url, headers, body: Body::Json(body), tls: None, ok_statuses: None }
    }
}

fn encoded(image: &Image) -> String {
    BASE64_STANDARD.encode(&image.bytes)
}

/// The text, then the images.
fn blocks(text: Value, prompt: &Prompt, block: impl Fn(&Image) -> Value) -> Vec<Value> {
    [text].into_iter().chain(prompt.images.iter().map(block)).collect()
}

fn max_tokens(options: RequestOptions) -> u32 {
    match options {
        RequestOptions { roomy: true, .. } => 32_000,
        RequestOptions { plain: true, .. } => 4096,
        _ => 8192,
    }
}

fn openai(model: &str, prompt: &Prompt) -> Parts {
    let image = |image: &Image| json!({"type": "image_url", "image_url": {"url": format!("data:{};base64,{}", image.kind, encoded(image))}});
    let content = match prompt.images.as_slice() {
        [] => json!(prompt.user),
        _ => json!(blocks(json!({"type": "text", "text": prompt.user}), prompt, image)),
    };
    let messages = json!([{"role": "system", "content": prompt.system}, {"role": "user", "content": content}]);
    let schema = json!({"name": "answer", "strict": true, "schema": unbounded(&prompt.schema)});
    (
        json!({"model": model, "messages": messages}),
        "response_format",
        json!({"type": "json_schema", "json_schema": schema}),
    )
}

fn anthropic(model: &str, prompt: &Prompt, options: RequestOptions) -> Parts {
    let image = |image: &Image| json!({"type": "image", "source": {"type": "base64", "media_type": image.kind, "data": encoded(image)}});
    let (shared, own) = prompt.user.split_at(if options.plain { 0 } else { prompt.shared_bytes });
    let mut content = blocks(json!({"type": "text", "text": own}), prompt, image);
    // Anthropic caches only up to a mark.
    if !shared.is_empty() {
        content.insert(0, json!({"type": "text", "text": shared, "cache_control": {"type": "ephemeral"}}));
    }
    let content = if content.len() == 1 { json!(own) } else { json!(content) };
    let messages = json!([{"role": "user", "content": content}]);
    let body =
        json!({"model": model, "max_tokens": max_tokens(options), "system": prompt.system, "messages": messages});
    (body, "output_config", json!({"format": {"type": "json_schema", "schema": unbounded(&prompt.schema)}}))
}

fn ollama(model: &str, prompt: &Prompt, options: RequestOptions) -> Parts {
    let mut user = json!({"role": "user", "content": prompt.user});
    if !prompt.images.is_empty() {
        user["images"] = prompt.images.iter().map(encoded).collect();
    }
    let room = if options.roomy { 16_384 } else { 2048 };
    let prompt_tokens = (prompt.system.len() + prompt.user.len()) / 3 + 2048 * prompt.images.len();
    let settings =
        json!({"temperature": 0, "num_ctx": (prompt_tokens + room).next_power_of_two().max(8192), "num_predict": room});
    let messages = json!([{"role": "system", "content": prompt.system}, user]);
    // Ollama drops the start of a prompt that is longer than its context, unless it is told not to.
    let body = json!({"model": model, "messages": messages, "stream": false, "truncate": false, "options": settings});
    (body, "format", prompt.schema.clone())
}

fn gemini(prompt: &Prompt) -> Parts {
    let image = |image: &Image| json!({"inlineData": {"mimeType": image.kind, "data": encoded(image)}});
    let parts = blocks(json!({"text": prompt.user}), prompt, image);
    let body = json!({"systemInstruction": {"parts": [{"text": prompt.system}]}, "contents": [{"role": "user", "parts": parts}]});
    (
        body,
        "generationConfig",
        json!({"responseMimeType": "application/json", "responseJsonSchema": unbounded(&prompt.schema)}),
    )
}

fn bedrock(prompt: &Prompt, options: RequestOptions) -> Parts {
    let image = |image: &Image| json!({"image": {"format": image.kind.trim_start_matches("image/"), "source": {"bytes": encoded(image)}}});
    let messages = json!([{"role": "user", "content": blocks(json!({"text": prompt.user}), prompt, image)}]);
    let config = json!({"maxTokens": max_tokens(options)});
    let body = json!({"system": [{"text": prompt.system}], "messages": messages, "inferenceConfig": config});
    let schema = json!({"name": "answer", "schema": unbounded(&prompt.schema).to_string()});
    (body, "outputConfig", json!({"textFormat": {"type": "json_schema", "structure": {"jsonSchema": schema}}}))
}

/// A schema with no bounds on its lists' lengths, which Anthropic rejects and a compatible server may.
fn unbounded(schema: &Value) -> Value {
    let Some(keys) = schema.as_object() else { return schema.clone() };
    let kept = keys.iter().filter(|(key, _)| !["minItems", "maxItems"].contains(&key.as_str()));
    kept.map(|(key, value)| (key, unbounded(value))).collect()
}
