//! One request on its way through the gateway: staged, replayed or fetched, and then noted.

use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use bytes::Bytes;
use futures_util::StreamExt;
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::observe::evidence::{AnswerSource, Call, CallState};
use rook_core::observe::gateway::{Answered, Body, Caller, Exchange, ModelReply, Moment, Played, Request, Ticket};
use rook_core::run::record::RecordingMode;
use rook_core::spec::provider::Provider;
use rook_core::spec::staging::{ModelAct, ModelFault, StagedModel};
use serde_json::Value;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::desk::Desk;
use super::hub::{Hub, count};
use super::upstream::{self, Fetched, Outlet};
use crate::sys::clock;
use crate::sys::mutex::lock;
use crate::workspace::recordings::Recordings;

/// A recorded answer waits at least this long for those before it, since a busy agent may be slow to ask for them.
const LEAST_PATIENCE: Duration = Duration::from_secs(5);

const WITHHELD: &str = "(rook withheld a tool call here.)";

const WITHHELD_FROM_ANY: &str = "rook withheld a call from an answer that could be this conversation's or another's; \
                                 an address for each attempt tells them apart, as docs/gateway.md shows";

/// A request, and the attempts that could own it.
pub(super) struct Passage {
    hub: Arc<Hub>,
    head: Parts,
    /// Without the part that makes it one attempt's own.
    path: String,
    content: Bytes,
    request: Request,
    /// Each with the turn that it was in.
    owners: Vec<(Arc<Desk>, usize)>,
    /// Set where the one owner is known.
    ticket: Option<Ticket>,
    at: Moment,
    started: Instant,
    /// Its body as a recording has it.
    masked: Value,
    _in_flight: Vec<TaskTrackerToken>,
}

impl Passage {
    pub(super) fn new(
        hub: Arc<Hub>,
        head: Parts,
        (key, path): (Option<&str>, &str),
        content: Bytes,
        mut request: Request,
    ) -> Self {
        let (desks, is_assigned) = hub.owners(key, &head.headers, &request);
        let ticket = desks.first().filter(|_| is_assigned).map(|desk| {
            let mut stage = desk.stage.as_deref().map(lock);
            let ticket = lock(&desk.state).log.begin(&mut request, stage.as_deref_mut(), &hub.rules.tools);
            ticket.ran.iter().for_each(|call| desk.witness.saw(call));
            ticket
        });
        if !is_assigned && request.api.is_some() {
            count(&hub.counts.unassigned);
        }
        let with_its_turn = |desk: &Arc<Desk>| (desk.clone(), lock(&desk.state).log.turn());
        Self {
            content: if ticket.as_ref().is_some_and(|own| own.is_amended) {
                request.to_bytes().into()
            } else {
                content
            },
            masked: hub.recordings.as_ref().map(|_| hub.masker.value(&request.body)).unwrap_or_default(),
            _in_flight: desks.iter().map(|desk| desk.in_flight.token()).collect(),
            owners: desks.iter().map(with_its_turn).collect(),
            path: path.to_owned(),
            at: clock::moment(),
            started: Instant::now(),
            hub,
            head,
            request,
            ticket,
        }
    }

    fn owner(&self) -> Option<&(Arc<Desk>, usize)> {
        self.owners.first().filter(|_| self.ticket.is_some())
    }

    pub(super) async fn serve(mut self, mut outlet: Outlet) {
        if let Some(delay) = self.ticket.as_ref().map(|ticket| ticket.delay).filter(|delay| !delay.is_zero()) {
            self.until_over(tokio::time::sleep(delay)).await;
            self.started = Instant::now();
        }
        if let Some(act) = self.ticket.as_mut().and_then(|ticket| ticket.act.take()) {
            return self.act(act, &mut outlet).await;
        }
        let recordings = self.hub.recordings.clone();
        let outcome = match recordings.as_deref().map(|recordings| (recordings.mode, self.recorded(recordings))) {
            Some((_, Some((played, is_its_own)))) => return self.replay(played, is_its_own, &mut outlet).await,
            Some((RecordingMode::Replay, None)) => Err(self.miss()),
            _ => self.fetch(&mut outlet).await,
        };
        if let Err(failure) = outcome {
            self.refuse(failure, &mut outlet);
        }
    }

    async fn until_over(&self, waiting: impl Future) {
        if let Some((desk, _)) = self.owner() {
            desk.is_over.run_until_cancelled(waiting).await;
        }
    }

