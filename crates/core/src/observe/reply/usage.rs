//! Reads the tokens that a response says it used, with those that providers count apart.

use std::ops::Add;

use serde::Deserialize;
use serde_json::Value;

use crate::json::{self, JsonPath, Node};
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
    /// `input` without its indexes, which finds the other model calls of a list.
    every_input: Option<JsonPath>,
    /// Whether each event counts a model call of its own, and not the total so far, if the profile says.
    sum: Option<bool>,
    /// The agent may make model calls that its response does not count.
    at_least: bool,
    /// Finds a model call that has no count.
    uncounted: Option<JsonPath>,
}

/// The counts of one body or event.
#[derive(Debug, Clone, Copy, Default)]
struct TokenCounts {
    input: Option<u64>,
    output: Option<u64>,
    total: Option<u64>,
    cached: Option<u64>,
}

/// The counts of one response so far.
#[derive(Debug, Default)]
pub(super) struct TokenLog {
    /// One for each model call. Counts with equal input and rising output are running totals of one call.
    steps: Vec<TokenCounts>,
    has_unread_steps: bool,
    /// Claude Code's count for all of its models. `usage` leaves out its subagents, and this covers the whole session.
    of_the_session: Option<Usage>,
}

impl UsagePaths {
    pub(crate) fn compile(written: Option<&Value>) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Written {
            input: OneOrMany<String>,
            output: OneOrMany<String>,
            sum: Option<bool>,
            #[serde(default)]
            at_least: bool,
            uncounted: Option<String>,
        }
        let usual = |names: [&str; 7]| OneOrMany(names.map(|name| format!("$.usage.{name}")).into());
        let paths = match written {
            None | Some(Value::Bool(false)) => return Ok(None),
            Some(Value::Bool(true)) => Written {
                input: usual(INPUT_TOKENS),
                output: usual(OUTPUT_TOKENS),
                sum: None,
                at_least: false,
                uncounted: None,
            },
            Some(paths) => Written::deserialize(paths).context(|| "`usage` is `true`, or `{input, output}` paths")?,
        };
        let input = JsonPath::any_of(&paths.input)?;
        Ok(Some(Self {
            every_input: input.with_every_item(),
            input,
            at_least: paths.at_least,
            uncounted: paths.uncounted.as_deref().map(JsonPath::parse).transpose()?,
            output: JsonPath::any_of(&paths.output)?,
            sum: paths.sum,
        }))
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &JsonPath> {
        [&self.input, &self.output].into_iter().chain(&self.every_input).chain(&self.uncounted)
    }

    pub(super) fn read(&self, body: &Value, log: &mut TokenLog) {
        let inputs = self.input.nodes(body);
        let total = |node: &Node| TOTALS.iter().find_map(|key| node.parent?.get(key)?.as_u64());
        let own = TokenCounts {
            input: sum(inputs.iter().filter_map(input_with_cache)),
            output: sum(self.output.select(body).into_iter().filter_map(Value::as_u64)),
            total: sum(inputs.iter().filter_map(total)),
            cached: sum(inputs.iter().filter_map(|node| cache_reads(node.parent?))),
        };
        log.has_unread_steps |= self.every_input.as_ref().is_some_and(|every| every.nodes(body).len() > inputs.len());
        log.has_unread_steps |= self.uncounted.as_ref().is_some_and(|path| path.first(body).is_some());
        let of_models = json::children(&body["modelUsage"]).filter_map(usage_in).reduce(Add::add);
        log.of_the_session = of_models.or(log.of_the_session);
        if own.input.or(own.output).unwrap_or(0) == 0 && own.output.unwrap_or(0) == 0 {
            return;
        }
        let goes_on = |last: &&mut TokenCounts| {
            let is_the_same_input = own.input.is_none() || last.input.is_none() || own.input == last.input;
            self.sum.map_or(is_the_same_input && own.output.is_none_or(|own| Some(own) >= last.output), |sum| !sum)
        };
        match log.steps.last_mut().filter(goes_on) {
            Some(last) => *last = last.with(own, Option::max),
            None => log.steps.push(own),
        }
    }

