//! `rook judge calibrate`.

use indexmap::IndexMap;
use rook_core::grade::judge::marks::{MARK_COLUMN, question_of};
use std::path::{Path, PathBuf};

use futures_util::{StreamExt, stream};
use rook_core::grade::check::ContextFile;
use rook_core::grade::judge::calibration::{
    ByConfidence, Calibration, FalsePasses, JudgeCounts, JudgedRow, LabelledRow,
};
use rook_core::observe::evidence::failure::Failure;
use rook_core::run::machine::grading::{Grading, GradingContext};
use rook_core::run::report::{percent, percent_range};
use rook_core::spec::scenario::Row;
use rook_core::{Problem, Result, limits, text};
use rook_io::model::Panel;
use rook_io::workspace::read_context;
use serde_json::json;

use crate::app::App;
use crate::flags;
use crate::running::models::{JudgeFlags, ModelSession, no_model};
use crate::running::permissions::PermissionFlags;
use crate::ui::{BAD, CommandOutput, Console, GOOD};
use rook_io::workspace::table;

/// Score a judge on labelled rows
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook judge calibrate labelled.jsonl --judge ollama:qwen3")]
pub(crate) struct Args {
    /// JSON Lines, CSV or xlsx with the columns goal, reply, criterion and label (pass or fail), and perhaps reference and context
    file: PathBuf,
    /// Exit 2 if the judge passes more than this share of the rows labelled fail, from 0 to 1
    #[arg(long, value_name = "R", value_parser = flags::fraction)]
    max_false_pass: Option<f64>,
    #[command(flatten)]
    models: JudgeFlags,
    #[command(flatten)]
    permissions: PermissionFlags,
}

impl Args {
    pub(crate) async fn execute(self, app: &App) -> Result<CommandOutput> {
        let workspace = app.workspace_or_here()?;
        let limit = workspace.limits.judge_evidence_bytes;
        let mut rows = IndexMap::new();
        let header = ["goal", "reply", "criterion", "label"].map(String::from);
        let add = &mut |row: Row| {
            // Of two marks on one question, the later stands.
            let key = if is_a_mark(&row) { question_of(|column| row.cell(column)) } else { row.number.to_string() };
            self.labelled(&row, limit).map(|labelled| drop(rows.insert(key, labelled)))
        };
        table::each_row(
            &self.file,
            &self.file.display().to_string(),
            &header.each_ref(),
            workspace.limits.yaml_bytes,
            add,
        )?;
        let rows: Vec<_> = rows.into_values().collect();
        if rows.is_empty() {
            return Err(Problem::new(format!("{} has no rows", self.file.display()))
                .remedy("Give rows with goal, reply, criterion and label."));
        }
        let options = self.models.options(&workspace);
        let mut panel = options.panel(&workspace, None)?.ok_or_else(|| no_model("calibration"))?;
        // One grading gives the figures at both levels of confidence.
        let needs_high_confidence = std::mem::take(&mut panel.rules.needs_high_confidence);
        let first = options.judge(&workspace)?.ok_or_else(|| no_model("calibration"))?;
        let session = ModelSession::new(app, &workspace, first, &self.permissions, "run")?;

        let (graded, halted) = self.grade(app, &session, &panel, &rows).await;
        if let Some(first) = graded.first().filter(|_| graded.iter().all(|row| row.judge_fault)) {
            return Err(Problem::new(format!(
                "the judge gave no usable answer for any row, so nothing was measured: {}",
                first.why
            ))
            .remedy("Check the model's name and address, or choose a stronger model."));
        }
        if let Some(why) = halted.as_ref().filter(|_| graded.is_empty() && session.status() == 0) {
            return Err(Problem::new(format!("no row was graded, so nothing was measured: {why}")));
        }
        let calibration = Calibration::of(graded, needs_high_confidence);
        show(&app.ui, &calibration);
        if let Some(why) = &halted {
            app.ui.warn(&format!("these figures are of {} of {} rows: {why}", calibration.rows, rows.len()));
        }
        let mut document = json!(calibration);
        document["judge"] = json!(panel.name());
        document["halted"] = json!(halted.is_some());
        document["credits"] = json!(session.credits());
        let mut status = session.status();
        if let Some(gate) = self.max_false_pass.map(|max| calibration.gate(max, halted.as_deref())) {
            app.ui.styled(if gate.passed { GOOD } else { BAD }, &gate.sentence());
            status = status.max(gate.exit);
            document["gate"] = json!(gate);
        }
        Ok(app.ui.output(&document).exit(status))
    }

