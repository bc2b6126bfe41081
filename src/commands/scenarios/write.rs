//! `rook scenarios add` and `import`. Nothing is written unless every row is sound.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use crate::running::source_folder::not_yet_written;
use rook_authoring::author::next_ids;
use rook_core::grade::check::{CriterionFile, Params};
use rook_core::spec::scenario::{Scenario, ScenarioFile, ScenarioId};
use rook_core::template::Scope;
use rook_core::{Problem, Result, limits, text, yaml};
use rook_io::sys::files;
use rook_io::workspace::Agent;
use serde_json::json;

use crate::app::App;
use crate::running::importing::{ImportFlags, bare_name, flags_to_run, show_remarks};
use crate::ui::{CommandOutput, ask};

/// An import stops at so many.
const MOST_ERRORS: usize = 100;

/// Write one scenario
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook scenarios add --goal 'Where is order 1001?' --contains shipped")]
pub(super) struct Add {
    /// The message to send
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    goal: Option<String>,
    /// Its id [default: the next SC-NNN]
    #[arg(long)]
    id: Option<String>,
    /// Its title
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// A message to send before the goal
    #[arg(long, value_name = "TEXT")]
    setup_message: Vec<String>,
    /// Text that the reply must hold
    #[arg(long, value_name = "TEXT")]
    contains: Vec<String>,
    /// The whole reply
    #[arg(long, value_name = "TEXT")]
    equals: Option<String>,
    /// A pattern that the reply must match
    #[arg(long, value_name = "PATTERN")]
    regex: Option<String>,
    /// A statement for the judge model
    #[arg(long, value_name = "TEXT")]
    criterion: Vec<String>,
    /// Text that no reply may hold
    #[arg(long, value_name = "TEXT")]
    forbidden: Vec<String>,
    /// A tag
    #[arg(long)]
    tag: Vec<String>,
}

/// Write a scenario for each row of a table, or for each test of another tool
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook scenarios import tests.csv")]
pub(super) struct Import {
    #[command(flatten)]
    source: ImportFlags,
    /// Replace a scenario that has a row's id
    #[arg(long)]
    force: bool,
}

impl Add {
    pub(crate) fn execute(mut self, app: &App, agent: &Agent) -> Result<CommandOutput> {
        if self.goal.is_none() && app.can_ask() {
            self.goal = Some(ask::line("The message to send:")?);
            self.contains.push(ask::line("Text that the reply must hold (or nothing):")?);
            self.criterion.push(ask::line("A statement for the judge model (or nothing):")?);
        }
        let filled =
            |texts: Vec<String>| texts.into_iter().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        let check = |name: &str, params| CriterionFile { check: Some(name.into()), params, ..CriterionFile::default() };
        let of_value = |name, value| check(name, Params { value: Some(value), ..Params::default() });
        let criteria = (filled(self.contains).map(|value| of_value("contains", value)))
            .chain(self.equals.map(|value| of_value("equals", value)))
            .chain(self.regex.map(|pattern| check("regex", Params { pattern: Some(pattern), ..Params::default() })))
            .chain(
                filled(self.criterion)
                    .map(|statement| CriterionFile { statement, ..check("llm_judge", Params::default()) }),
            );
        let file = ScenarioFile {
            local_id: self.id,
            title: self.title.unwrap_or_default(),
            setup_messages: self.setup_message,
            goal: self.goal.unwrap_or_default().trim().to_owned(),
            acceptance_criteria: criteria.collect(),
            forbidden: self.forbidden,
            tags: filled(self.tag.iter().flat_map(|tags| tags.split([',', ';', '|'])).map(str::to_owned).collect())
                .collect(),
            origin: Some("authored".into()),
            ..ScenarioFile::default()
        };
        let (mut written, _) = save(agent, &existing(agent)?, std::iter::once((String::new(), file)), false)?;
        let (id, path) = written.pop().ok_or_else(|| {
            Problem::new("the same scenario exists already").remedy("`rook scenarios list` shows it.")
        })?;
        app.ui.say(&format!("Wrote {path}"));
        Ok(app.ui.output(&json!({"verb": "add", "scenario_id": id, "path": path})))
    }
}

impl Import {
    pub(crate) fn execute(self, app: &App, agent: &Agent) -> Result<CommandOutput> {
        let file = self.source.file(app);
        let folder = agent.dir.join("scripts");
        let imported = self.source.translate(app, &folder, &bare_name(&file), Some(&agent.shown(&folder)))?;
        let beside = imported.beside.iter().map(|(name, content)| (folder.join(name), content.clone()));
        let scripts = not_yet_written(beside.collect(), "Move it away, or rename the file that is imported.")?;
        let scenarios = imported.scenario_files()?;
        let origins =
            imported.places.iter().map(|at| at.as_ref().map_or(file.display().to_string(), |at| at.to_string()));
        let existing = existing(agent)?;
        let each = origins.map(|origin| origin + ": ").zip(scenarios.iter().cloned());
        let (written, unchanged) = save(agent, &existing, each, self.force)?;
        scripts.iter().try_for_each(|(path, content)| files::write(path, content))?;

        show_remarks(app, &imported);
        for column in &imported.ignored_columns {
            let problem = Problem::new(format!("the column `{column}` is not imported"));
            app.ui.warning(
                &problem.remedy(format!(
                    "If it is a check, say which, as in --map expected={}.",
                    crate::ui::quoted(column)
                )),
            );
        }
        let goals: HashSet<_> = existing.values().map(|old| &old.goal).collect();
        let known = scenarios.iter().filter(|new| goals.contains(&new.goal)).count();
        if known > unchanged && scenarios.iter().all(|new| new.local_id.is_none()) {
            let added = text::count(known - unchanged, "scenario");
            let problem = Problem::new(format!("{added} added beside another with the same goal"));
            app.ui.warning(&problem.remedy("With an `id` column and --force, an edited row replaces its scenario."));
        }
        let same = if unchanged > 0 { format!("; {unchanged} there already") } else { String::new() };
        let count = text::count(written.len(), "scenario");
        app.ui.say(&format!("Imported {count}{same}. Next: rook run{}", flags_to_run(&imported)));
        let ids: Vec<_> = written.iter().map(|(id, _)| id).collect();
        Ok(app.ui.output(&json!({
            "verb": "import", "imported": ids.len(), "changed": ids, "unchanged": unchanged,
            "ignored_columns": imported.ignored_columns, "remarks": imported.remarks,
        })))
    }
}

