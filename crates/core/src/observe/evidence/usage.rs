//! The tokens that an agent used, and what they cost.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::yaml::is_default;
use crate::{Problem, Result};

/// The tokens that the agent says it used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The part of `input_tokens` that was read from a cache.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cached_input_tokens: u64,
    /// More may have been used, so it cannot show that a budget was kept.
    #[serde(default, skip_serializing_if = "is_default")]
    pub at_least: bool,
}

/// The price of a million tokens, in any one currency.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pricing {
    pub input: f64,
    pub output: f64,
    /// For input that was read from a cache. It defaults to `input`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cached_input: Option<f64>,
}

/// Costs are counted in billionths, so that a sum does not depend on its order.
const UNITS: f64 = 1e9;

/// The cost of some attempts.
#[derive(Debug, Clone, Copy, Default)]
pub struct CostSum {
    units: u128,
    pub attempts: usize,
}

impl Pricing {
    pub(crate) fn checked(self) -> Result<Self> {
        let prices = [("input", Some(self.input)), ("output", Some(self.output)), ("cached_input", self.cached_input)];
        match prices.into_iter().find(|(_, price)| price.is_some_and(|price| !(0.0..=1e9).contains(&price))) {
            Some((key, _)) => Err(Problem::new("a price must be from 0 to a billion")
                .remedy("Give the price of one million tokens.")
                .at(key)),
            None => Ok(self),
        }
    }

    pub(crate) fn cost(self, usage: Usage) -> f64 {
        let cached = usage.cached_input_tokens;
        let uncached = usage.input_tokens.saturating_sub(cached);
        let input = uncached as f64 * self.input + cached as f64 * self.cached_input.unwrap_or(self.input);
        let cost = (input + usage.output_tokens as f64 * self.output) / 1e6;
        (cost * UNITS).round() / UNITS
    }
}

impl CostSum {
    pub fn add(&mut self, cost: f64) {
        self.units = self.units.saturating_add((cost * UNITS).round() as u128);
        self.attempts += 1;
    }

    pub fn total(self) -> Option<f64> {
        (self.attempts > 0).then(|| self.units as f64 / UNITS)
    }
}

impl Usage {
    /// From what a provider or a span reports. Some count thinking in the `total` alone, and some leave the cached
    /// tokens out of the input, which shows where there are more of them than input.
    pub(crate) fn reported(input: u64, output: u64, total: Option<u64>, cached: Option<u64>) -> Self {
        let cached_input_tokens = cached.unwrap_or(0);
        let input_tokens = if cached_input_tokens > input { input.saturating_add(cached_input_tokens) } else { input };
        let beyond_input = total.unwrap_or(0).saturating_sub(input_tokens);
        Self { input_tokens, output_tokens: output.max(beyond_input), cached_input_tokens, at_least: false }
    }

    /// What a running total has grown by since `before`. If that is less than the turn is known to have used, `own`,
    /// it is no running total.
    pub(crate) fn since(self, before: Option<Self>, own: Option<Self>) -> Self {
        let before = before.unwrap_or_default();
        let growth = Self {
            input_tokens: self.input_tokens.saturating_sub(before.input_tokens),
            output_tokens: self.output_tokens.saturating_sub(before.output_tokens),
            cached_input_tokens: self.cached_input_tokens.saturating_sub(before.cached_input_tokens),
            at_least: false,
        };
        if growth.total() >= own.map_or(1, Self::total) { growth } else { self }
    }

    pub fn total(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// Of two reports on the same work, the smaller could pass a budget that the agent broke.
    pub fn larger(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        one.into_iter().chain(other).max_by_key(|usage| (usage.total(), !usage.at_least, usage.cached_input_tokens))
    }
}

impl std::ops::Add for Usage {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cached_input_tokens: self.cached_input_tokens.saturating_add(other.cached_input_tokens),
            at_least: self.at_least || other.at_least,
        }
    }
}
