//! What the levels of `rook bench` mean: the knee, and each reason to doubt a figure.

use super::bench::Level;
use super::{GateResult, percent, wilson};
use crate::observe::evidence::failure::FailureKind;
use crate::text::count;

/// Above this share of all cores, rook is measuring itself.
const OWN_CPU_LIMIT: f64 = 0.7;
/// The share of errors that a level may have and still be advised, unless a gate says otherwise.
const USUAL_ERROR_RATE: f64 = 0.01;
/// A smaller fall in the pass rate is no reason to pass a level over, however sure it is.
const NOTABLE_FALL: f64 = 0.02;

/// What every level must meet for the bench to exit 0.
#[derive(Debug, Clone, Copy, Default)]
pub struct LoadGate {
    pub max_p95_ms: Option<f64>,
    pub max_error_rate: Option<f64>,
}

/// All the levels of one bench.
pub struct Sweep {
    /// From the lowest concurrency up.
    pub levels: Vec<Level>,
    /// How many scenarios each level goes round.
    pub scenarios: usize,
    pub duration_s: f64,
    pub rate: Option<f64>,
    /// Why it stopped early.
    pub halt: Option<String>,
    pub gate: LoadGate,
}

impl Sweep {
    /// Of the levels that hold up, the lowest within 10% of their best throughput.
    pub fn knee(&self) -> Option<&Level> {
        let sound: Vec<_> = self.levels.iter().filter(|level| self.fault(level).is_none()).collect();
        let best = sound.iter().map(|level| level.throughput_per_s).fold(0.0, f64::max);
        sound.into_iter().find(|level| best > 0.0 && level.throughput_per_s >= 0.9 * best)
    }

    /// Why a level cannot be advised, whatever its throughput.
    pub fn fault(&self, level: &Level) -> Option<String> {
        let max_error_rate = self.gate.max_error_rate.unwrap_or(USUAL_ERROR_RATE);
        if level.error_rate.is_some_and(|rate| rate > max_error_rate) {
            return Some(format!("{} of conversations ended in an error", percent(level.error_rate)));
        }
        let interval = |level: &Level| Some(wilson(level.pass_rate?, (level.conversations - level.undecided) as f64));
        let is_surely_better = |lower: &&Level| {
            let ends = interval(lower).zip(interval(level));
            let fall = lower.pass_rate.zip(level.pass_rate).map_or(0.0, |(before, now)| before - now);
            fall > NOTABLE_FALL && ends.is_some_and(|([least, _], [_, most])| most < least)
        };
        let mut lower = self.levels.iter().filter(|other| other.concurrency < level.concurrency);
        if let Some(better) = lower.find(is_surely_better) {
            return Some(format!(
                "the pass rate fell from {} to {}",
                percent(better.pass_rate),
                percent(level.pass_rate)
            ));
        }
        self.too_slow(level)
    }

    /// An error has no latency, so more than 5% of them could hide the slowest. A gate on errors excuses all but timeouts.
    fn left_out_of_p95(&self, level: &Level) -> Option<String> {
        self.gate.max_p95_ms?;
        let counts = |kind: &str| self.gate.max_error_rate.is_none() || kind == FailureKind::Timeout.name();
        let left_out: usize = level.errors.iter().filter(|(kind, _)| counts(kind)).map(|(_, n)| n).sum();
        (20 * left_out > level.conversations).then(|| {
            format!("p95 leaves out the {left_out} of {} conversations that got no answer", level.conversations)
        })
    }

    /// Such arrivals have neither a latency nor a result, so the level's figures flatter the agent.
    fn never_started(level: &Level) -> Option<String> {
        (level.unstarted > 0).then(|| format!("{} never got a slot", count(level.unstarted, "arrival")))
    }

    fn too_slow(&self, level: &Level) -> Option<String> {
        let p95 = level.latency_ms?.p95;
        let most = self.gate.max_p95_ms.filter(|most| p95 > *most)?;
        Some(format!("p95 was {p95:.1} ms, above --max-p95-ms {most}"))
    }

    /// Why each level that does not hold up was not taken for the knee.
    pub fn passed_over(&self) -> Vec<String> {
        let why = |level: &Level| {
            Some(format!("Concurrency {} does not hold up: {}.", level.concurrency, self.fault(level)?))
        };
        self.levels.iter().filter_map(why).collect()
    }

