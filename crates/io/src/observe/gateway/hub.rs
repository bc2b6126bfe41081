//! What all of a run's requests to the gateway share.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, RwLock};

use axum::http::HeaderMap;
use rook_core::observe::gateway::{Owner, Request, SeatId, Switchboard, Tape};
use rook_core::secret::Masker;
use rook_core::spec::profile::{GatewayRules, PLACEHOLDER_KEY};

use super::desk::Desk;
use crate::http::client::HttpClient;
use crate::sys::mutex::lock;
use crate::workspace::recordings::Recordings;

/// Some agents sign in anew for each request, and each token makes masking slower.
const MOST_KEYS: usize = 8;

/// The gateway's state for one run.
pub(super) struct Hub {
    pub(super) rules: GatewayRules,
    pub(super) client: HttpClient,
    pub(super) masker: Arc<Masker>,
    pub(super) limit: usize,
    pub(super) recordings: Option<Arc<Recordings>>,
    /// The recorded exchanges that belong to no one attempt.
    pub(super) common: RwLock<Tape>,
    pub(super) board: Mutex<Board>,
    /// An attempt with something staged has been opened.
    pub(super) has_staged: AtomicBool,
    pub(super) counts: Counts,
    pub(super) keys: Mutex<HashSet<String>>,
}

/// The open attempts.
#[derive(Default)]
pub(super) struct Board {
    pub(super) switchboard: Switchboard,
    pub(super) desks: HashMap<SeatId, Arc<Desk>>,
    /// By the key in each one's own address.
    pub(super) addresses: HashMap<String, SeatId>,
    pub(super) opened: SeatId,
    /// The tools that any attempt so far has withheld, since a request may outlive its attempt.
    pub(super) withheld: BTreeSet<String>,
}

/// What became of the run's requests.
#[derive(Default)]
pub(super) struct Counts {
    pub(super) requests: AtomicUsize,
    pub(super) unassigned: AtomicUsize,
    pub(super) fetched: AtomicUsize,
    pub(super) replayed: AtomicUsize,
    pub(super) files_written: AtomicUsize,
    /// The replayed attempts that left some of their recording unused.
    pub(super) with_unused: AtomicUsize,
    /// The first refusal of a request that no attempt could be told of.
    pub(super) stray_fault: Mutex<Option<String>>,
}

pub(super) fn count(counter: &AtomicUsize) {
    counter.fetch_add(1, Ordering::Relaxed);
}

impl Hub {
    /// The attempts that could own a request, and whether it is known to be that of the only one.
    pub(super) fn owners(&self, key: Option<&str>, headers: &HeaderMap, request: &Request) -> (Vec<Arc<Desk>>, bool) {
        let trace_id = headers.get("traceparent").and_then(|value| value.to_str().ok()?.split('-').nth(1));
        let mut board = lock(&self.board);
        // An address that is no longer known is that of an attempt which has ended.
        let private = key.map(|key| board.addresses.get(key).copied().unwrap_or(SeatId::MAX));
        let (seats, is_assigned) = match board.switchboard.assign(private, trace_id, request) {
            Owner::One(seat) => (vec![seat], true),
            Owner::Unassigned(seats) => (seats, false),
        };
        (seats.iter().filter_map(|seat| board.desks.get(seat).cloned()).collect(), is_assigned)
    }

    /// The agent's key may come from a file that rook never read, and an error may repeat it.
    pub(super) fn mask_keys(&self, headers: &HeaderMap, query: Option<&str>) {
        let in_headers = headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let in_query = query.into_iter().flat_map(|query| query.split('&')).filter_map(|pair| pair.split_once('='));
        let is_a_key = |name: &str| name == "authorization" || name == "key" || name.ends_with("api-key");
        for (_, value) in in_headers.chain(in_query).filter(|(name, _)| is_a_key(name)) {
            let key = value.rsplit(' ').next().unwrap_or_default();
            let mut keys = lock(&self.keys);
            // A short one is a word such as `ollama`, which stands in for none.
            let is_new = key.len() >= 16 && key != PLACEHOLDER_KEY && keys.len() < MOST_KEYS && !keys.contains(key);
            if is_new && keys.insert(key.to_owned()) && self.masker.text(key) == key {
                self.masker.add_tokens([key]);
            }
        }
    }
}
