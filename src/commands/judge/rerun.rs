//! `rook judge rerun`: saved evidence, graded into a new run.

use rook_core::run::record::RecordingMode;
use rook_io::workspace::recordings::Recordings;
use std::path::PathBuf;

use rook_actors::{EngineBuilder, Interrupts};
use rook_core::Result;
use rook_io::model::Panel;
use rook_io::store::regrade::Regrade;
use rook_io::store::resume;
use rook_io::store::run::RunStore;
use serde_json::json;

use crate::app::App;
use crate::running::follow;
use crate::running::journal::open_journal;
use crate::running::models::JudgeFlags;
use crate::running::permissions::PermissionFlags;
use crate::running::reporter::ReportFlags;
use crate::running::secrets::{Secrets, note_in_header};
use crate::ui::CommandOutput;
use crate::ui::results::some_of;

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

impl Args {
    pub(crate) async fn execute(self, app: &App) -> Result<CommandOutput> {
        let old = app.run(&self.run)?;
        if old.is_live() {
            let problem = rook_core::Problem::new(format!("another rook is still writing to the run {}", self.run));
            return Err(problem.remedy("Wait for it to end, or stop it."));
        }
        let reporter = self.reporter.prepare(app)?;
        let old_state = old.state()?;
        let agent = app.agent_of_run(&old_state.header.agent_id, &old_state.header.suites)?;
        let workspace = agent.workspace.clone();
        let secrets = Secrets::of_workspace(&workspace).of_run(&agent, &old_state.header);
        let masker = secrets.clone().install(app, &workspace);
        let mut regrade = Regrade::plan(&agent, &old, &old_state, self.current, &masker)?;
        // The current criteria may name variables that the run never had.
        let frozen = resume::frozen_profile(&agent, &old, &old_state.header, &masker);
        let profile = frozen.and_then(|stored| stored.compile(&workspace.variables));
        let public = profile.as_ref().map(|profile| profile.public_env.clone()).unwrap_or_default();
        let private = regrade.variables.iter().filter(|name| !public.contains(name));
        let masker = secrets.named(&workspace, private).install(app, &workspace);

        let mut options = self.models.options(&workspace);
        // A replayed run is graded again as it was graded, unless a judge is named.
        options.is_for_a_replay = old_state.header.recordings == Some(RecordingMode::Replay)
            && options.judges.is_empty()
            && options.model.is_none();
        let replayed = |profile| {
            Recordings::new(RecordingMode::Replay, &workspace.root, &profile, &Default::default(), masker.clone())
        };
        let recordings = options.is_for_a_replay.then(|| profile.and_then(replayed).map(Into::into)).transpose()?;
        let is_wanted = regrade.needs_judge || !options.judges.is_empty();
        let judge = if is_wanted { options.panel(&workspace, Some(&old_state.header))? } else { None };
        if options.model.is_some() && options.judges.is_empty() && !old_state.header.panel.other_judges.is_empty() {
            app.ui.warn("--model does not replace a panel; name its new judges with --judge");
        }
        regrade.actions.extend(judge.iter().flat_map(Panel::actions));
        self.permissions.require(app, &workspace, &regrade.actions, "run")?;
        if !regrade.not_in_the_run.is_empty() {
            let ids = some_of(regrade.not_in_the_run.iter().map(|id| id.as_str()));
            app.ui.warn(&format!("not graded, since that run has no evidence for them: {ids}"));
        }
        for item in &regrade.unrunnable {
            app.ui.warn(&format!("{} is unrunnable: {}", item.scenario_id, item.why));
        }

        let mut header = regrade.header(self.name.clone().unwrap_or_default());
        Panel::record(judge.as_ref(), &mut header, &masker);
        note_in_header(&mut header, &masker);
        let mut interrupts = Interrupts::new(None)?;
        let run = RunStore::claim(&agent.runs_folder()?, self.out.as_deref(), &mut header)?;
        regrade.freeze(&run, &header, &masker)?;
        let mut journal = open_journal(app, &workspace, &run)?;
        let work = regrade.copy_evidence(&run, &mut journal, &masker)?;
        run.publish()?;

        let entries = std::mem::take(&mut regrade.entries);
        let builder = EngineBuilder::recorded(&workspace, &run, journal, &header, entries, masker)?;
        let engine = builder.recordings(recordings).judge(judge, self.models.judge_concurrency).start().await?;
        follow::run_to_end(&app.ui, &run, engine, work, &mut interrupts).await;
        workspace.spend(options.meter.tokens());
        let run_state = regrade.final_state(&run)?;
        reporter.note_if_ungated(app);
        let output = reporter.conclude(app, &run, &run_state, json!({"regraded_from": header.regraded_from}));
        Ok(CommandOutput { status: interrupts.status.unwrap_or(output.status), ..output })
    }
}
