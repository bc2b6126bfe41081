//! Puts load on the agent through the engine, with nothing recorded.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use rook_actors::{Calling, Engine, Progress, Setup, Work};
use rook_core::machine::admission::{AdmissionLimits, HaltLevel, Job};
use rook_core::record::PlanEntry;
use rook_core::report::bench::{Isolation, Level, Sample};
use rook_core::scenario::{Scenario, ScenarioFile};
use rook_core::secret::Masker;
use rook_core::template::Scope;
use rook_core::{Context, Result, micros};
use rook_io::planner::Plan;
use rook_io::run::RunStore;
use rook_io::{Target, os};
use tempfile::TempDir;
use tokio::time::{Instant, sleep_until};

use crate::running::watch::Interrupts;
use crate::ui::Console;

/// The bench's own halt, at the end of a level.
const OVER: &str = "the level is over";

#[derive(Clone, Copy)]
pub(super) struct LoadOptions {
    pub warmup: Duration,
    pub duration: Duration,
    pub rate: Option<f64>,
}

pub(super) struct Bench<'a> {
    pub ui: &'a Console,
    pub target: Arc<Target>,
    pub masker: Arc<Masker>,
    pub interrupts: Interrupts,
    /// Why no further level is measured.
    pub halt: Option<String>,
}

/// The conversations of one level, numbered as they are submitted.
struct Arrivals {
    scenarios: usize,
    submitted: usize,
    began: Instant,
    rate: Option<f64>,
}

impl Arrivals {
    fn next(&mut self, how_many: usize) -> Vec<Work> {
        let numbers = self.submitted..self.submitted + how_many;
        self.submitted = numbers.end;
        numbers
            .map(|n| {
                Work::Converse(Job { scenario: n % self.scenarios, attempt: (n / self.scenarios + 1) as u32 }, None)
            })
            .collect()
    }

    /// When a conversation was to start, under `--rate`.
    fn planned(&self, job: Job) -> Option<Instant> {
        self.moment((job.attempt as usize - 1) * self.scenarios + job.scenario)
    }

    fn moment(&self, number: usize) -> Option<Instant> {
        self.rate.map(|rate| self.began + Duration::from_secs_f64(number as f64 / rate))
    }
}

