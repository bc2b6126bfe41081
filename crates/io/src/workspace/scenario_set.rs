//! The files that a command takes its scenarios from, and the profiles that they go through.

use std::path::{Path, PathBuf};

use rook_core::spec::suite::SuiteProfile;
use rook_core::{Context, Problem, Result};

use super::suites::StoredSuite;
use super::{Agent, StoredProfile};
use crate::sys::files;

/// The files that were named, or else an agent's `scenarios/` and `suites/`. The suites among them have been parsed.
pub struct ScenarioSet {
    pub agent: Agent,
    /// From the workspace's root. It is empty for an agent's own files.
    pub named: Vec<String>,
    /// Those that hold one scenario each.
    pub(super) files: Vec<PathBuf>,
    pub(super) suites: Vec<StoredSuite>,
    pub(super) warnings: Vec<Problem>,
}

impl ScenarioSet {
    /// The agent's own scenarios and suites.
    pub fn of(agent: &Agent) -> Result<Self> {
        let mut set = Self::empty(agent);
        let (scenarios, others): (Vec<_>, Vec<_>) =
            files::linked_below(&agent.dir.join("scenarios"))?.into_iter().partition(|path| files::is_yaml(path));
        set.files = scenarios;
        set.warnings.extend(others.iter().filter_map(|path| passed_over(agent, path)).take(20));
        set.add(files::yaml_below(&agent.dir.join("suites"))?)?;
        Ok(set)
    }

    /// Those in `paths`, each a suite, a scenario's file or a folder of them. With none, the agent's own.
    pub fn named(agent: &Agent, paths: &[PathBuf]) -> Result<Self> {
        if paths.is_empty() {
            return Self::of(agent);
        }
        let mut set = Self::empty(agent);
        let mut found = Vec::new();
        for path in paths {
            let path = resolve(path)?;
            let own = if path.is_dir() { files::yaml_below(&path)? } else { vec![path.clone()] };
            if own.is_empty() {
                return Err(Problem::new(format!("{} holds no suite", path.display())).remedy("Name a .yaml file."));
            }
            found.extend(own);
            set.named.push(Some(agent.shown(&path)).filter(|shown| !shown.is_empty()).unwrap_or(".".into()));
        }
        found.sort();
        found.dedup();
        set.add(found)?;
        Ok(set)
    }

    /// Those that an earlier run named, as they are now.
    pub fn as_named_in_a_run(agent: &Agent, named: &[String]) -> Result<Self> {
        Self::named(agent, &named.iter().map(|path| agent.workspace.root.join(path)).collect::<Vec<_>>())
    }

    fn empty(agent: &Agent) -> Self {
        Self { agent: agent.clone(), named: Vec::new(), files: Vec::new(), suites: Vec::new(), warnings: Vec::new() }
    }

    fn add(&mut self, paths: Vec<PathBuf>) -> Result<()> {
        let mut refused = Vec::new();
        for path in paths {
            let text = self.agent.read_yaml(&path)?;
            let has_key = |key: &str| text.lines().any(|line| line.trim_start_matches('"').starts_with(key));
            let is_a_suite = has_key("scenarios");
            if !is_a_suite && (has_key("goal:") || has_key("turns:")) {
                self.files.push(path);
                continue;
            }
            match StoredSuite::parse(&self.agent, &path, text) {
                Ok(suite) => self.suites.push(suite),
                Err(problem) => refused.push((files::name(&path), is_a_suite, problem)),
            }
        }
        // A folder of suites also holds the tables and the schemas that they name.
        let is_data = |name: &str| self.suites.iter().any(|stored| stored.suite.source.text.contains(name));
        refused.retain(|(name, is_a_suite, _)| *is_a_suite || !is_data(name));
        let each = |(.., mut problem): (_, _, Problem)| [std::mem::take(&mut problem.others), vec![problem]].concat();
        let mut problems: Vec<_> = refused.into_iter().flat_map(each).collect();
        problems.sort_by_key(|problem| problem.place.as_ref().map(|place| (place.path.clone(), place.line)));
        Problem::all(problems)
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.suites.is_empty()
    }

    /// The profiles that are written out in its suites.
    pub fn inline_profiles(&self) -> impl Iterator<Item = StoredProfile> {
        self.suites.iter().flat_map(StoredSuite::inline_profiles)
    }

    /// Whether one of its suites says which profile to use.
    pub fn names_a_profile(&self) -> bool {
        self.suites.iter().any(|stored| !matches!(stored.suite.profile, SuiteProfile::Active))
    }