    async fn act(&self, act: ModelAct, outlet: &mut Outlet) {
        let staged = |status| Answered { status, source: AnswerSource::Staged, ..Answered::default() };
        match act {
            ModelAct::Call(call) => {
                let body = self.request.answer_with_call(&call);
                let instead = self.settle(staged(200), &body, outlet);
                outlet.send_body(200, instead.as_ref().unwrap_or(&body));
            }
            ModelAct::Fail(ModelFault::Status(status)) => {
                self.note(&staged(status));
                outlet.send_body(status, &Request::error(status, "this test makes the model fail"));
            }
            ModelAct::Fail(ModelFault::Timeout) => {
                self.note(&staged(0));
                self.until_over(outlet.hung_up()).await;
            }
            ModelAct::Fail(ModelFault::Cut) => {
                self.note(&staged(0));
                let body = self.request.answer_with_text("The answer breaks off");
                let bytes = Bytes::from(body.to_bytes());
                let kind = header::HeaderValue::from_static(body.usual_type());
                outlet.begin(StatusCode::OK, HeaderMap::from_iter([(header::CONTENT_TYPE, kind)]));
                outlet.pass(bytes.slice(..bytes.len() / 2)).await;
                outlet.cut().await;
            }
        }
    }

    /// The recorded answer, and whether it is from its attempt's own recording.
    fn recorded(&self, recordings: &Recordings) -> Option<(Played, bool)> {
        if recordings.mode == RecordingMode::All {
            return None;
        }
        let shape = recordings.volatile.shape(&self.request.path, &self.masked);
        let own =
            self.owner().and_then(|(desk, turn)| lock(&desk.state).reel.as_mut()?.tape.play(&shape, self.at, *turn));
        let common = || self.hub.common.read().unwrap_or_else(PoisonError::into_inner).peek(&shape, self.at);
        // What was one attempt's when it was recorded may now be told from no other's.
        let of_a_candidate = || {
            let mut desks = self.owners.iter().filter(|_| self.ticket.is_none());
            let played = desks.find_map(|(desk, _)| lock(&desk.state).reel.as_ref()?.tape.peek(&shape, self.at))?;
            self.record(played.exchange.clone(), true);
            Some(played)
        };
        own.map(|played| (played, true)).or_else(|| Some((common().or_else(of_a_candidate)?, false)))
    }

    async fn replay(&self, Played { exchange, index }: Played, is_its_own: bool, outlet: &mut Outlet) {
        count(&self.hub.counts.replayed);
        let desk = self.owner().map(|(desk, _)| desk).filter(|_| is_its_own);
        if let Some(desk) = desk {
            let mut played = desk.played.subscribe();
            let is_due = |_: &()| lock(&desk.state).reel.as_ref().is_none_or(|reel| reel.tape.is_due(index));
            let waiting =
                async { if exchange.abandoned { outlet.hung_up().await } else { drop(played.wait_for(is_due).await) } };
            self.until_over(tokio::time::timeout(LEAST_PATIENCE.max(Duration::from_millis(exchange.ms)), waiting))
                .await;
        }
        let mut body = exchange.body.clone();
        body.change_texts(&|text| *text = self.hub.masker.restore(text).into_owned());
        let answered = Answered {
            status: exchange.status,
            source: AnswerSource::Recording,
            ms: exchange.ms,
            spared_ms: if exchange.abandoned { 0 } else { exchange.ms.saturating_sub(exchange.overlap_ms) },
            ..Answered::default()
        };
        let body = self.settle(answered, &body, outlet).unwrap_or(body);
        outlet.send(upstream::response(
            exchange.status,
            exchange.content_type.as_deref().unwrap_or(body.usual_type()),
            body.to_bytes(),
        ));
        if let Some(desk) = desk {
            self.record(exchange, false);
            desk.played.send_replace(());
        }
    }

    fn miss(&self) -> Failure {
        let why = |tape: &rook_core::observe::gateway::Tape| tape.why_missed(&self.request.path, &self.masked, self.at);
        let of_common = || why(&self.hub.common.read().unwrap_or_else(PoisonError::into_inner));
        let of_an_attempt = |(desk, _): &(Arc<Desk>, usize)| {
            let state = lock(&desk.state);
            let reel = state.reel.as_ref()?;
            Some(reel.missed(&match self.ticket {
                Some(_) if reel.recordings.is_for_load => of_common(),
                Some(_) => why(&reel.tape),
                None => format!("it may be another conversation's; {}", of_common()),
            }))
        };
        let of_none = || format!("no recording matches a request to the model: {}; run with --record", of_common());
        FailureKind::NotRecorded.because(self.owners.first().and_then(of_an_attempt).unwrap_or_else(of_none))
    }

