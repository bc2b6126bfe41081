//! The Judge: a queue of ids, with so many model calls in flight. It works after the slot is released.

use rook_core::observe::gateway::Caller;
use rook_io::workspace::recordings::Reel;
use std::collections::VecDeque;
use std::sync::Arc;

use ractor::ActorRef;
use rook_core::grade::check::GradingInput;
use rook_core::grade::verdict::Verdict;
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::run::halt::HaltLevel;
use rook_core::run::machine::grading::{Effect, Event, Grading};
use rook_core::run::record::{AttemptId, Documents, JournalEvent, Outcome, PackedAt, Phase, Span};
use rook_core::run::resume::JudgeRequest;
use rook_core::secret::first_masked;
use rook_core::spec::scenario::Scenario;
use rook_core::template::Bindings;
use rook_io::model::Panel;
use rook_io::store::run::AttemptRecord;
use rook_io::{observe, scripts};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::context::RunContext;
use crate::handler::{SyncHandler, crash, spawn_task};
use crate::messages::{JudgeMessage, ReadyRecord, RecorderMessage, SupervisorMessage, WriteCallback, tell};
use crate::progress::Finished;

/// Grades saved attempts in the order in which they were saved.
pub(crate) struct Judge {
    grader: Grader,
    queue: VecDeque<JudgeRequest>,
    in_flight: usize,
}

/// What each of the Judge's tasks works with.
#[derive(Clone)]
struct Grader {
    run: Arc<RunContext>,
    recorder: ActorRef<RecorderMessage>,
    supervisor: ActorRef<SupervisorMessage>,
}

/// An attempt as it is read back from the run.
struct SavedAttempt {
    scenario: Arc<Scenario>,
    input: GradingInput,
    documents: Documents,
    /// A variable whose mask stands in either, and cannot be turned back.
    lost_secret: Option<String>,
}

impl Judge {
    pub(crate) fn new(
        run: Arc<RunContext>,
        recorder: ActorRef<RecorderMessage>,
        supervisor: ActorRef<SupervisorMessage>,
    ) -> Self {
        Self { grader: Grader { run, recorder, supervisor }, queue: VecDeque::new(), in_flight: 0 }
    }

    fn start(&mut self, request: JudgeRequest, myself: ActorRef<JudgeMessage>) {
        self.in_flight += 1;
        let attempt_id = request.attempt_id;
        let for_grading = self.grader.clone();
        let for_reporting = self.grader.clone();
        spawn_task(async move { for_grading.grade_saved(request).await }, move |graded| {
            match graded.flatten() {
                Ok((finished, record)) => for_reporting.save(finished, record),
                Err(failure) => for_reporting.leave_unjudged(attempt_id, &failure),
            }
            tell(&myself, JudgeMessage::Finished);
        });
    }
}

impl SyncHandler for Judge {
    type Message = JudgeMessage;

    fn handle(&mut self, message: JudgeMessage, myself: &ActorRef<JudgeMessage>) {
        match message {
            JudgeMessage::Grade(request) => self.queue.push_back(request),
            JudgeMessage::Finished => self.in_flight -= 1,
        }
        while self.in_flight < self.grader.run.judge_concurrency
            && let Some(request) = self.queue.pop_front()
        {
            self.start(request, myself.clone());
        }
    }
}

