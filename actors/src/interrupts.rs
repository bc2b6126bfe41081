//! Turns signals and `--deadline` into halts.

use std::time::Duration;

use rook_core::run::halt::{Halt, HaltLevel};
use rook_core::{Context, Result};
use rook_io::sys::os::Signals;
use tokio::time::Instant;

/// What can stop a run from outside. It is made before the run's folder, so that no signal finds one half made.
pub struct Interrupts {
    signals: Signals,
    deadline: Option<(Instant, Duration)>,
    /// The exit status that the first signal calls for.
    pub status: Option<u8>,
}

impl Interrupts {
    pub fn new(deadline: Option<Duration>) -> Result<Self> {
        let signals = Signals::listen().context(|| "cannot listen for signals")?;
        Ok(Self { signals, deadline: deadline.map(|span| (Instant::now() + span, span)), status: None })
    }

    pub async fn next(&mut self) -> Halt {
        let (moment, span) = self.deadline.unwrap_or((Instant::now(), Duration::ZERO));
        tokio::select! {
            (name, status) = self.signals.next() => {
                let level = if self.status.is_some() { HaltLevel::Kill } else { HaltLevel::Cancel };
                self.status.get_or_insert(status);
                level.because(format!("interrupted by {name}"))
            }
            () = tokio::time::sleep_until(moment), if self.deadline.is_some() => {
                self.deadline = None;
                HaltLevel::Cancel.because(format!("the deadline of {} s passed (--deadline)", span.as_millis() as f64 / 1000.0))
            }
        }
    }
}
