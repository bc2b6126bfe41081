//! Scores a judge against labelled rows.

use serde::Serialize;

use super::panel::decision;
use crate::grade::check::{ContextFile, CriterionFile, GradingInput, Params};
use crate::grade::verdict::{Confidence, Status, Verdict, Vote};
use crate::observe::evidence::{Answer, Evidence, Turn};
use crate::run::report::{GateResult, percent, share, wilson};
use crate::spec::scenario::{Scenario, ScenarioFile, ScenarioId};
use crate::template::Scope;
use crate::{Context, Problem, Result};

/// With fewer decided rows than this, even a judge with no false pass may have over one in ten.
const FEW_ROWS: usize = 30;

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
    pub false_pass_interval: Option<[f64; 2]>,
    /// The whole panel's false passes, at either setting of `--judge-confidence`.
    #[serde(flatten)]
    pub whole: ByConfidence,
    /// Each judge alone, where there are several votes.
    pub judges: Vec<JudgeScore>,
    /// Rows on which a judge gave no usable answer.
    pub judge_faults: usize,
    pub warnings: Vec<String>,
    /// Cohen's kappa, with Unable to Verify as a disagreement.
    pub kappa: Option<f64>,
    pub wrong: Vec<JudgedRow>,
}

/// False passes when any Pass counts, and when only a sure one does.
#[derive(Debug, Default, Serialize)]
pub struct ByConfidence {
    pub any_confidence: FalsePasses,
    pub high_confidence: FalsePasses,
}

/// One judge of a panel, as if it had judged alone.
#[derive(Debug, Serialize)]
pub struct JudgeScore {
    pub judge: String,
    #[serde(flatten)]
    pub alone: ByConfidence,
}

/// What became of the rows that are labelled fail, and what the setting costs among those labelled pass.
#[derive(Debug, Default, Clone, Copy, Serialize)]
pub struct FalsePasses {
    pub false_passes: usize,
    pub labelled_fail: usize,
    /// How many of those were judged Pass or Fail.
    pub decided: usize,
    pub false_pass_rate: Option<f64>,
    /// At 95%.
    pub false_pass_interval: Option<[f64; 2]>,
    pub pass_recall: Option<f64>,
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
    pub confidence: Confidence,
    pub why: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub votes: Vec<Vote>,
    #[serde(skip)]
    pub judge_fault: bool,
}

impl LabelledRow {
    pub fn new(line: usize, cell: &dyn Fn(&str) -> String, context: &[ContextFile]) -> Result<Self> {
        let label = match cell("label").trim().to_lowercase().as_str() {
            "pass" | "true" => Status::Pass,
            "fail" | "false" => Status::Fail,
            other => {
                return Err(Problem::new(format!("the label is `{other}`")).remedy("Label each row `pass` or `fail`."));
            }
        };
        let params = Params {
            reference: Some(cell("reference")).filter(|reference| !reference.is_empty()),
            context: context.iter().map(ContextFile::to_param).collect(),
            ..Params::default()
        };
        let criterion = CriterionFile { statement: cell("criterion"), params, ..CriterionFile::default() };
        let file = ScenarioFile { goal: cell("goal"), acceptance_criteria: vec![criterion], ..ScenarioFile::default() };
        let turn =
            Turn { user: cell("goal"), answer: Answer { text: cell("reply"), ..Answer::default() }, latency_us: 0 };
        let scenario =
            Scenario::compile(ScenarioId::try_from(format!("row-{line}"))?, file, &mut Scope::new(&|_| None))?;
        let evidence = match cell(super::marks::EVIDENCE_COLUMN).as_str() {
            "" => Evidence::of_turns(vec![turn], None, None),
            saved => serde_json::from_str(saved).context(|| "the row's saved evidence is damaged")?,
        };
        Ok(Self { line, scenario, label, observed: GradingInput { evidence, ..GradingInput::default() } })
    }
}

impl JudgedRow {
    /// `verdict` must be that of a panel that takes a Pass of any confidence.
    pub fn of(row: &LabelledRow, verdict: Verdict) -> Self {
        let criterion = verdict.criteria.into_iter().next().unwrap_or_default();
        Self {
            line: row.line,
            label: row.label,
            judged: verdict.status,
            confidence: criterion.confidence,
            why: criterion.achieved,
            votes: criterion.votes,
            judge_fault: verdict.judge_fault,
        }
    }
}

fn if_sure(status: Status, confidence: Confidence) -> Status {
    if status == Status::Pass && confidence == Confidence::Low { Status::UnableToVerify } else { status }
}

impl JudgeCounts {
    fn total(self) -> usize {
        self.pass + self.fail + self.unable_to_verify
    }
}

impl Confusion {
    /// Takes each row's label with its grade.
    fn of(rows: impl Iterator<Item = (Status, Status)>) -> Self {
        let mut confusion = Self::default();
        for (label, judged) in rows {
            let said = if label == Status::Pass { &mut confusion.pass } else { &mut confusion.fail };
            *match judged {
                Status::Pass => &mut said.pass,
                Status::Fail => &mut said.fail,
                Status::UnableToVerify => &mut said.unable_to_verify,
            } += 1;
        }
        confusion
    }

