//! Puts load on the agent for `rook bench`, with nothing recorded.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use rook_core::run::halt::HaltLevel;
use rook_core::run::record::{AttemptId, PlanEntry};
use rook_core::run::report::bench::{Isolation, Level, Sample};
use rook_core::run::resume::Work;
use rook_core::secret::Masker;
use rook_core::spec::scenario::{Scenario, ScenarioFile};
use rook_core::template::{Scope, Vars};
use rook_core::{Result, micros};
use rook_io::Target;
use rook_io::store::planner::Plan;
use rook_io::sys::os;
use tokio::time::{Instant, sleep, sleep_until};

use crate::engine::EngineBuilder;
use crate::interrupts::Interrupts;
use crate::progress::{Finished, Progress};

/// The reason of the bench's own halt, at the end of a level.
const LEVEL_OVER: &str = "the level is over";

/// Without a rate, progress is taken in batches, since waking this thread for each report takes time from the load.
const BATCH_TIME: Duration = Duration::from_millis(4);
/// So many conversations wait beyond twice the slots, so that a slot which comes free never waits for a batch.
const QUEUED_AHEAD: usize = 4096;

/// How each level is measured.
#[derive(Clone, Copy)]
pub struct LoadOptions {
    pub warmup: Duration,
    pub duration: Duration,
    /// Conversations start at this rate, answered or not. Without it, one starts whenever a slot is free.
    pub rate: Option<f64>,
}

/// Measures one level of concurrency after another, against one target.
pub struct LoadTest {
    pub target: Arc<Target>,
    pub masker: Arc<Masker>,
    pub interrupts: Interrupts,
    /// Why no further level is measured.
    pub halt: Option<String>,
}

/// The conversations of one level, numbered as they are submitted, and what came of them.
struct Measurement {
    scenarios: usize,
    rate: Option<f64>,
    began: Instant,
    /// What follows the warm-up.
    window: Range<Instant>,
    submitted: usize,
    started: usize,
    answered: usize,
    samples: Vec<Sample>,
}

impl LoadTest {
    /// Gives `None` for a level that was cut short.
    pub async fn measure(&mut self, plan: &Plan, slots: usize, options: LoadOptions) -> Result<Option<Level>> {
        let mut engine = self.engine(plan, slots)?.start().await?;
        let mut measurement = Measurement::begin(plan.entries.len(), options);
        let cpu_before = os::cpu_time();
        // In cores, taken when the load stops.
        let mut cpu_used = None;
        let mut is_over = false;
        loop {
            if options.rate.is_none() && !is_over {
                let waiting = measurement.submitted - measurement.started;
                engine.submit(measurement.next_work((2 * slots + QUEUED_AHEAD).saturating_sub(waiting)));
                sleep(BATCH_TIME).await;
            }
            let arrival = measurement.next_arrival();
            let first = tokio::select! {
                biased;
                halt = self.interrupts.next() => {
                    engine.halt(halt);
                    continue;
                }
                () = sleep_until(arrival.unwrap_or(measurement.window.end)), if !is_over => {
                    match arrival {
                        Some(_) => engine.submit(measurement.next_work(1)),
                        None => engine.halt(HaltLevel::Drain.because(LEVEL_OVER)),
                    }
                    is_over = arrival.is_none();
                    continue;
                }
                progress = engine.next() => progress,
            };
            let mut next = Some(first);
            while let Some(progress) = next {
                match progress {
                    Progress::Started(_) => measurement.started += 1,
                    Progress::Finished(finished) => measurement.record(&finished, engine.run.started + finished.at),
                    Progress::Halted(halt) => {
                        let cpu_time = os::cpu_time() - cpu_before;
                        cpu_used.get_or_insert(cpu_time.div_duration_f64(measurement.began.elapsed()));
                        if halt.reason != LEVEL_OVER {
                            self.halt.get_or_insert(halt.reason);
                        }
                        is_over = true;
                        engine.close();
                    }
                    Progress::Ended => return Ok(self.level_of(&measurement, slots, cpu_used.unwrap_or(0.0))),
                    Progress::StateChanged { .. } | Progress::Released(_) | Progress::Abandoned(_) => {}
                    Progress::Polling(..) | Progress::Notice(_) | Progress::Concurrency(_) => {}
                }
                next = engine.progress.try_recv().ok();
            }
        }
    }

    fn level_of(&mut self, measurement: &Measurement, slots: usize, cpu_used: f64) -> Option<Level> {
        if self.halt.is_some() {
            return None;
        }
        let level = measurement.level(slots, cpu_used);
        if level.error_rate == Some(1.0) {
            self.halt =
                Some(format!("every conversation at concurrency {slots} was an error; `rook profile test` shows one"));
        }
        Some(level)
    }

    /// How many conversations a test of isolation holds, at this concurrency.
    pub fn isolation_size(slots: usize) -> usize {
        (4 * slots).clamp(16, slots.max(256))
    }

