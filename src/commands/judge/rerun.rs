//! `rook judge rerun`: saved evidence, graded into a new run.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use rook_actors::{Engine, Setup, Work};
use rook_core::check::Probe;
use rook_core::machine::admission::Job;
use rook_core::permission::Action;
use rook_core::record::{AttemptState, JournalEvent, PlanEntry, RunHeader, RunState, ScenarioState, Skipped, Snapshot};
use rook_core::scenario::{Scenario, ScenarioId};
use rook_core::secret::Masker;
use rook_core::template::Scope;
use rook_core::{Context, Problem, Result};
use rook_io::files;
use rook_io::planner::RunNeeds;
use rook_io::run::{self, FrozenFiles, RunStore};
use rook_io::workspace::{Agent, StoredScenario};
use serde_json::json;

use crate::app::{App, CommandOutput};
use crate::commands::run::open_journal;
use crate::running::models::JudgeFlags;
use crate::running::permissions::PermissionFlags;
use crate::running::reporter::ReportFlags;
use crate::running::secrets::Secrets;
use crate::running::watch::{self, Interrupts};

/// Grade a run's saved evidence into a new run, without calling the agent
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook judge rerun latest --current")]
pub(crate) struct Args {
    /// An id, a name, `latest` or a run's folder
    run: String,
    /// Use the criteria as they are in the workspace now, not as the run froze them
    #[arg(long)]
    current: bool,
    /// A name to find the new run by
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,
    /// Make this the new run's folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    models: JudgeFlags,
    #[command(flatten)]
    permissions: PermissionFlags,
    #[command(flatten)]
    reporter: ReportFlags,
}

/// The scenarios to grade again.
#[derive(Default)]
struct Docket<'a> {
    rows: Vec<&'a ScenarioState>,
    entries: Vec<PlanEntry>,
    snapshots: HashMap<ScenarioId, Snapshot>,
    unfit: Vec<Skipped>,
    needs_judge: bool,
    /// The `command` checks that have no saved result.
    actions: BTreeSet<Action>,
}

impl Args {
    pub(crate) async fn execute(self, app: &App) -> Result<CommandOutput> {
        let old = app.run(&self.run)?;
        let reporter = self.reporter.prepare(app)?;
        let workspace = app.workspace()?;
        let run_state = old.state()?;
        let agent = workspace.agent(Some(&run_state.header.agent_id))?;
        let masker =
            Secrets::of_workspace(&workspace).named(&workspace, &run_state.header.secrets).install(app, &workspace);
        let mut docket = self.docket(&agent, &old, &run_state, &masker)?;
        let options = self.models.options(&workspace);
        let judge = if docket.needs_judge || options.judge.is_some() { options.judge(&workspace)? } else { None };
        let recorded = run_state.header.judge.as_ref().filter(|_| docket.needs_judge);
        let judge = judge.map(Ok).or_else(|| recorded.map(|spec| options.recorded(spec, &workspace))).transpose()?;
        docket.actions.extend(judge.as_ref().and_then(|judge| judge.action.clone()));
        self.permissions.require(app, &workspace, &docket.actions, "run")?;
        for item in &docket.unfit {
            app.ui.warn(&format!("{} is unrunnable: {}", item.scenario_id, item.why));
        }

        let mut header = RunHeader {
            name: self.name.clone().unwrap_or_default(),
            judge: judge.as_ref().map(|judge| masker.text(&judge.spec).into_owned()),
            regraded_from: Some(run_state.header.id.clone()),
            unrunnable: [run_state.header.unrunnable.clone(), std::mem::take(&mut docket.unfit)].concat(),
            queue_key: None,
            ..run_state.header.clone()
        };
        let mut interrupts = Interrupts::new(None)?;
        let run = RunStore::claim(&agent.dir.join("runs"), self.out.as_deref(), &mut header)?;
        let mut snapshot = |entry: &PlanEntry| Ok(json!(docket.snapshots[&entry.scenario_id]).to_string());
        run.freeze(&header, &FrozenFiles::from_run(&old), &mut docket.entries, &[], &masker, &mut snapshot)?;
        let mut journal = open_journal(app, &workspace, &run)?;
        let (lines, work) = docket.carry_over(&old, &run, &masker)?;
        journal.append(&lines).context(|| "cannot write to the journal")?;

        let setup = Setup {
            run_id: header.id.clone(),
            lost_secrets: header.lost_secrets(&masker),
            judge: judge.map(Arc::new),
            judge_concurrency: self.models.judge_concurrency,
            ..Setup::new(&workspace, run.clone(), docket.entries, run.snapshots()?, masker)
        };
        let entries = setup.entries.clone();
        let total = work.len();
        let engine = Engine::start(setup, Some(journal)).await?;
        engine.submit(work);
        engine.close();
        watch::follow(&app.ui, engine, &entries, total, &mut interrupts).await;
        workspace.spend(options.meter.tokens());
        let earlier_halt = run_state.halt.clone();
        let mut run_state = run.state()?;
        if let Some(halt) = earlier_halt.filter(|_| run_state.halt.is_none() && !run_state.is_complete()) {
            let line = run::MaskedLine::event(&Masker::default(), None, JournalEvent::Halt { halt: halt.clone() });
            run::Journal::open(&run, None)?.append(&[line]).context(|| "cannot write to the journal")?;
            run_state.halt = Some(halt);
        }
        let report = run.report(&run_state);
        let output = reporter.present(
            app,
            &run,
            &run_state,
            &report,
            run.conclude(&run_state, &report),
            json!({"regraded_from": header.regraded_from}),
        );
        Ok(CommandOutput { status: interrupts.status.unwrap_or(output.status), ..output })
    }

