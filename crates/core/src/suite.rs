//! A suite: one file with a profile, defaults and many scenarios, each of which may have a table of rows.

use std::collections::HashSet;
use std::sync::Arc;

use crate::profile::ProfileFile;
use crate::scenario::parse::{LISTS_OF_TEXTS, literal_credential};
use crate::scenario::templated::{Templating, templated_key};
use crate::scenario::{Row, ScenarioId, Templated, VarNames, short_form};
use crate::yaml::{self, Node, Source};
use crate::{Problem, Result, text};

const KEYS: [&str; 3] = ["profile", "defaults", "scenarios"];
/// Top-level keys that only describe the suite.
pub(crate) const NOTES: [&str; 6] = ["name", "title", "description", "comment", "note", "notes"];
const MOST_ERRORS: usize = 20;

/// A suite that has been read, and whose templates are compiled.
pub struct Suite {
    pub source: Arc<Source>,
    pub profile: SuiteProfile,
    pub items: Vec<Item>,
    pub warnings: Vec<Problem>,
}

/// The profile that a suite asks for.
pub enum SuiteProfile {
    Active,
    /// By its id.
    Stored(String),
    Inline(Box<InlineProfile>),
}

/// A profile that is written out in a suite.
#[derive(Clone)]
pub struct InlineProfile {
    pub file: ProfileFile,
    /// The same profile as a file of its own.
    pub text: String,
    pub warnings: Vec<Problem>,
    source: Arc<Source>,
    tree: Node,
}

/// One item of `scenarios`, with the suite's defaults.
pub struct Item {
    pub id: ScenarioId,
    pub templated: Arc<Templated>,
    pub var_names: Arc<VarNames>,
    pub line: usize,
    /// Its table, and the `each` that names it.
    each: Option<(Table, Node)>,
}

/// Where an item's rows are.
pub enum Table {
    /// From the suite's folder.
    File(String),
    Inline(Vec<Row>),
}

impl Suite {
    pub fn parse(source: Source) -> Result<Self> {
        let source = Arc::new(source);
        let Source { path, text } = &*source;
        let tree = source.parse()?;
        let written = ensure_shape(&source, &tree)?;
        yaml::joined_items(path, text, &LISTS_OF_TEXTS).map_or(Ok(()), Err)?;
        let defaults = tree.get("defaults").filter(|defaults| !defaults.is_null());
        let mut items = Vec::new();
        let mut problems = Vec::<Problem>::new();
        let mut made_ids = HashSet::new();
        for item in written.flat_items() {
            match Item::parse(&source, defaults, item, &mut made_ids) {
                Ok(item) => items.push(item),
                // A mistake in the defaults is one in every item.
                Err(problem) if problems.iter().any(|known| known.to_string() == problem.to_string()) => {}
                Err(problem) => problems.push(problem),
            }
            if problems.len() == MOST_ERRORS {
                break;
            }
        }
        Problem::all(problems)?;
        let kept = std::cell::LazyCell::new(|| tree.to_value().to_string());
        let cut = yaml::cut_by_comment(path, text, |part| kept.contains(part));
        let credential = items.iter().find_map(|item| literal_credential(path, &item.templated.outline));
        let profile = SuiteProfile::parse(&source, tree.get("profile"))?;
        Ok(Self { profile, items, warnings: cut.into_iter().chain(credential).collect(), source: source.clone() })
    }

    /// Points a problem with the profile that it names at its `profile`.
    pub fn at_profile(&self, problem: Problem) -> Problem {
        if problem.place.is_some() {
            problem
        } else {
            problem.at("profile").in_file(&self.source.path, &self.source.text)
        }
    }

    /// Points a problem with an item's table at its `each`.
    pub fn at_table(&self, item: &Item, problem: Problem) -> Problem {
        match &item.each {
            Some((_, each)) if problem.place.is_none() => self.source.on(each, problem),
            _ => problem,
        }
    }
}

/// Gives the list of scenarios.
fn ensure_shape<'a>(source: &Source, tree: &'a Node) -> Result<&'a Node> {
    let is_known = |key: &str| {
        KEYS.contains(&key) || NOTES.contains(&key) || key.starts_with(['$', '_', '.']) || key.starts_with("x-")
    };
    if let Some((key, value)) = tree.entries().iter().find(|(key, _)| !is_known(key)) {
        let remedy = match KEYS.iter().find(|known| text::is_near_miss(key, known)) {
            Some(meant) => format!("The nearest known key is `{meant}`."),
            None => "A suite has `profile`, `defaults` and `scenarios`. A key of your own may start with `x-`.".into(),
        };
        return Err(source.on(value, Problem::new(format!("unknown key `{key}` in a suite")).remedy(remedy)));
    }
    let scenarios = tree.get("scenarios");
    scenarios.filter(|list| list.is_list() && !list.items().is_empty()).ok_or_else(|| {
        let problem = Problem::new("a suite needs a list of `scenarios`");
        source.on(
            scenarios.unwrap_or(tree),
            problem.remedy("Write `scenarios:`, and below it one `- id: NAME` for each."),
        )
    })
}

