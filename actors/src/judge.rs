//! The Judge: a queue of ids, with so many model calls in flight. It works after the slot is released.

use std::collections::VecDeque;
use std::sync::Arc;

use ractor::ActorRef;
use rook_core::check::GradingInput;
use rook_core::failure::{Failure, FailureKind};
use rook_core::machine::admission::{HaltLevel, Job};
use rook_core::machine::grading::{Effect, Event, Grading, GradingContext};
use rook_core::record::{JournalEvent, Outcome, Phase, Span};
use rook_core::scenario::Scenario;
use rook_core::template::Bindings;
use rook_core::verdict::Verdict;
use rook_io::model::Model;
use rook_io::observe;
use rook_io::run::AttemptFiles;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::engine::{Finished, Shared};
use crate::helper::{Helper, crash, task, tell};
use crate::recorder::Record;
use crate::supervisor::Command;

pub(crate) struct Judge {
    court: Arc<Court>,
    queue: VecDeque<Case>,
    in_flight: usize,
}

struct Court {
    shared: Arc<Shared>,
    recorder: ActorRef<Record>,
    supervisor: ActorRef<Command>,
}

#[derive(Debug)]
pub(crate) struct Case {
    pub(crate) job: Job,
    pub(crate) slot: usize,
    pub(crate) spans: Vec<Span>,
}

pub(crate) enum Docket {
    Hear(Case),
    Heard,
}

impl Judge {
    pub(crate) fn new(shared: Arc<Shared>, recorder: ActorRef<Record>, supervisor: ActorRef<Command>) -> Self {
        Self { court: Arc::new(Court { shared, recorder, supervisor }), queue: VecDeque::new(), in_flight: 0 }
    }
}

impl Helper for Judge {
    type Request = Docket;

    fn take(&mut self, docket: Docket, myself: &ActorRef<Docket>) {
        match docket {
            Docket::Hear(case) => self.queue.push_back(case),
            Docket::Heard => self.in_flight -= 1,
        }
        while self.in_flight < self.court.shared.setup.judge_concurrency
            && let Some(case) = self.queue.pop_front()
        {
            self.in_flight += 1;
            let hearing = self.court.clone();
            let court = self.court.clone();
            let job = case.job;
            let myself = myself.clone();
            task(async move { hearing.hear(case).await }, move |heard| {
                court.settle(job, heard.flatten());
                tell(&myself, Docket::Heard);
            });
        }
    }
}

impl Court {
    async fn hear(&self, Case { job, slot, mut spans }: Case) -> Result<(Finished, AttemptFiles), Failure> {
        let shared = &self.shared;
        let setup = &self.shared.setup;
        if shared.cancel.is_cancelled() {
            return Err(FailureKind::Cancelled.because("the run was halted"));
        }
        let started = shared.now();
        let entry = shared.entry(job);
        let room = setup.workspace.limits.reply_bytes;
        let load = || {
            Ok::<_, rook_core::Problem>((
                shared.scenario(job)?.0,
                setup.run.observed(entry, job.attempt, &setup.masker, &setup.lost_secrets, room)?,
            ))
        };
        let (scenario, (mut observed, lost)) = tokio::task::block_in_place(load).map_err(crash)?;
        let lost = lost.or_else(|| {
            rook_core::secret::first_masked(&json!(scenario.file).to_string(), &setup.lost_secrets).cloned()
        });
        let mut files = AttemptFiles { dir: setup.run.attempt_dir(entry, job.attempt), ..AttemptFiles::default() };
        // Only a rerun can have `command` checks that were not there when the agent ran.
        if setup.calling.is_none() && observed.evidence.error.is_none() && lost.is_none() {
            let evidence = &mut observed.evidence;
            let scenario_id = scenario.id.to_string();
            let run_id = setup.run_id.clone();
            let session = evidence.execution.clone();
            let bindings = Bindings {
                goal: scenario.file.goal.clone(),
                scenario_id,
                run_id,
                session,
                attempt: job.attempt,
                ..Bindings::default()
            };
            let before = evidence.probes.len();
            observe::command_checks(&setup.workspace, &scenario, &bindings, evidence, &shared.cancel).await;
            files.evidence = (evidence.probes.len() > before).then(|| evidence.clone());
        }
        let spent = |tokens| {
            tell(&self.recorder, Record::Note { job: None, note: JournalEvent::Spent { tokens }, receipt: None })
        };
        let (verdict, calls) = grade(
            &scenario,
            &observed,
            shared.grading(lost.as_deref()),
            setup.judge.as_deref(),
            &shared.cancel,
            &spent,
        )
        .await?;
        if !calls.is_empty() {
            Span::extend(&mut spans, Phase::Judge, started, shared.now());
            let model = setup.judge.as_ref().map(|judge| &judge.spec);
            let working = json!({"role": "judge", "model": model, "calls": calls});
            tell(&self.recorder, Record::Aside(working.clone()));
            files.documents.push(("evidence/judge-working.json", working));
        }
        files.verdict = Some(verdict.clone());
        let outcome = Outcome { slot, spans, ..Outcome::of(&verdict, Some(&observed.evidence)) };
        Ok((Finished { job, outcome, verdict, evidence: None }, files))
    }

    fn settle(&self, job: Job, heard: Result<(Finished, AttemptFiles), Failure>) {
        let supervisor = self.supervisor.clone();
        match heard {
            Ok((finished, files)) => {
                let note = JournalEvent::Verdict { outcome: Box::new(finished.outcome.clone()) };
                let receipt = Box::new(move |written: bool| {
                    tell(&supervisor, Command::Judged(job, written.then(|| Box::new(finished))))
                });
                tell(&self.recorder, Record::Files { job, files: Box::new(files), note, receipt });
            }
            // The evidence stays on disk unjudged, for a resume.
            Err(failure) => {
                if failure.kind != FailureKind::Cancelled {
                    tell(
                        &supervisor,
                        Command::Halt(HaltLevel::Drain.because(format!("the judge cannot go on: {failure}"))),
                    );
                }
                tell(&supervisor, Command::Judged(job, None));
            }
        }
    }
}

/// Grades evidence, and returns each prompt with its raw reply. It fails only where grading should be left for later.
pub async fn grade(
    scenario: &Scenario,
    observed: &GradingInput,
    setting: GradingContext<'_>,
    judge: Option<&Model>,
    cancel: &CancellationToken,
    spent: &(dyn Fn(u64) + Sync),
) -> Result<(Verdict, Vec<Value>), Failure> {
    let mut grading = Grading::new(scenario, observed, setting);
    let mut event = Event::Start;
    let mut calls = Vec::new();
    loop {
        let (prompt, judge) = match (grading.step(event), judge) {
            (Some(Effect::Conclude(verdict)), _) => return Ok((*verdict, calls)),
            (Some(Effect::Ask(prompt)), Some(judge)) => (prompt, judge),
            _ => return Err(crash("grading stalled")),
        };
        event = Event::Judged(match judge.complete(&prompt, cancel).await {
            Ok(reply) => {
                spent(reply.tokens);
                calls.push(json!({"prompt": prompt, "reply": reply}));
                Ok(reply)
            }
            Err(failure) if matches!(failure.kind, FailureKind::Quota | FailureKind::Cancelled) => return Err(failure),
            Err(failure) => {
                calls.push(json!({"prompt": prompt, "error": failure.message}));
                Err(failure.message)
            }
        });
    }
}
