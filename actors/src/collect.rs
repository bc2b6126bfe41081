//! The last step of an attempt: gather the evidence beyond its turns, and grade what needs no model.

use std::sync::Arc;

use rook_core::check::GradingInput;
use rook_core::evidence::Evidence;
use rook_core::failure::Failure;
use rook_core::machine::conversation::Ending;
use rook_core::machine::grading::{Effect, Event, Grading};
use rook_core::record::{Phase, Span};
use rook_core::scenario::Scenario;
use rook_core::verdict::Verdict;
use rook_io::run::AttemptFiles;
use rook_io::{Attempt, lifecycle, lock, observe};

use crate::messages::Collected;
use crate::scenario_context::ScenarioContext;

/// An attempt whose turns are over.
pub(crate) struct Collection {
    pub(crate) context: Arc<ScenarioContext>,
    pub(crate) attempt: Arc<Attempt>,
    /// The scenario's text.
    pub(crate) source: String,
    pub(crate) resumed: bool,
    pub(crate) ending: Ending,
    pub(crate) spans: Vec<Span>,
}

impl Collection {
    /// `evidence` is that of the turns.
    pub(crate) async fn run(mut self, mut evidence: Evidence) -> Result<Box<Collected>, Failure> {
        let ScenarioContext { run, agent, ids_in_use, .. } = &*self.context;
        let target = &agent.target;
        let attempt = &self.attempt;
        let started = run.now();
        evidence.scenario_id = attempt.scenario.id.to_string();
        evidence.attempt = attempt.bindings.attempt;

        agent.transport.end_attempt(attempt, &mut evidence, &run.cancel).await;
        observe::take_proxied_calls(target, attempt, &mut evidence);
        if let Some(clash) = lock(ids_in_use).release(attempt.bindings.slot) {
            evidence.fail(clash);
        }
        let mut abandoned = matches!(self.ending, Ending::Abandoned(_));
        if !abandoned {
            self.context.compare_files(attempt, &mut evidence).await?;
        }
        if evidence.error.is_none() {
            observe::fetch_links(target, attempt, &mut evidence, &run.cancel).await;
        }
        let filled = attempt.scenario.with_captures(&evidence).map(Arc::new);
        let is_whole = filled.as_ref().is_none_or(|filled| filled.why_incomplete(&evidence).is_none());
        if evidence.error.is_none() && is_whole && attempt.scenario.probes().next().is_some() {
            Box::pin(observe::probe_target(target, attempt, &mut evidence, self.resumed, &run.cancel)).await;
            // A probe that a halt cut short says nothing about the agent.
            abandoned |= run.cancel.is_cancelled();
        }
        lifecycle::remove_workdir(target, attempt).await;
        Span::extend(&mut self.spans, Phase::Setup, started, run.now());

        let input = Arc::new(self.grading_input(evidence));
        let verdict = match &filled {
            _ if abandoned => None,
            Some(filled) => self.verdict_without_a_model(filled, &input).await,
            None => self.verdict_without_a_model(attempt, &input).await,
        };
        let as_sent = filled.as_deref().unwrap_or(&attempt.scenario);
        let files = AttemptFiles {
            snapshot: Some(self.source),
            request: Some(attempt.request_document(target, &as_sent.file)),
            hooks: attempt.hooks_document(),
            evidence: Some(Arc::unwrap_or_clone(input).evidence),
            verdict,
            ..AttemptFiles::default()
        };
        Ok(Box::new(Collected { files, spans: self.spans, abandoned }))
    }

    fn grading_input(&self, evidence: Evidence) -> GradingInput {
        if evidence.artifacts.is_empty() {
            return GradingInput { evidence, ..GradingInput::default() };
        }
        let run = &self.context.run;
        let read = || self.attempt.stored.artifact_texts(&evidence, &run.masker, run.workspace.limits.reply_bytes);
        let texts = tokio::task::block_in_place(read);
        GradingInput { evidence, texts }
    }

    /// `None` where the judge must be asked, which is done once the slot is free, and where a halt cut a check short.
    async fn verdict_without_a_model<T: AsRef<Scenario> + Send + Sync + 'static>(
        &self,
        holder: &Arc<T>,
        input: &Arc<GradingInput>,
    ) -> Option<Verdict> {
        let run = &self.context.run;
        let examined = run.slow_checks.examine(holder, input, &run.cancel).await.ok()?;
        let mut grading = Grading::new(T::as_ref(holder), input, run.grading(None)).with(examined);
        match grading.step(Event::Start)? {
            Effect::Conclude(verdict) => Some(*verdict),
            Effect::Ask(_) => None,
        }
    }
}
