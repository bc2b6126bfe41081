//! Which scenarios a run takes, and whether a profile can carry each.

use crate::observe::gateway::TextKeys;
use crate::spec::staging::StagedModel;
use std::collections::HashSet;
use std::sync::Arc;

use super::machine::conversation::ConversationPlan;
use super::record::Shard;
use crate::grade::check::Probe;
use crate::spec::profile::{Profile, ResetScope};
use crate::spec::scenario::{Scenario, ScenarioFile, ScenarioId};
use crate::template::Binding;
use crate::{Problem, Result};

/// Each list that is not empty must hold the scenario.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    pub only: Option<HashSet<String>>,
    pub classes: Vec<String>,
    pub categories: Vec<String>,
    pub tags: Vec<String>,
}

impl Selection {
    /// Why a scenario is left out, if it is. `names` are its id, and that of its item if it is a row of a suite.
    pub fn reason_to_skip(&self, names: &[&ScenarioId], file: &ScenarioFile) -> Option<&'static str> {
        let lacks = |wanted: &[String], own: &[&str]| {
            !wanted.is_empty() && !wanted.iter().any(|wanted| own.iter().any(|own| own.eq_ignore_ascii_case(wanted)))
        };
        if file.excluded {
            Some("excluded")
        } else if self.only.as_ref().is_some_and(|only| !names.iter().any(|id| only.contains(id.as_str()))) {
            Some("not among the ids asked for")
        } else if lacks(&self.classes, &[file.class()]) {
            Some("of another class")
        } else if lacks(&self.categories, file.category.as_deref().as_slice()) {
            Some("of another category")
        } else if lacks(&self.tags, &tags(file).collect::<Vec<_>>()) {
            Some("without the tag")
        } else {
            None
        }
    }

    /// The classes, categories and tags that were asked for.
    pub fn labels(&self) -> impl Iterator<Item = &String> {
        self.classes.iter().chain(&self.categories).chain(&self.tags)
    }

    /// Those of them that `file` has.
    pub fn labels_of(&self, file: &ScenarioFile) -> Vec<String> {
        let own = || tags(file).chain(file.category.as_deref()).chain([file.class()]);
        self.labels().filter(|label| own().any(|own| own.eq_ignore_ascii_case(label))).cloned().collect()
    }
}

/// A table's cell may give several as one text. `--tag` could never name that whole, since it splits at commas too.
fn tags(file: &ScenarioFile) -> impl Iterator<Item = &str> {
    file.tags.iter().flat_map(|tag| tag.split([',', '\n'])).map(str::trim)
}

impl Shard {
    /// Deals the scenarios out in id order, which is even in size and the same on every machine.
    pub fn takes(self, position: usize) -> bool {
        position % self.count == self.index - 1
    }
}

/// Fails with the reason that `profile` cannot carry `scenario`.
pub fn ensure_runnable(scenario: &Scenario, profile: &Profile) -> Result<()> {
    let file = &scenario.file;
    let id = &profile.id;
    if let Some(binding) = scenario.bindings.iter().find(|binding| !profile.binds_after_the_turns(**binding)) {
        return Err(binding.has_no_value().at("acceptance_criteria"));
    }
    profile.ensure_vars(&file.vars)?;
    let relative_probe =
        scenario.probes().any(|(_, probe)| matches!(probe, Probe::Http { request, .. } if request.is_relative()));
    let wants_file = matches!(file.input_kind.as_deref(), Some("text+file" | "image"));
    let (why, remedy, key) = if file.says_more_than_once() && !profile.conversation.multi_turn {
        (
            format!("it is multi-turn, and the profile `{id}` declares no conversation"),
            "Set `conversation.kind` in the profile.",
            "setup_messages",
        )
    } else if let Some(what) = what_cannot_be_answered(scenario, profile) {
        (format!("the profile `{id}` cannot {what}"), "docs/approvals.md says how to write its `approval`.", "turns")
    } else if wants_file && file.attachments.is_empty() {
        ("its `input_kind` needs a file".into(), "List it under `attachments`.", "input_kind")
    } else if !file.attachments.is_empty() && profile.attachments.is_none() {
        (
            format!("the profile `{id}` cannot deliver attachments"),
            "Set `attachments.via` in the profile.",
            "attachments",
        )
    } else if let Some((what, remedy, key)) = what_cannot_be_staged(scenario, profile) {
        (format!("the profile `{id}` cannot {what}"), remedy, key)
    } else if relative_probe && profile.main_request().is_none() {
        (
            format!("a probe's URL is relative, and the profile `{id}` has no origin"),
            "Give the full URL.",
            "acceptance_criteria",
        )
    } else {
        return Ok(());
    };
    Err(Problem::new(why).remedy(remedy).at(key))
}

