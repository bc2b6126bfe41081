//! The last step of an attempt: gather the evidence beyond its turns, and grade what needs no model.

use rook_core::observe::evidence::failure::FailureKind;
use std::sync::Arc;
use std::time::Duration;

use rook_core::grade::check::{Criterion, GradingInput, Probe};
use rook_core::grade::verdict::Verdict;
use rook_core::observe::evidence::Evidence;
use rook_core::observe::evidence::failure::Failure;
use rook_core::run::halt::HaltLevel;
use rook_core::run::machine::conversation::Ending;
use rook_core::run::machine::grading::{Effect, Event, Grading};
use rook_core::run::record::wire::WireExchange;
use rook_core::run::record::{AttemptId, Outcome, Phase, Span};
use rook_core::run::resume::JudgeRequest;
use rook_core::spec::scenario::Scenario;
use rook_io::agent::lifecycle;
use rook_io::store::run::AttemptRecord;
use rook_io::{Attempt, lock, observe, scripts};

use crate::messages::{AfterWrite, Collected, SupervisorMessage, tell};
use crate::progress::{Finished, Progress};
use crate::scenario_context::ScenarioContext;

/// What an attempt's record weighs apart from its replies.
pub(crate) const BASE_WEIGHT: usize = 4 << 10;

/// An attempt whose turns are over.
pub(crate) struct Collection {
    pub(crate) context: Arc<ScenarioContext>,
    pub(crate) attempt: Arc<Attempt>,
    pub(crate) attempt_id: AttemptId,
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
        evidence.secret_tags.clone_from(&run.secret_tags);
        attempt.note_scripts(&mut evidence);
        if !attempt.scenario.file.attachments.is_empty() && attempt.scenario.criteria.iter().any(Criterion::needs_model)
        {
            tokio::task::block_in_place(|| {
                observe::images::note_attached_images(&run.workspace, &attempt.scenario, &mut evidence)
            });
        }

        agent.transport.end_attempt(target, attempt, &mut evidence, &run.cancel).await;
        let mut traffic = attempt.leave_gateway(&mut evidence, self.resumed, &run.cancel).await;
        observe::calls::take_calls(target, attempt, &mut evidence, self.resumed);
        if let Some(clash) = lock(ids_in_use).release(attempt.bindings.slot) {
            evidence.fail(clash);
        }
        let mut abandoned = matches!(self.ending, Ending::Abandoned(_));
        if !abandoned {
            self.context.compare_files(attempt, &mut evidence).await?;
        }
        if evidence.error.is_none() {
            observe::artifacts::fetch_links(target, attempt, &mut evidence, &run.cancel).await;
        }
        // A `command` check is given the evidence, calls and all, and must run while the slot is held.
        let is_traced = target.profile.observe.traces.is_some();
        let has_commands = || attempt.scenario.probes().any(|(_, probe)| matches!(probe, Probe::Command(_)));
        // So must a script, where the next attempt would reset what it may look at.
        let has_scripts = attempt.scenario.has_script_checks();
        let may_be_reset = has_scripts && target.profile.reset.is_some();
        // And a failure must count toward --max-errors before the next attempt starts.
        let needs_traces_now = is_traced && (has_commands() || may_be_reset || evidence.error.is_some());
        if needs_traces_now {
            abandoned |= Box::pin(self.take_traces(&mut evidence)).await;
        }
        if let Some(traffic) = traffic.take_if(|_| needs_traces_now || !is_traced) {
            traffic.add_to(&mut evidence);
        }
        let filled = attempt.scenario.with_captures(&evidence).map(Arc::new);
        let is_whole = filled.as_ref().is_none_or(|filled| filled.why_incomplete(&evidence).is_none());
        if evidence.error.is_none() && is_whole && attempt.scenario.probes().next().is_some() {
            let probed =
                Box::pin(observe::probes::probe_target(target, attempt, &mut evidence, self.resumed, &run.cancel))
                    .await;
            if let Err(failure) = probed {
                tell(&self.context.supervisor, SupervisorMessage::Halt(HaltLevel::Hold.because(failure.message)));
                abandoned = true;
            }
            // A probe that a halt cut short says nothing about the agent.
            abandoned |= run.cancel.is_cancelled();
        }
        lifecycle::remove_workdir(target, attempt).await;
        Span::extend(&mut self.spans, Phase::Setup, started, run.now());

        // A load test must not count the wait for spans as the conversation's.
        let mut vacated_at = None;
        if is_traced && !needs_traces_now {
            vacated_at = Some(run.now());
            tell(
                &self.context.supervisor,
                SupervisorMessage::Vacated { slot: attempt.bindings.slot, bytes: evidence.weight() },
            );
            abandoned |= Box::pin(self.take_traces(&mut evidence)).await;
        }

