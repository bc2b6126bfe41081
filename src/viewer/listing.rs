//! Serves the page of a run or of a comparison, a part at a time.

use rook_core::text::{clip, one_line};
use std::sync::Arc;

use rook_core::{Problem, Result};
use serde_json::{Value, json};

use super::library::Library;
use super::marks;
use super::query::Query;
use crate::reports::html::{AttemptView, ComparisonPage, Page, Room, Row, RunPage, summary_of};
use crate::reports::{ComparisonInput, ReadRun, ReportInput};

const ROWS_A_PAGE: usize = 100;
const MOST_ROWS: usize = 2000;

/// The runs under `compare`, or the one under `run` and then its baseline.
fn runs(library: &Library, query: &Query) -> Result<Vec<Arc<ReadRun>>> {
    let keys: Vec<_> = match query.get("compare") {
        "" => [query.get("run")].into_iter().chain(Some(query.get("against")).filter(|key| !key.is_empty())).collect(),
        several => several.split(',').collect(),
    };
    keys.into_iter().map(|key| library.read(key)).collect()
}

fn with_page<T>(library: &Library, runs: &[Arc<ReadRun>], query: &Query, read: impl FnOnce(&dyn Page) -> T) -> T {
    let stores: Vec<_> = runs.iter().map(|read| &read.run).collect();
    if !query.get("compare").is_empty() {
        let input = ComparisonInput::of(runs.to_vec(), false);
        let asked = json!(query.get("compare"));
        let changes = library.remembered("changes", &asked, &stores, || json!(ComparisonPage::changes_in(&input)));
        return read(&ComparisonPage { input: &input, changes: serde_json::from_value(changes).unwrap_or_default() });
    }
    let ReadRun { run, run_state, report, .. } = &*runs[0];
    let mut diff = runs.get(1).map(|baseline| runs[0].diff_from(baseline, false));
    // What a selection left out is still in the suite.
    diff.iter_mut().filter(|_| run.is_partial(&run_state.header)).for_each(|diff| diff.removed.clear());
    read(&RunPage::of(&ReportInput { run, run_state, report, diff: diff.as_ref(), gate: None }))
}

/// It is null if the page has this `version` already.
pub(super) fn summary(library: &Library, query: &Query) -> Result<Value> {
    let runs = runs(library, query)?;
    let version: String = runs.iter().map(|read| format!("{} {} ", read.run_state.last_at, read.was_live)).collect();
    if version == query.get("version") && runs.iter().all(|read| !read.was_live) {
        return Ok(Value::Null);
    }
    let mut summary = with_page(library, &runs, query, summary_of);
    summary["version"] = version.into();
    let ReadRun { run, run_state, report, .. } = &*runs[0];
    summary["profile"] = run_state.header.pins.profile_id.as_str().into();
    if query.get("compare").is_empty() && runs[0].was_live {
        let slots = run_state.header.queue_key.is_none().then(|| run.busy_slots());
        summary["headline"] = format!("Running: {}.", report.totals.sentence().replace("not run", "to go")).into();
        summary["alerts"] = json!([]);
        summary["live"] = json!({"slots": slots, "concurrency": run_state.header.concurrency});
    }
    Ok(summary)
}

/// Case and the length of white space do not count.
fn searchable(text: &str) -> String {
    one_line(text).to_lowercase()
}

/// Some of the rows that `filter` and `q` leave. If the scenario `around` is not among those asked for, its page instead.
pub(super) fn rows(library: &Library, query: &Query) -> Result<Value> {
    let runs = runs(library, query)?;
    let filter = query.get("filter");
    let wanted = searchable(query.get("q"));
    Ok(with_page(library, &runs, query, |page| {
        let found = (!wanted.is_empty()).then(|| search(library, &runs, query, page, &wanted));
        let listed = |number: &usize| {
            let hit = (!wanted.is_empty()).then(|| hit_in(page, *number, &wanted)).flatten();
            Row { hit, ..page.whole_row(*number) }
        };
        let mut matching = Vec::new();
        let mut place = None;
        for number in found.unwrap_or_else(|| (0..page.row_count()).collect()) {
            let row = page.row(number);
            if filter.is_empty() || row.has_mark(filter) {
                place = place.or((row.id == query.get("around")).then_some(matching.len()));
                matching.push(number);
            }
        }
        let mut from = query.number("from").unwrap_or(0).min(matching.len());
        let mut count = query.number("count").unwrap_or(ROWS_A_PAGE).min(MOST_ROWS);
        if let Some(place) = place.filter(|place| !(from..from + count).contains(place)) {
            from = place - place % ROWS_A_PAGE;
            count = ROWS_A_PAGE;
        }
        let rows: Vec<_> = matching.iter().skip(from).take(count).map(listed).collect();
        json!({"from": from, "matching": matching.len(), "rows": rows})
    }))
}

/// It reads all the evidence, so the last search is kept for its further pages.
fn search(library: &Library, runs: &[Arc<ReadRun>], query: &Query, page: &dyn Page, wanted: &str) -> Vec<usize> {
    let asked = json!([wanted, query.get("run"), query.get("against"), query.get("compare")]);
    let stores: Vec<_> = runs.iter().map(|read| &read.run).collect();
    let holds = |text: &String| searchable(text).contains(wanted);
    let is_found = |number: &usize| page.row(*number).texts().any(holds) || hit_in(page, *number, wanted).is_some();
    let found = library.remembered("search", &asked, &stores, || (0..page.row_count()).filter(is_found).collect());
    serde_json::from_value(found).unwrap_or_default()
}

/// The words round the first place where one of a row's attempts holds `wanted`.
fn hit_in(page: &dyn Page, number: usize, wanted: &str) -> Option<String> {
    let attempts = page.attempts(number, &Room::for_all_text());
    attempts.iter().flat_map(AttemptView::texts).find_map(|text| {
        let at = searchable(text).find(wanted)?;
        let text = one_line(text);
        let from = text.floor_char_boundary(at.saturating_sub(60));
        Some(format!("{}{}", if from > 0 { "…" } else { "" }, clip(&text[from..], wanted.len() + 140)))
    })
}

pub(super) fn attempts(library: &Library, query: &Query) -> Result<Value> {
    let runs = runs(library, query)?;
    let id = query.get("scenario");
    let attempts = with_page(library, &runs, query, |page| {
        let number = (0..page.row_count()).find(|number| page.row(*number).id == id)?;
        Some(page.attempts(number, &Room::for_everything()))
    });
    let mut attempts = attempts.ok_or_else(|| Problem::new(format!("there is no scenario {id} here")))?;
    if query.get("compare").is_empty() {
        marks::offer(library, &runs[0], query.get("run"), id, &mut attempts);
    }
    Ok(json!(attempts))
}