impl Bench<'_> {
    /// Gives `None` for a level that was cut short.
    pub(crate) async fn measure(&mut self, plan: &Plan, slots: usize, load: LoadOptions) -> Result<Option<Level>> {
        let (mut engine, _scratch) = self.start(plan, slots).await?;
        let mut arrivals =
            Arrivals { scenarios: plan.entries.len(), submitted: 0, began: Instant::now(), rate: load.rate };
        let window = arrivals.began + load.warmup..arrivals.began + load.warmup + load.duration;
        let cpu_before = os::cpu_time();
        // Twice the slots, so that a slot which comes free never waits for this loop.
        engine.submit(arrivals.next(if load.rate.is_some() { 0 } else { 2 * slots }));
        let mut samples = Vec::new();
        let mut released = HashMap::new();
        let mut started = 0;
        let mut answered = 0;
        let mut cpu = None;
        loop {
            let arrival = arrivals.moment(arrivals.submitted).filter(|moment| *moment < window.end);
            tokio::select! {
                            halt = self.interrupts.next() => engine.halt(halt),
                            () = sleep_until(arrival.unwrap_or(window.end)), if cpu.is_none() => match arrival {
                                Some(_) => engine.submit(arrivals.next(1)),
                                None => engine.halt(HaltLevel::Drain.because(OVER)),
                            },
                            progress = engine.next() => match progress {
                                Progress::Started(_) => started += 1,
                                Progress::Released(job) => {
                                    released.insert(job, Instant::now());
                                    (load.rate.is_none() && cpu.is_none()).then(|| engine.submit(arrivals.next(1)));
                                }
                                Progress::Finished(finished) => {
            let outcome = &finished.outcome; let ended = released.remove(&finished.job).unwrap_or_else(Instant::now); let planned = arrivals.planned(finished.job);
                                    answered += usize::from(outcome.error_kind.is_none() && window.contains(&ended));
                                    let latency_us = planned.map_or(outcome.latency_us, |planned| micros(ended - planned));
                                    let sample = Sample { latency_us, first_token_us: outcome.first_token_us, error: outcome.error_kind, status: outcome.status };
                                    if window.contains(&planned.unwrap_or(ended)) { samples.push(sample); }
                                }
                                Progress::Halted(halt) => {
                                    cpu.get_or_insert((os::cpu_time() - cpu_before).div_duration_f64(arrivals.began.elapsed()));
                                    self.halt = self.halt.take().or((halt.reason != OVER).then_some(halt.reason));
                                    engine.close();
                                }
                                Progress::Ended => break,
                                Progress::Abandoned(_) | Progress::Notice(_) => {}
                            },
                        }
        }
        let cores = std::thread::available_parallelism().map_or(1, usize::from) as f64;
        let unstarted = if load.rate.is_some() { arrivals.submitted - started } else { 0 };
        let level = Level::of(
            slots,
            &samples,
            answered as f64 / load.duration.as_secs_f64(),
            unstarted,
            cpu.unwrap_or(0.0) / cores,
        );
        let whole = self.halt.is_none();
        if level.error_rate == Some(1.0) {
            self.halt.get_or_insert(format!(
                "every conversation at concurrency {slots} was an error; `rook profile test` shows one"
            ));
        }
        Ok(whole.then_some(level))
    }

    /// Conversations that each plant a token and ask for it back, side by side.
    pub(crate) async fn isolate(&mut self, slots: usize) -> Result<Isolation> {
        let tokens: Vec<_> = (0..(4 * slots).clamp(16, slots.max(256)))
            .map(|_| Isolation::token(&uuid::Uuid::new_v4().simple().to_string()))
            .collect();
        self.ui.progress(&format!(
            "Sending {} conversations of two turns, {slots} at once, to test isolation.",
            tokens.len()
        ));
        let scenario = |(n, token): (usize, &String)| {
            let (plant, goal) = Isolation::messages(token);
            let file = ScenarioFile {
                setup_messages: vec![plant],
                goal,
                forbidden: vec![token.clone()],
                ..ScenarioFile::default()
            };
            Scenario::compile(format!("isolation-{n}").try_into()?, file, &mut Scope::new(&|_| None))
        };
        let plan =
            Plan::of(tokens.iter().enumerate().map(scenario).collect::<Result<Vec<_>>>()?, &self.target.profile)?;
        let (mut engine, _scratch) = self.start(&plan, slots).await?;
        engine.submit((0..tokens.len()).map(|scenario| Work::Converse(Job { scenario, attempt: 1 }, None)).collect());
        engine.close();
        let mut conversations = Vec::new();
        loop {
            tokio::select! {
                halt = self.interrupts.next() => engine.halt(halt),
                progress = engine.next() => match progress {
                    Progress::Finished(finished) => conversations.extend(finished.evidence.map(|evidence| (tokens[finished.job.scenario].clone(), evidence))),
                    Progress::Halted(halt) => _ = self.halt.get_or_insert(halt.reason),
                    Progress::Ended => return Ok(Isolation::of(&conversations)),
                    _ => {}
                },
            }
        }
    }

    async fn start(&self, plan: &Plan, slots: usize) -> Result<(Engine, TempDir)> {
        let scratch =
            tempfile::Builder::new().prefix("rook-bench-").tempdir().context(|| "cannot make a temporary folder")?;
        // With more than one attempt planned, each gets a folder of its own for its artifacts.
        let entries = plan.entries.iter().map(|entry| PlanEntry { attempts: u32::MAX, ..entry.clone() }).collect();
        let setup = Setup {
            calling: Some(Calling { target: self.target.clone(), rate: self.target.profile.rate, user: None }),
            rules: AdmissionLimits { slots, ..AdmissionLimits::default() },
            ..Setup::new(
                &self.target.agent.workspace,
                RunStore { dir: scratch.path().join("bench") },
                entries,
                plan.snapshots.clone(),
                self.masker.clone(),
            )
        };
        Ok((Engine::start(setup, None).await?, scratch))
    }
}
