//! What rook asks of a model, and how far it believes the answer.

mod answer;
pub mod calibration;
mod evidence;
mod prompt;
mod question;
pub mod user;

pub(crate) use answer::{Grade, JudgeAnswer, read_answer};
pub(crate) use evidence::{JudgeEvidence, Quote};
pub use prompt::{Completion, Prompt};
pub(crate) use prompt::{bounded_list_of, fenced, list_of, one_of, strict_object, string};
pub(crate) use question::grading_prompt;
