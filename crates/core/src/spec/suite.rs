//! A suite: one file with a profile, defaults and many scenarios, each of which may have a table of rows.

use crate::spec::scenario::FromDefaults;
use std::collections::HashSet;
use std::sync::Arc;

use super::profile::ProfileFile;
use super::scenario::parse::LISTS_OF_TEXTS;
use super::scenario::templated::{Templating, templated_key};
use super::scenario::{Row, ScenarioId, Templated, VarNames, short_form};
use crate::yaml::{Node, Source};
use crate::{Problem, Result, text};

const KEYS: [&str; 4] = ["profile", "profiles", "defaults", "scenarios"];
/// Top-level keys that only describe the suite.
pub(crate) const NOTES: [&str; 6] = ["name", "title", "description", "comment", "note", "notes"];
const MOST_ERRORS: usize = 20;

/// A suite that has been read, and whose templates are compiled.
pub struct Suite {
    pub source: Arc<Source>,
    pub profile: SuiteProfile,
    pub items: Vec<Item>,
}

/// The profile that a suite asks for.
pub enum SuiteProfile {
    Active,
    /// By its id.
    Stored(String),
    Inline(Box<InlineProfile>),
    /// By name, with a run for each.
    Several(Vec<(String, InlineProfile)>),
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
    pub of_defaults: Arc<FromDefaults>,
    pub line: usize,
    /// Why none of its rows can run.
    pub flaw: Option<Problem>,
    /// The suite's profiles that it is not sent through.
    pub not_for: Arc<[String]>,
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
        let tree = source.parse()?;
        let written = ensure_shape(&source, &tree)?;
        source.joined_items(&tree, &LISTS_OF_TEXTS).map_or(Ok(()), Err)?;
        let defaults = tree.child("defaults").filter(|defaults| !defaults.is_null());
        let long_defaults = defaults.and_then(|defaults| short_form::lower(&source, &[defaults]).ok());
        let profile = SuiteProfile::parse(&source, &tree)?;
        let mut items = Vec::new();
        let mut problems = Vec::<Problem>::new();
        let mut made_ids = HashSet::new();
        for item in written.flat_items() {
            match Item::parse(&source, defaults, long_defaults.as_ref(), item, &profile.names(), &mut made_ids) {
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
        let of_profiles = ["profile", "profiles"].into_iter().filter_map(|key| tree.child(key));
        Problem::all(of_profiles.filter_map(|profile| source.cut_by_comment(profile)).collect())?;
        Ok(Self { profile, items, source: source.clone() })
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
            None => "A suite has `profile` or `profiles`, `defaults` and `scenarios`. A key of your own may start with `x-`.".into(),
        };
        return Err(source.on(value, Problem::new(format!("unknown key `{key}` in a suite")).remedy(remedy)));
    }
    let scenarios = tree.child("scenarios");
    scenarios.filter(|list| list.is_list() && !list.items().is_empty()).ok_or_else(|| {
        let problem = Problem::new("a suite needs a list of `scenarios`");
        source.on(
            scenarios.unwrap_or(tree),
            problem.remedy("Write `scenarios:`, and below it one `- id: NAME` for each."),
        )
    })
}

impl SuiteProfile {
    /// Those of its `profiles`.
    pub fn names(&self) -> Vec<String> {
        let Self::Several(several) = self else { return Vec::new() };
        several.iter().map(|(name, _)| name.clone()).collect()
    }

    fn parse(source: &Arc<Source>, suite: &Node) -> Result<Self> {
        match (suite.child("profile"), suite.child("profiles")) {
            (None, None) => Ok(Self::Active),
            (Some(one), None) => Self::one(source, one),
            (None, Some(several)) => Self::several(source, several),
            (Some(one), Some(_)) => {
                let problem = Problem::new("a suite has `profile` or `profiles`, and not both");
                Err(source.on(one, problem.remedy("Give this one a name, and move it under `profiles`.")))
            }
        }
    }

    fn several(source: &Arc<Source>, map: &Node) -> Result<Self> {
        let refusal = |node: &Node| {
            let problem = Problem::new("`profiles` is a map of names, each with a profile written out below it");
            source.on(node, problem.remedy("A name has letters, digits, `-` and `_`, and the profile has no `id`."))
        };
        let named = |(name, tree): &(String, Node)| {
            let is_safe = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
            if !is_safe || name.starts_with('.') || !tree.is_map() || tree.child("id").is_some() {
                return Err(refusal(tree));
            }
            Ok((name.clone(), InlineProfile::parse(source, tree)?))
        };
        if map.entries().is_empty() {
            return Err(refusal(map));
        }
        map.entries().iter().map(named).collect::<Result<_>>().map(Self::Several)
    }

    fn one(source: &Arc<Source>, tree: &Node) -> Result<Self> {
        if let Some(id) = tree.text() {
            return Ok(Self::Stored(id.to_owned()));
        }
        if !tree.is_map() {
            let problem = Problem::new("`profile` is a profile's id, or a map of its keys");
            return Err(
                source.on(tree, problem.remedy("Indent its keys below it, or remove it to use the active profile."))
            );
        }
        Ok(Self::Inline(Box::new(InlineProfile::parse(source, tree)?)))
    }
}

impl InlineProfile {
    fn parse(source: &Arc<Source>, tree: &Node) -> Result<Self> {
        let (file, warnings) = ProfileFile::read(source, tree)?;
        Ok(Self { file, text: tree.to_yaml(), warnings, source: source.clone(), tree: tree.clone() })
    }

    /// Points `problem`, whose key is one of the profile's, at the suite's line.
    pub fn locate(&self, problem: Problem) -> Problem {
        self.source.locate(&self.tree, problem)
    }
}

impl Item {
    fn parse(
        source: &Arc<Source>,
        defaults: Option<&Node>,
        long_defaults: Option<&Node>,
        item: &Node,
        profiles: &[String],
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
        let not_for = long.take("profiles").map(|only| others_than(source, &only, profiles)).transpose()?;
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
        Ok(Self {
            id,
            templated: Arc::new(templated),
            var_names,
            of_defaults: FromDefaults::of(long_defaults, &long).into(),
            line: item.line(),
            flaw: layers.iter().find_map(|layer| source.cut_by_comment(layer)),
            not_for: not_for.unwrap_or_default(),
            each,
        })
    }

    pub fn table(&self) -> Option<&Table> {
        self.each.as_ref().map(|(table, _)| table)
    }
}

/// The `profiles` of the suite that an item's own list, `only`, leaves out.
fn others_than(source: &Source, only: &Node, profiles: &[String]) -> Result<Arc<[String]>> {
    let names: Vec<_> = only.flat_items().map(|name| name.text().unwrap_or_default()).collect();
    if names.is_empty() || names.iter().any(|name| !profiles.iter().any(|known| known == name)) {
        let problem = Problem::new("a scenario's `profiles` lists some of the names under the suite's `profiles`");
        let known = if profiles.is_empty() { "none".into() } else { profiles.join(", ") };
        return Err(source.on(only, problem.remedy(format!("This suite has {known}."))));
    }
    Ok(profiles.iter().filter(|known| !names.contains(&known.as_str())).cloned().collect())
}

/// An id from the title or the goal, which stays the same as other items come and go.
fn made_id(long: &Node, made_ids: &mut HashSet<String>) -> String {
    let about = ["title", "goal"].iter().find_map(|key| long.child(key)?.text()).unwrap_or_default();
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
        let tree = source.parse()?;
        source.cut_by_comment(&tree).map_or_else(|| rows_of(source, &tree), Err)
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