/// What a new scenario is compared with.
struct ExistingScenarios {
    content: String,
    goal: String,
    path: PathBuf,
    excluded: bool,
    /// Whether its file is its own, or why it cannot be replaced.
    replaceable: Result<()>,
}

/// By id, in lower case.
fn existing(agent: &Agent) -> Result<HashMap<String, ExistingScenarios>> {
    let (found, _) = agent.scenarios(|stored| {
        let content = content(&stored.file);
        let replaceable = stored.ensure_own_file();
        let ScenarioFile { goal, excluded, .. } = stored.file;
        Some((
            stored.id.as_str().to_lowercase(),
            ExistingScenarios { content, goal, path: stored.path, excluded, replaceable },
        ))
    })?;
    Ok(found.into_iter().collect())
}

fn content(file: &ScenarioFile) -> String {
    ScenarioFile { local_id: None, ..file.clone() }.content_revision()
}

/// Takes each scenario with the place that it came from. Returns those written, and how many were there already.
fn save(
    agent: &Agent,
    existing: &HashMap<String, ExistingScenarios>,
    scenarios: impl Iterator<Item = (String, ScenarioFile)> + Clone,
    replace: bool,
) -> Result<(Vec<(ScenarioId, String)>, usize)> {
    let mut taken = HashSet::new();
    let contents: HashSet<_> = existing.values().map(|old| &old.content).collect();
    let named: Vec<_> = scenarios.clone().filter_map(|(_, file)| file.local_id).collect();
    let mut fresh = next_ids("SC", &existing.keys().chain(&named).map(String::as_str).collect::<Vec<_>>());
    let mut place = |mut file: ScenarioFile| {
        if file.local_id.is_none() && contents.contains(&content(&file)) {
            return Ok(None);
        }
        let id = ScenarioId::try_from(file.local_id.get_or_insert_with(|| fresh.next().unwrap_or_default()).clone())?;
        if file.executable != Some(false) {
            file = Scenario::compile(id.clone(), file, &mut Scope::new(&|_| None))?.file;
        }
        let most = agent.workspace.limits.yaml_bytes;
        if yaml::to_string(&file).len() > most {
            return Err(Problem::new(limits::exceeded("its scenario", most, "yaml_bytes"))
                .remedy("Shorten it, or attach the text as a file."));
        }
        let exists = |path| {
            Problem::new(format!("{} exists, and differs", agent.shown(path)))
                .remedy("Give another id, or import with --force.")
        };
        let path = agent.scenario_path(&id);
        match existing.get(&id.as_str().to_lowercase()) {
            _ if !taken.insert(id.as_str().to_lowercase()) => {
                Err(Problem::new(format!("the id {id} is used twice")).remedy("Give each row its own."))
            }
            Some(old) if old.content == content(&file) => Ok(None),
            Some(ExistingScenarios { replaceable: Err(problem), .. }) => Err(problem.clone()),
            Some(old) if replace => Ok(Some((id, old.path.clone(), ScenarioFile { excluded: old.excluded, ..file }))),
            Some(old) => Err(exists(&old.path)),
            None if path.exists() => {
                Err(Problem::new(format!("{} holds a scenario with another id", agent.shown(&path)))
                    .remedy("Give another id."))
            }
            None => Ok(Some((id, path, file))),
        }
    };
    let mut placed = Vec::new();
    let mut problems = Vec::new();
    let mut total = 0;
    for (origin, file) in scenarios {
        if problems.len() == MOST_ERRORS {
            problems
                .push(Problem::new(format!("{origin}rows from here on were not checked, after {MOST_ERRORS} errors")));
            break;
        }
        total += 1;
        match place(file) {
            Ok(new) => placed.extend(new),
            Err(problem) => problems.push(Problem { message: format!("{origin}{}", problem.message), ..problem }),
        }
    }
    Problem::all(problems)?;
    let unchanged = total - placed.len();
    agent.workspace.write_schemas()?;
    let write = |(id, path, file): (ScenarioId, PathBuf, ScenarioFile)| {
        let text = agent.workspace.with_schema_comment("scenario", &path, &yaml::to_string(&file));
        files::write(&path, text).map(|()| (id, agent.shown(&path)))
    };
    Ok((placed.into_iter().map(write).collect::<Result<_>>()?, unchanged))
}
