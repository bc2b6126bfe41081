//! `rook scenarios add` and `import`. Nothing is written unless every row is sound.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::running::source_folder::not_yet_written;
use rook_authoring::author::next_ids;
use rook_authoring::import::Imported;
use rook_core::spec::scenario::sheet_row::{COLUMNS, Row};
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
        let lines = |values: Vec<String>| Some(values.join("\n"));
        let cells = [
            self.id,
            self.title,
            self.goal,
            lines(self.contains),
            self.equals,
            self.regex,
            lines(self.criterion),
            None,
            lines(self.tag),
        ];
        let row = Row {
            line: 0,
            cells: COLUMNS.map(String::from).into_iter().zip(cells.map(Option::unwrap_or_default)).collect(),
        };
        let file = ScenarioFile { setup_messages: self.setup_message, forbidden: self.forbidden, ..row.scenario() };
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
        let own = rook_io::workspace::table::read(&file);
        let has_goals = own.as_ref().is_ok_and(|rows| rows.iter().all(|row| row.cells.contains_key("goal")));
        if (has_goals || starts_with_a_goal_row(&file)) && self.source.map.is_empty() {
            return self.own_table(app, agent, &file, own?);
        }
        match (own, self.translate(app, agent, &file)) {
            (_, Ok(imported)) => self.save_translated(app, agent, &file, imported),
            // What is wrong with a table of rook's own columns is best said in its terms.
            (Err(problem), Err(_)) if self.source.map.is_empty() && names_a_goal(&file) => Err(problem),
            (_, Err(problem)) => Err(problem),
        }
    }

    fn translate(&self, app: &App, agent: &Agent, file: &Path) -> Result<Imported> {
        let folder = agent.dir.join("scripts");
        self.source.translate(app, &folder, &bare_name(file), Some(&agent.shown(&folder)))
    }

    fn save_translated(&self, app: &App, agent: &Agent, file: &Path, imported: Imported) -> Result<CommandOutput> {
        let beside =
            imported.beside.iter().map(|(name, content)| (agent.dir.join("scripts").join(name), content.clone()));
        let scripts = not_yet_written(beside.collect(), "Move it away, or rename the file that is imported.")?;
        let origin = format!("{}: ", file.display());
        let scenarios = imported.scenario_files()?;
        let each = scenarios.iter().map(|scenario| (origin.clone(), scenario.clone()));
        let (written, unchanged) = save(agent, &existing(agent)?, each, self.force)?;
        scripts.iter().try_for_each(|(path, content)| files::write(path, content))?;
        show_remarks(app, &imported);
        let mut document = conclude(app, &written, unchanged, &flags_to_run(&imported));
        document["remarks"] = json!(imported.remarks);
        Ok(app.ui.output(&document))
    }

    /// A table with a `goal` column.
    fn own_table(&self, app: &App, agent: &Agent, file: &Path, rows: Vec<Row>) -> Result<CommandOutput> {
        let shown = file.display();
        if rows.is_empty() {
            return Err(Problem::new(format!("{shown} has no rows below its header"))
                .remedy("Add a row with a goal and a check."));
        }
        let others: BTreeSet<_> =
            rows.iter().flat_map(|row| row.cells.keys()).filter(|name| !COLUMNS.contains(&name.as_str())).collect();
        for other in &others {
            match text::nearest(other, COLUMNS)
                .filter(|(known, edits)| (*edits <= 2 && known.len() > 5) || (*edits == 1 && known.len() > 3))
            {
                // A column of checks that is left out would let scenarios pass that should fail.
                Some((known, _)) => {
                    return Err(
                        Problem::new(format!("{shown} has a column `{other}`")).remedy(format!("Name it `{known}`."))
                    );
                }
                None => {
                    let columns = COLUMNS.join(", ");
                    let problem = Problem::new(format!("the column `{other}` is not imported; rook reads {columns}"));
                    app.ui.warning(
                        &problem.remedy(format!("If it is a check, say which, as in --map expected={other}.")),
                    );
                }
            }
        }
        let existing = existing(agent)?;
        let goals: HashSet<_> = existing.values().map(|old| &old.goal).collect();
        let (written, unchanged) = save(
            agent,
            &existing,
            rows.iter().map(|row| (format!("{shown}:{}: ", row.line), row.scenario())),
            self.force,
        )?;
        let known = rows.iter().filter(|row| goals.contains(&row.cell("goal"))).count();
        if known > unchanged && rows.iter().all(|row| row.cell("id").is_empty()) {
            let problem = Problem::new(format!(
                "{} added beside another with the same goal",
                text::count(known - unchanged, "scenario")
            ));
            app.ui.warning(&problem.remedy("With an `id` column and --force, an edited row replaces its scenario."));
        }
        let mut document = conclude(app, &written, unchanged, "");
        document["ignored_columns"] = json!(others);
        Ok(app.ui.output(&document))
    }
}

fn starts_with_a_goal_row(file: &Path) -> bool {
    let text = files::read_text(file).unwrap_or_default();
    let first = serde_json::from_str::<serde_json::Value>(text.lines().next().unwrap_or_default());
    first.is_ok_and(|row| row.get("goal").is_some())
}

fn names_a_goal(file: &Path) -> bool {
    files::read_text(file).map_or(true, |text| text.lines().take(10).any(|line| line.to_lowercase().contains("goal")))
}

fn conclude(app: &App, written: &[(ScenarioId, String)], unchanged: usize, flags: &str) -> serde_json::Value {
    let same = if unchanged > 0 { format!("; {unchanged} there already") } else { String::new() };
    app.ui.say(&format!("Imported {}{same}. Next: rook run{flags}", text::count(written.len(), "scenario")));
    let ids: Vec<_> = written.iter().map(|(id, _)| id).collect();
    json!({"verb": "import", "imported": ids.len(), "changed": ids, "unchanged": unchanged, "ignored_columns": []})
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