impl Grader {
    async fn grade_saved(&self, request: JudgeRequest) -> Result<(Finished, ReadyRecord), Failure> {
        let JudgeRequest { attempt_id, slot, mut spans, packed } = request;
        let run = &self.run;
        if run.cancel.is_cancelled() {
            return Err(Failure::cancelled());
        }
        let started = run.now();
        let for_loading = run.clone();
        let loading = tokio::task::spawn_blocking(move || SavedAttempt::load(&for_loading, attempt_id, packed));
        let mut saved = loading.await.map_err(crash)?.map_err(crash)?;
        // A Scenario adds these itself, but there is none for an attempt that a worker ran.
        let earlier = run.earlier_tries.get(&attempt_id).filter(|_| run.agent.is_none());
        if let Some(earlier) = earlier {
            saved.input.evidence.add_earlier_tries(earlier.clone());
        }
        let has_new_evidence = self.run_new_checks(attempt_id, &mut saved).await? || earlier.is_some();
        let spent = |tokens| tell(&self.recorder, RecorderMessage::event(None, JournalEvent::Spent { tokens }));
        let context = run.grading(saved.lost_secret.as_deref());
        let scenario = saved.scenario.with_captures(&saved.input.evidence).map_or(saved.scenario, Arc::new);
        let input = Arc::new(saved.input);
        let examined = run.slow_checks.examine(&scenario, &input, &run.cancel).await?;
        let grading = Grading::new(&scenario, &input, context).with(examined);
        let mut reel = run.reel(&scenario, attempt_id.attempt, Caller::Judge)?;
        let (verdict, calls) = grade(grading, run.judge.as_ref(), reel.as_mut(), &run.cancel, &spent).await?;
        if let Some(reel) = reel.as_mut().filter(|_| !calls.is_empty()) {
            reel.save(!verdict.judge_fault).map_err(|problem| FailureKind::Gateway.because(problem.sentence()))?;
        }
        let model = run.judge.as_ref().map(Panel::name);
        let working = (!calls.is_empty()).then(|| json!({"role": "judge", "model": model, "calls": calls}));
        let record = AttemptRecord::builder(&run.masker)
            .after(saved.documents)
            .evidence(has_new_evidence.then_some(&input.evidence))
            .judge_working(working.as_ref())
            .verdict(Some(&verdict))
            .build();
        if let Some(working) = working {
            Span::extend(&mut spans, Phase::Judge, started, run.now());
            tell(&self.recorder, RecorderMessage::ModelCall(working));
        }
        let outcome = Outcome { slot, spans, ..Outcome::of(&verdict, Some(&input.evidence)) };
        let record = run.ready(attempt_id, JournalEvent::Verdict { outcome: Box::new(outcome.clone()) }, record);
        Ok((Finished { attempt_id, outcome, verdict, at: run.now(), evidence: None }, record))
    }

    /// Only a rerun can have `command` or `script` checks with no saved result. Returns whether any ran.
    async fn run_new_checks(&self, attempt_id: AttemptId, saved: &mut SavedAttempt) -> Result<bool, Failure> {
        let evidence = &mut saved.input.evidence;
        if saved.scenario.probes().next().is_none() || evidence.error.is_some() || saved.lost_secret.is_some() {
            return Ok(false);
        }
        let filled = saved.scenario.with_captures(evidence);
        let as_sent = filled.as_ref().unwrap_or(&saved.scenario);
        if as_sent.why_incomplete(evidence).is_some() {
            return Ok(false);
        }
        let bindings = Bindings {
            goal: as_sent.file.goal.clone(),
            vars: as_sent.file.vars.clone().into(),
            scenario_id: saved.scenario.id.to_string(),
            run_id: self.run.run_id.clone(),
            session: evidence.execution.clone(),
            attempt: attempt_id.attempt,
            ..Bindings::default()
        };
        let results_before = evidence.probes.len();
        observe::probes::command_checks(&self.run.workspace, &saved.scenario, &bindings, evidence, &self.run.cancel)
            .await;
        scripts::script_checks(
            &self.run.scripts,
            &self.run.workspace.root,
            &self.run.workspace.limits,
            as_sent,
            evidence,
            &self.run.cancel,
        )
        .await?;
        Ok(evidence.probes.len() > results_before)
    }

    fn save(&self, finished: Finished, record: ReadyRecord) {
        let supervisor = self.supervisor.clone();
        let on_written: WriteCallback = Box::new(move |written| {
            let attempt_id = finished.attempt_id;
            tell(&supervisor, SupervisorMessage::Judged(attempt_id, written.ok().map(|_| Box::new(finished))));
        });
        tell(&self.recorder, RecorderMessage::Record(Box::new(record), on_written));
    }

    /// The evidence stays on disk, for a resume.
    fn leave_unjudged(&self, attempt_id: AttemptId, failure: &Failure) {
        if failure.kind != FailureKind::Cancelled {
            let halt = HaltLevel::Drain.because(format!("the judge cannot go on: {failure}"));
            tell(&self.supervisor, SupervisorMessage::Halt(halt));
        }
        tell(&self.supervisor, SupervisorMessage::Judged(attempt_id, None));
    }
}

