//! An agent's profile files, and which of them is active.

use std::path::{Path, PathBuf};

use rook_core::spec::profile::{Hook, Hooks, Profile, ProfileFile, literal_credentials};
use rook_core::spec::suite::InlineProfile;
use rook_core::{Problem, Result, yaml};

use super::Agent;
use super::variables::Variables;
use crate::sys::files;

/// A profile with the text that it was read from, for errors and for edits that keep comments.
#[derive(Clone)]
pub struct StoredProfile {
    pub id: String,
    pub path: PathBuf,
    pub shown: String,
    pub text: String,
    pub file: ProfileFile,
    pub warnings: Vec<Problem>,
    /// The suite that it is written in, from the workspace's root.
    pub suite: Option<String>,
    pub(super) inline: Option<Box<InlineProfile>>,
}

impl StoredProfile {
    pub fn parse(path: PathBuf, shown: String, text: String) -> Result<Self> {
        let (file, warnings) = ProfileFile::parse(&shown, &text)?;
        let id = file.id.clone().unwrap_or_else(|| files::stem(&path));
        Ok(Self { id, path, shown, text, file, warnings, suite: None, inline: None })
    }

    pub fn compile(&self, variables: &Variables) -> Result<Profile> {
        let compiled = Profile::compile(&self.id, &self.file, &|name| variables.get(name));
        Ok(compiled.map_err(|problem| self.locate(problem))?.in_folder(self.folder()))
    }

    fn folder(&self) -> String {
        self.suite.as_deref().map(folder_of).unwrap_or_default()
    }

    pub fn locate(&self, problem: Problem) -> Problem {
        match &self.inline {
            _ if problem.key.is_none() && problem.remedy.is_some() => problem,
            Some(inline) => inline.locate(problem),
            None => problem.in_file(&self.shown, &self.text),
        }
    }

    /// One that is written in a suite needs no `verified`.
    pub fn verified(self) -> Result<Self> {
        if self.suite.is_some() { Ok(self) } else { ensure_verified(&self).map(|()| self) }
    }

    /// Whether the two would make the same calls, and read the replies in the same way.
    pub(super) fn calls_alike(&self, other: &Self) -> bool {
        const KEYS_WITH_PATHS: [&str; 6] = ["argv:", "hooks:", "tls:", "filesystem:", "workdir:", "file"];
        let has_paths = KEYS_WITH_PATHS.iter().any(|key| self.whole_text().contains(key));
        self.revision() == other.revision() && (!has_paths || self.folder() == other.folder())
    }

    /// Its text, with a preset that it names written out.
    pub fn whole_text(&self) -> &str {
        self.file.written_out.as_deref().unwrap_or(&self.text)
    }

    pub fn document(&self) -> serde_json::Value {
        yaml::parse_exactly(&self.shown, self.whole_text()).unwrap_or_default()
    }

    /// Identifies how the agent is called and read. A new name or a new `verified` does not change it.
    pub fn revision(&self) -> String {
        let mut document = self.document();
        if let Some(keys) = document.as_object_mut() {
            keys.retain(|key, _| !["id", "name", "verified"].contains(&key.as_str()));
        }
        rook_core::json::revision_of(&document)
    }

    /// The credentials written out in the file, by dotted key.
    pub fn literal_credentials(&self) -> Vec<(String, String)> {
        literal_credentials(&self.document())
    }

    pub fn set(&mut self, key: &str, value: &serde_json::Value) -> Result<()> {
        *self = Self::parse(
            self.path.clone(),
            self.shown.clone(),
            yaml::set_top_level(&self.shown, &self.text, key, value)?,
        )?;
        Ok(())
    }

    pub fn save(&self) -> Result<()> {
        files::write(&self.path, &self.text)
    }
}

impl Agent {
    pub fn profiles(&self) -> Result<Vec<StoredProfile>> {
        let mut profiles = Vec::<StoredProfile>::new();
        let mut problems = Vec::new();
        for path in files::yaml_below(&self.dir.join("profiles"))? {
            match self.read_yaml(&path).and_then(|text| StoredProfile::parse(path.clone(), self.shown(&path), text)) {
                Ok(profile) => match profiles.iter().find(|other| other.id == profile.id) {
                    Some(other) => {
                        let problem = Problem::new(format!("{} has the id `{}` too", other.shown, other.id));
                        problems.push(profile.locate(problem.remedy("Give each profile its own id.").at("id")));
                    }
                    None => profiles.push(profile),
                },
                Err(problem) => problems.push(problem),
            }
        }
        Problem::all(problems).map(|()| profiles)
    }

    /// A hook's script: from the agent's folder, or from the workspace's root as the snapshots in saved runs have it.
    pub(crate) fn hook_path(&self, hook: &Hook) -> PathBuf {
        let own = self.dir.join(&hook.script);
        if own.is_file() { own } else { self.workspace.root.join(&hook.script) }
    }

    pub(crate) fn ensure_hooks_exist(&self, hooks: &Hooks) -> Result<()> {
        let Some(hook) = hooks.all().find(|hook| !self.hook_path(hook).is_file()) else { return Ok(()) };
        Err(Problem::new(format!("the {} hook, {}, does not exist", hook.phase, hook.script)).remedy(format!(
            "Put the script below {} or beside its suite, or mend `hooks` in the profile.",
            self.shown(&self.dir)
        )))
    }

    pub fn active_profile_id(&self) -> Option<String> {
        Some(files::read_text(&self.dir.join("profiles/active")).ok()?.trim().to_owned())
    }

    pub fn activate(&self, profile: &StoredProfile) -> Result<()> {
        ensure_verified(profile)?;
        files::write(&self.dir.join("profiles/active"), format!("{}\n", profile.id))
    }

    /// The profile that was asked for by id or name, else the active one, else the only (verified) one.
    pub fn profile(&self, asked: Option<&str>) -> Result<StoredProfile> {
        let mut profiles = self.profiles()?;
        if profiles.is_empty() {
            return Err(Problem::new(format!("the agent `{}` has no profile", self.id))
                .remedy("Write a `profile` in the suite, or add one from a working cURL command: `rook profile add NAME --from FILE`."));
        }
        let by_name = profiles
            .iter()
            .find(|p| asked == Some(&p.id))
            .or_else(|| profiles.iter().find(|p| asked.is_some() && p.file.name.as_deref() == asked));
        let asked = by_name.map(|profile| profile.id.clone()).or(asked.map(str::to_owned));
        let active = self.active_profile_id().filter(|id| !id.is_empty());
        if asked.is_none() && active.is_none() && profiles.iter().any(|profile| profile.file.is_verified()) {
            profiles.retain(|profile| profile.file.is_verified());
        }
        super::root::choose("profile", profiles, asked.as_deref(), active.as_deref(), |profile| profile.id.clone())
    }

    pub fn verified_profile(&self, asked: Option<&str>) -> Result<StoredProfile> {
        self.profile(asked)?.verified()
    }
}

/// The folder that a suite's paths start from.
pub(super) fn folder_of(suite: &str) -> String {
    Path::new(suite).parent().unwrap_or(Path::new("")).to_string_lossy().into_owned()
}

fn ensure_verified(profile: &StoredProfile) -> Result<()> {
    let id = &profile.id;
    let problem = || {
        Problem::new(format!("the profile `{id}` is not verified"))
            .remedy(format!("Run `rook profile test {id}`: it calls the agent once."))
    };
    if profile.file.is_verified() { Ok(()) } else { Err(problem()) }
}
