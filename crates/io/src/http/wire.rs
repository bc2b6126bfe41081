//! Keeps an attempt's HTTP exchanges as they go, for `rook show --raw`.

use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::HeaderMap;
use rook_core::run::record::wire::{BODY_BYTES, MOST_EXCHANGES, WireExchange, header_line};
use rook_core::secret::Masker;
use rook_core::spec::profile::Request;

use super::body::Chunks;
use crate::lock;

/// The exchanges so far.
#[derive(Default)]
pub(crate) struct WireLog(Vec<Tap>);

/// One exchange, which is added to as its response arrives.
#[derive(Clone)]
pub(crate) struct Tap(Arc<Mutex<Tapped>>);

#[derive(Default)]
struct Tapped {
    exchange: WireExchange,
    received: Vec<u8>,
}

impl WireLog {
    pub(crate) fn add(&mut self, purpose: String, request: &Request) -> Tap {
        if self.0.len() == MOST_EXCHANGES {
            let omitted = lock(&self.0.remove(MOST_EXCHANGES / 2).0).exchange.omitted_before + 1;
            lock(&self.0[MOST_EXCHANGES / 2].0).exchange.omitted_before = omitted;
        }
        let tapped = Tapped { exchange: WireExchange::of_request(purpose, request), received: Vec::new() };
        let tap = Tap(Arc::new(Mutex::new(tapped)));
        self.0.push(tap.clone());
        tap
    }

    pub(crate) fn finish(self, masker: &Masker) -> Vec<WireExchange> {
        let finish = |tap: Tap| {
            let Tapped { mut exchange, received } = std::mem::take(&mut *lock(&tap.0));
            exchange.finish(&received, masker);
            exchange
        };
        self.0.into_iter().map(finish).collect()
    }
}

impl Tap {
    pub(crate) fn head(&self, status: u16, headers: &HeaderMap) {
        let lines =
            headers.iter().map(|(name, value)| header_line(name.as_str(), &String::from_utf8_lossy(value.as_bytes())));
        let exchange = &mut lock(&self.0).exchange;
        exchange.status = Some(status);
        exchange.response_headers = lines.collect();
    }

    /// A little more than is kept is taken, so that the cut is made between characters and is marked.
    pub(crate) fn receive(&self, bytes: &[u8]) {
        let received = &mut lock(&self.0).received;
        let room = (BODY_BYTES + 4).saturating_sub(received.len());
        received.extend_from_slice(&bytes[..bytes.len().min(room)]);
    }

    pub(crate) fn listen_to(self, chunks: Chunks) -> Chunks {
        chunks.inspect_ok(move |chunk| self.receive(chunk)).boxed()
    }
}
