//! A worker's life: it joins each run on its queue that it can serve.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rook_actors::{EngineBuilder, Interrupts, fleet};
use rook_core::run::fleet::{FleetEvent, Manifest};
use rook_core::run::plan::Selection;
use rook_core::text::count;
use rook_core::{Problem, Result};
use rook_io::Target;
use rook_io::fleet::{Broker, Queue};
use rook_io::store::planner::{Plan, PlanOptions};
use rook_io::workspace::ScenarioSet;
use serde_json::json;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Args;
use crate::app::App;
use crate::running::journal::open_journal;
use crate::running::models::general_or_judge;
use crate::running::profiles;
use crate::ui::CommandOutput;

/// A run that was refused is looked at again after this long, since the checkout may have been updated.
const RETRY_REFUSED_AFTER: Duration = Duration::from_secs(10);

impl Args {
    pub(crate) async fn execute(self, app: &App) -> Result<CommandOutput> {
        let broker = Broker::connect(&self.queue, &app.workspace_or_here()?.variables).await?;
        let mut interrupts = Interrupts::new(None)?;
        let leaving = CancellationToken::new();
        let mut runs = FuturesUnordered::new();
        let mut joined = HashSet::new();
        let mut refused = HashMap::<String, Instant>::new();
        let mut ticks = tokio::time::interval(Duration::from_millis(250));
        let mut finished = 0;
        app.ui.progress("waiting for a run");
        while !(leaving.is_cancelled() && runs.is_empty()) {
            tokio::select! {
                _ = interrupts.next() => {
                    if leaving.is_cancelled() {
                        break;
                    }
                    app.ui.progress("finishing the open conversations; a second signal stops at once");
                    leaving.cancel();
                }
                _ = ticks.tick(), if !leaving.is_cancelled() => {
                    let listed = tokio::time::timeout(Duration::from_secs(1), broker.runs()).await;
                    for key in listed.into_iter().flatten().flatten() {
                        let was_just_refused = refused.get(&key).is_some_and(|at| at.elapsed() <= RETRY_REFUSED_AFTER);
                        if !was_just_refused && joined.insert(key.clone()) {
                            let joining = self.join(app, &broker, key.clone(), leaving.clone());
                            runs.push(async move { (joining.await, key) });
                        }
                    }
                }
                Some((worked, key)) = runs.next() => {
                    joined.remove(&key);
                    match worked {
                        Ok(None) => continue,
                        Ok(Some(attempts)) => finished += attempts,
                        Err(problem) if self.once => return Err(problem),
                        Err(problem) => {
                            if refused.insert(key, Instant::now()).is_none() {
                                app.ui.error(&problem);
                            }
                        }
                    }
                    if self.once {
                        leaving.cancel();
                    }
                }
            }
        }
        Ok(app.ui.output(&json!({"finished": finished})).exit(interrupts.status.unwrap_or(0)))
    }

    /// Works on one run. Gives `None` for one that is halted, gone, or for another agent than `--agent`.
    async fn join(&self, app: &App, broker: &Broker, key: String, leaving: CancellationToken) -> Result<Option<usize>> {
        let Ok(queue) = broker.open(&key).await else { return Ok(None) };
        let Ok(None) = queue.ordered_halt().await else { return Ok(None) };
        let Ok(manifest) = queue.manifest().await else { return Ok(None) };
        if app.asked_agent.as_ref().is_some_and(|id| *id != manifest.agent_id) {
            return Ok(None);
        }
        let (builder, target) = match self.rebuild(app, &manifest).await {
            Ok(rebuilt) => rebuilt,
            Err(problem) => return Err(refuse(&queue, &manifest, problem).await),
        };
        app.ui.progress(&format!("working on the run {}", manifest.run_id));
        let finished = fleet::work(builder, queue, leaving).await;
        profiles::stop(app, &target, None).await;
        let finished = finished?;
        app.ui.say(&format!("ran {} of the run {}", count(finished, "conversation"), manifest.run_id));
        Ok(Some(finished))
    }

    /// The coordinator's plan, made again from this checkout.
    async fn rebuild(&self, app: &App, manifest: &Manifest) -> Result<(EngineBuilder, Arc<Target>)> {
        let differs = |what: String| {
            Problem::new(format!("this checkout does not match the plan: {what} differs"))
                .remedy("Check out the coordinator's commit.")
        };
        let agent = app.agent_of_run(&manifest.agent_id, &manifest.suites)?;
        let set = ScenarioSet::as_named_in_a_run(&agent, &manifest.suites)?;
        let stored = match &manifest.profile_suite {
            Some(suite) => agent.inline_profile(suite, &manifest.profile_id)?,
            None => agent.verified_profile(Some(&manifest.profile_id))?,
        };
        if stored.revision() != manifest.profile_revision {
            return Err(differs(format!("the profile `{}`", stored.id)));
        }
        let profile = profiles::compile(app, &agent, &stored)?;
        let selection = Selection {
            only: Some(manifest.scenarios.iter().map(|(id, ..)| id.to_string()).collect()),
            ..Selection::default()
        };
        let mut plan = Plan::make(&set, &profile, &PlanOptions { selection, ..PlanOptions::default() })?;
        for (n, (id, definition, attempts)) in manifest.scenarios.iter().enumerate() {
            let own =
                plan.entries.get_mut(n).filter(|entry| entry.scenario_id == *id && entry.definition == *definition);
            own.ok_or_else(|| differs(format!("the scenario {id}")))?.attempts = *attempts;
        }
        let slots = profiles::allowed_slots(app, self.concurrency, &profile);
        let (target, masker) = profiles::connect(app, &agent, &stored, profile, &plan.needs)?;
        let options = self.models.options(&agent.workspace);
        let user = manifest.simulate_user.then(|| general_or_judge(&options, &agent.workspace, "--simulate-user"));
        let user = user.transpose()?;
        let actions =
            target.actions.iter().cloned().chain(user.as_ref().and_then(|user| user.action.clone())).collect();
        self.permissions.require(app, &agent.workspace, &actions, "run")?;
        let slots = profiles::fitting_slots(app, slots, slots, &target);
        profiles::start(app, &target, &masker, None).await?;
        let builder =
            EngineBuilder::unrecorded(&agent.workspace, &manifest.run_id, plan.entries, plan.snapshots, masker)?;
        let builder = builder.target(target.clone(), manifest.rate).simulated_user(user).slots(slots).tag_secrets();
        Ok((builder.with_journal(|run| open_journal(app, &agent.workspace, run))?, target))
    }
}

async fn refuse(queue: &Queue, manifest: &Manifest, problem: Problem) -> Problem {
    // Only the first line goes out: a snippet or a parser's words could hold a secret.
    let why =
        rook_core::text::clip(problem.message.split([':', '\n']).take(2).collect::<Vec<_>>().join(":").as_str(), 200);
    let _ =
        queue.announce(&FleetEvent::Refused { worker: format!("with process id {}", std::process::id()), why }).await;
    Problem { message: format!("refusing the run {}: {}", manifest.run_id, problem.message), key: None, ..problem }
}
