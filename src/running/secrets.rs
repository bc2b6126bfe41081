//! Gathers the values that a command must never write.

use std::sync::Arc;

use rook_core::run::record::RunHeader;
use rook_core::secret::Masker;
use rook_core::spec::profile::Profile;
use rook_io::model::KEY_VARIABLES;
use rook_io::workspace::{Agent, StoredProfile, Workspace};

use crate::app::App;
use rook_io::workspace::ScenarioSet;

/// A command agent inherits these from the environment, and can repeat them, whether or not a model is in use.
const BROKER_KEYS: [&str; 2] = ["NATS_PASSWORD", "NATS_TOKEN"];

/// Values by variable.
#[derive(Clone, Default)]
pub(crate) struct Secrets(pub Vec<(String, String)>);

impl Secrets {
    pub(crate) fn named<'a>(mut self, workspace: &Workspace, names: impl IntoIterator<Item = &'a String>) -> Self {
        self.0.extend(names.into_iter().filter_map(|name| Some((name.clone(), workspace.variables.get(name)?))));
        self
    }

    /// The credentials that are written out in the profile.
    pub(crate) fn literals(mut self, stored: &StoredProfile) -> Self {
        self.0.extend(stored.literal_credentials());
        self
    }

    /// Those that an earlier run masked, as far as they can still be found.
    pub(crate) fn of_run(mut self, agent: &Agent, header: &RunHeader) -> Self {
        if header.has_credentials {
            let set = match header.suites.as_slice() {
                [] => ScenarioSet::of(agent),
                suites => ScenarioSet::as_named_in_a_run(agent, suites),
            };
            let found = set.and_then(|set| set.scenarios(|stored| Some(stored.file.credentials(&stored.id))));
            self.0.extend(found.into_iter().flat_map(|(of_each, _)| of_each).flatten());
        }
        let current = match &header.profile_suite {
            Some(suite) => agent.inline_profile(suite, &header.pins.profile_id),
            None => agent.profile(Some(&header.pins.profile_id)),
        };
        current.iter().fold(self.named(&agent.workspace, &header.secrets), Self::literals)
    }

    /// All that any of a workspace's profiles would mask, for a command that calls none of them.
    pub(crate) fn of_workspace(workspace: &Workspace) -> Self {
        let agents = workspace.project().map(|project| workspace.agents(&project)).unwrap_or_default();
        let profiles = agents.iter().flat_map(|agent| agent.profiles().unwrap_or_default());
        let stored = workspace.home.values(&workspace.root).unwrap_or_default();
        let keys = stored.keys().filter(|name| rook_core::secret::names_a_credential(name));
        profiles.fold(Self(workspace.variables.credentials().collect()).named(workspace, keys), |secrets, stored| {
            let names = stored.compile(&workspace.variables).map(|profile| private_names(&profile)).unwrap_or_default();
            secrets.literals(&stored).named(workspace, &names)
        })
    }

    /// The masker for these and for rook's own keys. The console uses it from here on.
    pub(crate) fn install(self, app: &App, workspace: &Workspace) -> Arc<Masker> {
        let own_keys: Vec<_> = KEY_VARIABLES.into_iter().chain(BROKER_KEYS).map(String::from).collect();
        let masker = Arc::new(Masker::new(self.named(workspace, &own_keys).0));
        app.ui.mask_with(&masker);
        masker
    }
}

/// Lists the masked variables in a new run's header, and tags them under a salt of its own.
pub(crate) fn note_in_header(header: &mut RunHeader, masker: &Masker) {
    header.note_secrets(masker, &uuid::Uuid::new_v4().simple().to_string()[..8]);
}

pub(crate) fn private_names(profile: &Profile) -> Vec<String> {
    profile.variables.keys().filter(|name| !profile.public_env.contains(name)).cloned().collect()
}
