//! A command as a template, and as it is about to be started. No shell ever reads it.

use super::invoke::{Invoke, InvokeKind};
use crate::spec::permission::Action;
use crate::template::{Binding, Bindings, Scope, Template};
use crate::{Problem, Result};

/// A command whose words may hold variables and bindings.
#[derive(Debug, Clone)]
pub struct CommandTemplate {
    argv: Vec<Template>,
    /// As written, so that a grant names the command and never a secret's value.
    written: Vec<String>,
    cwd: Option<Template>,
    env: Vec<(String, Template)>,
    stdin: Option<Template>,
    pub ok_exit_codes: Vec<i32>,
}

/// A command with every value filled in.
#[derive(Debug, Clone, Default)]
pub struct CommandLine {
    pub argv: Vec<String>,
    /// From the workspace's root.
    pub cwd: Option<String>,
    pub env: Vec<(String, String)>,
    pub stdin: Option<String>,
}

impl CommandTemplate {
    pub(crate) fn compile(invoke: &Invoke, scope: &mut Scope) -> Result<Self> {
        invoke.ensure_only_keys_of(InvokeKind::Command)?;
        let written = invoke.argv.clone().filter(|argv| !argv.is_empty()).ok_or_else(|| {
            Problem::new("a command needs `argv`")
                .remedy("List the program and its arguments: `argv: [node, agent.mjs]`.")
        })?;
        let mut optional =
            |source: &Option<String>, key| source.as_deref().map(|s| scope.parse(s).map_err(|p| p.at(key))).transpose();
        Ok(Self {
            cwd: optional(&invoke.cwd, "cwd")?,
            stdin: optional(&invoke.stdin, "stdin")?,
            argv: scope.parse_each(&written).map_err(|p| p.at("argv"))?,
            env: scope.parse_map(&invoke.env).map_err(|p| p.at("env"))?,
            ok_exit_codes: invoke.ok_exit_codes.clone().unwrap_or_else(|| vec![0]),
            written,
        })
    }

    pub fn render(&self, bindings: &Bindings) -> CommandLine {
        CommandLine {
            argv: self.argv.iter().map(|word| word.plain(bindings)).collect(),
            cwd: self.cwd.as_ref().map(|cwd| cwd.plain(bindings)),
            env: self.env.iter().map(|(name, value)| (name.clone(), value.plain(bindings))).collect(),
            stdin: self.stdin.as_ref().map(|stdin| stdin.plain(bindings)),
        }
    }

    pub fn action(&self) -> Action {
        Action::bash(&self.written).expanding_to(&self.render(&Bindings::default()).argv)
    }

    pub(crate) fn program_is_data(&self) -> bool {
        self.argv.first().is_some_and(Template::uses_vars)
    }

    /// Whether a goal that starts with `-` would be read as an option.
    pub(crate) fn goal_can_be_option(&self) -> bool {
        let options = self.written.iter().take_while(|word| *word != "--").count();
        self.argv[..options].iter().any(|word| word.starts_with(Binding::Goal))
    }
}
