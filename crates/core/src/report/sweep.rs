//! What the levels of `rook bench` mean: the knee, and each reason to doubt a figure.

use super::bench::Level;
use super::percent;
use crate::text::count;

/// Above this share of all cores, rook is measuring itself.
const OWN_CPU_LIMIT: f64 = 0.7;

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
}

impl Sweep {
    /// The lowest level within 10% of the best throughput.
    pub fn knee(&self) -> Option<&Level> {
        let best = self.levels.iter().map(|level| level.throughput_per_s).fold(0.0, f64::max);
        self.levels.iter().find(|level| best > 0.0 && level.throughput_per_s >= 0.9 * best)
    }

    /// One level alone says nothing of a knee.
    pub fn conclusion(&self) -> Option<String> {
        let highest = self.levels.last()?.concurrency;
        match self.knee().map(|level| level.concurrency) {
            None => Some("No conversation was answered, so there is no knee.".into()),
            Some(_) if self.levels.len() == 1 => None,
            Some(knee) if knee == highest => Some(format!(
                "Throughput still rises at the highest level: use --concurrency {knee}, or measure higher."
            )),
            Some(knee) => {
                Some(format!("The knee is at {knee}: use --concurrency {knee}. More adds waiting, not throughput."))
            }
        }
    }

    pub fn slowdown_at_knee(&self) -> Option<String> {
        let times = self.knee()?.latency_ms?.p50 / self.levels.first()?.latency_ms?.p50;
        (times >= 1.5).then(|| {
            format!("There a conversation already takes {times:.1} times as long as at the lowest level; a level between may do as well.")
        })
    }

    pub fn cautions(&self) -> Vec<String> {
        let halt = self.halt.iter().map(|why| format!("the bench stopped early: {why}"));
        self.levels.iter().flat_map(|level| self.cautions_about(level)).flatten().chain(halt).collect()
    }

    fn cautions_about(&self, level: &Level) -> [Option<String>; 6] {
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
            (level.own_cpu > OWN_CPU_LIMIT).then(|| {
                let share = percent(Some(level.own_cpu));
                format!("rook itself used {share} of this machine's CPU {at}, so it may be the limit, not the agent")
            }),
            (level.unstarted > 0).then(|| {
                let arrivals = count(level.unstarted, "arrival");
                format!("{arrivals} never got a slot {at}: the agent does not keep up with --rate")
            }),
        ]
    }
}
