//! Chooses a model, from flags, variables and settings.

use super::recorded::Unreachable;
use std::sync::Arc;
use std::time::Duration;

use rook_core::run::record::RunHeader;
use rook_core::spec::permission::Action;
use rook_core::{Problem, Result, limits};

use super::backend::{CommandBackend, ServiceBackend};
use super::client::{Model, TokenMeter};
use super::panel::Panel;
use super::providers::Service;
use crate::workspace::Workspace;
use crate::workspace::settings::LeastConfidence;

/// The flags that name models.
#[derive(Debug, Clone, Default)]
pub struct ModelOptions {
    pub judges: Vec<String>,
    pub votes: Option<usize>,
    pub confidence: Option<LeastConfidence>,
    pub model: Option<String>,
    pub timeout: Option<Duration>,
    pub meter: Arc<TokenMeter>,
    /// Every answer comes from a recording.
    pub is_for_a_replay: bool,
}

impl ModelOptions {
    /// The first judge, which stands in for a general model where there is none.
    pub fn judge(&self, workspace: &Workspace) -> Result<Option<Model>> {
        let flag = self.judges.first().cloned();
        let named = self.choose(workspace, (&flag, "--judge"), "ROOK_JUDGE", |models| &models.judge)?;
        named.map_or_else(|| self.general(workspace), |model| Ok(Some(model)))
    }

    /// The judges and their rules. What no flag says is taken from `earlier`, the run that is being taken up again.
    pub fn panel(&self, workspace: &Workspace, earlier: Option<&RunHeader>) -> Result<Option<Panel>> {
        let recorded = earlier.map(|header| header.panel.clone()).unwrap_or_default();
        let mut models = Vec::new();
        for spec in &self.judges {
            models.push(self.build(spec.clone(), false, workspace).map_err(|problem| problem.at("--judge"))?);
        }
        // A variable or a setting names one judge, which must not quietly take a whole panel's place.
        if models.is_empty() && recorded.other_judges.is_empty() {
            models.extend(self.judge(workspace)?);
        }
        if models.is_empty() {
            // A run's folder is trusted no more than a workspace is.
            let specs = earlier.and_then(|header| header.judge.clone()).into_iter().chain(recorded.other_judges);
            models = specs.map(|spec| self.build(spec, true, workspace)).collect::<Result<_>>()?;
        }
        if models.is_empty() {
            return Ok(None);
        }
        let setting = workspace.settings.models.judge_confidence.or(workspace.home.settings.models.judge_confidence);
        let confidence = match (recorded.needs_high_confidence, recorded.second_look) {
            (true, _) => Some(LeastConfidence::High),
            (_, Some(second_look)) => (!second_look).then_some(LeastConfidence::Low),
            (_, None) => setting,
        };
        let confidence = self.confidence.or(confidence);
        let mut panel = Panel::new(models, workspace.limits.judge_evidence_bytes);
        panel.rules.votes = self.votes.or(recorded.votes).unwrap_or(1).max(1);
        panel.rules.needs_high_confidence = confidence == Some(LeastConfidence::High);
        panel.rules.second_look = confidence.is_none();
        Ok(Some(panel))
    }

    /// The model for every role but the judge's.
    pub fn general(&self, workspace: &Workspace) -> Result<Option<Model>> {
        self.choose(workspace, (&self.model, "--model"), "ROOK_MODEL", |models| &models.default)
    }

    fn choose(
        &self,
        workspace: &Workspace,
        (flag, flag_name): (&Option<String>, &str),
        variable: &str,
        setting: fn(&crate::workspace::settings::Models) -> &Option<String>,
    ) -> Result<Option<Model>> {
        let sources = [
            (flag.clone(), false),
            (workspace.variables.get(variable), false),
            (setting(&workspace.settings.models).clone(), true),
            (setting(&workspace.home.settings.models).clone(), false),
        ];
        let chosen = sources.into_iter().find_map(|(spec, from_workspace)| Some((spec?, from_workspace)));
        let model = chosen.map(|(spec, from_workspace)| self.build(spec, from_workspace, workspace)).transpose();
        model.map_err(|problem| if flag.is_some() { problem.at(flag_name) } else { problem })
    }

    /// A command that the workspace names needs a grant, unlike one that the user typed.
    fn build(&self, spec: String, from_workspace: bool, workspace: &Workspace) -> Result<Model> {
        let unknown = || {
            Problem::new(format!("`{spec}` is not a model"))
                .remedy("Write openai:MODEL, anthropic:MODEL, gemini:MODEL, bedrock:MODEL, azure:DEPLOYMENT, ollama:MODEL or command:LINE.")
        };
        let (provider, name) = spec.split_once(':').filter(|(_, name)| !name.trim().is_empty()).ok_or_else(unknown)?;
        let timeout = match self.timeout {
            Some(timeout) => timeout,
            None => limits::seconds(workspace.limits.judge_timeout_seconds)?,
        };
        if self.is_for_a_replay {
            return Ok(Model::new(spec, Unreachable, timeout, self.meter.clone()));
        }
        let max_bytes = workspace.limits.reply_bytes;
        if provider != "command" {
            let service = Service::new(provider, name, &workspace.variables).ok_or_else(unknown)??;
            return Ok(Model::new(spec, ServiceBackend::new(service, max_bytes), timeout, self.meter.clone()));
        }
        let argv = shlex::split(name).ok_or_else(unknown)?;
        let action = from_workspace.then(|| Action::bash(&argv));
        let backend = CommandBackend { argv, root: workspace.root.clone(), max_bytes };
        let mut model = Model::new(spec, backend, timeout, self.meter.clone());
        model.action = action;
        Ok(model)
    }
}
