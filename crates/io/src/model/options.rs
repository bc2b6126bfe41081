//! Chooses a model, from flags, variables and settings.

use std::sync::Arc;
use std::time::Duration;

use rook_core::permission::Action;
use rook_core::{Problem, Result, limits};

use super::backend::{CommandBackend, ServiceBackend};
use super::client::{Model, TokenMeter};
use super::providers::Service;
use crate::workspace::Workspace;

/// The flags that name models.
#[derive(Debug, Clone, Default)]
pub struct ModelOptions {
    pub judge: Option<String>,
    pub model: Option<String>,
    pub timeout: Option<Duration>,
    pub meter: Arc<TokenMeter>,
}

impl ModelOptions {
    pub fn judge(&self, workspace: &Workspace) -> Result<Option<Model>> {
        let named = self.choose(workspace, (&self.judge, "--judge"), "ROOK_JUDGE", |models| &models.judge)?;
        named.map_or_else(|| self.general(workspace), |model| Ok(Some(model)))
    }

    /// A model that a run's folder names, which is trusted no more than a workspace is.
    pub fn recorded(&self, spec: &str, workspace: &Workspace) -> Result<Model> {
        self.build(spec.to_owned(), true, workspace)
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
                .remedy("Write openai:MODEL, anthropic:MODEL, ollama:MODEL or command:LINE.")
        };
        let (provider, name) = spec.split_once(':').filter(|(_, name)| !name.trim().is_empty()).ok_or_else(unknown)?;
        let timeout = match self.timeout {
            Some(timeout) => timeout,
            None => limits::seconds(workspace.limits.judge_timeout_seconds)?,
        };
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