    /// Tells the agent, and each attempt that could own the request, that the gateway cannot serve it.
    fn refuse(&self, failure: Failure, outlet: &mut Outlet) {
        let status = if failure.kind.is_transient() { 502 } else { 400 };
        self.note(&Answered { status, ..Answered::default() });
        // An agent may well try again after a connection that broke.
        if status == 400 {
            self.owners.iter().for_each(|(desk, _)| _ = lock(&desk.state).fault.get_or_insert_with(|| failure.clone()));
        }
        if status != 400 || self.owners.is_empty() {
            lock(&self.hub.counts.stray_fault).get_or_insert_with(|| failure.message.clone());
        }
        outlet.send_body(status, &Request::error(status, &format!("rook's gateway: {failure}")));
    }

    async fn fetch(&self, outlet: &mut Outlet) -> Result<(), Failure> {
        let Parts { method, uri, headers, .. } = &self.head;
        let provider = Provider::of_request(&self.path, |name| headers.contains_key(name));
        let upstream = self.hub.rules.upstream(provider).map_err(|why| FailureKind::Gateway.because(why))?;
        let may_withhold = self.withholding().is_some();
        if may_withhold && self.request.is_an_unread_prompt() {
            return Err(cannot_withhold(&self.path));
        }
        let target = (method.clone(), upstream.url(provider, &self.path, uri.query()));
        let fetching = upstream::fetch(&self.hub.client, target, headers.clone(), self.content.clone(), self.hub.limit);
        let mut fetched = fetching.await.map_err(|failure| failure.during("the gateway's upstream"))?;
        count(&self.hub.counts.fetched);
        // An answer is held back until it is known to ask for nothing that must be withheld.
        if !may_withhold {
            outlet.begin(fetched.status, fetched.headers.clone());
        }
        let mut last = None;
        let mut is_cut = false;
        while let Some(chunk) = fetched.chunks.next().await {
            let Ok(chunk) = chunk.inspect_err(|_| is_cut = true) else { break };
            fetched.received.extend_from_slice(&chunk);
            // The next request may follow this piece at once, and must find the answer noted.
            if fetched.is_whole(self.request.api) {
                last = Some(chunk);
                break;
            }
            outlet.pass(chunk).await;
        }
        if let Some(instead) = self.finish_fetched(&fetched, is_cut, outlet) {
            outlet.send_body(fetched.status.as_u16(), &instead);
            return Ok(());
        }
        if may_withhold {
            fetched.headers.remove(header::CONTENT_LENGTH);
            outlet.begin(fetched.status, fetched.headers);
            last = Some(fetched.received.into());
        }
        outlet.pass(last.unwrap_or_default()).await;
        if is_cut {
            outlet.cut().await;
        }
        // Reading to the end frees the connection for the next request. The attempt need not wait for that.
        let mut rest = fetched.chunks;
        tokio::spawn(tokio::time::timeout(LEAST_PATIENCE, async move { while let Some(Ok(_)) = rest.next().await {} }));
        Ok(())
    }

    /// Notes and records the model's answer. Gives what the agent gets in its place, if anything.
    fn finish_fetched(&self, fetched: &Fetched, is_cut: bool, outlet: &Outlet) -> Option<Body> {
        let status = fetched.status.as_u16();
        let mut body = fetched.body();
        self.request.api.into_iter().for_each(|api| body.join_pieces(api));
        let ms = self.started.elapsed().as_millis() as u64;
        let instead = self.settle(Answered { status, ms, ..Answered::default() }, &body, outlet);
        if self.hub.recordings.is_some() && !is_cut && Exchange::is_worth_recording(status) {
            let before = self.owner().and_then(|(desk, _)| lock(&desk.state).last_answer.replace(Instant::now()));
            let overlap = before.and_then(|before| before.checked_duration_since(self.started));
            body.change_texts(&|text| *text = self.hub.masker.text(text).into_owned());
            let kind = fetched.content_type();
            let exchange = Exchange {
                by: Caller::Agent,
                turn: 0,
                at: self.at,
                path: self.request.path.clone(),
                request: Value::Null,
                status,
                content_type: (!kind.is_empty() && !kind.starts_with(body.usual_type())).then(|| kind.to_owned()),
                body,
                ms,
                overlap_ms: overlap.map_or(0, |overlap| (overlap.as_millis() as u64).max(1)),
                abandoned: outlet.is_abandoned(),
            };
            self.record(exchange, true);
        }
        instead
    }

