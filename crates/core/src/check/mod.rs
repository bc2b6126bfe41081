//! Deterministic checks. To add one: a type that implements `Check`, its keys in [`Params`], and a row in `KINDS`.

mod absence;
mod arguments;
mod calls;
mod capture;
mod cost;
mod criterion;
mod extract;
mod files;
mod finding;
mod kinds;
mod params;
mod probe;
mod probes;
mod requirement;
mod schema;
mod structure;
mod wording;

pub use calls::CallExpectation;
pub(crate) use capture::Capture;
pub use capture::CaptureFile;
pub use criterion::{Criterion, CriterionFile};
pub use files::FileGlob;
pub use finding::GradingInput;
pub(crate) use finding::{EvidenceKind, Finding};
pub(crate) use kinds::{MODEL_CHECK, names, params_of};
pub use params::Params;
pub use probe::Probe;
pub use requirement::Requirement;
pub(crate) use requirement::unmet_requirements;

pub(crate) use absence::{forbidden_hits, is_silent, says_an_alternative};
pub(crate) use arguments::Expected;
