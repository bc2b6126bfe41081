//! A turn's OpenTelemetry trace, as it is saved.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The spans that came for one turn, in the order of their starts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TurnTrace {
    pub turn: usize,
    pub trace_id: String,
    /// The id in the `traceparent` that rook sent.
    pub parent_span_id: String,
    pub complete: bool,
    pub spans: Vec<TraceSpan>,
}

/// One span, with its long attributes cut.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TraceSpan {
    pub span_id: String,
    pub parent_span_id: String,
    pub name: String,
    /// Since 1970, by the agent's clock.
    pub start_us: u64,
    pub duration_us: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// It stands for a request to another service.
    #[serde(skip_serializing_if = "crate::yaml::is_default")]
    pub is_client: bool,
    pub attributes: Map<String, Value>,
}

/// A document that the agent retrieved.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Document {
    pub turn: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub content: String,
}

impl TurnTrace {
    /// Each span with its depth, and after it those inside it. One whose parent never came stands at the top.
    pub fn as_a_tree(&self) -> Vec<(usize, &TraceSpan)> {
        let mut children = HashMap::<&str, Vec<_>>::new();
        for span in &self.spans {
            children.entry(&span.span_id).or_default();
        }
        let mut pending = Vec::new();
        for span in self.spans.iter().rev() {
            match children.get_mut(span.parent_span_id.as_str()) {
                Some(siblings) => siblings.push(span),
                None => pending.push((0, span)),
            }
        }
        let mut tree = Vec::new();
        while let Some((depth, span)) = pending.pop() {
            tree.push((depth, span));
            pending
                .extend(children.remove(span.span_id.as_str()).into_iter().flatten().map(|child| (depth + 1, child)));
        }
        tree
    }
}

impl TraceSpan {
    /// Roughly what it holds in memory.
    pub fn weight(&self) -> usize {
        let of_attributes =
            self.attributes.iter().map(|(key, value)| 128 + key.len() + value.as_str().map_or(0, str::len));
        512 + of_attributes.sum::<usize>()
    }
}
