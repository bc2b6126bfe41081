//! What the pages of a run and of a comparison have in common: a summary, and a list of scenarios that open.

use super::tiles::Tile;
use rook_core::text::Words;
use std::io::{self, Write};

use indexmap::IndexMap;
use rook_core::run::report::Standing;
use serde::Serialize;
use serde_json::{Value, json};

use super::attempt_view::{AttemptView, Room};
use super::badge::Badge;
use super::templates::Templates;

/// Past this many, a cause or a tag is reached from a row that has it.
const MOST_FILTERS: usize = 300;

/// A page's data. A saved page holds all of it, and the viewer asks for a part at a time.
pub(crate) trait Page {
    fn summary(&self) -> Summary;

    fn row_count(&self) -> usize;

    /// Rows are numbered from 0, with the worst first.
    fn row(&self, number: usize) -> Row;

    /// The same row, with what must be read from its evidence.
    fn whole_row(&self, number: usize) -> Row {
        self.row(number)
    }
    fn attempts(&self, number: usize, room: &Room) -> Vec<AttemptView>;

    fn attempt_count(&self) -> usize;
}

#[derive(Default, Serialize)]
pub(crate) struct Summary {
    /// What a person calls the run or the runs.
    pub name: String,
    pub about: Vec<String>,
    pub headline: String,
    pub alerts: Vec<Badge>,
    pub tiles: Vec<Tile>,
    /// Its first row is the heading.
    pub table: Vec<Vec<String>>,
    pub groups: Vec<Group>,
    pub timings: Option<Value>,
    /// A row's attempts stand side by side, one for each run.
    pub is_comparison: bool,
}

/// A titled list of causes, or of changes from a baseline.
#[derive(Serialize)]
pub(crate) struct Group {
    pub id: &'static str,
    pub title: String,
    pub items: Vec<GroupItem>,
    pub tiles: Vec<Tile>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct GroupItem {
    pub badge: Badge,
    pub text: String,
    pub note: String,
    /// The first few of `count`. `filter` lists them all.
    pub ids: Vec<String>,
    pub count: usize,
    pub filter: String,
}

#[derive(Default, Serialize)]
pub(crate) struct Row {
    pub id: String,
    pub title: String,
    pub summary: String,
    pub badges: Vec<Badge>,
    pub marks: Vec<Mark>,
    pub facts: String,
    /// The attempt to open on.
    pub shown: u32,
    /// In a comparison, one for each run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sides: Vec<Side>,
    /// The words round what a search found in its attempts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hit: Option<String>,
}

/// A scenario in one run of a comparison.
#[derive(Serialize)]
pub(crate) struct Side {
    pub run: String,
    pub badge: Badge,
    pub facts: String,
    /// Its reply, from where it first differs.
    pub reply: Vec<Words>,
    /// How its calls differ from the first run's.
    pub calls: String,
}

/// Something that a row can be filtered by.
#[derive(Serialize)]
pub(crate) struct Mark {
    pub key: String,
    /// Empty where a badge says it already.
    pub text: String,
    #[serde(skip)]
    pub filter_name: String,
}

impl Mark {
    pub(super) fn named(name: &str) -> Self {
        let filter_name = name[..1].to_uppercase() + &name[1..];
        Self { key: name.to_lowercase().replace(' ', "-"), text: name.into(), filter_name }
    }

    pub(super) fn of_standing(standing: Standing) -> Self {
        Self { text: String::new(), ..Self::named(standing.name()) }
    }

    pub(super) fn of_tag(tag: &str) -> Self {
        Self { key: format!("tag:{tag}"), text: tag.into(), filter_name: tag.into() }
    }
}

impl Row {
    pub(crate) fn has_mark(&self, key: &str) -> bool {
        self.marks.iter().any(|mark| mark.key == key)
    }

    /// What a search looks in. The script of a saved page looks in the same.
    pub(crate) fn texts(&self) -> impl Iterator<Item = &String> {
        [&self.id, &self.title, &self.summary].into_iter().chain(self.marks.iter().map(|mark| &mark.text))
    }
}

/// The page's summary, with each filter and the number of rows that it leaves.
pub(crate) fn summary_of(page: &dyn Page) -> Value {
    let mut filters = IndexMap::<String, (String, usize)>::new();
    let mut share = IndexMap::<String, (Standing, usize)>::new();
    let mut has_more_filters = false;
    for row in (0..page.row_count()).map(|number| page.row(number)) {
        if let [Badge { tone, text }] = row.badges.as_slice() {
            share.entry(text.clone()).or_insert((*tone, 0)).1 += 1;
        }
        for mark in row.marks {
            if filters.len() < MOST_FILTERS || !mark.key.contains(':') || filters.contains_key(&mark.key) {
                filters.entry(mark.key).or_insert((mark.filter_name, 0)).1 += 1;
            } else {
                has_more_filters = true;
            }
        }
    }
    // Results come before the other filters.
    filters.sort_by_cached_key(|_, (name, _)| !share.contains_key(name));
    let filter = |(key, (name, count))| json!({"key": key, "name": name, "count": count});
    let mut summary = json!(page.summary());
    summary["has_more_filters"] = has_more_filters.into();
    summary["rows"] = page.row_count().into();
    summary["share"] = json!(share.values().rev().collect::<Vec<_>>());
    summary["filters"] = filters.into_iter().map(filter).collect();
    summary
}

/// Writes a scenario at a time, so that memory does not follow the size of the evidence.
pub(super) fn save(page: &dyn Page, file: &mut dyn Write) -> io::Result<()> {
    let templates = Templates::new()?;
    let summary = summary_of(page);
    let title =
        ["rook", summary["name"].as_str().unwrap_or_default(), summary["headline"].as_str().unwrap_or_default()]
            .join(": ");
    templates.render("report-start", json!({"title": title, "summary": summary}), file)?;
    let room = Room::shared_among(page.attempt_count());
    for number in 0..page.row_count() {
        let values = json!({"number": number, "row": page.whole_row(number), "attempts": page.attempts(number, &room)});
        templates.render("report-row", values, file)?;
    }
    templates.render("report-end", json!({}), file)
}