    /// One level alone says nothing of a knee.
    pub fn conclusion(&self) -> Option<String> {
        let highest = self.levels.last()?.concurrency;
        let Some(knee) = self.knee() else {
            let was_answered = self.levels.iter().any(|level| level.throughput_per_s > 0.0);
            let why = if was_answered { "No level holds up" } else { "No conversation was answered" };
            return Some(format!("{why}, so there is no knee."));
        };
        let at = knee.concurrency;
        let next = self.levels.iter().find(|level| level.concurrency > at);
        let why = match next.and_then(|next| Some((next.concurrency, self.fault(next)?))) {
            _ if self.levels.len() == 1 => return None,
            _ if at == highest => {
                return Some(format!(
                    "Throughput still rises at the highest level: use --concurrency {at}, or measure higher."
                ));
            }
            Some((next, fault)) => format!("At {next}, {fault}."),
            None => "More adds waiting, not throughput.".into(),
        };
        Some(format!("The knee is at {at}: use --concurrency {at}. {why}"))
    }

    /// `None` where no gate is set.
    pub fn gate_result(&self) -> Option<GateResult> {
        self.gate.max_p95_ms.or(self.gate.max_error_rate)?;
        let mut fell_short = Vec::new();
        let mut cannot_tell = Vec::from_iter(self.halt.as_ref().map(|why| format!("the bench stopped early: {why}")));
        cannot_tell.extend(self.levels.is_empty().then(|| "no level was measured".to_owned()));
        for level in &self.levels {
            let at = |what: String| format!("at concurrency {}, {what}", level.concurrency);
            let most = self.gate.max_error_rate.filter(|most| level.error_rate.is_some_and(|rate| rate > *most));
            let errors =
                most.map(|most| format!("errors were {}, above --max-error-rate {most}", percent(level.error_rate)));
            fell_short.extend(errors.into_iter().chain(self.too_slow(level)).map(at));
            cannot_tell.extend(level.latency_ms.is_none().then(|| at("no conversation was answered".into())));
            let failing = level.pass_rate.filter(|rate| *rate < 1.0);
            cannot_tell.extend(failing.map(|rate| at(format!("only {} passed their checks", percent(Some(rate))))));
            cannot_tell.extend(Self::never_started(level).into_iter().chain(self.left_out_of_p95(level)).map(at));
        }
        Some(GateResult::of(fell_short, cannot_tell))
    }

    pub fn slowdown_at_knee(&self) -> Option<String> {
        let knee = self.knee()?;
        let times = knee.latency_ms?.p50 / self.levels.first()?.latency_ms?.p50;
        (times >= 1.5).then(|| {
            format!(
                "At concurrency {}, a conversation already takes {times:.1} times as long as at {}; a level between may do as well.",
                knee.concurrency, self.levels[0].concurrency
            )
        })
    }

    pub fn cautions(&self) -> Vec<String> {
        let halt = self.halt.iter().map(|why| format!("the bench stopped early: {why}"));
        self.levels.iter().flat_map(|level| self.cautions_about(level)).flatten().chain(halt).collect()
    }

    fn cautions_about(&self, level: &Level) -> [Option<String>; 7] {
        let Self { scenarios, duration_s, .. } = self;
        let at = format!("at concurrency {}", level.concurrency);
        let median_s = level.latency_ms.map(|latency| latency.p50 / 1000.0);
        [
            (level.conversations == 0)
                .then(|| format!("no conversation ended {at} within the {duration_s:.1} s measured; raise --duration")),
            (self.levels.len() > 1 && (1..*scenarios).contains(&level.conversations)).then(|| {
                format!(
                    "only {} of {scenarios} scenarios were measured {at}, so levels may differ by their scenarios; \
                     raise --duration, or select fewer",
                    level.conversations
                )
            }),
            median_s.filter(|median| median * 5.0 > *duration_s).map(|median| {
                format!("a conversation takes {median:.1} s {at}, so the figures are rough; raise --duration")
            }),
            self.rate.filter(|rate| level.unstarted == 0 && level.throughput_per_s < 0.9 * rate).map(|rate| {
                format!(
                    "{:.1} conversations a second were answered {at}, short of --rate {rate}",
                    level.throughput_per_s
                )
            }),
            level.pass_rate.filter(|rate| *rate < 0.5).map(|rate| {
                format!(
                    "only {} of conversations passed their checks {at}, so these may be the figures of a broken agent",
                    percent(Some(rate))
                )
            }),
            (level.own_cpu > OWN_CPU_LIMIT).then(|| {
                let share = percent(Some(level.own_cpu));
                format!("rook itself used {share} of this machine's CPU {at}, so it may be the limit, not the agent")
            }),
            Self::never_started(level).map(|what| format!("{what} {at}: the agent does not keep up with --rate")),
        ]
    }
}
