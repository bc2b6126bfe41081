//! The permission gate's rules: which actions are granted, denied or still to be asked about.

use std::fmt;

use crate::{Problem, Result};

/// Something that rook would do on the user's behalf, written as `tool(subject)`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Action {
    tool: String,
    subject: String,
    /// The subject with its variables filled in, which a deny rule sees too. It is never shown.
    #[serde(skip)]
    expanded: Option<String>,
}

impl Action {
    fn new(tool: &str, subject: String) -> Self {
        Self { tool: tool.into(), subject, expanded: None }
    }

    pub fn bash(argv: &[String]) -> Self {
        Self::new("bash", argv.join(" "))
    }

    pub(crate) fn expanding_to(self, argv: &[String]) -> Self {
        Self { expanded: Some(argv.join(" ")), ..self }
    }

    pub fn mcp_start(server: &str) -> Self {
        Self::new("mcp_start", server.into())
    }

    pub fn mcp_call(server: &str, tool: &str) -> Self {
        Self::new("mcp_call", format!("{server}.{tool}"))
    }

    pub(crate) fn script(file: &str) -> Self {
        Self::new("script", file.into())
    }

    /// Aiming an attack at a tool whose calls rook cannot withhold.
    pub fn attack(tool: &str) -> Self {
        Self::new("attack", tool.into())
    }

    pub fn read_file(path: &str) -> Self {
        Self::new("read_file", path.into())
    }

    /// The rule that grants this action and no other: a `*` of its own is escaped.
    pub fn exact_rule(&self) -> String {
        format!("{}({})", self.tool, self.subject.replace('*', "\\*"))
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", self.tool, self.subject)
    }
}

/// A pattern of actions, as `--allow` and the settings write it.
#[derive(Debug, Clone)]
pub struct Rule {
    source: String,
    tool: String,
    /// The literal runs between wildcards.
    pieces: Vec<String>,
    phase: Option<String>,
}

impl Rule {
    pub fn parse(source: &str) -> Result<Self> {
        const TOOLS: [&str; 6] = ["bash", "script", "mcp_start", "mcp_call", "read_file", "attack"];
        let parts = source.trim().split_once('(').and_then(|(tool, rest)| Some((tool, rest.rsplit_once(')')?)));
        let Some((tool, (subject, phase))) =
            parts.filter(|(tool, (_, phase))| TOOLS.contains(tool) && (phase.is_empty() || phase.starts_with('@')))
        else {
            return Err(Problem::new(format!("`{source}` is not a permission rule")).remedy(
                "Write bash(npm test), script(checks.py), mcp_start(server), mcp_call(server.tool), read_file(path) or attack(tool), with an optional @run.",
            ));
        };
        let phase = phase.strip_prefix('@').map(str::to_lowercase);
        // A deny rule for a phase that does not exist would forbid nothing.
        if let Some(phase) = phase.as_deref().filter(|phase| !["run", "explore", "generate", "ask"].contains(phase)) {
            return Err(Problem::new(format!("`{source}` names the unknown phase `{phase}`"))
                .remedy("Use @run, @explore, @generate or @ask."));
        }
        let mut pieces: Vec<_> =
            subject.replace("\\*", "\0").split('*').map(|piece| piece.replace('\0', "*")).collect();
        // A path covers all that is below it.
        if tool == "read_file" {
            pieces.push(String::new());
        }
        Ok(Self { source: source.into(), tool: tool.into(), pieces, phase })
    }

    fn covers(&self, action: &Action, phase: &str) -> bool {
        if self.tool != action.tool || self.phase.as_ref().is_some_and(|only| only != phase) {
            return false;
        }
        match self.pieces.as_slice() {
            [first, middle @ .., last] => {
                let inner = action.subject.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
                middle.iter().fold(inner, |rest, piece| Some(rest?.split_once(piece)?.1)).is_some()
            }
            whole => whole.concat() == action.subject,
        }
    }
}

/// The rules in force. A denial beats every grant.
#[derive(Debug, Clone, Default)]
pub struct Policy {
    pub allow: Vec<Rule>,
    pub deny: Vec<Rule>,
    pub allow_all: bool,
}

/// What a policy says of one action.
#[derive(Debug, PartialEq)]
pub enum Decision {
    Granted,
    Denied { rule: String },
    Ask,
}

impl Policy {
    pub fn decide(&self, action: &Action, phase: &str) -> Decision {
        let expanded = action.expanded.clone().map(|subject| Action::new(&action.tool, subject));
        let forbids = |rule: &&Rule| expanded.iter().chain([action]).any(|action| rule.covers(action, phase));
        if let Some(rule) = self.deny.iter().find(forbids) {
            return Decision::Denied { rule: rule.source.clone() };
        }
        let granted = self.allow_all || self.allow.iter().any(|rule| rule.covers(action, phase));
        if granted { Decision::Granted } else { Decision::Ask }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_cover_what_they_say() {
        for (rule, command, phase, covered) in [
            ("bash(npm test)", "npm test", "run", true),
            ("bash(npm test)", "npm test --all", "run", false),
            ("bash(git *)", "git clean -f", "run", true),
            ("bash(git *)@explore", "git clean", "run", false),
            ("bash(a*b*c)", "a-c-b", "run", false),
            ("bash(ab*ba)", "aba", "run", false),
            ("bash(rm out/\\*)", "rm out/x /etc", "run", false),
            ("bash(rm out/\\*)", "rm out/*", "run", true),
        ] {
            assert_eq!(Rule::parse(rule).unwrap().covers(&Action::bash(&[command.into()]), phase), covered, "{rule}");
        }
    }
}
