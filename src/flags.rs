//! Parsers for the values of flags.

use std::time::Duration;

use rook_io::workspace::settings::LeastConfidence;

pub(crate) fn count(text: &str) -> Result<usize, String> {
    text.trim().parse().ok().filter(|n| *n > 0).ok_or_else(|| "give a whole number from 1".into())
}

pub(crate) fn concurrency(text: &str) -> Result<usize, String> {
    count(text).ok().filter(|n| *n <= 100_000).ok_or_else(|| "give a whole number from 1 to 100000".into())
}

/// A number of slots, or as many as the agent serves well.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Concurrency {
    Fixed(usize),
    Auto,
}

pub(crate) fn concurrency_or_auto(text: &str) -> Result<Concurrency, String> {
    if text.trim().eq_ignore_ascii_case("auto") {
        return Ok(Concurrency::Auto);
    }
    concurrency(text).map(Concurrency::Fixed).map_err(|why| why + ", or auto")
}

pub(crate) fn attempts(text: &str) -> Result<u32, String> {
    let allowed = 1..=rook_core::limits::MOST_ATTEMPTS;
    text.parse()
        .ok()
        .filter(|n| allowed.contains(n))
        .ok_or_else(|| format!("give a whole number from 1 to {}", allowed.end()))
}

pub(crate) fn seconds(text: &str) -> Result<Duration, String> {
    text.parse()
        .ok()
        .and_then(|n| rook_core::limits::seconds(n).ok())
        .ok_or_else(|| "give a number of seconds above 0".into())
}

pub(crate) fn seconds_or_zero(text: &str) -> Result<Duration, String> {
    if text.parse() == Ok(0.0) {
        return Ok(Duration::ZERO);
    }
    seconds(text).map_err(|_| "give a number of seconds from 0".into())
}

pub(crate) fn positive(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|n| (1e-6..=1e9).contains(n)).ok_or_else(|| "give a number above 0".into())
}

pub(crate) fn fraction(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|n| (0.0..=1.0).contains(n))
        .ok_or_else(|| "give a fraction from 0 to 1, such as 0.9".into())
}

pub(crate) fn rule(text: &str) -> Result<String, String> {
    rook_core::spec::permission::Rule::parse(text).map(|_| text.to_owned()).map_err(|problem| problem.sentence())
}

pub(crate) fn named_value(text: &str) -> Result<(String, String), String> {
    text.split_once('=')
        .map(|(name, value)| (name.trim().into(), value.into()))
        .ok_or_else(|| "write NAME=VALUE".into())
}

/// The items of a list that was written with commas, spaces or a repeated flag.
pub(crate) fn list(written: &[String]) -> Vec<String> {
    written
        .iter()
        .flat_map(|text| text.split([',', ' ', '\n', '\t']))
        .filter(|item| !item.is_empty())
        .map(str::to_owned)
        .collect()
}

pub(crate) fn votes(text: &str) -> Result<usize, String> {
    count(text).ok().filter(|n| *n <= 25).ok_or_else(|| "give a whole number from 1 to 25".into())
}

pub(crate) fn confidence(text: &str) -> Result<LeastConfidence, String> {
    serde_json::from_value(text.trim().to_lowercase().into()).map_err(|_| "give high or low".into())
}

pub(crate) fn growth(text: &str) -> Result<f64, String> {
    let is_a_share = |share: &f64| (0.0..5.0).contains(share);
    text.parse().ok().filter(is_a_share).ok_or_else(|| "give a share below 5, such as 0.1 for 10%".into())
}
