//! `rook judge calibrate`.

use std::path::PathBuf;

use futures_util::{StreamExt, stream};
use rook_core::judge::calibration::{Calibration, JudgeCounts, JudgedRow, LabelledRow};
use rook_core::machine::grading::{Grading, GradingContext};
use rook_core::onboard::Row;
use rook_core::report::percent;
use rook_core::{Problem, Result, text};
use serde_json::json;

use crate::app::App;
use crate::running::models::{JudgeFlags, ModelSession, no_model};
use crate::running::permissions::PermissionFlags;
use crate::ui::{CommandOutput, Console};

/// Score a judge on labelled rows
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook judge calibrate labelled.jsonl --judge ollama:qwen3")]
pub(crate) struct Args {
    /// JSON Lines, CSV or xlsx with the columns goal, reply, criterion and label (pass or fail)
    file: PathBuf,
    #[command(flatten)]
    models: JudgeFlags,
    #[command(flatten)]
    permissions: PermissionFlags,
}

impl Args {
    pub(crate) async fn execute(self, app: &App) -> Result<CommandOutput> {
        let workspace = app.workspace_or_here()?;
        let rows =
            rook_io::table::read(&self.file)?.iter().map(|row| self.labelled(row)).collect::<Result<Vec<_>>>()?;
        if rows.is_empty() {
            return Err(Problem::new(format!("{} has no rows", self.file.display()))
                .remedy("Give rows with goal, reply, criterion and label."));
        }
        let judge = self.models.options(&workspace).judge(&workspace)?.ok_or_else(|| no_model("calibration"))?;
        let session = ModelSession::new(app, &workspace, judge, &self.permissions, "run")?;
        let setting = GradingContext {
            run_id: "",
            judge_evidence_bytes: Some(workspace.limits.judge_evidence_bytes),
            masker: &session.masker,
            lost_secret: None,
        };
        let grade = async |row: &LabelledRow| {
            let (verdict, calls) = rook_actors::grade(
                Grading::new(&row.scenario, &row.observed, setting),
                Some(&session.model),
                &session.cancel,
                &|_| {},
            )
            .await?;
            session.log_calls("judge", &calls);
            let why = verdict.criteria.first().map(|criterion| criterion.achieved.clone()).unwrap_or_default();
            Ok::<_, rook_core::failure::Failure>(JudgedRow {
                line: row.line,
                label: row.label,
                judged: verdict.status,
                why,
            })
        };
        let mut grading = stream::iter(rows.iter().map(&grade)).buffered(self.models.judge_concurrency);
        let mut graded = Vec::new();
        let mut halted = None;
        while let Some(result) = grading.next().await {
            match result {
                Ok(row) => graded.push(row),
                Err(failure) => halted = Some(failure.message),
            }
            if halted.is_some() {
                break;
            }
            if graded.len() % 10 == 0 {
                app.ui.progress(&format!("{} of {} rows graded", graded.len(), rows.len()));
            }
        }
        let calibration = Calibration::of(graded);
        show(&app.ui, &calibration);
        if let Some(why) = &halted {
            app.ui.warn(&format!("these figures are of {} of {} rows: {why}", calibration.rows, rows.len()));
        }
        let mut document = json!(calibration);
        document["judge"] = json!(session.model.spec);
        document["halted"] = json!(halted.is_some());
        document["credits"] = json!(session.credits());
        Ok(app.ui.output(&document).exit(session.status()))
    }

    fn labelled(&self, row: &Row) -> Result<LabelledRow> {
        let labelled =
            match ["reply", "criterion", "label"].into_iter().find(|column| !row.cells.contains_key(*column)) {
                Some(column) => Err(Problem::new(format!("there is no `{column}` column"))
                    .remedy("Give goal, reply, criterion and label.")),
                None => LabelledRow::new(row.line, &|column| row.cell(column)),
            };
        labelled.map_err(|problem| Problem {
            message: format!("{}:{}: {}", self.file.display(), row.line, problem.message),
            ..problem
        })
    }
}

fn show(ui: &Console, found: &Calibration) {
    let miss = |miss: &JudgedRow| {
        [miss.line.to_string(), miss.label.to_string(), miss.judged.to_string(), text::clip(&miss.why, 90)]
    };
    if !found.wrong.is_empty() {
        ui.table(["line", "labelled", "judged", "why"], found.wrong.iter().map(miss));
        ui.say("");
    }
    let row = |label: &str, said: JudgeCounts, recall| {
        [label.into(), said.pass.to_string(), said.fail.to_string(), said.unable_to_verify.to_string(), percent(recall)]
    };
    let rows =
        [row("pass", found.confusion.pass, found.recall.pass), row("fail", found.confusion.fail, found.recall.fail)];
    ui.table(["labelled", "judged Pass", "judged Fail", "unverified", "recall"], rows);
    let kappa = found.kappa.map_or("n/a".into(), |kappa| format!("{kappa:.2}"));
    ui.say(&format!(
        "{}: false-pass rate {}, Cohen's kappa {kappa}",
        text::count(found.rows, "row"),
        percent(found.false_pass_rate)
    ));
}
