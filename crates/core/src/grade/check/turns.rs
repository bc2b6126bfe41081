//! Which of the agent's replies a criterion is about.

use super::finding::{Check, EvidenceKind};
use crate::{Problem, Result};

/// Which of the agent's replies a criterion is about.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum TurnSelector {
    Number(usize),
    Last,
    Any,
    All,
}

impl TurnSelector {
    pub(crate) fn for_the_judge(self) -> String {
        match self {
            Self::Number(n) => format!(" (Judge agent reply {n} only.)"),
            Self::Last => " (Judge the last agent reply only.)".into(),
            Self::Any => " (One agent reply that meets this is enough.)".into(),
            Self::All => " (Judge every agent reply.)".into(),
        }
    }

    pub(super) fn parse(source: &str) -> Result<Self> {
        match (source, source.parse()) {
            (_, Ok(n @ 1..)) => Ok(Self::Number(n)),
            ("last", _) => Ok(Self::Last),
            ("any", _) => Ok(Self::Any),
            ("all", _) => Ok(Self::All),
            _ => Err(Problem::new(format!("`{source}` is not a turn"))
                .remedy("Use a number from 1, `last`, `any` or `all`.")),
        }
    }
}

/// The `turn` that applies to `check`, whose name is `name`.
pub(super) fn turn_for(
    check: &dyn Check,
    name: &str,
    turn: Option<TurnSelector>,
    negated: bool,
) -> Result<Option<TurnSelector>> {
    let refuse = |remedy| Err(Problem::new(format!("`{name}` looks at all turns together")).remedy(remedy).at("turn"));
    let is_about_calls = check.evidence_kind() == Some(EvidenceKind::Calls);
    match turn {
        _ if check.applies_per_turn() => Ok(turn),
        Some(TurnSelector::Any) => refuse("Remove `turn`."),
        // It would pass on a call in one turn.
        Some(TurnSelector::All) if is_about_calls && check.asserts_absence() == negated => {
            refuse("Remove `turn`, or write the check once for each turn.")
        }
        Some(TurnSelector::Number(_)) if !check.narrows_to_a_turn() => {
            refuse("It runs after the last turn: remove `turn`, or move it out of that turn's `expect`.")
        }
        // A budget with `turn: last` is one for the whole conversation, which is the stricter reading.
        Some(TurnSelector::Last) if !is_about_calls => Ok(None),
        _ => Ok(turn),
    }
}
