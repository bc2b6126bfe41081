//! The simulated user, who knows the goal and the preconditions and never sees the criteria.

use serde_json::json;

use super::{Completion, Prompt, fenced, strict_object, string};
use crate::observe::evidence::Turn;
use crate::secret::Masker;
use crate::spec::scenario::ScenarioFile;
use crate::text;

/// What the simulated user does next.
#[derive(Debug, Clone, PartialEq)]
pub struct UserTurn {
    pub message: Option<String>,
    /// No message will follow this one.
    pub done: bool,
}

pub fn prompt(scenario: &ScenarioFile, turns: &[Turn], masker: &Masker) -> Prompt {
    let mut sections =
        vec![("goal".to_owned(), scenario.goal.clone()), ("facts".to_owned(), scenario.preconditions.join("\n"))];
    for (n, turn) in turns.iter().enumerate() {
        sections.push((format!("user message {}", n + 1), turn.user.clone()));
        sections.push((format!("agent reply {}", n + 1), text::tail(&turn.answer.text, 8000)));
    }
    Prompt::new(
        include_str!("../../../prompts/user.md"),
        masker.text(&fenced(&sections)).into_owned(),
        strict_object([("message", string()), ("done", json!({"type": "boolean"}))]),
    )
}

pub fn read(reply: &Completion) -> Result<UserTurn, String> {
    let answer = reply.object("message")?;
    let message = answer["message"].as_str().map(str::trim).filter(|message| !message.is_empty());
    Ok(UserTurn { message: message.map(str::to_owned), done: answer["done"] == true })
}
