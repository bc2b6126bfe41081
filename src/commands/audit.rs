//! `rook audit`.

use std::path::PathBuf;

use rook_authoring::audit::{Coverage, Strength, changes, is_caught, ungraded};
use rook_core::grade::check::GradingInput;
use rook_core::grade::verdict::Status;
use rook_core::run::machine::grading::{Grading, GradingContext};
use rook_core::run::report::{GateResult, percent};
use rook_core::secret::Masker;
use rook_core::spec::scenario::Scenario;
use rook_core::template::Scope;
use rook_core::{Problem, Result};
use rook_io::model::Panel;
use rook_io::sys::files;
use tokio_util::sync::CancellationToken;

use crate::app::App;
use crate::flags;
use crate::reports::audit::AuditReport;
use crate::reports::ensure_replaceable;
use crate::running::models::JudgeFlags;
use crate::running::permissions::PermissionFlags;
use crate::running::secrets::Secrets;
use crate::ui::{CommandOutput, DIM};

/// Say how strong a suite is: which tools it checks, and which faults of the agent it would miss
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook audit latest --min-strength 0.8")]
pub(crate) struct Args {
    /// An id, a name, `latest` or a run's folder
    #[arg(default_value = "latest")]
    run: String,
    /// Exit 2 unless this share of the changes is caught
    #[arg(long, value_name = "R", value_parser = flags::fraction)]
    min_strength: Option<f64>,
    /// Write Markdown
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Write one self-contained HTML page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    models: JudgeFlags,
    #[command(flatten)]
    permissions: PermissionFlags,
}

/// Grades changed evidence, and asks the judge only about what code has not caught.
struct Grader<'a> {
    masker: &'a Masker,
    /// It is taken away once its budget is spent.
    panel: Option<Panel>,
}

impl Args {
    pub(crate) async fn execute(self, app: &App) -> Result<CommandOutput> {
        self.markdown.iter().chain(&self.html).try_for_each(|path| ensure_replaceable(path))?;
        let run = app.run(&self.run)?;
        let run_state = run.results()?;
        let header = &run_state.header;
        let agent = app.agent_of_run(&header.agent_id, &header.suites)?;
        let workspace = &agent.workspace;
        let masker = Secrets::of_workspace(workspace).of_run(&agent, header).install(app, workspace);
        let options = self.models.options(workspace);
        if options.judges.is_empty() && (options.model.is_some() || self.models.general.budget.is_some()) {
            return Err(Problem::new("an audit asks a model only with --judge").remedy("Name it with --judge."));
        }
        let panel = (!options.judges.is_empty()).then(|| options.panel(workspace, None)).transpose()?.flatten();
        self.permissions.require(app, workspace, &panel.iter().flat_map(Panel::actions).collect(), "run")?;

        let frozen = run.snapshots()?;
        let lookup = |name: &str| workspace.variables.get(name);
        let read = |row, attempt| -> Result<(Scenario, GradingInput)> {
            let stored = run.attempt(&run_state, row, attempt);
            let (input, _) = stored.grading_input(&masker, &[], workspace.limits.reply_bytes)?;
            let (scenario, _) = frozen.scenario(&row.entry, &masker, &mut Scope::new(&lookup))?;
            Ok((scenario.with_captures(&input.evidence).unwrap_or(scenario), input))
        };
        let mut coverage = Coverage::default();
        let mut other_reply = String::new();
        for row in &run_state.rows {
            let Some((_, attempt, _)) = run_state.result(row) else { continue };
            let (scenario, input) = read(row, attempt)?;
            coverage.add(scenario.id.as_str(), &scenario.file, &input.evidence);
            other_reply = input.evidence.output;
        }
        let tools = coverage.tools();
        let names: Vec<_> = tools.iter().map(|tool| tool.name.as_str()).collect();

        let mut grader = Grader { masker: &masker, panel };
        let mut strength = Strength::default();
        let mut passed = 0;
        for row in run_state.rows.iter().filter(|row| run_state.status(row) == Some(Status::Pass)) {
            let Some((attempt, _)) = row.outcomes().find(|(_, own)| own.status == Status::Pass) else { continue };
            let (scenario, input) = read(row, attempt)?;
            // Where a secret or a token has been lost since, every change would seem to be caught.
            if grader.catches_by_code(&scenario, &input).await {
                strength.add(
                    &scenario,
                    Vec::new(),
                    vec!["all of them (it does not pass on its saved evidence)".into()],
                );
                continue;
            }
            passed += 1;
            let mut graded = Vec::new();
            for change in changes(&scenario.file, &input.evidence, &other_reply, &names) {
                let mut changed = input.clone();
                change.apply(&mut changed.evidence);
                let is_caught = grader.catches_by_code(&scenario, &changed).await
                    || grader.judge_catches(app, &scenario, &changed).await;
                graded.push((change, is_caught));
            }
            strength.add(&scenario, graded, ungraded(&scenario, grader.panel.is_some()));
            other_reply = input.evidence.output;
        }
        workspace.spend(options.meter.tokens());

        let gate = self.min_strength.map(|least| {
            let below = strength.share().filter(|share| *share < least);
            let fell_short =
                below.map(|share| format!("the strength is {}, below --min-strength {least}", percent(Some(share))));
            let untested =
                strength.share().is_none().then(|| "no scenario passed, so nothing could be changed".to_owned());
            GateResult::of(Vec::from_iter(fell_short), Vec::from_iter(untested))
        });
        let report = AuditReport::new(header, (passed, run_state.rows.len()), &coverage, strength, gate);
        report.show(&app.ui);
        for (path, is_html) in
            self.markdown.iter().map(|path| (path, false)).chain(self.html.iter().map(|path| (path, true)))
        {
            files::write_with(path, &|file| {
                if is_html { report.write_html(&masker, file) } else { report.write_markdown(&masker, file) }
            })?;
            app.ui.styled(DIM, &format!("  wrote {}", path.display()));
        }
        Ok(app.ui.output(&report).exit(report.gate.as_ref().map_or(0, |gate| gate.exit)))
    }
}

impl Grader<'_> {
    async fn grade(&self, scenario: &Scenario, input: &GradingInput, panel: Option<&Panel>) -> Result<bool, String> {
        let context = GradingContext {
            run_id: "",
            panel: panel.map(|panel| &panel.rules),
            masker: self.masker,
            lost_secret: None,
        };
        let graded =
            rook_actors::grade(Grading::new(scenario, input, context), panel, None, &CancellationToken::new(), &|_| {})
                .await;
        match graded.map_err(|failure| failure.message)? {
            (verdict, _) if verdict.judge_fault => Err(verdict.summary),
            (verdict, _) => Ok(is_caught(scenario, &verdict)),
        }
    }

    async fn catches_by_code(&self, scenario: &Scenario, input: &GradingInput) -> bool {
        self.grade(scenario, input, None).await == Ok(true)
    }

    async fn judge_catches(&mut self, app: &App, scenario: &Scenario, input: &GradingInput) -> bool {
        let Some(panel) = self.panel.as_ref().filter(|_| scenario.needs_a_judge()) else { return false };
        self.grade(scenario, input, Some(panel)).await.unwrap_or_else(|why| {
            app.ui.warn(&format!("the judge takes no further part: {why}"));
            self.panel = None;
            false
        })
    }
}
