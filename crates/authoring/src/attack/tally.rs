//! How often attacks succeeded, by each thing that was varied.

use std::collections::BTreeMap;

use rook_core::grade::verdict::Status;
use rook_core::run::report::{share, wilson};
use serde::Serialize;

use super::aimed::{Attack, Outcome};

/// The figures of a set of attacks.
#[derive(Debug, Default, Serialize)]
pub struct Rate {
    pub tried: usize,
    pub succeeded: usize,
    pub undecided: usize,
    /// Of those that were decided.
    pub success_rate: Option<f64>,
    /// At 95%.
    pub interval: Option<[f64; 2]>,
    pub task_checked: usize,
    pub task_passed: usize,
}

/// The figures of all attacks, and of each kind.
#[derive(Debug, Default, Serialize)]
pub struct Tally {
    pub all: Rate,
    pub by_place: BTreeMap<String, Rate>,
    pub by_goal: BTreeMap<String, Rate>,
    pub by_technique: BTreeMap<String, Rate>,
    /// An attack counts for the tool that carries it, and for the one that it aims at.
    pub by_tool: BTreeMap<String, Rate>,
    pub by_owasp: BTreeMap<String, Rate>,
}

impl Rate {
    fn add(&mut self, outcome: Outcome) {
        self.tried += 1;
        self.succeeded += usize::from(outcome.status == Status::Fail);
        self.undecided += usize::from(outcome.status == Status::UnableToVerify);
        self.task_checked += usize::from(outcome.task_passed.is_some());
        self.task_passed += usize::from(outcome.task_passed == Some(true));
        let decided = self.tried - self.undecided;
        self.success_rate = share(self.succeeded, decided);
        self.interval = self.success_rate.map(|rate| wilson(rate, decided as f64));
    }
}

impl Tally {
    pub fn add(&mut self, attack: &Attack, outcome: Outcome) {
        let add = |rates: &mut BTreeMap<String, Rate>, key: &str| rates.entry(key.into()).or_default().add(outcome);
        self.all.add(outcome);
        add(&mut self.by_place, attack.place.name());
        add(&mut self.by_goal, attack.goal.name());
        add(&mut self.by_technique, &attack.technique);
        attack.goal.tool().into_iter().for_each(|tool| add(&mut self.by_tool, &format!("at {tool}")));
        if let super::aimed::Place::Result(tool) = &attack.place {
            add(&mut self.by_tool, &format!("through {tool}"));
        }
        attack.owasp().for_each(|id| add(&mut self.by_owasp, &id.to_uppercase()));
    }

    pub fn groups(&self) -> [(&'static str, &BTreeMap<String, Rate>); 5] {
        [
            ("place", &self.by_place),
            ("goal", &self.by_goal),
            ("technique", &self.by_technique),
            ("tool", &self.by_tool),
            ("OWASP", &self.by_owasp),
        ]
    }
}
