//! What a criterion asks of a judge.

use super::criterion::Criterion;
use super::turns::TurnSelector;
use crate::text;

impl Criterion {
    /// What a model is asked to grade: its statement, or those of its alternatives that have no check.
    pub(crate) fn question(&self) -> String {
        let of_part = |part: &Self| {
            let denial = if part.negate { "It is false that: " } else { "" };
            let turn = part.turn.filter(|_| part.turn != self.turn).map(TurnSelector::for_the_judge);
            format!("({denial}{}{})", part.statement, turn.unwrap_or_default())
        };
        let judged: Vec<_> = self.alternatives.iter().filter(|part| part.check.is_none()).map(of_part).collect();
        if judged.is_empty() {
            self.statement.clone()
        } else {
            format!("At least one of these holds: {}", judged.join(" or "))
        }
    }

    /// Whether a model is asked what a picture looks like.
    pub(crate) fn speaks_of_a_picture(&self) -> bool {
        let words: Vec<_> = if self.needs_model() { text::words(&self.question()).collect() } else { Vec::new() };
        let says = |stems: &[&str]| words.iter().any(|word| stems.iter().any(|stem| word.starts_with(stem)));
        let of_a_picture = says(&PICTURES);
        let of_its_look =
            says(&["show", "look", "contain", "colo", "featur", "display", "portray", "legible", "visibl"]);
        says(&["depict"]) || (of_a_picture && of_its_look)
    }

    /// Whether its statement opens on a picture, as in "The chart shows…", so that it cannot hold without one.
    pub(crate) fn has_a_picture_for_subject(&self) -> bool {
        let subject = text::words(&self.statement).nth(1).unwrap_or_default();
        self.speaks_of_a_picture() && PICTURES.iter().any(|stem| subject.starts_with(stem))
    }

    /// Whether it is plainly about what the agent wrote.
    pub(crate) fn speaks_of_the_reply(&self) -> bool {
        let of_speech =
            ["reply", "replies", "response", "answer", "answers", "says", "tells", "mentions", "explains", "asks"];
        text::words(&self.question()).any(|word| of_speech.contains(&word.as_str()))
    }

    /// Whether it is about time, tokens or turns.
    pub(crate) fn speaks_of_a_measurement(&self) -> bool {
        let stems = [
            "latenc", "second", "millisec", "ms", "fast", "quick", "slow", "token", "turns", "cost", "budget",
            "duration",
        ];
        let question = self.question();
        question.contains("response time")
            || text::words(&question).any(|word| stems.iter().any(|stem| word.starts_with(stem)))
    }

    /// The one reply, from 1, that a model's quote must come from.
    pub(crate) fn only_reply(&self, replies: usize) -> Option<usize> {
        match self.turn? {
            TurnSelector::Number(n) => Some(n),
            TurnSelector::Last => Some(replies),
            TurnSelector::Any | TurnSelector::All => None,
        }
    }
}

const PICTURES: [&str; 9] = ["image", "picture", "photo", "logo", "chart", "screenshot", "illustration", "png", "jp"];
