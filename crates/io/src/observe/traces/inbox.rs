//! The traces that attempts are waiting for, by their ids.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use rook_core::observe::trace::{ReadSpan, Trace};
use rook_core::text::{clip, one_line};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::lock;
use crate::observe::witness::Witness;

/// What all open traces together may hold.
const MOST_BYTES: usize = 512 << 20;

/// Of a span of any other trace, only the name of its tool is kept.
#[derive(Default)]
pub(super) struct Inbox {
    /// The first 32 bits of the id of each of its traces, which tell a late span from a stray one.
    prefix: OnceLock<u128>,
    open: Mutex<HashMap<u128, Arc<OpenTrace>>>,
    bytes: AtomicUsize,
    pub(super) has_had_strays: AtomicBool,
    /// The first tool whose span came after its trace was closed.
    pub(super) late_tool: OnceLock<String>,
}

/// A trace that can still be added to.
pub(super) struct OpenTrace {
    pub(super) arrived: Mutex<Arrived>,
    pub(super) changed: Notify,
    witness: Witness,
}

/// Its spans so far, and when the last came.
pub(super) struct Arrived {
    pub(super) trace: Trace,
    pub(super) last_at: Instant,
}

impl Inbox {
    pub(super) fn new_id(&self) -> u128 {
        let id = uuid::Uuid::new_v4().as_u128();
        self.prefix.get_or_init(|| id >> 96) << 96 | id << 32 >> 32
    }

    pub(super) fn open(&self, id: u128, trace: Trace, witness: Witness) -> Arc<OpenTrace> {
        let open = Arc::new(OpenTrace {
            arrived: Mutex::new(Arrived { trace, last_at: Instant::now() }),
            changed: Notify::new(),
            witness,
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

    pub(super) fn add(&self, id: u128, span: ReadSpan) {
        let open = lock(&self.open).get(&id).cloned();
        let Some(open) = open else { return self.add_stray(id, &span) };
        if let Some(call) = span.call() {
            open.witness.saw(call);
        }
        self.change(id, |trace| {
            if self.bytes.load(Relaxed) + span.weight() > MOST_BYTES {
                return trace.lose("the open traces together have more than the 512 MiB that rook keeps");
            }
            let before = trace.bytes();
            trace.add(span);
            self.bytes.fetch_add(trace.bytes() - before, Relaxed);
        });
    }

    /// A tool that ran outside rook's traces may have run for any attempt that is open.
    /// Whether the trace is none of rook's. It notes that such spans have come.
    pub(super) fn is_foreign(&self, id: u128) -> bool {
        let is_foreign = self.prefix.get() != Some(&(id >> 96));
        self.has_had_strays.fetch_or(is_foreign, Relaxed);
        is_foreign
    }

    fn add_stray(&self, id: u128, span: &ReadSpan) {
        self.has_had_strays.store(true, Relaxed);
        let Some(call) = span.call() else { return };
        if self.prefix.get() == Some(&(id >> 96)) {
            self.late_tool.get_or_init(|| clip(&one_line(&call.name), 80));
            return;
        }
        for open in lock(&self.open).values() {
            lock(&open.arrived).trace.add_stray(&call.name);
        }
    }

    /// A missing leaf leaves no other sign. So a batch that cannot be read counts against the traces that it names, and
    /// one that names none against them all.
    pub(super) fn lose_batch(&self, batch: &[u8]) {
        let open = lock(&self.open).clone();
        let in_hex = batch.windows(32).filter_map(|hex| u128::from_str_radix(str::from_utf8(hex).ok()?, 16).ok());
        let ids = batch.array_windows().map(|bytes| u128::from_be_bytes(*bytes)).chain(in_hex);
        let mut named: Vec<_> = ids.filter(|id| self.prefix.get() == Some(&(id >> 96))).collect();
        if named.is_empty() {
            named.extend(open.keys());
        }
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
