//! The flags that pick a profile and scenarios.

use std::collections::HashSet;
use std::path::PathBuf;

use rook_core::plan::Selection;
use rook_core::{Problem, Result};
use rook_io::workspace::{ScenarioSet, StoredProfile};

use crate::flags;

#[derive(clap::Args)]
pub(crate) struct SelectionFlags {
    /// Suites to take, or folders of them [default: the agent's scenarios and suites]
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// A stored profile, in place of the suite's or the active one
    #[arg(long, value_name = "ID")]
    profile: Option<String>,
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
    pub(crate) fn profile(&self, set: &ScenarioSet) -> Result<StoredProfile> {
        let blames_flag =
            |problem: &Problem| self.profile.is_some() && problem.place.is_none() && problem.key.is_none();
        set.profile(self.profile.as_deref())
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