    /// `exchange` has the masked answer.
    fn record(&self, exchange: Exchange, is_new: bool) {
        if self.hub.recordings.as_ref().is_none_or(|recordings| recordings.mode == RecordingMode::Replay) {
            return;
        }
        let exchange = Exchange { request: self.masked.clone(), at: self.at, ..exchange };
        match self.owner() {
            Some((desk, turn)) => {
                if let Some(reel) = &mut lock(&desk.state).reel {
                    reel.tape.note(Exchange { turn: *turn, ..exchange }, is_new);
                }
            }
            None => {
                self.hub.common.write().unwrap_or_else(PoisonError::into_inner).share(Exchange { turn: 0, ..exchange })
            }
        }
    }

    /// What says which calls must not reach the agent, if any must not.
    fn withholding(&self) -> Option<Vec<Arc<StagedModel>>> {
        let of_owners = self.owners.iter().filter_map(|(desk, _)| desk.model.clone());
        let mut rules: Vec<_> = of_owners.filter(|model| !model.withheld.is_empty()).collect();
        if self.ticket.is_none() {
            let so_far: Vec<_> = lock(&self.hub.board).withheld.iter().cloned().collect();
            let may_be_late = rules.len() < self.owners.len().max(1) && !so_far.is_empty();
            rules.extend(may_be_late.then(|| StagedModel::withholding(so_far).into()));
        }
        (!rules.is_empty()).then_some(rules)
    }

    /// Reads an answer and notes it. Gives what the agent gets in its place, if it asks for a call that is withheld.
    fn settle(&self, mut answered: Answered, body: &Body, outlet: &Outlet) -> Option<Body> {
        let api = self.request.api.filter(|_| (200..300).contains(&answered.status));
        answered.reply = api.map(|api| ModelReply::read(api, body)).unwrap_or_default();
        let reply = &mut answered.reply;
        let rules = self.withholding();
        let is_withheld = |call: &Call| rules.iter().flatten().any(|rule| rule.withholds(call));
        let withheld = rules.iter().flatten().flat_map(|rule| &rule.withheld);
        reply.read_its_text(&self.request, self.hub.rules.tools.iter().chain(withheld).cloned());
        if let Some(named) = reply.named.iter().find(|named| is_withheld(named)) {
            let name = &named.name;
            reply
                .gap
                .get_or_insert(format!("the model's text may hold a call to `{name}`, so rook withheld the answer"));
        }
        let is_asked = |call: &&mut Call| call.state == CallState::Asked;
        // What cannot be read may hold any call.
        let is_replaced = (rules.is_some() && reply.gap.is_some())
            || reply.calls.iter_mut().filter(is_asked).any(|call| is_withheld(call));
        for call in reply.calls.iter_mut().filter(is_asked).filter(|_| is_replaced || outlet.is_abandoned()) {
            call.state = if is_withheld(call) { CallState::Withheld } else { CallState::Denied };
            if let Some((desk, turn)) = self.owner().filter(|_| call.state == CallState::Withheld) {
                desk.witness.saw(&Call { turn: Some(*turn), ..call.clone() });
            }
        }
        for (desk, _) in self.owners.iter().filter(|_| is_replaced && self.ticket.is_none()) {
            lock(&desk.state).fault.get_or_insert_with(|| FailureKind::Gateway.because(WITHHELD_FROM_ANY));
        }
        let said = if reply.said.is_empty() || reply.has_calls_in_text { WITHHELD } else { &reply.said };
        let instead = is_replaced.then(|| self.request.answer_with_text(said));
        self.note(&answered);
        instead
    }

    fn note(&self, answered: &Answered) {
        for (desk, turn) in &self.owners {
            if self.ticket.is_some() {
                lock(&self.hub.board).switchboard.add_given(desk.id, &answered.reply);
            }
            let log = &mut lock(&desk.state).log;
            match self.ticket {
                Some(_) => log.finish(*turn, &self.request, answered),
                None => log.finish_unassigned(*turn, &self.request, &answered.reply),
            }
        }
    }
}

fn cannot_withhold(path: &str) -> Failure {
    FailureKind::Gateway.because(format!("calls are to be withheld, and the gateway cannot read an answer from {path}"))
}
