//! The presets by name.

use serde_json::Value;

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

/// Null for a name that is no preset's.
pub fn parse(name: &str) -> Value {
    let source = PRESETS.iter().find(|(own, _)| *own == name);
    source.and_then(|(name, text)| yaml::parse(name, text).ok()).unwrap_or_default()
}
