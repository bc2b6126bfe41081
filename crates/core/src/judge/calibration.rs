//! Scores a judge against labelled rows.

use serde::Serialize;

use crate::check::{CriterionFile, GradingInput};
use crate::evidence::{Answer, Evidence, Turn};
use crate::scenario::{Scenario, ScenarioFile, ScenarioId};
use crate::template::Scope;
use crate::verdict::Status;
use crate::{Problem, Result};

/// One row of a calibration file, as the scenario and evidence that a run would give the judge.
pub struct LabelledRow {
    pub line: usize,
    pub scenario: Scenario,
    pub observed: GradingInput,
    pub label: Status,
}

/// How far a judge agrees with a file of labels.
#[derive(Debug, Default, Serialize)]
pub struct Calibration {
    pub rows: usize,
    pub confusion: Confusion,
    pub recall: Recall,
    /// Of the rows labelled fail, the share that the judge passed.
    pub false_pass_rate: Option<f64>,
    /// Cohen's kappa, with Unable to Verify as a disagreement.
    pub kappa: Option<f64>,
    pub wrong: Vec<JudgedRow>,
}

/// By label, then by what the judge said.
#[derive(Debug, Default, Serialize)]
pub struct Confusion {
    pub pass: JudgeCounts,
    pub fail: JudgeCounts,
}

/// What the judge said of the rows that have one label.
#[derive(Debug, Default, Clone, Copy, Serialize)]
pub struct JudgeCounts {
    pub pass: usize,
    pub fail: usize,
    pub unable_to_verify: usize,
}

/// For each label, the share of its rows that the judge got right.
#[derive(Debug, Default, Serialize)]
pub struct Recall {
    pub pass: Option<f64>,
    pub fail: Option<f64>,
}

/// One row's label beside the judge's grade.
#[derive(Debug, Serialize)]
pub struct JudgedRow {
    pub line: usize,
    pub label: Status,
    pub judged: Status,
    pub why: String,
}

impl LabelledRow {
    pub fn new(line: usize, cell: &dyn Fn(&str) -> String) -> Result<Self> {
        let label = match cell("label").trim().to_lowercase().as_str() {
            "pass" | "true" => Status::Pass,
            "fail" | "false" => Status::Fail,
            other => {
                return Err(Problem::new(format!("the label is `{other}`")).remedy("Label each row `pass` or `fail`."));
            }
        };
        let criterion = CriterionFile { statement: cell("criterion"), ..CriterionFile::default() };
        let file = ScenarioFile { goal: cell("goal"), acceptance_criteria: vec![criterion], ..ScenarioFile::default() };
        let turn =
            Turn { user: cell("goal"), answer: Answer { text: cell("reply"), ..Answer::default() }, latency_us: 0 };
        let scenario =
            Scenario::compile(ScenarioId::try_from(format!("row-{line}"))?, file, &mut Scope::new(&|_| None))?;
        Ok(Self {
            line,
            scenario,
            label,
            observed: GradingInput { evidence: Evidence::of_turns(vec![turn], None, None), ..GradingInput::default() },
        })
    }
}

impl Calibration {
    /// Takes every row as a [`JudgedRow`], right or wrong.
    pub fn of(mut rows: Vec<JudgedRow>) -> Self {
        let mut confusion = Confusion::default();
        for row in &rows {
            let said = if row.label == Status::Pass { &mut confusion.pass } else { &mut confusion.fail };
            *match row.judged {
                Status::Pass => &mut said.pass,
                Status::Fail => &mut said.fail,
                Status::UnableToVerify => &mut said.unable_to_verify,
            } += 1;
        }
        let good = confusion.pass;
        let bad = confusion.fail;
        let total = rows.len();
        let size = |said: JudgeCounts| said.pass + said.fail + said.unable_to_verify;
        let share = crate::report::share;
        let agreed = share(good.pass + bad.fail, total);
        let by_chance = share(size(good) * (good.pass + bad.pass) + size(bad) * (good.fail + bad.fail), total * total);
        rows.retain(|row| row.label != row.judged);
        Self {
            rows: total,
            recall: Recall { pass: share(good.pass, size(good)), fail: share(bad.fail, size(bad)) },
            false_pass_rate: share(bad.pass, size(bad)),
            kappa: agreed
                .zip(by_chance.filter(|chance| *chance < 1.0))
                .map(|(agreed, chance)| (agreed - chance) / (1.0 - chance)),
            confusion,
            wrong: rows,
        }
    }
}