impl SuiteProfile {
    fn parse(source: &Arc<Source>, written: Option<&Node>) -> Result<Self> {
        let Some(tree) = written else { return Ok(Self::Active) };
        if let Some(id) = tree.text() {
            return Ok(Self::Stored(id.to_owned()));
        }
        if !tree.is_map() {
            let problem = Problem::new("`profile` is a profile's id, or a map of its keys");
            return Err(
                source.on(tree, problem.remedy("Indent its keys below it, or remove it to use the active profile."))
            );
        }
        let (file, warnings) = ProfileFile::read(source, tree)?;
        let inline = InlineProfile { file, text: tree.to_yaml(), warnings, source: source.clone(), tree: tree.clone() };
        Ok(Self::Inline(Box::new(inline)))
    }
}

impl InlineProfile {
    /// Points `problem`, whose key is one of the profile's, at the suite's line.
    pub fn locate(&self, problem: Problem) -> Problem {
        self.source.locate(&self.tree, problem)
    }
}

impl Item {
    fn parse(
        source: &Arc<Source>,
        defaults: Option<&Node>,
        item: &Node,
        made_ids: &mut HashSet<String>,
    ) -> Result<Self> {
        let layers: Vec<_> = defaults.into_iter().chain([item]).collect();
        if let Some(layer) = layers.iter().find(|layer| !layer.is_map()) {
            let problem =
                Problem::new("a scenario's keys belong here").remedy("Write a map, with `goal` and `expect`.");
            return Err(source.on(layer, problem));
        }
        let mut long = short_form::lower(source, &layers)?;
        let each = long.take("each").map(|each| Ok::<_, Problem>((Table::parse(source, &each)?, each))).transpose()?;
        let id = match (long.take("id"), long.take("local_id")) {
            (Some(_), Some(other)) => {
                return Err(
                    source.on(&other, Problem::new("`id` and `local_id` are the same key").remedy("Keep `id`."))
                );
            }
            (Some(id), None) | (None, Some(id)) => id,
            (None, None) => item.holding_text(made_id(&long, made_ids)),
        };
        let id = ScenarioId::try_from(id.text().unwrap_or_default().to_owned())
            .map_err(|problem| source.on(&id, problem))?;
        if let Some(value) = templated_key(&long) {
            return Err(source.on(value, Problem::new("a key cannot be a template").remedy("Write the key out.")));
        }
        let (templated, unknown) = Templated::compile(source.clone(), long.clone(), Templating::All)?;
        if let Some(key) = unknown.iter().find(|key| !key.is_note()) {
            return Err(templated.locate(key.problem()));
        }
        let var_names = Arc::new(VarNames::new(defaults, item, &long, templated.names().cloned().collect()));
        Ok(Self { id, templated: Arc::new(templated), var_names, line: item.line(), each })
    }

    pub fn table(&self) -> Option<&Table> {
        self.each.as_ref().map(|(table, _)| table)
    }
}

/// An id from the title or the goal, which stays the same as other items come and go.
fn made_id(long: &Node, made_ids: &mut HashSet<String>) -> String {
    let about = ["title", "goal"].iter().find_map(|key| long.get(key)?.text()).unwrap_or_default();
    let slug: String = text::slug(about).chars().take(40).collect();
    let stem = Some(slug.trim_end_matches('-')).filter(|stem| !stem.is_empty()).unwrap_or("scenario");
    let mut ids = (1..).map(|n| if n == 1 { stem.to_owned() } else { format!("{stem}-{n}") });
    ids.find(|id| made_ids.insert(id.clone())).unwrap_or_default()
}

impl Table {
    fn parse(source: &Source, each: &Node) -> Result<Self> {
        match each.text() {
            Some(path) => Ok(Self::File(path.to_owned())),
            None => rows_of(source, each).map(Self::Inline),
        }
    }

    /// The rows of a YAML file.
    pub fn rows_in(source: &Source) -> Result<Vec<Row>> {
        rows_of(source, &source.parse()?)
    }
}

fn rows_of(source: &Source, list: &Node) -> Result<Vec<Row>> {
    if list.is_map() {
        let problem = Problem::new("a table is a list of rows").remedy("Write one `- {NAME: VALUE, …}` a line.");
        return Err(source.on(list, problem));
    }
    let row = |(number, map)| Row::of_node(number, map).map_err(|problem| source.on(map, problem));
    (1..).zip(list.flat_items()).map(row).collect()
}