    /// The names under `profiles`, on which all of its files must agree. Empty if none has that key.
    pub fn profile_names(&self) -> Result<Vec<String>> {
        let Some(first) = self.suites.iter().find(|stored| !stored.suite.profile.names().is_empty()) else {
            return Ok(Vec::new());
        };
        let names = first.suite.profile.names();
        let other = self.suites.iter().find(|stored| stored.suite.profile.names() != names);
        match other.map(|other| other.shown.as_str()).or(self.files.first().map(|_| "the scenario files")) {
            Some(other) => Err(different_profiles(&first.shown, other)),
            None => Ok(names),
        }
    }

    /// The profile that was `asked` for, of a suite's `profiles` or a stored one, or else the one that its files agree on.
    pub fn profile(&self, asked: Option<&str>) -> Result<StoredProfile> {
        let agent = &self.agent;
        let mut named = self.suites.iter().filter_map(|stored| stored.named_profile(asked?));
        if let Some(first) = named.next() {
            let other = named.find(|other| !other.calls_alike(&first));
            return other.map_or(Ok(first.clone()), |other| Err(different_profiles(&first.shown, &other.shown)));
        }
        let names = if asked.is_none() { self.profile_names()? } else { Vec::new() };
        match names.as_slice() {
            [] => {}
            [only] => return self.profile(Some(only)),
            several => {
                return Err(Problem::new(format!("the suite has several profiles: {}", several.join(", ")))
                    .remedy("Name one with --profile."));
            }
        }
        if asked.is_some() || !self.names_a_profile() {
            return agent.profile(asked);
        }
        let mut wishes = Vec::new();
        let mut takes_the_active = (!self.files.is_empty()).then_some("the scenario files");
        for stored in &self.suites {
            match &stored.suite.profile {
                SuiteProfile::Active => takes_the_active = Some(&stored.shown),
                SuiteProfile::Stored(id) => {
                    let found = agent.profile(Some(id)).map_err(|problem| stored.suite.at_profile(problem))?;
                    wishes.push((stored.shown.as_str(), found));
                }
                SuiteProfile::Inline(_) | SuiteProfile::Several(_) => {
                    wishes.extend(stored.inline_profiles().into_iter().map(|own| (&*stored.shown, own)));
                }
            }
        }
        if let Some(who) = takes_the_active.filter(|_| agent.count("profiles") > 0) {
            wishes.push((who, agent.profile(None)?));
        }
        let (first, profile) = wishes.swap_remove(0);
        match wishes.iter().find(|(_, other)| !other.calls_alike(&profile)) {
            Some((second, _)) => Err(different_profiles(first, second)),
            None => Ok(profile),
        }
    }
}

fn different_profiles(first: &str, second: &str) -> Problem {
    Problem::new(format!("{first} and {second} use different profiles, and a run has one"))
        .remedy("Run each by itself with `rook run FILE`, or send them all through one with --profile.")
}

impl Agent {
    /// The profile that is written out in `suite`, a path from the workspace's root. `id` picks one of several.
    pub fn inline_profile(&self, suite: &str, id: &str) -> Result<StoredProfile> {
        let path = self.workspace.root.join(suite);
        let stored = StoredSuite::parse(self, &path, self.read_yaml(&path)?)?;
        let only = || stored.inline_profiles().pop().filter(|_| stored.suite.profile.names().is_empty());
        stored
            .named_profile(id)
            .or_else(only)
            .ok_or_else(|| Problem::new(format!("{suite} no longer holds the profile")))
    }
}

/// A link to a suite keeps its own place, since the suite's paths start there.
fn resolve(path: &Path) -> Result<PathBuf> {
    let cannot = || format!("cannot read {}", path.display());
    let whole = path.canonicalize().context(cannot).map_err(|problem| problem.remedy("Give the path of a suite."))?;
    if whole.is_dir() {
        return Ok(whole);
    }
    let folder = std::path::absolute(path).and_then(|path| path.with_file_name("").canonicalize()).context(cannot)?;
    Ok(folder.join(path.file_name().unwrap_or_default()))
}

/// A warning for a file among the scenarios that is not read, unless it is plainly something else.
fn passed_over(agent: &Agent, path: &Path) -> Option<Problem> {
    let name = files::name(path).to_lowercase();
    let shown = agent.shown(path);
    if !path.exists() {
        return Some(Problem::new(format!("{shown} is a link to nothing")).remedy("Mend it, or remove it."));
    }
    let is_misnamed = !name.contains('.')
        || [".yaml.txt", ".yml.txt", ".yam", ".ymal", ".yalm"].iter().any(|ending| name.ends_with(ending));
    let has_a_goal = || files::read_text(path).is_ok_and(|text| text.contains("\"goal\""));
    (is_misnamed || (name.ends_with(".json") && has_a_goal()))
        .then(|| Problem::new(format!("{shown} is not read as a scenario")).remedy("A scenario's name ends in .yaml."))
}
