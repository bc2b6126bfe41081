//! The presets: profile files for known protocols.

mod endpoint;

use serde_json::Value;

pub use endpoint::endpoint;

use crate::yaml;

macro_rules! presets {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../presets/", $name, ".yaml")))),*] };
}

pub const PRESETS: [(&str, &str); 17] = presets!(
    "openai-chat",
    "openai-chat-stream",
    "openai-responses",
    "anthropic",
    "anthropic-stream",
    "gemini",
    "gemini-stream",
    "ollama",
    "a2a",
    "ag-ui",
    "vercel-ai",
    "adk",
    "adk-stream",
    "langgraph",
    "langserve",
    "gradio",
    "claude-code"
);

/// The keys of a profile that say how a response is read.
pub const READING: [&str; 4] = ["response", "result", "error_when", "observe"];

/// Null for a name that is no preset's.
pub fn parse(name: &str) -> Value {
    let source = PRESETS.iter().find(|(own, _)| *own == name);
    source.and_then(|(name, text)| yaml::parse(name, text).ok()).unwrap_or_default()
}

/// Many compatible servers serve one model, whatever name is asked for.
pub fn usual_model(preset: &str) -> Option<&'static str> {
    match preset {
        "langgraph" => Some("agent"),
        "gradio" => Some("chat"),
        "ollama" => Some("default"),
        _ if preset.starts_with("openai") || preset.starts_with("anthropic") => Some("default"),
        _ => None,
    }
}
