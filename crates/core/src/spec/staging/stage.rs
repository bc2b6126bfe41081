//! One attempt's staged results, and which of them the agent has had.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::tools::{StagedTools, ToolResult};
use crate::observe::evidence::{Call, StagedUse};

/// Hands out each tool's results in order.
#[derive(Default)]
pub struct Stage {
    tools: Arc<StagedTools>,
    used: Used,
    /// The turn in progress, and what had been used when it began.
    turn: Option<(usize, Used)>,
}

/// By the places of the tool and of the result.
#[derive(Clone, Default)]
struct Used {
    taken: HashSet<(usize, usize)>,
    given: HashSet<(usize, usize)>,
}

/// The result that is staged for one call.
#[derive(Debug, Clone)]
pub struct Given {
    pub result: ToolResult,
    pub delay: Duration,
    place: (usize, usize),
}

impl Stage {
    pub fn new(tools: Arc<StagedTools>) -> Self {
        Self { tools, ..Self::default() }
    }

    /// A turn that rook sends again meets the same results, or rook's retry would pass for the agent's.
    pub fn begin_turn(&mut self, number: usize) {
        match &self.turn {
            Some((turn, at_its_start)) if *turn == number => self.used = at_its_start.clone(),
            _ => self.turn = Some((number, self.used.clone())),
        }
    }

    /// Of the results whose `when` fits `call`, the first that is still to come, or else the last.
    pub fn take(&mut self, call: &Call) -> Option<Given> {
        let mut tools: Vec<_> = self.tools.0.iter().enumerate().filter(|(_, (name, _))| call.is(name)).collect();
        let is_a_pattern = |name: &str| name.contains(['*', '?']);
        if tools.iter().any(|(_, (name, _))| !is_a_pattern(name)) {
            tools.retain(|(_, (name, _))| !is_a_pattern(name));
        }
        let tools = tools.into_iter();
        let results =
            tools.flat_map(|(tool, (_, results))| results.iter().enumerate().map(move |(n, own)| ((tool, n), own)));
        let never = AtomicBool::new(false);
        let fitting: Vec<_> = results
            .filter(|(_, own)| own.when.as_ref().is_none_or(|when| when.matches(&call.arguments, &never)))
            .collect();
        let (place, staged) = *fitting.iter().find(|(place, _)| !self.used.taken.contains(place)).or(fitting.last())?;
        self.used.taken.insert(place);
        Some(Given { result: staged.result.clone(), delay: staged.delay, place })
    }

    /// Notes that a result is on its way in a form that the agent can take.
    pub fn confirm(&mut self, given: &Given) {
        self.used.given.insert(given.place);
    }

    pub fn uses(&self) -> Vec<StagedUse> {
        let used = |(n, (tool, results)): (usize, &(String, Vec<_>))| {
            let given = self.used.given.iter().filter(|(own, _)| *own == n).count();
            StagedUse { tool: tool.clone(), results: results.len(), given }
        };
        self.tools.0.iter().enumerate().map(used).collect()
    }
}