    /// The response's usage. `of_the_session` is what the agent had counted by the turn before.
    pub(super) fn finish(&self, log: &TokenLog, of_the_session: &mut Option<Usage>) -> Option<Usage> {
        // Counts that only ever rise may be one for each step, or the running totals of all steps.
        let rise = |pair: &[TokenCounts]| pair[0].input <= pair[1].input && pair[0].output <= pair[1].output;
        let is_unsure = self.sum.is_none() && log.steps.len() > 1 && log.steps.windows(2).all(rise);
        let add = |one: Option<u64>, other| sum(one.into_iter().chain(other));
        let counted = log.steps.iter().copied().reduce(|all, own| if is_unsure { own } else { all.with(own, add) });
        let own = counted.and_then(|counts| counts.usage());
        let growth = log.of_the_session.map(|now| now.since(of_the_session.replace(now), own));
        let at_least = is_unsure || self.at_least || log.has_unread_steps;
        Usage::larger(own, growth).map(|usage| Usage { at_least, ..usage })
    }
}

fn input_with_cache(node: &Node) -> Option<u64> {
    let input = node.value.as_u64()?;
    let usage = node.parent?;
    let is_uncached_part = ["input_tokens", "inputTokens"].iter().any(|key| std::ptr::eq(&usage[key], node.value));
    let cached = CACHED_INPUT.iter().filter_map(|key| usage[key].as_u64()).filter(|_| is_uncached_part);
    // Gemini counts the results of its own tools apart, and they are input too.
    sum(cached.chain(usage["toolUsePromptTokenCount"].as_u64()).chain([input]))
}

fn cache_reads(usage: &Value) -> Option<u64> {
    CACHE_READS.iter().find_map(|pointer| usage.pointer(pointer)?.as_u64())
}

fn sum(counts: impl Iterator<Item = u64>) -> Option<u64> {
    counts.reduce(u64::saturating_add)
}

impl TokenCounts {
    fn with(self, other: Self, join: impl Fn(Option<u64>, Option<u64>) -> Option<u64>) -> Self {
        Self {
            input: join(self.input, other.input),
            output: join(self.output, other.output),
            total: join(self.total, other.total),
            cached: join(self.cached, other.cached),
        }
    }

    /// Some servers write zeros where they have no count.
    fn usage(&self) -> Option<Usage> {
        Some(Usage::reported(self.input?, self.output?, self.total, self.cached)).filter(|usage| usage.total() > 0)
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

#[cfg(test)]
mod tests {
    use super::*;

    fn total(written: Value, steps: &[(u64, u64)]) -> Option<(u64, bool)> {
        let paths = UsagePaths::compile(Some(&written)).expect("it compiles")?;
        let mut log = TokenLog::default();
        for (input, output) in steps {
            paths.read(&serde_json::json!({"usage": {"input": input, "output": output}}), &mut log);
        }
        paths.finish(&log, &mut None).map(|usage| (usage.total(), usage.at_least))
    }

    #[test]
    fn steps_are_summed_and_running_totals_are_not() {
        assert_eq!(total(true.into(), &[(100, 1), (100, 20)]), Some((120, false)));
        assert_eq!(total(true.into(), &[(100, 1), (100, 40), (150, 30)]), Some((320, false)));
        assert_eq!(total(true.into(), &[(0, 0)]), None);
    }

    #[test]
    fn counts_that_could_be_either_are_a_lower_bound_until_the_profile_says() {
        let rising = [(100, 10), (150, 20)];
        let written = |sum| serde_json::json!({"input": "$.usage.input", "output": "$.usage.output", "sum": sum});
        assert_eq!(total(true.into(), &rising), Some((170, true)));
        assert_eq!([true, false].map(|sum| total(written(sum), &rising)), [Some((280, false)), Some((170, false))]);
    }
}