    fn false_passes(&self) -> FalsePasses {
        let labelled_fail = self.fail.total();
        let rate = share(self.fail.pass, labelled_fail);
        FalsePasses {
            false_passes: self.fail.pass,
            labelled_fail,
            decided: self.fail.pass + self.fail.fail,
            false_pass_rate: rate,
            false_pass_interval: rate.map(|rate| wilson(rate, labelled_fail as f64)),
            pass_recall: share(self.pass.pass, self.pass.total()),
        }
    }

    fn kappa(&self) -> Option<f64> {
        let Self { pass: good, fail: bad } = self;
        let total = good.total() + bad.total();
        let agreed = share(good.pass + bad.fail, total)?;
        let by_chance =
            share(good.total() * (good.pass + bad.pass) + bad.total() * (good.fail + bad.fail), total * total)?;
        (by_chance < 1.0).then(|| (agreed - by_chance) / (1.0 - by_chance))
    }
}

impl ByConfidence {
    fn of(rows: &[JudgedRow], grade: impl Fn(&JudgedRow) -> (Status, Confidence)) -> Self {
        let grades: Vec<_> = rows.iter().map(|row| (row.label, grade(row))).collect();
        let any = grades.iter().map(|(label, (status, _))| (*label, *status));
        let high = grades.iter().map(|(label, (status, confidence))| (*label, if_sure(*status, *confidence)));
        Self { any_confidence: Confusion::of(any).false_passes(), high_confidence: Confusion::of(high).false_passes() }
    }
}

impl Calibration {
    /// Takes every row, right or wrong. The headline figures are those under `needs_high_confidence`.
    pub fn of(mut rows: Vec<JudgedRow>, needs_high_confidence: bool) -> Self {
        let whole = ByConfidence::of(&rows, |row| (row.judged, row.confidence));
        let judges: indexmap::IndexSet<_> = rows.iter().flat_map(|row| &row.votes).map(|vote| &vote.judge).collect();
        let score = |judge: &String| {
            let own =
                |row: &JudgedRow| row.votes.iter().filter(|vote| vote.judge == *judge).cloned().collect::<Vec<_>>();
            JudgeScore { judge: judge.clone(), alone: ByConfidence::of(&rows, |row| decision(&own(row))) }
        };
        let judges = judges.into_iter().map(score).collect();
        for row in rows.iter_mut().filter(|_| needs_high_confidence) {
            row.judged = if_sure(row.judged, row.confidence);
        }
        let confusion = Confusion::of(rows.iter().map(|row| (row.label, row.judged)));
        let headline = confusion.false_passes();
        let judge_faults = rows.iter().filter(|row| row.judge_fault).count();
        let few = (headline.decided < FEW_ROWS).then(|| {
            format!(
                "the false-pass rate rests on few rows: {} decided, of {} labelled fail",
                headline.decided, headline.labelled_fail
            )
        });
        let recall = headline.pass_recall.filter(|recall| *recall < 0.5);
        let harsh = recall.map(|recall| {
            format!(
                "only {} of the rows labelled pass were passed, so few false passes mean little",
                percent(Some(recall))
            )
        });
        let faults = (judge_faults > 0)
            .then(|| format!("the judge gave no usable answer for {judge_faults} of {} rows", rows.len()));
        Self {
            rows: rows.len(),
            recall: Recall { pass: headline.pass_recall, fail: share(confusion.fail.fail, confusion.fail.total()) },
            false_pass_rate: headline.false_pass_rate,
            false_pass_interval: headline.false_pass_interval,
            whole,
            judges,
            judge_faults,
            warnings: few.into_iter().chain(harsh).chain(faults).collect(),
            kappa: confusion.kappa(),
            confusion,
            wrong: rows.into_iter().filter(|row| row.label != row.judged).collect(),
        }
    }

    /// A row that the judge never answered must not thin out the rate that a gate rests on.
    pub fn gate(&self, max_false_pass: f64, halt: Option<&str>) -> GateResult {
        let FalsePasses { false_passes, labelled_fail, decided, false_pass_rate, .. } = self.confusion.false_passes();
        let is_above = |rate: Option<f64>| rate.is_some_and(|rate| rate > max_false_pass);
        let fell_short = is_above(false_pass_rate).then(|| {
            let rate = percent(false_pass_rate);
            format!("{false_passes} of {labelled_fail} rows labelled fail passed ({rate}), above --max-false-pass {max_false_pass}")
        });
        let unanswered = self.wrong.iter().filter(|row| row.judge_fault && row.label == Status::Fail).count();
        let could_tip = unanswered > 0 && is_above(share(false_passes + unanswered, labelled_fail));
        let cannot_tell = [
            halt.map(|why| format!("the calibration halted: {why}")),
            (decided == 0).then(|| "no row labelled fail was decided".to_owned()),
            could_tip.then(|| format!("the judge gave no usable answer for {unanswered} of the rows labelled fail")),
        ];
        let upper = self.false_pass_interval.map(|[_, upper]| upper).filter(|upper| *upper > max_false_pass);
        GateResult {
            caveat: upper
                .map(|upper| format!("on these rows; the true rate may be as high as {}", percent(Some(upper)))),
            ..GateResult::of(Vec::from_iter(fell_short), cannot_tell.into_iter().flatten().collect())
        }
    }
}
