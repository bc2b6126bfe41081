//! A workspace and what it holds: projects, agents, profiles, scenarios, suites and settings.

pub(crate) mod accepted;
mod agent;
pub mod changes;
mod expansion;
pub mod home;
mod labels;
mod profiles;
pub mod recordings;
mod root;
mod scenario_set;
mod scenarios;
mod schemas;
pub mod settings;
mod suites;
pub mod table;
pub mod variables;

pub use agent::{Agent, Feature};
pub use profiles::StoredProfile;
pub use root::{Project, Workspace, environment, id_for};
pub use scenario_set::ScenarioSet;
pub use scenarios::{StoredScenario, read_context};
pub use schemas::SCHEMA_COMMENT;

pub use labels::question_in;
