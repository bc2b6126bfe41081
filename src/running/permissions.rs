//! The permission gate. Everything is settled here, before the first request.

use std::collections::BTreeSet;

use rook_core::spec::permission::{Action, Decision};
use rook_core::{Problem, Result};
use rook_io::workspace::Workspace;
use serde_json::json;

use crate::app::App;
use crate::ui::{ask, quoted};

#[derive(clap::Args, Clone, Default)]
pub(crate) struct PermissionFlags {
    /// Grant one kind of action, such as 'bash(npm run reset)'; repeat it for more
    #[arg(long, value_name = "RULE", value_parser = crate::flags::rule)]
    pub allow: Vec<String>,
}

impl PermissionFlags {
    /// Returns `false` if the user, when asked, said no.
    pub(crate) fn ask_for_grants(
        &self,
        app: &App,
        workspace: &Workspace,
        actions: &BTreeSet<Action>,
        phase: &str,
    ) -> Result<bool> {
        let policy = workspace.policy(&self.allow, app.yes)?;
        let mut open = Vec::new();
        let mut denied = Vec::new();
        for action in actions {
            match policy.decide(action, phase) {
                Decision::Granted => app.ui.event(|| format!("granted {action}")),
                Decision::Ask => open.push(action),
                decision => denied.extend(denial(&decision, action)),
            }
        }
        Problem::all(denied)?;
        if !open.is_empty() && !app.can_ask() {
            let flags: Vec<_> = open.iter().map(|action| format!("--allow {}", quoted(&action.exact_rule()))).collect();
            let names: Vec<_> = open.iter().map(ToString::to_string).collect();
            return Err(Problem::new(format!("permission is needed for {}", names.join(", ")))
                .remedy(format!("Add {}", flags.join(" "))));
        }
        for action in open {
            match ask::choose(&format!("Allow {action}?"), &["once", "always", "no"]).unwrap_or("no") {
                "no" => return Ok(false),
                "always" => workspace.home.update_workspace(&workspace.root, |user_choices| {
                    let mut rules = user_choices["allow"].as_array().cloned().unwrap_or_default();
                    rules.push(json!(action.exact_rule()));
                    user_choices["allow"] = rules.into();
                })?,
                _ => {}
            }
        }
        Ok(true)
    }

    /// For a command that has no outcome of its own for being declined.
    pub(crate) fn require(
        &self,
        app: &App,
        workspace: &Workspace,
        actions: &BTreeSet<Action>,
        phase: &str,
    ) -> Result<()> {
        self.ask_for_grants(app, workspace, actions, phase)?
            .then_some(())
            .ok_or_else(|| Problem::new("permission was declined, so nothing was done"))
    }
}

/// The refusal, if a rule denies `action`.
pub(super) fn denial(decision: &Decision, action: &Action) -> Option<Problem> {
    let Decision::Denied { rule } = decision else { return None };
    let problem = Problem::new(format!("{action} is denied by the rule {rule}"));
    Some(problem.remedy("No flag overrides `permissions.deny` in settings.json."))
}
