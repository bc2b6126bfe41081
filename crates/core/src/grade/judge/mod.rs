//! What rook asks of a model, and how far it believes the answer.

mod answer;
mod ballot;
pub mod calibration;
mod case;
mod evidence;
mod ground;
pub mod marks;
mod panel;
mod prompt;
mod question;
pub mod user;

pub(crate) use answer::Grade;
pub(crate) use ballot::Ballot;
pub(crate) use case::Case;
pub(crate) use evidence::JudgeEvidence;
pub use evidence::Quote;
pub use panel::PanelRules;
pub(crate) use panel::{Unsettled, count_signals};
pub use prompt::fenced;
pub use prompt::strict_object;
pub use prompt::string;
pub use prompt::{Completion, Prompt};
pub use prompt::{bounded_list_of, list_of, one_of};
