//! Percentiles, pass^k, an interval for the pass rate, and a paired test.

use serde::Serialize;

use crate::run::record::ScenarioState;

pub fn share(part: usize, whole: usize) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

/// Nearest-rank percentiles, in milliseconds.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p95: f64,
    pub p99: f64,
}

impl Percentiles {
    pub fn of(micros: impl Iterator<Item = u64>) -> Option<Self> {
        let mut sorted: Vec<_> = micros.collect();
        sorted.sort_unstable();
        let at =
            |percent: usize| Some(*sorted.get((sorted.len() * percent).div_ceil(100).checked_sub(1)?)? as f64 / 1000.0);
        Some(Self { p50: at(50)?, p95: at(95)?, p99: at(99)? })
    }
}

/// How steadily scenarios pass when they are repeated.
#[derive(Debug, Serialize)]
pub struct Reliability {
    /// For each k from 1, the chance that k attempts at a scenario all pass.
    pub pass_hat_k: Vec<Option<f64>>,
    pub flaky: Vec<String>,
    pub pass_rate_interval: Option<[f64; 2]>,
    /// Some scenarios have fewer decided attempts than others, so each k is over other scenarios.
    #[serde(skip)]
    pub is_uneven: bool,
}

impl Reliability {
    /// Only decided attempts count: an error is no failure of the agent.
    pub(super) fn of(rows: &[ScenarioState], plain_passes: usize) -> Option<Self> {
        let most = rows.iter().map(|row| row.attempts.len()).max().filter(|most| *most > 1)?;
        let mut scores: Vec<_> = rows.iter().map(ScenarioState::score).filter(|(_, decided)| *decided > 0).collect();
        scores.extend(std::iter::repeat_n((1, 1), plain_passes));
        // The order of a sum shows in its last digit.
        scores.sort_unstable();
        let pass_hat = |k: usize| {
            // C(passed, k) / C(decided, k), which is unbiased.
            let chance = |(passed, decided): &(usize, usize)| {
                (0..k).map(|n| passed.saturating_sub(n) as f64 / (decided - n) as f64).product()
            };
            mean(&scores.iter().filter(|(_, decided)| *decided >= k).map(chance).collect::<Vec<f64>>())
        };
        Some(Self {
            pass_hat_k: (1..=most).map(pass_hat).collect(),
            flaky: rows.iter().filter(|row| row.is_flaky()).map(|row| row.entry.scenario_id.to_string()).collect(),
            pass_rate_interval: interval(&scores),
            is_uneven: scores.iter().any(|(_, decided)| *decided != scores[0].1),
        })
    }
}

pub(super) fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// A 95% Wilson interval at the effective sample size: between the number of scenarios, where a scenario's attempts
/// always agree, and the number of attempts, where they are unrelated.
fn interval(scores: &[(usize, usize)]) -> Option<[f64; 2]> {
    let rates: Vec<_> = scores.iter().filter_map(|(passed, decided)| share(*passed, *decided)).collect();
    let rate = mean(&rates)?;
    let scenarios = rates.len() as f64;
    let attempts = scores.iter().map(|(_, decided)| decided).sum::<usize>() as f64;
    let variance = rates.iter().map(|own| (own - rate).powi(2)).sum::<f64>() / (scenarios * (scenarios - 1.0));
    let n = if variance > 0.0 { (rate * (1.0 - rate) / variance).clamp(scenarios, attempts) } else { scenarios };
    Some(wilson(rate, n))
}

/// The 95% Wilson interval of a `rate` that was seen in `n` independent trials.
pub fn wilson(rate: f64, n: f64) -> [f64; 2] {
    const Z: f64 = 1.959_964;
    let centre = rate + Z * Z / (2.0 * n);
    let scale = 1.0 + Z * Z / n;
    let reach = Z * (rate * (1.0 - rate) / n + Z * Z / (4.0 * n * n)).sqrt();
    // Rounding error must not put a rate of exactly 0 or 1 outside its own interval.
    [((centre - reach) / scale).clamp(0.0, rate), ((centre + reach) / scale).clamp(rate, 1.0)]
}

/// The two-sided p-value of the exact sign test, which for single attempts is McNemar's.
pub(super) fn sign_test(better: usize, worse: usize) -> f64 {
    let n = (better + worse) as f64;
    // In logarithms, since 2^-n underflows for a large suite.
    let logs = (0..=better.min(worse)).scan(-n * std::f64::consts::LN_2, |log, k| {
        Some(std::mem::replace(log, *log + ((n - k as f64) / (k as f64 + 1.0)).ln()))
    });
    (2.0 * logs.map(f64::exp).sum::<f64>()).min(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sign_test_matches_the_binomial_table() {
        assert!((sign_test(1, 9) - 22.0 / 1024.0).abs() < 1e-12);
        assert_eq!(sign_test(0, 0), 1.0);
        assert!((sign_test(5000, 5200) - 0.0488).abs() < 0.001);
    }

    #[test]
    fn attempts_that_always_agree_do_not_narrow_the_interval() {
        let [low, high] = interval(&[[(1, 1); 5], [(0, 1); 5]].concat()).unwrap();
        assert!((low - 0.2366).abs() < 1e-4 && (high - 0.7634).abs() < 1e-4);
        assert_eq!(interval(&[[(20, 20); 5], [(0, 20); 5]].concat()), Some([low, high]));
    }

    #[test]
    fn a_perfect_rate_is_inside_its_interval() {
        for scenarios in 1..200 {
            assert_eq!(interval(&vec![(3, 3); scenarios]).unwrap()[1], 1.0);
        }
    }
}