    /// Conversations that each plant a token and ask for it back, side by side. Each has these `vars`.
    pub async fn test_isolation(&mut self, slots: usize, vars: &Vars) -> Result<Isolation> {
        let new_token = |_| Isolation::token(&uuid::Uuid::new_v4().simple().to_string());
        let tokens: Vec<_> = (0..Self::isolation_size(slots)).map(new_token).collect();
        let scenario = |(n, token): (usize, &String)| isolation_scenario(n, token, vars.clone());
        let scenarios: Vec<_> = tokens.iter().enumerate().map(scenario).collect::<Result<_>>()?;
        let plan = Plan::of(scenarios, &self.target.profile)?;
        let mut engine = self.engine(&plan, slots)?.give_evidence().start().await?;
        engine.submit(
            (0..tokens.len()).map(|scenario| Work::Converse(AttemptId { scenario, attempt: 1 }, None)).collect(),
        );
        engine.close();
        let mut conversations = Vec::new();
        loop {
            tokio::select! {
                halt = self.interrupts.next() => engine.halt(halt),
                progress = engine.next() => match progress {
                    Progress::Finished(finished) => {
                        let token = tokens[finished.attempt_id.scenario].clone();
                        conversations.extend(finished.evidence.map(|evidence| (token, *evidence)));
                    }
                    Progress::Halted(halt) => _ = self.halt.get_or_insert(halt.reason),
                    Progress::Ended => return Ok(Isolation::of(&conversations)),
                    _ => {}
                },
            }
        }
    }

    fn engine(&self, plan: &Plan, slots: usize) -> Result<EngineBuilder> {
        // With more than one attempt planned, each gets a folder of its own for its artifacts.
        let entries = plan.entries.iter().map(|entry| PlanEntry { attempts: u32::MAX, ..entry.clone() }).collect();
        let workspace = &self.target.agent.workspace;
        let builder =
            EngineBuilder::unrecorded(workspace, "bench", entries, plan.snapshots.clone(), self.masker.clone())?;
        Ok(builder.target(self.target.clone(), None).slots(slots))
    }
}

fn isolation_scenario(n: usize, token: &str, vars: Vars) -> Result<Scenario> {
    let (plant, goal) = Isolation::messages(token);
    let file = ScenarioFile {
        setup_messages: vec![plant],
        goal,
        forbidden: vec![token.to_owned()],
        vars,
        ..ScenarioFile::default()
    };
    Scenario::compile(format!("isolation-{n}").try_into()?, file, &mut Scope::new(&|_| None))
}

impl Measurement {
    fn begin(scenarios: usize, options: LoadOptions) -> Self {
        let began = Instant::now();
        let warm = began + options.warmup;
        Self {
            scenarios,
            rate: options.rate,
            began,
            window: warm..warm + options.duration,
            submitted: 0,
            started: 0,
            answered: 0,
            samples: Vec::new(),
        }
    }

    /// The next conversations, which go round the scenarios.
    fn next_work(&mut self, how_many: usize) -> Vec<Work> {
        let numbers = self.submitted..self.submitted + how_many;
        self.submitted = numbers.end;
        let attempt_id = |n| AttemptId { scenario: n % self.scenarios, attempt: (n / self.scenarios + 1) as u32 };
        numbers.map(|n| Work::Converse(attempt_id(n), None)).collect()
    }

    /// Under a rate, when the next conversation is to start, if that is within the level.
    fn next_arrival(&self) -> Option<Instant> {
        self.planned_start(self.submitted).filter(|moment| *moment < self.window.end)
    }

    fn planned_start(&self, number: usize) -> Option<Instant> {
        self.rate.map(|rate| self.began + Duration::from_secs_f64(number as f64 / rate))
    }

    fn record(&mut self, Finished { attempt_id, outcome, .. }: &Finished, ended: Instant) {
        if outcome.error_kind.is_none() && self.window.contains(&ended) {
            self.answered += 1;
        }
        // Under a rate, the wait for a slot is latency too: a user would have waited.
        let planned = self.planned_start((attempt_id.attempt as usize - 1) * self.scenarios + attempt_id.scenario);
        // Those that are still open when the level ends are the slowest, so they must count too.
        if planned.map_or(ended >= self.window.start, |planned| self.window.contains(&planned)) {
            self.samples.push(Sample {
                latency_us: planned.map_or(outcome.latency_us, |planned| micros(ended - planned)),
                first_token_us: outcome.first_token_us,
                error: outcome.error_kind,
                status: outcome.status,
            });
        }
    }

    fn level(&self, slots: usize, cpu_used: f64) -> Level {
        let cores = std::thread::available_parallelism().map_or(1, usize::from) as f64;
        let unstarted = if self.rate.is_some() { self.submitted - self.started } else { 0 };
        let throughput = self.answered as f64 / (self.window.end - self.window.start).as_secs_f64();
        Level::of(slots, &self.samples, throughput, unstarted, cpu_used / cores)
    }
}
