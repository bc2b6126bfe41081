//! What one span says, under the GenAI, OpenInference, OpenLLMetry, Vercel and ADK conventions.

use serde_json::{Map, Value, json};

use crate::observe::evidence::{Call, Document, TraceSpan, Usage};
use crate::observe::reply::Ending;
use crate::secret::names_a_credential;
use crate::{json, text};

/// So much of each attribute is saved. Calls and documents are read before the cut.
const ATTRIBUTE_BYTES: usize = 1000;
const MOST_ATTRIBUTES: usize = 64;

const KINDS: [&str; 5] =
    ["gen_ai.operation.name", "openinference.span.kind", "ai.operationId", "traceloop.span.kind", "llm.request.type"];
const TOOL_KINDS: [&str; 4] = ["execute_tool", "TOOL", "ai.toolCall", "tool"];
const MODEL_KINDS: [&str; 5] = ["chat", "generate_content", "text_completion", "completion", "LLM"];
const NAMES: [&str; 4] = ["gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name"];
const LEGACY_ARGUMENTS: &str = "gcp.vertex.agent.tool_call_args";
#[rustfmt::skip]
const ARGUMENTS: [&str; 8] = [
    "gen_ai.tool.call.arguments", "input.value", "ai.toolCall.args", "ai.toolCall.input", "traceloop.entity.input",
    "tool_arguments", LEGACY_ARGUMENTS, "gen_ai.prompt",
];
#[rustfmt::skip]
const RESULTS: [&str; 7] = [
    "gen_ai.tool.call.result", "output.value", "ai.toolCall.result", "ai.toolCall.output", "traceloop.entity.output",
    "tool_response", "gcp.vertex.agent.tool_response",
];
#[rustfmt::skip]
const TOKENS: [[&str; 2]; 5] = [
    ["gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"],
    ["gen_ai.usage.prompt_tokens", "gen_ai.usage.completion_tokens"],
    ["llm.token_count.prompt", "llm.token_count.completion"],
    ["ai.usage.inputTokens", "ai.usage.outputTokens"],
    ["ai.usage.promptTokens", "ai.usage.completionTokens"],
];
const TOTAL_TOKENS: [&str; 4] =
    ["gen_ai.usage.total_tokens", "llm.token_count.total", "llm.usage.total_tokens", "ai.usage.totalTokens"];
const CACHED_TOKENS: [&str; 4] = [
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "llm.token_count.prompt_details.cache_read",
    "ai.usage.cachedInputTokens",
];

/// A span, with what it shows of the agent's work.
#[derive(Debug, Default)]
pub struct ReadSpan {
    pub(super) span: TraceSpan,
    /// It follows a convention that would record a tool call.
    pub(super) is_known: bool,
    pub(super) is_a_models: bool,
    pub(super) call: Option<Call>,
    pub(super) call_id: Option<Value>,
    /// It is a request that another traced service may have answered.
    pub(super) calls_a_service: bool,
    pub(super) usage: Option<Usage>,
    pub(super) documents: Vec<Document>,
    /// The tools that a model asked for. That is no sign that they ran.
    pub(super) asked_for: Vec<String>,
    pub(super) stopped_for_a_call: bool,
    pub(super) weight: usize,
}

/// OpenLLMetry and OpenInference record how a function was called, with the tool's arguments inside that.
const WRAPPING_KINDS: [&str; 2] = ["traceloop.span.kind", "openinference.span.kind"];

struct Attributes<'a>(&'a Map<String, Value>);

