//! The flags that pick a profile and scenarios.

use std::collections::HashSet;
use std::path::PathBuf;

use rook_core::run::plan::Selection;
use rook_core::{Problem, Result};
use rook_io::workspace::{ScenarioSet, StoredProfile};

use crate::flags;

#[derive(clap::Args)]
pub(crate) struct SelectionFlags {
    /// Suites to take, or folders of them [default: the agent's scenarios and suites]
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// One of the suite's `profiles`, or a stored one in place of its own; `run` takes several, with a run for each
    #[arg(long, value_name = "ID")]
    profile: Vec<String>,
    /// Only the scenarios with these ids; that of a suite's item stands for all of its rows
    #[arg(long, value_name = "IDS", num_args = 1..)]
    only: Vec<String>,
    /// Only these classes: functional, non_functional, adversarial
    #[arg(long, value_name = "LIST")]
    class: Vec<String>,
    /// Only these categories
    #[arg(long, value_name = "LIST")]
    category: Vec<String>,
    /// Only the scenarios with one of these tags
    #[arg(long, value_name = "LIST")]
    tag: Vec<String>,
}

impl SelectionFlags {
    /// For a command that takes one.
    pub(crate) fn profile(&self, set: &ScenarioSet) -> Result<StoredProfile> {
        if self.profile.len() > 1 {
            return Err(Problem::new("this command takes one profile").remedy("Run it once for each.").at("--profile"));
        }
        self.named(set, self.profile.first())
    }

    /// Those that were asked for, or else all that the set has. Of a suite's several, `usual` is the one to take.
    pub(crate) fn profiles(&self, set: &ScenarioSet, usual: Option<&String>) -> Result<Vec<StoredProfile>> {
        let mut names = if self.profile.is_empty() { set.profile_names()? } else { self.profile.clone() };
        if let Some(usual) = usual.filter(|usual| self.profile.is_empty() && names.contains(usual)) {
            names = vec![usual.clone()];
        }
        if names.is_empty() {
            return Ok(vec![self.named(set, None)?]);
        }
        let profiles = names.iter().map(|name| self.named(set, Some(name))).collect::<Result<Vec<_>>>()?;
        let mut seen = HashSet::new();
        match profiles.iter().find(|own| !seen.insert(&own.id)) {
            Some(twice) => Err(Problem::new(format!("the profile `{}` is named twice", twice.id))
                .remedy("Name it once; --repeat makes several attempts.")
                .at("--profile")),
            None => Ok(profiles),
        }
    }

    fn named(&self, set: &ScenarioSet, name: Option<&String>) -> Result<StoredProfile> {
        let blames_flag =
            |problem: &Problem| !self.profile.is_empty() && problem.place.is_none() && problem.key.is_none();
        set.profile(name.map(String::as_str))
            .and_then(StoredProfile::verified)
            .map_err(|problem| if blames_flag(&problem) { problem.at("--profile") } else { problem })
    }

    pub(crate) fn ensure_no_suite_among_ids(&self) -> Result<()> {
        let is_a_suite = |word: &&String| [".yaml", ".yml"].iter().any(|ending| word.ends_with(ending));
        if let Some(file) = self.only.iter().find(is_a_suite).filter(|file| std::path::Path::new(file).is_file()) {
            let problem = Problem::new(format!("--only took {file} for an id"));
            return Err(problem.remedy("Put the suite before --only.").at("--only"));
        }
        Ok(())
    }

    pub(crate) fn selection(&self, set: &ScenarioSet) -> Result<Selection> {
        self.ensure_no_suite_among_ids()?;
        // An id can itself hold a space.
        let known = if self.only.iter().any(|ids| ids.contains(' ')) { known_ids(set)? } else { HashSet::new() };
        let (whole, lists): (Vec<_>, Vec<_>) =
            self.only.iter().flat_map(|ids| ids.split(',')).map(str::to_owned).partition(|id| known.contains(id));
        // A flag whose list is empty, as from an unset variable, must not select everything.
        let list = |written: &[String]| {
            [flags::list(written), written.iter().flat_map(|text| text.split(',')).map(str::to_owned).collect()]
                .concat()
        };
        Ok(Selection {
            only: (!self.only.is_empty()).then(|| whole.into_iter().chain(flags::list(&lists)).collect()),
            classes: list(&self.class),
            categories: list(&self.category),
            tags: list(&self.tag),
        })
    }
}

/// Those of its scenarios, and of its suites' items.
fn known_ids(set: &ScenarioSet) -> Result<HashSet<String>> {
    let (found, _) = set.scenarios(|stored| Some([Some(stored.id), stored.item]))?;
    Ok(found.into_iter().flatten().flatten().map(|id| id.to_string()).collect())
}
