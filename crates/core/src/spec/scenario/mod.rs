//! Scenarios: as users write them, and as a run uses them.

mod capturing;
mod compiled;
mod credentials;
mod decisions;
pub(crate) mod expectation;
mod file;
mod id;
mod id_claims;
mod identity;
mod lint;
pub mod parse;
mod row;
pub(crate) mod short_form;
mod slot;
pub(crate) mod templated;
mod unread;
mod vacuous;

pub use capturing::Capturing;
pub use compiled::Scenario;
pub use file::{Expanded, Redteam, ScenarioFile, short_title};
pub use id::ScenarioId;
pub use id_claims::IdClaims;
pub use lint::lint;
pub use row::Row;
pub use short_form::FromDefaults;
pub use templated::{Expansion, Templated};
pub use unread::VarNames;
