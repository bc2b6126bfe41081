//! The workspace: where it is, and which project and agent are selected.

use std::path::{Path, PathBuf};

use rook_core::limits::Limits;
use rook_core::spec::permission::{Policy, Rule};
use rook_core::{Context, Problem, Result, text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::home::Home;
use super::settings::{self, Settings, UserChoices};
use super::variables::Variables;
use crate::sys::files;

const FOLDER: &str = ".testmuai/rook";
/// In a workspace that only holds runs, git is to see nothing, not even the file that tells it so.
const IGNORE_ITSELF: &str = "/.gitignore\n";

/// A folder that holds `.testmuai/rook`, with the settings and variables in force there.
#[derive(Clone)]
pub struct Workspace {
    pub root: PathBuf,
    pub home: Home,
    pub settings: Settings,
    pub limits: Limits,
    pub variables: Variables,
}

/// A group of agents.
#[derive(Debug, Clone, Serialize)]
pub struct Project {
    pub id: String,
    pub name: String,
    #[serde(skip)]
    pub dir: PathBuf,
}

/// The environment that a project selection belongs to.
pub fn environment() -> String {
    std::env::var("ROOK_ENV").ok().filter(|name| !name.is_empty()).unwrap_or_else(|| "prod".into())
}

impl Workspace {
    /// The nearest workspace at or above `start`. `given` are the values of `--env-file`.
    pub fn find(start: &Path, given: &Variables) -> Result<Self> {
        Self::at(&Self::root_above(start)?, given)
    }

    fn root_above(start: &Path) -> Result<PathBuf> {
        let start = start.canonicalize().context(|| format!("cannot open {}", start.display()))?;
        // The default home has a workspace's name, and is one only if it holds projects.
        let user = std::env::home_dir();
        let holds_one =
            |root: &&Path| root.join(FOLDER).join(if user.as_deref() == Some(root) { "projects" } else { "" }).is_dir();
        let root = start.ancestors().find(holds_one).ok_or_else(|| {
            Problem::new(format!("there is no workspace at or above {}", start.display())).remedy(
                "Run `rook init` to make one, `rook run FILE` to run a suite, or `rook demo` to see one at work.",
            )
        })?;
        Ok(root.to_owned())
    }

    /// The nearest workspace, or else the one that `start` would become.
    pub fn find_or_here(start: &Path, given: &Variables) -> Result<Self> {
        Self::at(&Self::root_above(start).unwrap_or_else(|_| start.to_owned()), given)
    }

    /// The workspace at `root`, whether or not anything has been written there.
    pub fn at(root: &Path, given: &Variables) -> Result<Self> {
        Self::with_home(root, Home::open()?, given)
    }

    /// As [`Workspace::at`], with a home that is not the environment's.
    pub fn with_home(root: &Path, home: Home, given: &Variables) -> Result<Self> {
        let root = root.canonicalize().context(|| format!("cannot open {}", root.display()))?;

        let settings = Settings::read_shared(&root.join(FOLDER).join("settings.json"))?;
        let limits: Value =
            home.settings.limits.iter().chain(&settings.limits).map(|(key, value)| (key, value.clone())).collect();
        let limits = Limits::deserialize(limits).context(|| "`limits` in settings.json")?;
        Ok(Self { variables: given.over(home.values(&root)?), root, home, settings, limits })
    }

    pub fn dir(&self) -> PathBuf {
        self.root.join(FOLDER)
    }

    pub fn user_choices(&self) -> UserChoices {
        self.home.settings.workspaces.get(self.root.to_string_lossy().as_ref()).cloned().unwrap_or_default()
    }

    /// Adds to the tokens that `rook plan` counts against a stored budget.
    pub fn spend(&self, tokens: u64) {
        let add = |user_choices: &mut Value| {
            user_choices["tokens"] = user_choices["tokens"].as_u64().unwrap_or(0).saturating_add(tokens).into()
        };
        // The work that the tokens bought must not be lost for want of a home to count them in.
        let _ = (tokens > 0).then(|| self.home.update_workspace(&self.root, add));
    }

    /// What remains of a stored budget.
    pub fn credits_left(&self) -> Option<f64> {
        let budget = self.home.settings.budget.or(self.settings.budget)?;
        Some((budget - rook_core::run::report::credits(self.user_choices().tokens)).max(0.0))
    }

    /// Grants come from the command line and from home. A workspace can only deny.
    pub fn policy(&self, allow: &[String], allow_all: bool) -> Result<Policy> {
        // The key that was meant may be a rule that denies, or a budget.
        if let Some(key) = self.home.settings.typos.iter().chain(&self.settings.typos).next() {
            return Err(Problem::new(format!(
                "`{key}` in settings.json is misspelt or misplaced, so it has no effect"
            ))
            .remedy("Mend it, or remove it."));
        }
        let parse =
            |rules: &[&[String]]| rules.concat().iter().map(|rule| Rule::parse(rule)).collect::<Result<Vec<_>>>();
        let home = &self.home.settings.permissions;
        Ok(Policy {
            allow: parse(&[allow, &home.allow, &self.user_choices().allow])?,
            deny: parse(&[&home.deny, &self.settings.permissions.deny])?,
            allow_all,
        })
    }

    pub fn projects(&self) -> Vec<Project> {
        let project = |dir: PathBuf| {
            let text = files::read_text(&dir.join("project.yaml")).unwrap_or_default();
            let written: Value = rook_core::yaml::parse("project.yaml", &text).unwrap_or_default();
            let folder = files::name(&dir);
            let id = folder.rsplit_once("--").map_or(folder.as_str(), |(_, id)| id).to_owned();
            Project { name: written["name"].as_str().unwrap_or(&id).to_owned(), id, dir }
        };
        files::subfolders(&self.dir().join("projects")).into_iter().map(project).collect()
    }

    pub fn project(&self) -> Result<Project> {
        let selected = self.settings.selections.get(&environment()).and_then(|selected| selected.project_id.as_ref());
        let selected = selected.or(self.settings.active_project_id.as_ref());
        choose("project", self.projects(), None, selected.map(String::as_str), |project| project.id.clone())
    }

    pub fn project_named(&self, id: &str) -> Result<Project> {
        let projects = self.projects();
        let by_name = projects
            .iter()
            .find(|project| project.id == id)
            .or_else(|| projects.iter().find(|p| p.name == id || files::name(&p.dir) == id));
        let id = by_name.map_or(id, |project| &project.id).to_owned();
        choose("project", projects, Some(&id), None, |project| project.id.clone())
    }

    pub fn create_project(&self, name: &str) -> Result<Project> {
        let id = id_for(name)?;
        let dir = self.dir().join("projects").join(&id);
        if !dir.join("project.yaml").exists() {
            files::write(&dir.join("project.yaml"), rook_core::yaml::to_string(&json!({"version": 1, "name": name})))?;
        }
        Ok(Project { id, name: name.to_owned(), dir })
    }

    pub fn select_project(&self, project: &Project) -> Result<()> {
        self.update_settings(|settings| {
            settings::section(settings, &["selections"])[environment()] =
                json!({"project_id": project.id, "env": environment()})
        })
    }

    fn update_settings(&self, change: impl FnOnce(&mut Value)) -> Result<()> {
        let path = self.dir().join("settings.json");
        let mut document = settings::document(&path)?;
        change(&mut document);
        files::write(&path, files::pretty(&document))
    }

    /// Adds the lines that keep run folders and machine-local state out of git.
    pub fn ignore_local_files(&self) -> Result<()> {
        let written = files::read_text_if_any(&self.dir().join(".gitignore"))?.unwrap_or_default();
        self.write_gitignore(written.replace(IGNORE_ITSELF, ""))
    }

    /// Makes the workspace's folder, if there is none, such that git sees nothing of the runs in it.
    pub(super) fn make_for_runs(&self) -> Result<()> {
        let is_new = !self.dir().join("projects").exists() && !self.dir().join(".gitignore").exists();
        if is_new { self.write_gitignore(IGNORE_ITSELF.to_owned()) } else { Ok(()) }
    }

    fn write_gitignore(&self, mut text: String) -> Result<()> {
        for line in ["*.log", ".env", "cache/", "projects/*/agents/*/runs/", "projects/*/agents/*/state.json"] {
            if !text.lines().any(|own| own.trim() == line) {
                text.push_str(&format!("{}{line}\n", if text.is_empty() || text.ends_with('\n') { "" } else { "\n" }));
            }
        }
        files::write(&self.dir().join(".gitignore"), text)
    }
}

/// The id, and so the file name, for something that a user has named.
pub fn id_for(name: &str) -> Result<String> {
    let plain = !name.is_empty()
        && !name.contains("--")
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    let id = Some(if plain { name.to_owned() } else { text::slug(name) }).filter(|id| !id.is_empty());
    id.ok_or_else(|| {
        Problem::new(format!("`{name}` has no letters or digits to make an id of")).remedy("Choose another name.")
    })
}

/// The one that was asked for, else the only one, else the selected one.
pub(super) fn choose<T>(
    kind: &str,
    mut all: Vec<T>,
    asked: Option<&str>,
    selected: Option<&str>,
    id: fn(&T) -> String,
) -> Result<T> {
    let ids: Vec<_> = all.iter().map(id).collect();
    let wanted = asked.or(selected.filter(|_| ids.len() != 1));
    if let Some(at) = wanted.map_or((ids.len() == 1).then_some(0), |wanted| ids.iter().position(|id| id == wanted)) {
        return Ok(all.swap_remove(at));
    }
    let message = match wanted {
        _ if ids.is_empty() => {
            return Err(Problem::new(format!("this workspace has no {kind}")).remedy("Run `rook init`."));
        }
        Some(wanted) => format!("there is no {kind} `{wanted}`"),
        None => format!("no {kind} is selected"),
    };
    Err(Problem::new(message).remedy(format!("Choose one of {} with `rook {kind} use ID`.", ids.join(", "))))
}
