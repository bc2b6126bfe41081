//! Lets a person say whether the judge was right, which makes a row for `judge calibrate`.

use super::query::Query;
use rook_core::grade::judge::marks::{MARK_COLUMN, labelled_row};
use rook_core::grade::verdict::Verdict;
use rook_core::observe::evidence::Evidence;
use rook_core::secret::Masker;
use rook_core::spec::scenario::{Scenario, ScenarioId};
use rook_core::template::Scope;
use rook_core::text::clip;
use rook_core::{Problem, Result};
use rook_io::lock;
use rook_io::sys::files;
use rook_io::workspace::question_in;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::library::Library;
use crate::reports::ReadRun;
use crate::reports::html::AttemptView;

/// One grade of one run.
#[derive(Serialize, Deserialize)]
pub(super) struct Source {
    run: String,
    scenario: String,
    attempt: u32,
    criterion: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Mark {
    Set { source: Source, is_right: bool },
    Removed { question: String },
}

/// An attempt as it was saved. Masks stay as they are, so no secret can reach a row.
fn saved(read: &ReadRun, id: &str, attempt: u32) -> Option<(Scenario, Evidence, Verdict)> {
    let row = read.run_state.row(&ScenarioId::try_from(id.to_owned()).ok()?)?;
    let stored =
        (1..=row.entry.attempts).contains(&attempt).then(|| read.run.attempt(&read.run_state, row, attempt))?;
    let evidence = stored.evidence().ok()?;
    let (scenario, _) =
        read.run.snapshots().ok()?.scenario(&row.entry, &Masker::default(), &mut Scope::new(&|_| None)).ok()?;
    Some((scenario.with_captures(&evidence).unwrap_or(scenario), evidence, stored.verdict().ok()?))
}

/// Tells the page which criteria can be marked, and how they have been, in this run or in any that asked the same.
pub(super) fn offer(library: &Library, read: &ReadRun, run: &str, id: &str, attempts: &mut [AttemptView]) {
    let marks = library.workspace.marks();
    for view in attempts {
        let Some((scenario, evidence, verdict)) = saved(read, id, view.attempt) else { continue };
        for (shown, result) in view.criteria.iter_mut().zip(&verdict.criteria) {
            let Some(if_right) = labelled_row(&scenario, result, &evidence, true) else { continue };
            let source =
                Source { run: run.into(), scenario: id.into(), attempt: view.attempt, criterion: shown.id.clone() };
            let question = question_in(&if_right);
            let is_right =
                marks.iter().find(|(own, _)| *own == question).map(|(_, row)| row["label"] == if_right["label"]);
            shown.mark = Some(json!({"source": source, "question": question, "is_right": is_right}));
        }
    }
}

/// Every mark, from the newest.
pub(super) fn list(library: &Library, _: &Query) -> Result<Value> {
    let workspace = &library.workspace;
    let listed = |(question, row): (String, Value)| {
        let reply = clip(row["reply"].as_str().unwrap_or_default(), 300);
        json!({"question": question, "source": row["source"], "criterion": row["criterion"], "reply": reply, "label": row["label"], "is_right": row[MARK_COLUMN]})
    };
    let marks: Value = workspace.marks().into_iter().map(listed).collect();
    Ok(json!({"file": files::relative(&workspace.labels_path(), &workspace.root), "marks": marks}))
}

impl Mark {
    pub(super) fn save(self, library: &Library) -> Result<Value> {
        let (question, row) = match self {
            Self::Removed { question } => (question, None),
            Self::Set { source, is_right } => {
                let row = source.row(library, is_right)?;
                (question_in(&row), Some(row))
            }
        };
        let workspace = &library.workspace;
        let _alone = lock(&library.labelling);
        workspace.put_mark(&question, row.as_ref())?;
        Ok(json!({"file": files::relative(&workspace.labels_path(), &workspace.root), "rows": workspace.marks().len()}))
    }
}

impl Source {
    fn row(&self, library: &Library, is_right: bool) -> Result<Value> {
        let Self { run, scenario: id, attempt, criterion } = self;
        let row = saved(&*library.read(run)?, id, *attempt).and_then(|(scenario, evidence, verdict)| {
            let result = verdict.criteria.iter().find(|result| result.criterion_id == *criterion)?;
            labelled_row(&scenario, result, &evidence, is_right)
        });
        let mut row = row.ok_or_else(|| Problem::new(format!("no judge decided {criterion} of {id}")))?;
        row[MARK_COLUMN] = is_right.into();
        row["source"] = json!(self);
        Ok(row)
    }
}