impl ReadSpan {
    /// `span` has its attributes whole.
    pub fn of(mut span: TraceSpan) -> Self {
        let whole = std::mem::take(&mut span.attributes);
        let attributes = Attributes(&whole);
        let kinds: Vec<_> = KINDS.iter().filter_map(|key| whole.get(*key)?.as_str()).collect();
        let is_a_tools = kinds.iter().any(|kind| TOOL_KINDS.contains(kind))
            || (kinds.is_empty() && ["gen_ai.tool.name", LEGACY_ARGUMENTS].iter().any(|key| whole.contains_key(*key)));
        let is_a_models =
            |kind: &&str| MODEL_KINDS.contains(kind) || kind.ends_with(".doGenerate") || kind.ends_with(".doStream");
        let call = is_a_tools.then(|| attributes.call(&span)).flatten();
        // Strands puts the running total of the agent's whole life on the agent's own span.
        let is_a_running_total = kinds.contains(&"invoke_agent")
            && ["gen_ai.system", "gen_ai.provider.name"]
                .iter()
                .any(|key| whole.get(*key).is_some_and(|system| system == "strands-agents"));
        let usage = attributes.usage().filter(|_| !is_a_running_total);
        let documents = attributes.documents();
        let of_call = call.iter().map(|call| call.arguments.to_string().len() + json!(call.output).to_string().len());
        let of_facts: usize = of_call.chain(documents.iter().map(|document| document.content.len())).sum();
        span.attributes = whole.iter().filter_map(saved_attribute).take(MOST_ATTRIBUTES).collect();
        span.name = text::clip(&span.name, ATTRIBUTE_BYTES);
        span.error = span.error.map(|error| text::clip(&error, ATTRIBUTE_BYTES));
        Self {
            // A search of a store alone shows nothing of whether tools are traced.
            is_known: is_a_tools || usage.is_some() || kinds.iter().any(|kind| is_a_models(kind) || is_an_agents(kind)),
            is_a_models: kinds.iter().any(is_a_models),
            call_id: attributes.first(&["gen_ai.tool.call.id", "ai.toolCall.id", "tool.id"]),
            calls_a_service: span.is_client
                && ["http.request.method", "http.method", "rpc.system"].iter().any(|key| whole.contains_key(*key)),
            asked_for: attributes.asked_for(),
            stopped_for_a_call: attributes.stopped_for_a_call(),
            weight: span.weight() + of_facts,
            span,
            call,
            usage,
            documents,
        }
    }

    pub fn call(&self) -> Option<&Call> {
        self.call.as_ref()
    }

    pub fn weight(&self) -> usize {
        self.weight
    }
}

fn is_an_agents(kind: &str) -> bool {
    ["invoke_agent", "invoke_workflow", "AGENT", "agent", "workflow", "ai.generateText", "ai.streamText"]
        .contains(&kind)
}

fn saved_attribute((key, value): (&String, &Value)) -> Option<(String, Value)> {
    let saved = match value {
        Value::Number(_) | Value::Bool(_) => value.clone(),
        // An instrumented server may record its requests' headers.
        _ if names_a_credential(key.rsplit('.').next()?) => return None,
        _ => text::clip(&json::as_text(value), ATTRIBUTE_BYTES).into(),
    };
    Some((text::clip(key, 200), saved))
}

