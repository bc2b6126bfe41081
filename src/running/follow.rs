//! Follows the engine to its end, showing progress and failures.

use std::collections::HashSet;
use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use rook_actors::{Engine, Finished, Interrupts, Progress};
use rook_core::grade::verdict::Status;
use rook_core::run::halt::Halt;
use rook_core::run::machine::auto_concurrency::FoundConcurrency;
use rook_core::run::record::{AttemptId, PlanEntry};
use rook_core::run::resume::Work;
use rook_io::store::run::RunStore;
use tokio::time::Instant;

use crate::ui::{Console, results};

/// In a longer run, a line for every Pass would bury the failures.
const PASSES_LISTED: usize = 100;
/// A long run's progress is taken in batches, since waking this thread for each report takes time from the run.
const BATCH_TIME: Duration = Duration::from_millis(10);
/// How often `rook ui` is told what the slots are doing.
const SLOTS_PERIOD: Duration = Duration::from_millis(500);

struct LiveCounts<'a> {
    ui: &'a Console,
    entries: &'a [PlanEntry],
    total: usize,
    running: usize,
    /// Conversations that have ended and have no verdict yet.
    grading: usize,
    passed: usize,
    failed: usize,
    unverified: usize,
    started: Instant,
}

/// What the engine told of the run as a whole.
#[derive(Default)]
pub(crate) struct Ending {
    /// The first, if there were several.
    pub halt: Option<Halt>,
    pub concurrency: Option<FoundConcurrency>,
    /// For each scenario of the plan, how long the agent took over its longest attempt.
    pub milliseconds: Vec<Option<u32>>,
}

/// Gives the engine all its work, and follows it to the end.
pub(crate) async fn run_to_end(
    ui: &Console,
    run: &RunStore,
    mut engine: Engine,
    work: Vec<Work>,
    interrupts: &mut Interrupts,
) -> Ending {
    let total = work.len();
    let entries = &engine.entries();
    engine.submit(work);
    engine.close();
    let mut counts = LiveCounts {
        ui,
        entries,
        total,
        running: 0,
        grading: 0,
        passed: 0,
        failed: 0,
        unverified: 0,
        started: Instant::now(),
    };
    let bar = std::io::stderr().is_terminal().then(|| bar(total));
    ui.show_bar(bar.clone());
    let period = if bar.is_some() { Duration::from_millis(100) } else { Duration::from_secs(10) };
    let mut ending = Ending { milliseconds: vec![None; entries.len()], ..Ending::default() };
    let mut noticed = HashSet::new();
    let mut ticks = tokio::time::interval_at(Instant::now() + period, period);
    let mut slot_ticks = tokio::time::interval_at(Instant::now() + SLOTS_PERIOD, SLOTS_PERIOD);
    loop {
        // Made anew only after it fires, since a run reports thousands of times a second.
        let mut interrupt = std::pin::pin!(interrupts.next());
        let halt = loop {
            if total > PASSES_LISTED && engine.is_quiet() {
                tokio::time::sleep(BATCH_TIME).await;
            }
            tokio::select! {
                halt = &mut interrupt => break halt,
                _ = slot_ticks.tick() => run.publish_slots(&engine.busy_slots()),
                _ = ticks.tick() => match &bar {
                    Some(bar) => {
                        bar.set_message(counts.summary());
                        bar.set_position(counts.done() as u64);
                    }
                    None => ui.progress(&format!("{}/{total}  {}", counts.done(), counts.summary())),
                },
                progress = engine.next() => match progress {
                    Progress::Ended => {
                        ui.show_bar(None);
                        run.withdraw_slots();
                        return ending;
                    }
                    Progress::Halted(halt) => {
                        ui.progress(&format!("halting: {}", rook_core::text::one_line(halt.reason.lines().next().unwrap_or_default())));
                        ending.halt.get_or_insert(halt);
                    }
                    Progress::Concurrency(found) => ending.concurrency = Some(found),
                    Progress::Notice(notice) if noticed.insert(notice.clone()) => ui.progress(&notice),
                    other => {
                        if let Progress::Finished(finished) = &other {
                            ending.note_length(finished);
                        }
                        counts.take(other);
                    }
                },
            }
        };
        engine.halt(halt);
    }
}

impl Ending {
    fn note_length(&mut self, Finished { attempt_id, outcome, .. }: &Finished) {
        let longest = &mut self.milliseconds[attempt_id.scenario];
        *longest = u32::try_from(outcome.latency_us / 1000).ok().filter(|_| outcome.error_kind.is_none()).max(*longest);
    }
}

fn bar(total: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:24.cyan} {pos}/{len}  {wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(total as u64).with_style(style.progress_chars("━╸─"))
}

impl LiveCounts<'_> {
    fn take(&mut self, progress: Progress) {
        match progress {
            Progress::Started(attempt_id) => {
                self.running += 1;
                self.ui.event(|| format!("started {}", self.label(attempt_id)));
            }
            Progress::StateChanged { attempt_id, state, .. } => {
                self.ui.event(|| format!("{}: {state}", self.label(attempt_id)))
            }
            Progress::Released(_) => {
                self.running = self.running.saturating_sub(1);
                self.grading += 1;
            }
            Progress::Abandoned(attempt_id) => {
                self.grading = self.grading.saturating_sub(1);
                self.ui.event(|| format!("stopped short of a verdict: {}", self.label(attempt_id)))
            }
            Progress::Finished(finished) => self.finish(&finished),
            Progress::Halted(_)
            | Progress::Polling(..)
            | Progress::Notice(_)
            | Progress::Concurrency(_)
            | Progress::Ended => {}
        }
    }

    fn finish(&mut self, Finished { attempt_id, verdict, .. }: &Finished) {
        self.grading = self.grading.saturating_sub(1);
        *match verdict.status {
            Status::Pass => &mut self.passed,
            Status::Fail => &mut self.failed,
            Status::UnableToVerify => &mut self.unverified,
        } += 1;
        self.ui
            .event(|| format!("finished {}: {} in {} ms", self.label(*attempt_id), verdict.status, verdict.latency_ms));
        if verdict.status != Status::Pass || self.total <= PASSES_LISTED {
            results::attempt(
                self.ui,
                &format!("{}  {}", self.label(*attempt_id), self.entries[attempt_id.scenario].title),
                verdict,
            );
        }
    }

    fn label(&self, attempt_id: AttemptId) -> String {
        let entry = &self.entries[attempt_id.scenario];
        if entry.attempts > 1 {
            format!("{} #{}", entry.scenario_id, attempt_id.attempt)
        } else {
            entry.scenario_id.to_string()
        }
    }

    fn done(&self) -> usize {
        self.passed + self.failed + self.unverified
    }

    fn summary(&self) -> String {
        let Self { running, passed, failed, unverified, .. } = self;
        let rate = self.done() as f64 / self.started.elapsed().as_secs_f64();
        let left = if rate > 0.0 {
            format!(", {:.0} s left", self.total.saturating_sub(self.done()) as f64 / rate)
        } else {
            String::new()
        };
        let grading = if self.grading > 0 { format!(", {} to grade", self.grading) } else { String::new() };
        format!(
            "{running} running{grading}, {passed} passed, {failed} failed, {unverified} unverified, {rate:.1}/s{left}"
        )
    }
}