        traffic.into_iter().for_each(|traffic| traffic.add_to(&mut evidence));
        evidence.set_pricing(target.profile.pricing);
        let as_sent = filled.unwrap_or_else(|| attempt.scenario.clone());
        if has_scripts && evidence.error.is_none() && is_whole && !abandoned {
            let checking = scripts::script_checks(
                &run.scripts,
                &run.workspace.root,
                &run.workspace.limits,
                &as_sent,
                &mut evidence,
                &run.cancel,
            );
            abandoned = Box::pin(checking).await.is_err();
        }
        let input = Arc::new(self.grading_input(evidence));
        let verdict = if abandoned { None } else { self.verdict_without_a_model(&as_sent, &input).await };
        let at = vacated_at.unwrap_or_else(|| run.now());
        Ok(Box::new(self.conclude(&as_sent, Arc::unwrap_or_clone(input).evidence, verdict, abandoned, at)))
    }

    /// Returns whether a halt cut the wait short.
    async fn take_traces(&self, evidence: &mut Evidence) -> bool {
        let ScenarioContext { run, agent, .. } = &*self.context;
        let advice = observe::calls::take_traces(&agent.target, &self.attempt, evidence, &run.cancel).await;
        let is_cut_short = run.cancel.is_cancelled() && evidence.trace_gap.is_some() && evidence.error.is_none();
        if let Some(advice) = advice.filter(|_| !is_cut_short) {
            run.report(Progress::Notice(format!("warning: {advice}")));
        }
        is_cut_short
    }

    fn conclude(
        self,
        as_sent: &Scenario,
        evidence: Evidence,
        verdict: Option<Verdict>,
        abandoned: bool,
        at: Duration,
    ) -> Collected {
        let Self { context, attempt, attempt_id, spans, .. } = self;
        let run = &context.run;
        let exchanges = attempt.take_exchanges();
        let record = run.is_recorded.then(|| {
            AttemptRecord::builder(&run.masker)
                .request(&attempt.request_document(&context.agent.target, &as_sent.file, &exchanges))
                .evidence(Some(&evidence))
                .verdict(verdict.as_ref())
                .hooks(attempt.hooks_document().as_ref())
                .build()
        });
        let bytes = BASE_WEIGHT + evidence.weight() + exchanges.iter().map(WireExchange::weight).sum::<usize>();
        // A changed prompt misses every recording, and a replay costs nothing, so that is no reason to halt.
        let is_an_error = |kind| !matches!(kind, FailureKind::NotRecorded | FailureKind::Unhandled);
        let errored = (!abandoned).then_some(evidence.error_kind.is_some_and(is_an_error));
        let slot = attempt.bindings.slot;
        let next = match verdict {
            Some(verdict) => {
                let outcome = Outcome { slot, spans, ..Outcome::of(&verdict, Some(&evidence)) };
                let evidence = run.gives_evidence.then(|| Box::new(evidence));
                AfterWrite::Finish(Box::new(Finished { attempt_id, outcome, verdict, at, evidence }))
            }
            None if abandoned => AfterWrite::Abandon(attempt_id),
            None => AfterWrite::Judge(JudgeRequest { attempt_id, slot, spans, packed: None }),
        };
        Collected { record: record.map(|record| run.ready(attempt_id, next.event(), record)), bytes, errored, next }
    }

    fn grading_input(&self, evidence: Evidence) -> GradingInput {
        if evidence.artifacts.is_empty() {
            return GradingInput { evidence, ..GradingInput::default() };
        }
        let run = &self.context.run;
        let read = || self.attempt.stored.artifact_texts(&evidence, &run.masker, run.workspace.limits.reply_bytes);
        let texts = tokio::task::block_in_place(read);
        GradingInput { evidence, texts, images: Vec::new() }
    }

    /// `None` where the judge must be asked, which is done once the slot is free, and where a halt cut a check short.
    async fn verdict_without_a_model(&self, scenario: &Arc<Scenario>, input: &Arc<GradingInput>) -> Option<Verdict> {
        let run = &self.context.run;
        let examined = run.slow_checks.examine(scenario, input, &run.cancel).await.ok()?;
        let mut grading = Grading::new(scenario, input, run.grading(None)).with(examined);
        if grading.needs_images() {
            return None;
        }
        match grading.step(Event::Start)? {
            Effect::Conclude(verdict) => Some(*verdict),
            Effect::Ask { .. } => None,
        }
    }
}
