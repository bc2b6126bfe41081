//! Notices when the agent gives two open attempts one conversation id or job handle.

use std::collections::HashMap;

use crate::observe::evidence::failure::{Failure, FailureKind};

/// Which slots hold which ids.
#[derive(Debug, Default)]
pub struct IdsInUse {
    holders: HashMap<String, Vec<usize>>,
    held: HashMap<usize, Vec<String>>,
    clashes: HashMap<usize, String>,
}

impl IdsInUse {
    /// `what` names the kind of id and its value.
    pub fn claim(&mut self, slot: usize, what: String) {
        let holders = self.holders.entry(what.clone()).or_default();
        if holders.contains(&slot) {
            return;
        }
        if let Some(first) = holders.first() {
            self.clashes.extend([(*first, what.clone()), (slot, what.clone())]);
        }
        holders.push(slot);
        self.held.entry(slot).or_default().push(what);
    }

    /// Ends the claims of the attempt in `slot`, and says whether any of them clashed.
    pub fn release(&mut self, slot: usize) -> Option<Failure> {
        for what in self.held.remove(&slot).into_iter().flatten() {
            let holders = self.holders.entry(what.clone()).or_default();
            holders.retain(|holder| *holder != slot);
            if holders.is_empty() {
                self.holders.remove(&what);
            }
        }
        let what = self.clashes.remove(&slot)?;
        Some(
            FailureKind::SharedId
                .because(format!("the agent gave {what} to two open attempts, so their turns may be mixed")),
        )
    }
}
