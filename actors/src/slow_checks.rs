//! Runs the checks that can take long away from the engine's threads, and gives up on one at its limit.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rook_core::grade::check::GradingInput;
use rook_core::limits::Limits;
use rook_core::observe::evidence::failure::Failure;
use rook_core::run::machine::grading::Examined;
use rook_core::spec::scenario::Scenario;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::handler::crash;

/// With more than this many bytes of replies, every check counts as slow.
const LONG_EVIDENCE: usize = 256 << 10;

/// As many checks run at once as there are cores, so that a check's time is its own.
pub(crate) struct SlowChecks {
    cores: Semaphore,
    limit: Duration,
}

impl SlowChecks {
    pub(crate) fn new(limits: &Limits) -> Self {
        let cores = Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from));
        Self { cores, limit: Duration::try_from_secs_f64(limits.check_seconds).unwrap_or_default() }
    }

    /// Fails only if the run is cancelled.
    pub(crate) async fn examine(
        &self,
        scenario: &Arc<Scenario>,
        input: &Arc<GradingInput>,
        cancel: &CancellationToken,
    ) -> Result<Vec<Examined>, Failure> {
        let mut examined = Vec::new();
        if input.evidence.error.is_some() {
            return Ok(examined);
        }
        let is_long = input.evidence.replies().map(str::len).sum::<usize>() > LONG_EVIDENCE;
        let criteria = scenario.criteria.iter().enumerate();
        for (n, criterion) in criteria.filter(|(_, criterion)| is_long || criterion.may_take_long) {
            let stop = Arc::new(AtomicBool::new(false));
            let scenario = scenario.clone();
            let input = input.clone();
            let its_stop = stop.clone();
            let check = move || Examined::of(&scenario.criteria[n], &input, &its_stop);
            let running = async {
                let _core = self.cores.acquire().await;
                timeout(self.limit, tokio::task::spawn_blocking(check)).await
            };
            let ended = cancel.run_until_cancelled(running).await;
            stop.store(true, Ordering::Relaxed);
            examined.push(match ended.ok_or_else(Failure::cancelled)? {
                Ok(done) => done.map_err(crash)?,
                Err(_) => Examined::out_of_time(criterion, self.limit),
            });
        }
        Ok(examined)
    }
}
