//! `rook run`.

mod args;
mod fresh;
mod launch;
#[cfg_attr(not(feature = "fleet"), path = "no_queue.rs")]
mod queue;
mod resources;
mod resume;
mod rounds;
mod watch;

use std::time::Instant;

use rook_core::run::report::GateResult;
use rook_core::{Context, Problem, Result};
use rook_io::store::run::RunStore;
use rook_io::sys::os::Signals;
use serde_json::{Value, json};

use crate::app::App;
use crate::reports::ComparisonInput;
use crate::running::reporter::ReportFlags;
use crate::running::reporter::RunReporter;
use crate::ui::{BAD, CommandOutput, GOOD, results};
pub(crate) use args::Args;
use fresh::Planned;
use launch::Prepared;
use rook_core::run::record::Gate;
use rook_core::run::record::RunHeader;
pub(crate) use rounds::Rounds;

impl Args {
    pub(crate) async fn execute(&self, app: &App) -> Result<CommandOutput> {
        // Not clap's `requires`, which it waives beside any flag that conflicts with --resume.
        if self.resend && self.resume.is_none() {
            let problem = Problem::new("--resend applies to a run that is resumed").remedy("Add --resume RUN.");
            return Ok(refused(app, &problem.at("--resend")));
        }
        if let Some(run) = &self.resume {
            let header = app.run(run).and_then(|run| run.header());
            return match header.and_then(|header| self.report_flags(&header).prepare(app)) {
                Ok(reporter) => self.carry_out(app, &reporter, resume::prepare(app, self, run).await).await,
                Err(problem) => Ok(refused(app, &problem)),
            };
        }
        if self.watch {
            return watch::keep_running(app, self).await;
        }
        match self.plan(app).await {
            Ok(planned) => self.run_each(app, planned, &mut Vec::new()).await,
            Err(problem) => Ok(refused(app, &problem)),
        }
    }

    async fn plan(&self, app: &App) -> Result<Vec<Planned>> {
        fresh::plan_all(app, self).await
    }

    /// With the gate that the run has where no flag gives one.
    fn report_flags(&self, header: &RunHeader) -> ReportFlags {
        let is_ungated = self.no_gate || self.watch || self.dry_run;
        self.reporter.or_gate(if is_ungated { Gate::default() } else { header.usual_gate() })
    }

    /// All that can still be refused is refused here, before the first request. Also gives whether the user granted it all.
    fn settle(&self, app: &App, planned: &[Planned]) -> Result<(Vec<RunReporter>, bool)> {
        let reporter = |planned: &Planned| {
            let flags = self.report_flags(&planned.header);
            match planned.has_siblings || planned.has_alternatives {
                true => flags.prepare_for(app, planned.agent(), &planned.header.pins.profile_id, planned.has_siblings),
                false => flags.prepare(app),
            }
        };
        let reporters = planned.iter().map(reporter).collect::<Result<_>>()?;
        let actions = planned.iter().flat_map(Planned::actions).collect();
        let workspace = &planned[0].agent().workspace;
        Ok((reporters, self.dry_run || self.permissions.ask_for_grants(app, workspace, &actions, "run")?))
    }

    /// One after another, so that none takes from another's speed. Each run is added to `made`.
    async fn run_each(&self, app: &App, planned: Vec<Planned>, made: &mut Vec<RunStore>) -> Result<CommandOutput> {
        let (reporters, is_granted) = match self.settle(app, &planned) {
            Ok(settled) => settled,
            Err(problem) => return Ok(refused(app, &problem)),
        };
        let started = Instant::now();
        let mut outputs = Vec::new();
        let mut tokens = 0;
        // Once a run has listened for signals they no longer end the process, so none may go unheard between runs.
        let listening = (is_granted && !self.dry_run).then(Signals::listen);
        let mut signals = listening.transpose().context(|| "cannot listen for signals")?;
        let is_gated = reporters.iter().any(|reporter| reporter.gate().is_some());
        let mut waiting = planned.into_iter().zip(reporters);
        for (mut planned, reporter) in waiting.by_ref() {
            planned.header.gate = reporter.gate().cloned().or_else(|| self.no_gate.then(Gate::default));
            let has_siblings = planned.has_siblings;
            let profile = planned.header.pins.profile_id.clone();
            let time_left = self.deadline.map(|deadline| deadline.saturating_sub(started.elapsed()));
            let meter = planned.meter();
            meter.count_earlier(tokens);
            let prepared = match &mut signals {
                None if self.dry_run => Ok(planned.dry_run(app)),
                None => Ok(Prepared::Declined),
                Some(signals) => tokio::select! {
                    biased;
                    (name, status) = signals.next() => Ok(Prepared::Interrupted(name, status)),
                    prepared = planned.freeze(app, self, time_left) => prepared,
                },
            };
            if let Ok(Prepared::Launch(launch)) = &prepared {
                made.push(launch.run.clone());
            }
            let ended = self.carry_out(app, &reporter, prepared).await;
            tokens += meter.tokens();
            if !has_siblings {
                return ended;
            }
            let output = ended.unwrap_or_else(|problem| app.ui.failed(&problem, json!({})));
            let was_signalled = output.status > 128;
            outputs.push((profile, output));
            app.ui.say("");
            if was_signalled {
                break;
            }
        }
        for (planned, _) in waiting {
            let profile = planned.header.pins.profile_id;
            let problem = Problem::new(format!("the run through `{profile}` was not started"));
            outputs.push((profile, refused(app, &problem)));
        }
        let gate = is_gated.then(|| gate_of_all(&outputs));
        let comparison = (made.len() > 1).then(|| self.compare(app, made, gate.clone())).transpose();
        if let Some(gate) = gate {
            app.ui.styled(if gate.passed { GOOD } else { BAD }, &gate.sentence());
        }
        Ok(together(app, outputs, comparison))
    }

