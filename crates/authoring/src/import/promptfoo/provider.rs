//! What the cases need to know of one provider.

use serde_json::Value;

use crate::import::draft::Remark;
use rook_core::yaml::Place;

/// One provider, and what its cases need to know of it.
#[derive(Default)]
pub(super) struct Provider {
    /// Under the suite's `profiles`.
    pub(super) name: String,
    /// Its id and its label.
    pub(super) names: Vec<String>,
    pub(super) only_prompts: Option<Vec<String>>,
    /// Null where the scenarios go through a profile that exists already.
    pub(super) profile: Value,
    /// Set for a model, which takes a list of messages as a chat.
    pub(super) api: Option<Api>,
    pub(super) requested: Requested,
    pub(super) transforms: Vec<Value>,
    pub(super) loss: Option<Remark>,
}

/// How a model is spoken to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Api {
    OpenAi,
    Responses,
    Anthropic,
    Gemini,
    Ollama,
}

/// What a request reads of a test.
#[derive(Default)]
pub(super) struct Requested {
    /// The vars that are worked out for it.
    pub(super) derived: Vec<Derived>,
    /// The var that is the message, in a request that never names the prompt.
    pub(super) goal_var: Option<String>,
}

/// A var that holds what a template in the request renders to.
pub(super) struct Derived {
    pub(super) name: String,
    pub(super) source: String,
    pub(super) place: Place,
    /// It is a whole value of a JSON body, where a text that reads as an object or a list is sent as one.
    pub(super) may_be_json: bool,
}
