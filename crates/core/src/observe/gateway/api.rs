//! The model APIs that the gateway understands.

use super::body::Event;

/// The form of a request and of its answer. Azure has OpenAI's two.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Api {
    Chat,
    Responses,
    Messages,
    Gemini,
}

impl Api {
    /// `path` has no query.
    pub fn of(method: &str, path: &str) -> Option<Self> {
        let endings = [
            ("/chat/completions", Self::Chat),
            ("/responses", Self::Responses),
            ("/messages", Self::Messages),
            (":generateContent", Self::Gemini),
            (":streamGenerateContent", Self::Gemini),
        ];
        let path = path.trim_end_matches('/');
        // OpenAI's threads have messages too.
        let is_asking = method == "POST" && !path.contains("/threads/");
        endings.into_iter().find(|(ending, _)| is_asking && path.ends_with(ending)).map(|(_, api)| api)
    }

    /// Whether a client may act on its answer once it has this event. Gemini's ends with its connection.
    pub fn ends_with(self, event: &Event) -> bool {
        let kind = event.data["type"].as_str().unwrap_or_default();
        match self {
            Self::Chat => event.data == "[DONE]",
            Self::Responses => ["response.completed", "response.incomplete", "response.failed"].contains(&kind),
            Self::Messages => kind == "message_stop",
            Self::Gemini => false,
        }
    }
}