    /// Each run has written files of its own, so the names that were given are free for the comparison.
    fn compare(&self, app: &App, runs: &[RunStore], gate: Option<GateResult>) -> Result<Value> {
        let input = ComparisonInput { gate, ..ComparisonInput::read(runs.to_vec(), false)? };
        results::side_by_side(&app.ui, &input.comparison);
        self.reporter.formats.for_people.write_comparison(&app.ui, &input)?;
        Ok(json!(input.comparison))
    }

    async fn carry_out(&self, app: &App, reporter: &RunReporter, prepared: Result<Prepared>) -> Result<CommandOutput> {
        match prepared {
            Ok(Prepared::Launch(launch)) => launch.run(app, self, reporter).await,
            Ok(Prepared::Declined) => {
                Ok(reporter.without_a_run(app, "permission was declined", nothing_run("declined")))
            }
            Ok(Prepared::Interrupted(name, status)) => {
                Ok(refused(app, &Problem::new(format!("interrupted by {name} before the run began"))).exit(status))
            }
            Ok(Prepared::DryRun(plan, list)) => {
                Ok(CommandOutput { list, ..reporter.without_a_run(app, "this is a dry run", plan) })
            }
            Err(problem) => Ok(refused(app, &problem)),
        }
    }
}

fn nothing_run(discarded: &str) -> Value {
    json!({"discarded": discarded, "halted": false, "credits": 0})
}

fn refused(app: &App, problem: &Problem) -> CommandOutput {
    app.ui.failed(problem, nothing_run("refused"))
}

/// So that the last word of the command is never one profile's pass, where another failed.
fn gate_of_all(outputs: &[(String, CommandOutput)]) -> GateResult {
    let whose = |wanted: fn(u8) -> bool, what: &str| {
        let own = outputs.iter().filter(|(_, output)| wanted(output.status));
        own.map(|(profile, _)| format!("the run through `{profile}` {what}")).collect()
    };
    GateResult::of(whose(|status| status == 2, "fell short"), whose(|status| ![0, 2].contains(&status), "cannot tell"))
}

/// The documents of several profiles' runs as one, with the gravest of their statuses.
fn together(app: &App, outputs: Vec<(String, CommandOutput)>, comparison: Result<Option<Value>>) -> CommandOutput {
    // A signal outranks an error, an error a failed gate (2), and that an unverified one (3).
    let gravest = outputs.iter().map(|(_, output)| output.status).min_by_key(|status| match status {
        129.. => 0,
        0 => u8::MAX,
        other => *other,
    });
    let document = |(profile, output): (String, CommandOutput)| {
        let mut document: Value = serde_json::from_str(&output.document?).ok()?;
        document["profile_id"] = profile.into();
        if let Some(list) = output.list {
            document[list.key] = list.items.collect();
        }
        Some(document)
    };
    let runs: Vec<_> = outputs.into_iter().filter_map(document).collect();
    let is_ok = runs.iter().all(|run| run["ok"] == true);
    match comparison {
        Ok(comparison) => {
            app.ui.document(is_ok, &json!({"runs": runs, "comparison": comparison})).exit(gravest.unwrap_or(0))
        }
        Err(problem) => app.ui.failed(&problem, json!({"runs": runs})),
    }
}
