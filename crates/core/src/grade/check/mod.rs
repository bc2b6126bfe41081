//! Deterministic checks. To add one: a type that implements `Check`, its keys in [`Params`], and a row in `KINDS`.

mod absence;
mod arguments;
mod background;
mod calls;
mod capture;
mod cost;
mod criterion;
mod examine;
mod extract;
mod files;
mod finding;
mod judged;
mod kinds;
mod params;
mod probe;
mod probes;
mod requirement;
mod schema;
mod script;
mod structure;
mod turns;
mod wording;

pub use background::ContextFile;
pub use calls::CallExpectation;
pub(crate) use capture::Capture;
pub use capture::CaptureFile;
pub use criterion::{Criterion, CriterionFile};
pub use files::FileGlob;
pub(crate) use finding::{EvidenceKind, Finding};
pub use finding::{GradingInput, Image};
pub(crate) use kinds::{MODEL_CHECK, names, params_of};
pub use params::Params;
pub use probe::Probe;
pub use requirement::Requirement;
pub(crate) use requirement::unmet_requirements;
pub use script::ScriptInput;

pub(crate) use absence::{forbidden_hits, settle_forbidden};
pub(crate) use arguments::Expected;