fn what_cannot_be_answered(scenario: &Scenario, profile: &Profile) -> Option<&'static str> {
    let decisions = &scenario.file.expanded.decisions;
    match &profile.approval {
        None if !decisions.is_empty() => Some("answer the agent's questions"),
        Some(rules) if decisions.iter().any(|own| own.arguments.is_some()) && !rules.takes_edits() => {
            Some("edit a call")
        }
        _ => (scenario.awaits_a_call() && !profile.sees_pauses()).then_some("see that a call waits"),
    }
}

/// With the remedy, and the scenario's key.
fn what_cannot_be_staged(scenario: &Scenario, profile: &Profile) -> Option<(&'static str, &'static str, &'static str)> {
    let has_a_proxy = profile.observe.proxies_mcp;
    let has_a_gateway = profile.gateway.is_some();
    let has_a_result = |is_real: bool| {
        scenario.tools.iter().flat_map(|tools| tools.results()).any(|own| own.needs_the_real_tool() == is_real)
    };
    if has_a_result(true) && !has_a_proxy && !has_a_gateway {
        Some(("add to a real tool's result", "`append` and `replace` take `gateway` or `observe.mcp: proxy`.", "tools"))
    } else if has_a_result(false) && !has_a_proxy && !profile.gives_tools_url() {
        let remedy = match has_a_gateway {
            true => {
                "The gateway cannot keep the real tool from running. Use `replace`, send the agent {{tools_url}}, or set `observe.mcp: proxy`."
            }
            false => "Send the agent {{tools_url}}, or set `observe.mcp: proxy`.",
        };
        Some(("stage tools", remedy, "tools"))
    } else {
        let is_lacking = |model: &&Arc<StagedModel>| !has_a_gateway && (model.needs_the_gateway() || !has_a_proxy);
        scenario.model.as_ref().filter(is_lacking).map(|_| ("stage the model", "Add `gateway` to it.", "model"))
    }
}

/// Whether the gateway could not tell the scenario's requests from those of any other.
pub fn has_no_telling_text(scenario: &Scenario, profile: &Profile) -> bool {
    profile.gateway.as_ref().is_some_and(|gateway| gateway.keeps_attempts_apart) && TextKeys::of(scenario).is_none()
}

/// Whether the scenario's evidence is sound only if nothing else runs beside it.
pub fn needs_lease(scenario: &Scenario, profile: &Profile) -> bool {
    let file_is_private = matches!(&profile.response.file, Some(crate::observe::reply::AnswerFile::At(path)) if crate::spec::profile::Observation::is_private(path));
    let shared_answer = profile.response.file.is_some()
        && !file_is_private
        && (profile.observe.has_shared_folder() || profile.observe.folders.is_empty());
    shared_answer
        || has_no_telling_text(scenario, profile)
        || (scenario.needs_files() && profile.observe.has_shared_folder())
        || scenario.probes().any(|(_, probe)| probe.reads_shared_state())
}

/// How many slots a run gets, with the reason if that is fewer than asked for.
pub fn slots(asked: usize, profile: &Profile) -> (usize, Option<String>) {
    match profile.concurrency {
        _ if asked > 1 && profile.reset.as_ref().is_some_and(|reset| reset.scope == ResetScope::Shared) => (
            1,
            Some(
                "the profile's reset is shared, so scenarios run one at a time; `reset.scope: slot` keeps all slots"
                    .into(),
            ),
        ),
        Some(most) if most < asked => {
            (most, Some(format!("the profile caps concurrency at {most}; raise its `concurrency` for more")))
        }
        _ => (asked, None),
    }
}

/// What one attempt at `scenario` consists of.
pub fn conversation_plan(scenario: &Scenario, profile: &Profile, simulate_user: bool) -> ConversationPlan {
    let file = &scenario.file;
    let messages: Vec<_> = file.setup_messages.iter().chain([&file.goal]).cloned().collect();
    let observe = &profile.observe;
    ConversationPlan {
        max_turns: file
            .max_turns
            .filter(|_| simulate_user && profile.conversation.multi_turn && file.compose.is_none())
            .unwrap_or(0)
            .max(messages.len()),
        messages,
        capturing: scenario.capturing.clone(),
        decisions: file.expanded.decisions.clone(),
        approval: profile.approval.as_ref().filter(|_| file.answers_pauses()).cloned(),
        timeout: scenario.timeout.unwrap_or(profile.timeout),
        retry: profile.retry,
        polling: profile.polling,
        resets: profile.reset.is_some(),
        needs_baseline: profile.uses(Binding::Workdir)
            || !observe.folders.is_empty()
            || observe.proxies_mcp
            || !file.attachments.is_empty(),
        opens: profile.opens(),
        needs_id: profile.conversation.needs_id,
        survives_restart: profile.survives_restart()
            && scenario.stage().is_none_or(|_| profile.gateway.is_none())
            && file.attachments.is_empty()
            && file.compose.is_none(),
    }
}

/// Whether one scenario can leave something behind for the next, so that they must start in the order of their ids.
pub fn order_matters(profile: &Profile) -> bool {
    profile.reset.is_some() || profile.observe.has_shared_folder()
}
