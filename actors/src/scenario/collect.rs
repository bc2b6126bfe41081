//! The last step of an attempt: gather the evidence beyond its turns, and grade what needs no model.

use std::sync::Arc;

use rook_core::check::GradingInput;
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
        let crew = &self.crew;
        let attempt = &self.attempt;
        let shared = &crew.shared;
        let target = &crew.target;
        let cancel = &crew.shared.cancel;
        let started = crew.shared.now();
        evidence.scenario_id = attempt.scenario.id.to_string();
        evidence.attempt = self.job.attempt;
        target.transport.end_attempt(attempt, &mut evidence, cancel).await;
        observe::take_proxied_calls(target, attempt, &mut evidence);
        if let Some(clash) = lock(&crew.claims).release(attempt.bindings.slot) {
            evidence.fail(clash);
        }
        let mut abandoned = matches!(self.ending, Ending::Abandoned(_));
        if let (Some(observer), false) = (&crew.observer, abandoned) {
            evidence = *observer::look(observer, attempt, Some(Box::new(evidence))).await?.unwrap_or_default();
        }
        if evidence.error.is_none() {
            observe::fetch_links(target, attempt, &mut evidence, cancel).await;
        }
        if evidence.error.is_none() && attempt.scenario.probes().next().is_some() {
            Box::pin(observe::probe_target(target, attempt, &mut evidence, self.resumed, cancel)).await;
            // A probe that a halt cut short says nothing about the agent.
            abandoned |= cancel.is_cancelled();
        }
        attempt.remove_workdir(target).await;
        Span::extend(&mut self.spans, Phase::Setup, started, shared.now());

        let mut observed = GradingInput { evidence, ..GradingInput::default() };
        if !observed.evidence.artifacts.is_empty() {
            let read = || {
                observe::artifact_texts(&attempt.dir, &observed.evidence, &attempt.masker, target.limits().reply_bytes)
            };
            observed.texts = tokio::task::block_in_place(read);
        }
        let verdict = match (!abandoned)
            .then(|| Grading::new(&attempt.scenario, &observed, shared.grading(None)).step(Event::Start))
        {
            Some(Some(Effect::Conclude(verdict))) => Some(*verdict),
            _ => None,
        };
        let dir = attempt.dir.clone();
        let documents = attempt.documents(target);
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
