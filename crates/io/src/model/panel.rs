//! The models that judge a run, with the rules that their votes are counted by.

use rook_core::grade::judge::PanelRules;
use rook_core::run::record::{PanelRecord, RunHeader};
use rook_core::secret::Masker;
use rook_core::spec::permission::Action;

use super::client::Model;

/// One judge or several.
pub struct Panel {
    /// In step with the `judges` of `rules`.
    pub models: Vec<Model>,
    pub rules: PanelRules,
}

impl Panel {
    /// Each model is asked once, and again about a Pass that it is not sure of.
    pub fn new(models: Vec<Model>, evidence_bytes: usize) -> Self {
        let judges = models.iter().map(|model| model.spec.clone()).collect();
        Self {
            models,
            rules: PanelRules { judges, votes: 1, needs_high_confidence: false, second_look: true, evidence_bytes },
        }
    }

    pub fn name(&self) -> String {
        self.rules.judges.join(", ")
    }

    pub fn actions(&self) -> impl Iterator<Item = Action> {
        self.models.iter().filter_map(|model| model.action.clone())
    }

    /// Writes a run's judges, or that it has none, into its header.
    pub fn record(panel: Option<&Self>, header: &mut RunHeader, masker: &Masker) {
        let mut specs = panel.iter().flat_map(|panel| &panel.rules.judges).map(|spec| masker.text(spec).into_owned());
        header.judge = specs.next();
        header.panel = PanelRecord {
            other_judges: specs.collect(),
            votes: panel.map(|panel| panel.rules.votes).filter(|votes| *votes > 1),
            needs_high_confidence: panel.is_some_and(|panel| panel.rules.needs_high_confidence),
            second_look: panel.map(|panel| panel.rules.second_look),
        };
    }
}
