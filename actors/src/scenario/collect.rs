//! The last step of an attempt: gather the evidence beyond its turns, and grade what needs no model.

use std::sync::Arc;

use rook_core::check::Observed;
use rook_core::evidence::Evidence;
use rook_core::failure::Failure;
use rook_core::machine::admission::Job;
use rook_core::machine::conversation::Ending;
use rook_core::machine::grading::{Effect, Event, Grading};
use rook_core::record::{Phase, Span};
use rook_io::run::AttemptFiles;
use rook_io::{Attempt, lock, observe};

use super::Crew;
use crate::observer;

pub(super) struct Collecting {
    pub(super) crew: Arc<Crew>,
    pub(super) job: Job,
    pub(super) attempt: Arc<Attempt>,
    pub(super) source: String,
    pub(super) resumed: bool,
    pub(super) ending: Ending,
    pub(super) spans: Vec<Span>,
}

/// An attempt's files, which hold a verdict unless it awaits the judge or was abandoned.
pub(crate) struct Collected {
    pub(crate) files: AttemptFiles,
    pub(crate) spans: Vec<Span>,
    pub(crate) abandoned: bool,
}

impl Collecting {
    pub(super) async fn run(mut self, mut evidence: Evidence) -> Result<Box<Collected>, Failure> {
        let (crew, attempt) = (&self.crew, &self.attempt);
        let (shared, rig, cancel, started) = (&crew.shared, &crew.rig, &crew.shared.cancel, crew.shared.now());
        (evidence.scenario_id, evidence.attempt) = (attempt.scenario.id.to_string(), self.job.attempt);
        rig.transport.end_attempt(attempt, &mut evidence, cancel).await;
        observe::take_proxied_calls(rig, attempt, &mut evidence);
        lock(&crew.claims).release(attempt.bindings.slot).into_iter().for_each(|clash| evidence.fail(clash));
        let mut abandoned = matches!(self.ending, Ending::Abandoned(_));
        if let (Some(observer), false) = (&crew.observer, abandoned) {
            evidence = *observer::look(observer, attempt, Some(Box::new(evidence))).await?.unwrap_or_default();
        }
        if evidence.error.is_none() {
            observe::fetch_links(rig, attempt, &mut evidence, cancel).await;
        }
        if evidence.error.is_none() && attempt.scenario.probes().next().is_some() {
            Box::pin(observe::probe_target(rig, attempt, &mut evidence, self.resumed, cancel)).await;
            // A probe that a halt cut short says nothing about the agent.
            abandoned |= cancel.is_cancelled();
        }
        attempt.remove_workdir(rig).await;
        Span::extend(&mut self.spans, Phase::Setup, started, shared.now());

        let mut observed = Observed { evidence, ..Observed::default() };
        if !observed.evidence.artifacts.is_empty() {
            let read =
                || observe::artifact_texts(&attempt.dir, &observed.evidence, &attempt.masker, rig.limits().reply_bytes);
            observed.texts = tokio::task::block_in_place(read);
        }
        let verdict = match (!abandoned)
            .then(|| Grading::new(&attempt.scenario, &observed, shared.grading(None)).step(Event::Start))
        {
            Some(Some(Effect::Conclude(verdict))) => Some(*verdict),
            _ => None,
        };
        let (dir, documents) = (attempt.dir.clone(), attempt.documents(rig));
        let files = AttemptFiles {
            dir,
            snapshot: Some(self.source),
            evidence: Some(observed.evidence),
            verdict,
            documents,
            imported: Vec::new(),
        };
        Ok(Box::new(Collected { files, spans: self.spans, abandoned }))
    }
}