    fn docket<'a>(
        &self,
        agent: &Agent,
        old: &RunStore,
        run_state: &'a RunState,
        masker: &Masker,
    ) -> Result<Docket<'a>> {
        let current = self
            .current
            .then(|| agent.scenarios(|stored| run_state.row(&stored.id).map(|_| (stored.id.clone(), stored))))
            .transpose()?;
        let current: Option<HashMap<_, _>> = current.map(|(found, _)| found.into_iter().collect());
        let frozen = old.has_journal().then(|| old.snapshots()).transpose()?;
        let mut docket = Docket::default();
        let lookup = |name: &str| agent.workspace.variables.get(name);
        for row in &run_state.rows {
            let id = &row.entry.scenario_id;
            let mut scope = Scope::new(&lookup);
            let as_frozen = match &frozen {
                Some(frozen) => frozen.scenario(&row.entry, masker, &mut scope),
                None => from_file(agent, old.attempt_dir(&row.entry, 1).join("snapshot.yaml"), &mut scope),
            };
            let chosen = as_frozen.and_then(|(was, source)| match &current {
                Some(current) => as_it_is_now(agent, &was, current.get(id), &mut scope),
                None => Ok((was, source)),
            });
            match chosen {
                Ok((scenario, source)) => {
                    docket.needs_judge |= RunNeeds::of(&scenario, scope).judge;
                    docket.actions.extend(new_commands(old, row, &scenario));
                    docket.entries.push(PlanEntry {
                        attempts: row.entry.attempts,
                        stale: row.entry.stale,
                        ..PlanEntry::of(id.clone(), &scenario.file)
                    });
                    docket.snapshots.insert(id.clone(), Snapshot { source, scenario: scenario.file });
                    docket.rows.push(row);
                }
                Err(why) => docket.unfit.push(Skipped { scenario_id: id.to_string(), why: why.sentence() }),
            }
        }
        Ok(docket)
    }
}

fn from_file(agent: &Agent, path: PathBuf, scope: &mut Scope) -> Result<(Scenario, String)> {
    let (stored, _) = StoredScenario::parse(path.clone(), agent.shown(&path), files::read_text(&path)?)?;
    Ok((stored.compile(agent, None, scope)?, stored.text))
}

/// The saved replies answer the old messages, so only the criteria may have changed.
fn as_it_is_now(
    agent: &Agent,
    was: &Scenario,
    stored: Option<&StoredScenario>,
    scope: &mut Scope,
) -> Result<(Scenario, String)> {
    let stored = stored.ok_or_else(|| Problem::new("it is no longer in the workspace"))?;
    let old = &was.file;
    let new = &stored.file;
    if (&old.goal, &old.setup_messages, &old.attachments) != (&new.goal, &new.setup_messages, &new.attachments) {
        return Err(
            Problem::new("its messages have changed, so the saved replies do not answer them").remedy("Run it again.")
        );
    }
    Ok((stored.compile(agent, None, scope)?, stored.text.clone()))
}

fn new_commands(old: &RunStore, row: &ScenarioState, scenario: &Scenario) -> Vec<Action> {
    let lacking = |key: &str| {
        (1..=row.entry.attempts).any(|n| {
            old.evidence(&row.entry, n).is_ok_and(|saved| saved.error.is_none() && !saved.probes.contains_key(key))
        })
    };
    let action = |(key, probe): (&str, &Probe)| {
        if let Probe::Command(command) = probe { lacking(key).then(|| command.action()) } else { None }
    };
    scenario.probes().filter_map(action).collect()
}

impl Docket<'_> {
    /// Copies the evidence. Returns the journal's lines for it, and the work of grading it.
    fn carry_over(&self, old: &RunStore, run: &RunStore, masker: &Masker) -> Result<(Vec<run::MaskedLine>, Vec<Work>)> {
        let mut lines = vec![run::MaskedLine::event(masker, None, JournalEvent::Start)];
        let mut work = Vec::new();
        for (scenario, row) in self.rows.iter().enumerate() {
            let id = &row.entry.scenario_id;
            for (attempt, attempt_state) in (1..).zip(&row.attempts) {
                let slot = match attempt_state {
                    AttemptState::Graded(outcome) => outcome.slot,
                    AttemptState::Saved { slot, .. } => *slot,
                    // A resume of the new run must know that this may have reached the agent.
                    AttemptState::Open(open) => {
                        lines.push(run::MaskedLine::event(
                            masker,
                            Some((id, attempt)),
                            JournalEvent::Sending { message: String::new(), conversation: open.conversation.clone() },
                        ));
                        continue;
                    }
                    AttemptState::Waiting => continue,
                };
                let dir = run.attempt_dir(&row.entry, attempt);
                files::copy_tree(&old.attempt_dir(&row.entry, attempt), &dir)
                    .context(|| format!("cannot copy the evidence of {id}"))?;
                for stale in ["verdict.yaml", "evidence/judge-working.json"].iter() {
                    let _ = std::fs::remove_file(dir.join(stale));
                }
                let snapshot =
                    run::AttemptFiles { dir, snapshot: Some(self.snapshots[id].source.clone()), ..Default::default() };
                snapshot.write(masker).context(|| format!("cannot write the snapshot of {id}"))?;
                lines.push(run::MaskedLine::event(
                    masker,
                    Some((id, attempt)),
                    JournalEvent::Saved { slot, spans: Vec::new() },
                ));
                work.push(Work::Judge { job: Job { scenario, attempt }, slot, spans: Vec::new() });
            }
        }
        Ok((lines, work))
    }
}