impl SavedAttempt {
    fn load(run: &RunContext, attempt_id: AttemptId, packed: Option<PackedAt>) -> rook_core::Result<Self> {
        let scenario = run.scenario(attempt_id)?;
        let stored = run.stored(attempt_id).packed_at(packed);
        let max_bytes = run.workspace.limits.reply_bytes;
        let (mut input, in_evidence) = stored.grading_input(&run.masker, &run.lost_secrets, max_bytes)?;
        if run.judge.is_some() {
            input.images = observe::images::images_for_the_judge(&run.workspace, &stored, &input.evidence);
        }
        let in_scenario = || first_masked(&json!(scenario.file).to_string(), &run.lost_secrets).cloned();
        let lost_secret = in_evidence.or_else(in_scenario);
        Ok(Self { scenario, input, documents: stored.documents()?, lost_secret })
    }
}

/// Grades evidence, and returns each prompt with its raw reply. It fails only where grading should be left for later.
pub async fn grade(
    mut grading: Grading<'_>,
    panel: Option<&Panel>,
    mut reel: Option<&mut Reel>,
    cancel: &CancellationToken,
    spent: &(dyn Fn(u64) + Sync),
) -> Result<(Verdict, Vec<Value>), Failure> {
    let mut event = Event::Start;
    let mut calls = Vec::new();
    loop {
        let (prompt, judge) = match (grading.step(event), panel) {
            (Some(Effect::Conclude(verdict)), _) => return Ok((*verdict, calls)),
            (Some(Effect::Ask { judge, prompt }), Some(panel)) => (prompt, &panel.models[judge]),
            _ => return Err(crash("grading stalled")),
        };
        event = match judge.complete_with(reel.as_deref_mut(), &prompt, cancel).await {
            Ok(reply) => {
                spent(reply.tokens);
                calls.push(json!({"model": judge.spec, "prompt": prompt, "reply": reply}));
                Event::Judged(Ok(reply))
            }
            Err(failure) if matches!(failure.kind, FailureKind::Quota | FailureKind::Cancelled) => return Err(failure),
            Err(failure) => {
                calls.push(json!({"model": judge.spec, "prompt": prompt, "error": failure.message}));
                let is_an_outage = failure.kind.is_transient() || failure.kind == FailureKind::NotRecorded;
                if prompt.images.is_empty() || is_an_outage {
                    Event::Judged(Err(failure.message))
                } else {
                    Event::ImagesRefused(failure.message)
                }
            }
        };
    }
}

#[cfg(test)]
mod tests {
    use rook_core::grade::verdict::Status;
    use rook_core::observe::evidence::failure::FailureKind;
    use rook_core::run::record::AttemptState;
    use rook_io::model::Panel;

    use crate::testing::{Fixture, fake_model, seconds};

    const JUDGED: &str = "goal: hi\nacceptance_criteria: [{statement: It agrees.}]";
    const PASS: &str = r#"{"criteria": [{"id": "C1", "evidence": "ok", "status": "Pass", "confidence": "High"}]}"#;

    #[tokio::test(start_paused = true)]
    async fn a_slow_judge_holds_no_slot_and_keeps_to_its_concurrency() {
        let fixture = Fixture::of("", &[JUDGED; 5]);
        let (judge, calls) = fake_model(seconds(60.0), |_| Ok(PASS));
        let run = fixture.run_engine(fixture.recorded(1).judge(Some(Panel::new(vec![judge], 9999)), 2)).await;
        assert!(run.finished.iter().all(|finished| finished.verdict.status == Status::Pass));
        assert_eq!((run.finished.len(), calls.peak()), (5, 2));
        assert_eq!(fixture.request_times(), [0.0; 5]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_spent_quota_halts_the_run_and_leaves_the_evidence_for_a_resume() {
        let fixture = Fixture::of("", &[JUDGED]);
        let (judge, _) = fake_model(seconds(1.0), |_| Err(FailureKind::Quota.because("no credit")));
        let run = fixture.run_engine(fixture.recorded(1).judge(Some(Panel::new(vec![judge], 9999)), 1)).await;
        assert_eq!(run.halts, ["the judge cannot go on: no credit"]);
        assert!(matches!(fixture.state().rows[0].attempts[0], AttemptState::Saved { .. }));
    }
}
