//! The traces that attempts are waiting for, by their ids.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use rook_core::observe::trace::{ReadSpan, Trace};
use rook_core::text::{clip, one_line};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::lock;

/// What all open traces together may hold.
const MOST_BYTES: usize = 512 << 20;

/// Spans of any other trace are dropped.
#[derive(Default)]
pub(super) struct Inbox {
    open: Mutex<HashMap<u128, Arc<OpenTrace>>>,
    bytes: AtomicUsize,
    pub(super) has_had_strays: AtomicBool,
    /// The first tool whose span came in no open trace.
    pub(super) stray_tool: OnceLock<String>,
}

/// A trace that can still be added to.
pub(super) struct OpenTrace {
    pub(super) arrived: Mutex<Arrived>,
    pub(super) changed: Notify,
}

/// Its spans so far, and when the last came.
pub(super) struct Arrived {
    pub(super) trace: Trace,
    pub(super) last_at: Instant,
}

impl Inbox {
    pub(super) fn open(&self, id: u128, trace: Trace) -> Arc<OpenTrace> {
        let open = Arc::new(OpenTrace {
            arrived: Mutex::new(Arrived { trace, last_at: Instant::now() }),
            changed: Notify::new(),
        });
        lock(&self.open).insert(id, open.clone());
        open
    }

    pub(super) fn close(&self, id: u128) -> Option<Trace> {
        let open = lock(&self.open).remove(&id)?;
        let trace = std::mem::take(&mut lock(&open.arrived).trace);
        self.bytes.fetch_sub(trace.bytes(), Relaxed);
        Some(trace)
    }

    /// A span of another trace is read only until one has been a tool's.
    pub(super) fn add(&self, id: u128, read: impl FnOnce() -> ReadSpan) {
        if !lock(&self.open).contains_key(&id) {
            if self.stray_tool.get().is_none()
                && let Some(tool) = read().tool()
            {
                self.stray_tool.get_or_init(|| clip(&one_line(tool), 80));
            }
            return self.has_had_strays.store(true, Relaxed);
        }
        let span = read();
        self.change(id, |trace| {
            if self.bytes.load(Relaxed) + span.weight() > MOST_BYTES {
                return trace.lose("the open traces together have more than the 512 MiB that rook keeps");
            }
            let before = trace.bytes();
            trace.add(span);
            self.bytes.fetch_add(trace.bytes() - before, Relaxed);
        });
    }

    /// A missing leaf leaves no other sign. So a batch that cannot be read counts against the traces that it names, and
    /// one that cannot even be searched against them all.
    pub(super) fn lose_batch(&self, batch: Option<&[u8]>) {
        let open = lock(&self.open).clone();
        let named: Vec<_> = match batch {
            None => open.keys().copied().collect(),
            Some(batch) => {
                let in_hex =
                    batch.windows(32).filter_map(|hex| u128::from_str_radix(str::from_utf8(hex).ok()?, 16).ok());
                let ids = batch.array_windows().map(|bytes| u128::from_be_bytes(*bytes)).chain(in_hex);
                ids.filter(|id| open.contains_key(id)).collect()
            }
        };
        for id in named {
            self.change(id, |trace| trace.lose("a batch of spans could not be read"));
        }
    }

    /// The map stays locked, so that nothing is added to a trace that has been closed.
    fn change(&self, id: u128, change: impl FnOnce(&mut Trace)) {
        let all = lock(&self.open);
        let Some(open) = all.get(&id) else { return };
        let mut arrived = lock(&open.arrived);
        change(&mut arrived.trace);
        arrived.last_at = Instant::now();
        open.changed.notify_one();
    }
}