impl Attributes<'_> {
    /// The first of `keys` that is there, parsed if it is JSON in a string.
    fn first(&self, keys: &[&str]) -> Option<Value> {
        keys.iter().find_map(|key| self.0.get(*key)).map(parsed)
    }

    fn call(&self, span: &TraceSpan) -> Option<Call> {
        let name = NAMES.iter().find_map(|key| self.0.get(*key)?.as_str().filter(|name| !name.is_empty()));
        // OpenInference names a handoff after the agent, and the model calls it by a tool's name.
        if let Some(agent) = span.name.strip_prefix("handoff to ").filter(|_| name.is_none()) {
            let agent = agent.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            return Some(Call { name: text::clip(&format!("transfer_to_{agent}"), 200), ..Call::default() });
        }
        let name = name.unwrap_or(span.name.trim_start_matches("execute_tool "));
        // ADK adds a span for the joint result of calls that ran side by side.
        if name.starts_with("(merged") {
            return None;
        }
        let key = ARGUMENTS.iter().find(|key| self.0.contains_key(**key));
        let arguments = match self.first(&ARGUMENTS).unwrap_or_default() {
            // ADK's legacy schema writes this where it records no content.
            Value::Object(map) if map.is_empty() && key == Some(&LEGACY_ARGUMENTS) => Value::Null,
            arguments if WRAPPING_KINDS.iter().any(|key| self.0.contains_key(*key)) => without_wrapping(arguments),
            arguments => arguments,
        };
        let output = self.first(&RESULTS).map(without_message_wrapping);
        let error = span.error.as_ref().map(|error| text::clip(error, ATTRIBUTE_BYTES));
        Some(Call { name: text::clip(name, 200), arguments, output, error, ..Call::default() })
    }

    fn usage(&self) -> Option<Usage> {
        let count = |key: &&str| json::as_text(self.0.get(*key)?).parse::<u64>().ok();
        let (input_tokens, output) = TOKENS.iter().find_map(|[input, output]| Some((count(input)?, count(output))))?;
        let usage = Usage::reported(
            input_tokens,
            output.unwrap_or(0),
            TOTAL_TOKENS.iter().find_map(count),
            CACHED_TOKENS.iter().find_map(count),
        );
        // Some clients write zeros where they were given no count.
        (usage.total() > 0).then_some(usage)
    }

    fn documents(&self) -> Vec<Document> {
        let document = |id: Option<&Value>, content: &Value| Document {
            id: id.filter(|id| !id.is_null()).map(json::as_text),
            content: json::as_text(content),
            turn: 0,
        };
        let numbered = (0..).map_while(|n| {
            let field = |name: &str| self.0.get(&format!("retrieval.documents.{n}.document.{name}"));
            Some(document(field("id"), field("content")?))
        });
        let is_a_retrievers = self.0.get("gen_ai.operation.name").is_some_and(|kind| kind == "vector_db_retrieve");
        let of_retriever = || Some(self.first(&["traceloop.entity.output"])?.get("documents")?.clone());
        let list = self.first(&["gen_ai.retrieval.documents"]).or_else(|| is_a_retrievers.then(of_retriever)?);
        let listed = list.iter().flat_map(json::items).map(|item| {
            document(
                item.get("id"),
                ["content", "page_content", "text"].iter().find_map(|key| item.get(key)).unwrap_or(item),
            )
        });
        numbered.chain(listed).collect()
    }

    fn asked_for(&self) -> Vec<String> {
        let is_a_name = |key: &str| {
            (key.starts_with("llm.output_messages.") || key.starts_with("gen_ai.completion."))
                && (key.contains(".tool_calls.") || key.contains(".function_call"))
                && key.ends_with("name")
        };
        let mut names: Vec<_> = self.0.iter().filter(|(key, _)| is_a_name(key)).map(|(_, name)| name.clone()).collect();
        let messages = self.first(&["gen_ai.output.messages"]).unwrap_or_default();
        let parts = json::items(&messages).iter().flat_map(|message| json::items(&message["parts"]));
        let is_a_call = |part: &&Value| part["type"].as_str().is_some_and(|kind| kind.ends_with("tool_call"));
        names.extend(parts.filter(is_a_call).map(|part| part["name"].clone()));
        let of_vercel = self.first(&["ai.response.toolCalls"]).filter(|_| self.0.contains_key("gen_ai.request.model"));
        names.extend(of_vercel.iter().flat_map(json::items).map(|call| call["toolName"].clone()));
        names.iter().filter_map(Value::as_str).map(|name| text::clip(name, 200)).collect()
    }

    fn stopped_for_a_call(&self) -> bool {
        let is_a_reason =
            |key: &str| ["finish_reasons", "finish_reason", "finishReason"].iter().any(|end| key.ends_with(end));
        let mut reasons = self.0.iter().filter(|(key, _)| is_a_reason(key)).map(|(_, reason)| json::as_text(reason));
        reasons.any(|listed| listed.split(['"', ',']).any(|reason| Ending::of(reason) == Ending::ForACall))
    }
}

fn parsed(value: &Value) -> Value {
    let inner = value.as_str().and_then(|text| json::parse(text).ok());
    inner.map_or_else(|| value.clone(), json::long_numbers_as_strings)
}

/// The arguments are under `inputs` for LangChain, and under `kwargs` for a decorated function. Those that were passed by
/// position have no names, so they are left as a list, which no check can read.
fn without_wrapping(mut input: Value) -> Value {
    match input.get("args").and_then(Value::as_array) {
        _ if input.get("input_str").is_some() && input["inputs"].is_object() => input["inputs"].take(),
        _ if input.get("input_str").is_some() => parsed(&input["input_str"]),
        Some(args) if args.is_empty() && input["kwargs"].is_object() => input["kwargs"].take(),
        Some(_) if input["kwargs"].is_object() => json!([input["args"], input["kwargs"]]),
        _ => input,
    }
}

/// LangChain's result is a whole message.
fn without_message_wrapping(output: Value) -> Value {
    let messages = [&output["data"], &output["output"]["kwargs"], &output["kwargs"], &output];
    let message = messages.into_iter().find(|message| message["type"] == "tool" && message.get("content").is_some());
    message.map(|message| parsed(&message["content"])).unwrap_or(output)
}
