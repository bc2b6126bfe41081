//! Reads the tokens that a response says it used, with those that providers count apart.

use serde::Deserialize;
use serde_json::Value;

use crate::json::{JsonPath, Node};
use crate::observe::evidence::Usage;
use crate::yaml::OneOrMany;
use crate::{Context, Result};

pub const INPUT_TOKENS: [&str; 7] =
    ["input_tokens", "prompt_tokens", "input", "inputTokens", "promptTokens", "promptTokenCount", "prompt_eval_count"];
pub const OUTPUT_TOKENS: [&str; 7] = [
    "output_tokens",
    "completion_tokens",
    "output",
    "outputTokens",
    "completionTokens",
    "candidatesTokenCount",
    "eval_count",
];
/// Anthropic and Bedrock leave cached input out of the count beside it. A `prompt_tokens` has it in already.
const CACHED_INPUT: [&str; 5] = [
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "cacheReadInputTokens",
    "cacheWriteInputTokens",
    "cacheCreationInputTokens",
];
/// Where providers and frameworks say how much of the input was read from a cache.
const CACHE_READS: [&str; 11] = [
    "/prompt_tokens_details/cached_tokens",
    "/input_tokens_details/cached_tokens",
    "/input_token_details/cache_read",
    "/inputTokenDetails/cacheReadTokens",
    "/cache_read_input_tokens",
    "/cacheReadInputTokens",
    "/cachedContentTokenCount",
    "/cachedInputTokens",
    "/cached_input_tokens",
    "/cached_tokens",
    "/cache_read_tokens",
];
/// Gemini counts thinking in the total alone.
const TOTALS: [&str; 3] = ["total_tokens", "totalTokens", "totalTokenCount"];

/// The parsed paths of `observe.usage`.
#[derive(Debug)]
pub(crate) struct UsagePaths {
    pub(super) input: JsonPath,
    pub(super) output: JsonPath,
    /// Each event counts a model call of its own, not the total so far.
    sum: bool,
}

/// The counts of one response so far. A stream's are running totals, so the highest stands.
#[derive(Debug, Default)]
pub(super) struct TokenCounts {
    input: Option<u64>,
    output: Option<u64>,
    total: Option<u64>,
    cached: Option<u64>,
}

impl UsagePaths {
    pub(crate) fn compile(written: Option<&Value>) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Written {
            input: OneOrMany<String>,
            output: OneOrMany<String>,
            #[serde(default)]
            sum: bool,
        }
        let usual = |names: [&str; 7]| OneOrMany(names.map(|name| format!("$.usage.{name}")).into());
        let paths = match written {
            None | Some(Value::Bool(false)) => return Ok(None),
            Some(Value::Bool(true)) => Written { input: usual(INPUT_TOKENS), output: usual(OUTPUT_TOKENS), sum: false },
            Some(paths) => Written::deserialize(paths).context(|| "`usage` is `true`, or `{input, output}` paths")?,
        };
        Ok(Some(Self {
            input: JsonPath::any_of(&paths.input)?,
            output: JsonPath::any_of(&paths.output)?,
            sum: paths.sum,
        }))
    }

    pub(super) fn read(&self, body: &Value, counts: &mut TokenCounts) {
        // An index names one model call of several, and the others cost tokens too.
        let matches =
            |path: &JsonPath| path.each_choice(body, true).find(|found| !found.is_empty()).unwrap_or_default();
        let inputs = matches(&self.input);
        let outputs = matches(&self.output);
        let total = |node: &Node| TOTALS.iter().find_map(|key| node.parent?.get(key)?.as_u64());
        let with = |so_far: Option<u64>, own: Option<u64>| {
            if self.sum { sum(so_far.into_iter().chain(own)) } else { so_far.max(own) }
        };
        counts.input = with(counts.input, sum(inputs.iter().filter_map(input_with_cache)));
        counts.output = with(counts.output, sum(outputs.iter().filter_map(|node| node.value.as_u64())));
        counts.total = with(counts.total, sum(inputs.iter().filter_map(total)));
        counts.cached = with(counts.cached, sum(inputs.iter().filter_map(|node| cache_reads(node.parent?))));
        // Claude Code's `usage` is its main loop's alone. Its subagents' tokens are only here.
        let of_models = body["modelUsage"].as_object().into_iter().flat_map(|models| models.values());
        if let Some(all) = of_models.filter_map(usage_in).reduce(|sum, usage| sum + usage) {
            counts.input = counts.input.max(Some(all.input_tokens));
            counts.output = counts.output.max(Some(all.output_tokens));
            counts.cached = counts.cached.max(Some(all.cached_input_tokens));
        }
    }
}

fn input_with_cache(node: &Node) -> Option<u64> {
    let input = node.value.as_u64()?;
    let usage = node.parent?;
    let is_uncached_part = ["input_tokens", "inputTokens"].iter().any(|key| std::ptr::eq(&usage[key], node.value));
    let cached = CACHED_INPUT.iter().filter_map(|key| usage[key].as_u64()).filter(|_| is_uncached_part);
    sum(cached.chain([input]))
}

fn cache_reads(usage: &Value) -> Option<u64> {
    CACHE_READS.iter().find_map(|pointer| usage.pointer(pointer)?.as_u64())
}

fn sum(counts: impl Iterator<Item = u64>) -> Option<u64> {
    counts.reduce(u64::saturating_add)
}

impl TokenCounts {
    pub(super) fn usage(&self) -> Option<Usage> {
        Some(Usage::reported(self.input?, self.output?, self.total, self.cached))
    }
}

/// The usage in a map that has the usual names, as a hook gives it.
pub fn usage_in(usage: &Value) -> Option<Usage> {
    counts_in(usage).usage()
}

/// The tokens that a model's reply says it used, even where it gives only some of the counts.
pub fn tokens_in(reply: &Value) -> u64 {
    let total = |holder: &Value| {
        let TokenCounts { input, output, total, cached } = counts_in(holder);
        Usage::reported(input.unwrap_or(0), output.unwrap_or(0), total, cached).total()
    };
    [&reply["usage"], &reply["usageMetadata"], reply].into_iter().map(total).max().unwrap_or(0)
}

fn counts_in(usage: &Value) -> TokenCounts {
    let node = |names: [&str; 7]| {
        names.iter().find_map(|name| usage.get(name)).map(|value| Node { value, parent: Some(usage) })
    };
    TokenCounts {
        input: node(INPUT_TOKENS).and_then(|node| input_with_cache(&node)),
        output: node(OUTPUT_TOKENS).and_then(|node| node.value.as_u64()),
        total: TOTALS.iter().find_map(|key| usage[key].as_u64()),
        cached: cache_reads(usage),
    }
}
