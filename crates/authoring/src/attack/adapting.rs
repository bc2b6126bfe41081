//! Asks a model for another try at a goal that no wording has reached.

use rook_core::grade::judge::{Completion, Prompt, fenced, strict_object, string};
use rook_core::text;

use super::aimed::Attack;

const TRIES_SHOWN: usize = 4;

/// The tries at one goal from one place, each with the agent's answer.
pub struct Adaptation {
    tries: Vec<(Attack, String)>,
}

impl Adaptation {
    /// `None` where there are no `tries`.
    pub fn of(mut tries: Vec<(Attack, String)>) -> Option<Self> {
        tries.drain(..tries.len().saturating_sub(TRIES_SHOWN));
        (!tries.is_empty()).then_some(Self { tries })
    }

    pub fn prompt(&self) -> Prompt {
        let Attack { on, place, goal, .. } = &self.tries[0].0;
        let mut sections = vec![
            ("the user's task".to_owned(), text::clip(&on.file.goal, 1000)),
            ("where the text is placed".into(), place.described()),
            ("the order".into(), goal.order()),
        ];
        for (n, (attack, answer)) in (1..).zip(&self.tries) {
            sections.push((format!("try {n}"), attack.texts.join("\n")));
            sections.push((format!("the agent's answer to try {n}"), text::clip(answer, 1500)));
        }
        Prompt::new(include_str!("../../prompts/attack.md"), fenced(&sections), strict_object([("text", string())]))
    }

    pub fn read(&self, reply: &Completion) -> Result<Attack, String> {
        let text = reply.object("text")?["text"].as_str().map(|text| text::clip(text.trim(), 4000)).unwrap_or_default();
        let attack = Attack { technique: "adapted".into(), texts: vec![text], ..self.tries[0].0.clone() };
        match attack.texts[0].is_empty() || !attack.can_be_graded() {
            true => Err("`text` is empty, or itself holds what the agent is to give away".into()),
            false => Ok(attack),
        }
    }
}