    /// The rows that were graded, and why the rest were not.
    async fn grade(
        &self,
        app: &App,
        session: &ModelSession<'_>,
        panel: &Panel,
        rows: &[LabelledRow],
    ) -> (Vec<JudgedRow>, Option<String>) {
        let context =
            GradingContext { run_id: "", panel: Some(&panel.rules), masker: &session.masker, lost_secret: None };
        let grade = async |row: &LabelledRow| {
            let grading = Grading::new(&row.scenario, &row.observed, context);
            let (verdict, calls) = rook_actors::grade(grading, Some(panel), None, &session.cancel, &|_| {}).await?;
            session.log_calls("judge", &calls);
            Ok::<_, Failure>(JudgedRow::of(row, verdict))
        };
        let mut grading = stream::iter(rows.iter().map(&grade)).buffered(self.models.judge_concurrency);
        let mut graded = Vec::new();
        while let Some(result) = grading.next().await {
            match result {
                Ok(row) => graded.push(row),
                Err(failure) => return (graded, Some(failure.message)),
            }
            if graded.len() % 10 == 0 {
                app.ui.progress(&format!("{} of {} rows graded", graded.len(), rows.len()));
            }
        }
        (graded, None)
    }

    /// A cell of `context` names files, one a line, or is the text itself.
    fn context(&self, row: &Row, limit: usize) -> Result<Vec<ContextFile>> {
        let cell = row.cell("context");
        let folder = self.file.parent().unwrap_or(Path::new(""));
        let has_an_ending =
            |line: &str| line.rsplit_once('.').is_some_and(|(_, ending)| ending.starts_with(char::is_alphabetic));
        let is_a_path = |line: &str| {
            folder.join(line).is_file()
                || line.ends_with(".md")
                || line.ends_with(".txt")
                || (has_an_ending(line) && !line.contains(' '))
        };
        if cell.is_empty() || (!is_a_mark(row) && !cell.contains("://") && cell.lines().all(is_a_path)) {
            return cell.lines().map(|name| read_context(folder, name, limit)).collect();
        }
        if cell.len() > limit {
            return Err(Problem::new(limits::exceeded("the context", limit, "judge_evidence_bytes")));
        }
        Ok(vec![ContextFile { name: "context".into(), text: cell }])
    }

    fn labelled(&self, row: &Row, limit: usize) -> Result<LabelledRow> {
        let has = |name: &str| row.columns().any(|column| column.trim().eq_ignore_ascii_case(name));
        for known in ["reference", "context"].into_iter().filter(|known| !has(known)) {
            if let Some(slip) = row.columns().find(|column| text::is_near_miss(column, known)) {
                let message = format!("the column `{slip}` is not read");
                return Err(Problem::new(message).remedy(format!("Name it `{known}`, or something unlike that.")));
            }
        }
        let labelled =
            match ["reply", "criterion", "label"].into_iter().find(|column| !has(column)) {
                Some(column) => Err(Problem::new(format!("there is no `{column}` column"))
                    .remedy("Give goal, reply, criterion and label.")),
                None => self
                    .context(row, limit)
                    .and_then(|context| LabelledRow::new(row.number, &|column| row.cell(column), &context)),
            };
        labelled.map_err(|problem| Problem { message: format!("row {}: {}", row.number, problem.message), ..problem })
    }
}

fn is_a_mark(row: &Row) -> bool {
    row.columns().any(|column| column == MARK_COLUMN)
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
    ui.say("");
    let alone = found.judges.iter().flat_map(|score| rows_of(&score.judge, &score.alone));
    let whole = rows_of(if found.judges.is_empty() { "the judge" } else { "the panel" }, &found.whole);
    ui.table(["judge", "confidence", "false passes", "95% interval", "good rows passed"], alone.chain(whole));
    let kappa = found.kappa.map_or("n/a".into(), |kappa| format!("{kappa:.2}"));
    let rate = percent(found.false_pass_rate);
    let interval = interval(found.false_pass_interval);
    ui.say(&format!("{}: false-pass rate {rate} ({interval}), Cohen's kappa {kappa}", text::count(found.rows, "row")));
    for warning in &found.warnings {
        ui.warn(warning);
    }
}

fn rows_of(judge: &str, figures: &ByConfidence) -> [[String; 5]; 2] {
    let row = |level: &str, own: FalsePasses| {
        let passes = format!("{} of {} ({})", own.false_passes, own.labelled_fail, percent(own.false_pass_rate));
        [judge.to_owned(), level.to_owned(), passes, interval(own.false_pass_interval), percent(own.pass_recall)]
    };
    [row("any", figures.any_confidence), row("high", figures.high_confidence)]
}

fn interval(ends: Option<[f64; 2]>) -> String {
    ends.map_or("n/a".into(), percent_range)
}
