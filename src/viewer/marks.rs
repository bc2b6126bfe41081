//! Lets a person say whether the judge was right, which makes a row for `judge calibrate`.

use rook_core::grade::judge::marks::{can_be_marked, labelled_row};
use rook_core::grade::verdict::Verdict;
use rook_core::observe::evidence::Evidence;
use rook_core::secret::Masker;
use rook_core::spec::scenario::{Scenario, ScenarioId};
use rook_core::template::Scope;
use rook_core::{Problem, Result};
use rook_io::lock;
use rook_io::sys::files;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::library::Library;
use crate::reports::ReadRun;
use crate::reports::html::AttemptView;

/// One grade of one run.
#[derive(Serialize, Deserialize)]
struct Source {
    run: String,
    scenario: String,
    attempt: u32,
    criterion: String,
}

#[derive(Deserialize)]
pub(super) struct Mark {
    source: Source,
    is_right: bool,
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

/// Tells the page which criteria can be marked, and how they have been.
pub(super) fn offer(library: &Library, read: &ReadRun, run: &str, id: &str, attempts: &mut [AttemptView]) {
    let labels = library.workspace.labels();
    for view in attempts {
        let Some((scenario, evidence, verdict)) = saved(read, id, view.attempt) else { continue };
        let results = view.criteria.iter_mut().zip(&verdict.criteria);
        for (shown, _) in results.filter(|(_, result)| can_be_marked(&scenario, result, &evidence)) {
            let source = json!(Source {
                run: run.into(),
                scenario: id.into(),
                attempt: view.attempt,
                criterion: shown.id.clone()
            });
            let is_right = labels.iter().find(|row| row["source"] == source).map(|row| &row["judge_was_right"]);
            shown.mark = Some(json!({"source": source, "is_right": is_right}));
        }
    }
}

impl Mark {
    pub(super) fn save(self, library: &Library) -> Result<Value> {
        let Source { run, scenario: id, attempt, criterion } = &self.source;
        let row = saved(&*library.read(run)?, id, *attempt).and_then(|(scenario, evidence, verdict)| {
            let result = verdict.criteria.iter().find(|result| result.criterion_id == *criterion)?;
            labelled_row(&scenario, result, &evidence, self.is_right)
        });
        let mut row = row.ok_or_else(|| Problem::new(format!("no judge decided {criterion} of {id}")))?;
        row["judge_was_right"] = self.is_right.into();
        row["source"] = json!(self.source);
        let workspace = &library.workspace;
        let _alone = lock(&library.labelling);
        workspace.put_label(&row)?;
        Ok(
            json!({"file": files::relative(&workspace.labels_path(), &workspace.root), "rows": workspace.labels().len()}),
        )
    }
}
