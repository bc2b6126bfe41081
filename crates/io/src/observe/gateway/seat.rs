//! One attempt's place at the gateway, from before its first message until its requests have ended.

use rook_core::run::record::RecordingMode;
use rook_core::text;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rook_core::observe::evidence::Evidence;
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::observe::gateway::{Caller, ModelLog};
use rook_core::spec::scenario::Scenario;
use rook_core::spec::staging::Stage;
use rook_core::template::Bindings;
use tokio_util::sync::CancellationToken;

use super::desk::{Desk, DeskState};
use super::hub::{Hub, count};
use crate::observe::witness::Witness;
use crate::sys::mutex::lock;

/// How long after the last answer a request that is still open is waited for.
const PATIENCE: Duration = Duration::from_secs(60);

/// It is given up when this is dropped.
pub(crate) struct GatewaySeat {
    /// The attempt's own address, with no version.
    pub(crate) address: String,
    key: String,
    desk: Arc<Desk>,
    hub: Arc<Hub>,
    /// The turn that was last sent, from 1.
    sent: Mutex<usize>,
}

/// What an attempt asked its model. It joins the evidence last, since the other sources know more of what ran.
pub struct ModelTraffic {
    log: ModelLog,
    hub: Arc<Hub>,
}

/// What the gateway is told of an attempt.
pub(crate) struct Opening<'a> {
    pub(crate) scenario: &'a Scenario,
    pub(crate) bindings: &'a Bindings,
    pub(crate) stage: Option<Arc<Mutex<Stage>>>,
    pub(crate) witness: Witness,
    pub(crate) is_alone: bool,
}

impl GatewaySeat {
    pub(super) fn open(
        hub: Arc<Hub>,
        address: &str,
        Opening { scenario, bindings, stage, witness, is_alone }: Opening,
    ) -> Self {
        let reel = hub.recordings.as_ref().map(|own| own.reel(scenario, bindings.attempt, Caller::Agent)).transpose();
        let fault = reel.as_ref().err().map(|problem| FailureKind::NotRecorded.because(problem.sentence()));
        hub.has_staged.fetch_or(stage.is_some(), Ordering::Relaxed);
        let key = uuid::Uuid::new_v4().simple().to_string();
        let mut board = lock(&hub.board);
        board.opened += 1;
        let id = board.opened;
        let desk = Arc::new(Desk {
            id,
            stage,
            model: scenario.model.clone(),
            witness,
            state: Mutex::new(DeskState { reel: reel.ok().flatten(), fault, ..DeskState::default() }),
            in_flight: Default::default(),
            played: Default::default(),
            is_over: CancellationToken::new(),
        });
        board.switchboard.open(id, is_alone);
        board.switchboard.add_id(id, &bindings.session);
        board.desks.insert(id, desk.clone());
        board.addresses.insert(key.clone(), id);
        board.withheld.extend(scenario.model.iter().flat_map(|model| model.withheld.clone()));
        drop(board);
        Self { address: format!("{address}/rook/{key}"), key, desk, hub, sent: Mutex::new(0) }
    }

    /// Notes a message before it leaves, with the `traceparent` that it carries.
    pub(crate) fn begin_turn(&self, bindings: &Bindings) {
        let turn = bindings.turn;
        let is_sent_again = std::mem::replace(&mut *lock(&self.sent), turn) == turn;
        let mut state = lock(&self.desk.state);
        state.log.begin_turn(turn);
        state.reel.iter_mut().filter(|_| is_sent_again).for_each(|reel| reel.tape.rewind(turn));
        drop(state);
        let switchboard = &mut lock(&self.hub.board).switchboard;
        switchboard.add_sent(self.desk.id, &bindings.goal);
        bindings
            .traceparent
            .split('-')
            .nth(1)
            .into_iter()
            .for_each(|trace_id| switchboard.add_id(self.desk.id, trace_id));
    }

    /// What the gateway could not do for this attempt, if anything.
    pub(crate) fn fault(&self) -> Option<Failure> {
        lock(&self.desk.state).fault.clone()
    }

    /// Waits for the attempt's open requests, and saves its recording. `has_all_turns` unless it was resumed.
    pub(crate) async fn close(
        &self,
        evidence: &mut Evidence,
        has_all_turns: bool,
        cancel: &CancellationToken,
    ) -> ModelTraffic {
        let desk = &self.desk;
        desk.is_over.cancel();
        desk.in_flight.close();
        let patience = if evidence.error_kind == Some(FailureKind::Timeout) { Duration::ZERO } else { PATIENCE };
        cancel.run_until_cancelled(tokio::time::timeout(patience, desk.in_flight.wait())).await;
        self.leave();
        let DeskState { mut log, reel, fault, .. } = std::mem::take(&mut *lock(&desk.state));
        if !desk.in_flight.is_empty() {
            log.note_gap(log.turn(), "a request to the model was still open when the attempt ended".into());
        }
        fault.into_iter().for_each(|fault| evidence.fail(fault));
        let Some(mut reel) = reel.filter(|reel| !reel.recordings.is_for_load) else {
            return ModelTraffic { log, hub: self.hub.clone() };
        };
        log.add_spared_time(evidence);
        // An agent that broke on a staged failure has still come to the end of its test.
        let has_ended = evidence.error_kind.is_none_or(|kind| kind == FailureKind::Unhandled);
        let is_whole = has_all_turns && has_ended && desk.in_flight.is_empty();
        if let unused @ 1.. = reel.tape.unused()
            && is_whole
            && reel.recordings.mode == RecordingMode::Replay
        {
            count(&self.hub.counts.with_unused);
            evidence.notes.push(format!("the agent did not make {}", text::count(unused, "recorded request")));
        }
        match tokio::task::block_in_place(|| reel.save(is_whole)) {
            Ok(true) => count(&self.hub.counts.files_written),
            Ok(false) => {}
            Err(problem) => evidence.fail(FailureKind::Gateway.because(problem.sentence())),
        }
        ModelTraffic { log, hub: self.hub.clone() }
    }

    fn leave(&self) {
        let mut board = lock(&self.hub.board);
        board.switchboard.close(self.desk.id);
        board.desks.remove(&self.desk.id);
        board.addresses.remove(&self.key);
    }
}

impl Drop for GatewaySeat {
    fn drop(&mut self) {
        self.desk.is_over.cancel();
        self.leave();
    }
}

impl ModelTraffic {
    pub fn add_to(self, evidence: &mut Evidence) {
        self.log.add_to(evidence, &self.hub.rules.tools);
    }
}
