//! The flags that pick a profile and scenarios.

use std::collections::HashSet;

use rook_core::plan::Selection;
use rook_core::{Problem, Result};
use rook_io::workspace::{Agent, StoredProfile};

use crate::flags;

#[derive(clap::Args)]
pub(crate) struct SelectionFlags {
    /// The profile, in place of the active one
    #[arg(long, value_name = "ID")]
    profile: Option<String>,
    /// Only the scenarios with these ids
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
    pub(crate) fn profile(&self, agent: &Agent) -> Result<StoredProfile> {
        let blames_flag =
            |problem: &Problem| self.profile.is_some() && problem.place.is_none() && problem.key.is_none();
        agent
            .verified_profile(self.profile.as_deref())
            .map_err(|problem| if blames_flag(&problem) { problem.at("--profile") } else { problem })
    }

    pub(crate) fn selection(&self, agent: &Agent) -> Result<Selection> {
        // An id can itself hold a space.
        let known = if self.only.iter().any(|ids| ids.contains(' ')) { known_ids(agent)? } else { HashSet::new() };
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

pub(crate) fn known_ids(agent: &Agent) -> Result<HashSet<String>> {
    Ok(agent.scenarios(|scenario| Some(scenario.id.to_string()))?.0.into_iter().collect())
}
