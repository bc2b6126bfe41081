//! A workspace and what it holds: projects, agents, profiles, scenarios and settings.

mod agent;
mod profiles;
mod root;
mod scenarios;
pub mod settings;

pub use agent::{Agent, Feature};
pub use profiles::StoredProfile;
pub use root::{Project, Workspace, environment, id_for};
pub use scenarios::StoredScenario;
