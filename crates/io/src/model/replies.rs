//! Reads each provider's replies and errors.

use rook_core::grade::judge::Completion;
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::observe::reply::{Ending, content_text, tokens_in};
use rook_core::text;
use serde_json::Value;

use super::providers::Api;

impl Api {
    /// Whether the reply stopped at a cap that rook set.
    pub(super) fn ran_out_of_room(self, reply: &Completion) -> bool {
        let has_a_cap = !matches!(self, Self::OpenAi | Self::Gemini);
        has_a_cap && matches!(reply.cut_off.as_deref(), Some("max_tokens" | "length"))
    }

    pub(super) fn read(self, body: &str) -> Result<Completion, Failure> {
        let reply = rook_core::json::parse(body).unwrap_or_default();
        if let Some(failure) = error_inside(&reply, body) {
            return Err(failure);
        }
        let (said, stop) = self.text_and_stop(&reply);
        let no_reply = || format!("the server's response holds no reply: {}", text::clip(body.trim(), 300));
        Ok(Completion {
            text: said.ok_or_else(|| FailureKind::Unreadable.because(no_reply()))?,
            cut_off: stop.filter(|stop| Ending::of(stop) != Ending::Finished).map(str::to_owned),
            tokens: tokens_in(&reply),
        })
    }

    /// What the model said, and why it stopped.
    fn text_and_stop(self, reply: &Value) -> (Option<String>, Option<&str>) {
        match self {
            Self::OpenAi => {
                let choice = &reply["choices"][0];
                if let Some(refusal) = choice["message"]["refusal"].as_str().filter(|refusal| !refusal.is_empty()) {
                    return (Some(refusal.to_owned()), Some("refusal"));
                }
                let content = choice.get("message").map(|message| &message["content"]);
                let said = content.map(|content| if content.is_null() { String::new() } else { content_text(content) });
                (said, choice["finish_reason"].as_str())
            }
            Self::Anthropic => (text_of_blocks(&reply["content"]), reply["stop_reason"].as_str()),
            Self::Ollama => (reply["message"]["content"].as_str().map(str::to_owned), reply["done_reason"].as_str()),
            Self::Bedrock => (text_of_blocks(&reply["output"]["message"]["content"]), reply["stopReason"].as_str()),
            Self::Gemini => {
                let candidate = &reply["candidates"][0];
                let stop = candidate["finishReason"].as_str().or(reply["promptFeedback"]["blockReason"].as_str());
                // A blocked answer has a reason and no parts.
                (text_of_blocks(&candidate["content"]["parts"]).or(stop.map(|_| String::new())), stop)
            }
        }
    }
}

fn text_of_blocks(blocks: &Value) -> Option<String> {
    let spoken = blocks.as_array()?.iter().filter(|block| block["thought"] != true);
    Some(spoken.filter_map(|block| block["text"].as_str()).collect())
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
        || (message.starts_with("HTTP 403")
            && ["API Key", "API key", "Bearer Token"].iter().any(|sign| message.contains(sign)))
        || (message.starts_with("HTTP 400") && signs.iter().any(|sign| message.contains(sign)))
}

pub(super) fn rejects_an_option(failure: &Failure) -> bool {
    let names = [
        "response_format",
        "json_schema",
        "output_config",
        "format",
        "schema",
        "max_tokens",
        "structured",
        "cache_control",
        "outputConfig",
        "maximum tokens",
        "maxTokens",
        "Schema",
        "JSON mode",
        "mime type",
    ];
    ["HTTP 400", "HTTP 422"].iter().any(|status| failure.message.starts_with(status))
        && names.iter().any(|name| failure.message.contains(name))
}

/// llama.cpp and Ollama answer 500 where a model has no vision, which no wait will mend.
pub(super) fn rejects_images(failure: &Failure) -> bool {
    let message = failure.message.to_lowercase();
    message.starts_with("http 500") && ["image", "multimodal", "vision"].iter().any(|word| message.contains(word))
}
