//! What was observed of one attempt: the contents of `response.json`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::calls::{Call, CallReport, Coverage};
use super::files::{Artifact, Files};
use crate::failure::{Failure, FailureKind};
use crate::yaml::is_default;

/// All that grading may rest on. It is saved, so that an attempt can be graded again without the agent.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    pub scenario_id: String,
    pub attempt: u32,
    pub status: InvocationStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_kind: Option<FailureKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(deserialize_with = "crate::yaml::nullable")]
    pub output: String,
    #[serde(deserialize_with = "crate::yaml::nullable")]
    pub raw_response: String,
    /// One for each turn, where there were several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub raw_responses: Vec<String>,
    pub transcript: Vec<Message>,
    pub artifacts: Vec<String>,
    pub latency_ms: u64,
    pub latency_us: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_token_us: Option<u64>,
    pub turns: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// `None` where calls could not be observed, which is not the same as none made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<Vec<Call>>,
    /// Calls may have been made beyond those listed.
    #[serde(skip_serializing_if = "is_default")]
    pub calls_partial: bool,
    pub clarifications: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub turn_cap_reached: bool,
    /// The value of `{{session}}`.
    pub execution: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handle: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fs_note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<Files>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub artifact_details: Vec<Artifact>,
    /// By the fingerprint of the check that asked, so that an edited check finds nothing stale.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub probes: BTreeMap<String, ProbeResult>,
    /// What hook scripts returned beyond the keys that rook reads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collected: Option<Value>,
    /// The MCP servers that rook could see into.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mcp_servers: Vec<String>,
    /// The MCP servers that the agent was offered through the proxy, and may have reached in another way.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unseen_servers: Vec<String>,
    /// What could not be gathered, and why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

/// Whether the agent answered every turn.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InvocationStatus {
    Completed,
    #[default]
    #[serde(other)]
    Error,
}

/// One line of the transcript.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub role: Role,
    pub content: String,
}

/// Who spoke.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    User,
    Agent,
}

/// The tokens that the agent says it used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
}

/// What the agent gave back for one turn.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Answer {
    pub text: String,
    pub raw: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<Vec<Call>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_token_us: Option<u64>,
}

/// One message, and the agent's answer to it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub user: String,
    pub answer: Answer,
    pub latency_us: u64,
}

/// What came of a probe or of a `command` check.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProbeResult {
    Read { body: Value },
    Exited { code: i32, output: String },
    Failed { why: String },
}

impl Evidence {
    /// The evidence of a conversation. `asked` is the message that `failure` came in answer to.
    pub fn of_turns(turns: Vec<Turn>, asked: Option<String>, failure: Option<Failure>) -> Self {
        let answers = || turns.iter().map(|turn| &turn.answer);
        let latency_us: u64 = turns.iter().map(|turn| turn.latency_us).sum();
        let mut evidence = Self {
            status: InvocationStatus::Completed,
            turns: turns.len(),
            latency_us,
            latency_ms: (latency_us + 500) / 1000,
            first_token_us: answers().next().and_then(|answer| answer.first_token_us),
            // A sum with a turn missing would pass a budget that the agent broke.
            usage: answers().map(|answer| answer.usage).reduce(|sum, usage| Some(sum? + usage?)).flatten(),
            output: answers().next_back().map(|answer| answer.text.clone()).unwrap_or_default(),
            raw_response: answers().next_back().map(|answer| answer.raw.clone()).unwrap_or_default(),

            ..Self::default()
        };
        let mut reports = Vec::new();
        for (n, Turn { user, answer, .. }) in turns.into_iter().enumerate() {
            evidence.say(Role::User, user);
            evidence.say(Role::Agent, answer.text);
            if evidence.turns > 1 {
                evidence.raw_responses.push(answer.raw);
            }
            let mut report = CallReport::listed(answer.calls);
            for call in &mut report.calls {
                call.turn = Some(n + 1);
            }
            reports.push(report);
        }
        evidence.merge_calls(reports.into_iter().reduce(CallReport::followed_by).unwrap_or_default());
        if let Some(failure) = failure {
            evidence.transcript.extend(asked.map(|content| Message { role: Role::User, content }));
            evidence.fail(failure);
        }
        evidence
    }

    fn say(&mut self, role: Role, content: String) {
        self.transcript.push(Message { role, content });
    }

    /// Makes this an invocation error. The first cause stands.
    pub fn fail(&mut self, failure: Failure) {
        if self.error.is_some() {
            return;
        }
        self.status = InvocationStatus::Error;
        self.error = Some(failure.message);
        self.error_kind = Some(failure.kind);
        self.exit_code = failure.exit_code;
        if let Some(partial) = failure.partial {
            self.output.clone_from(&partial);
            self.say(Role::Agent, partial);
        }
    }

    /// Takes in another source's view of the whole conversation's calls.
    pub fn merge_calls(&mut self, source: CallReport) {
        self.update_calls(|known| known.merged_with(source));
    }

    /// The one place where `calls` and `calls_partial` are set.
    pub fn update_calls(&mut self, change: impl FnOnce(CallReport) -> CallReport) {
        let coverage = self.call_coverage();
        let report = change(CallReport { calls: self.calls.take().unwrap_or_default(), coverage });
        self.calls_partial = report.coverage == Coverage::Partial;
        self.calls = (report.coverage != Coverage::Unobserved).then_some(report.calls);
    }

    pub fn call_coverage(&self) -> Coverage {
        match self.calls {
            None => Coverage::Unobserved,
            Some(_) if self.calls_partial => Coverage::Partial,
            Some(_) => Coverage::Complete,
        }
    }

    /// Why a call to `tool` could have been made unseen.
    pub(crate) fn why_call_could_be_missed(&self, tool: &str) -> Option<String> {
        if self.calls_partial {
            return Some("only some of the tool calls were observed".into());
        }
        let names =
            |server: &&String| tool.starts_with(&format!("{server}.")) || tool.starts_with(&format!("mcp__{server}__"));
        let is_placed = self.mcp_servers.iter().any(|server| names(&server))
            || self.calls.iter().flatten().any(|call| call.is(tool));
        let server = self.unseen_servers.iter().find(|server| names(server) || !is_placed)?;
        let remedy = if names(&server) { "" } else { "; if the tool is another server's, name it as SERVER.TOOL" };
        Some(format!(
            "the agent never connected to `{server}` through the proxy, so calls to it were not observed{remedy}"
        ))
    }

    pub fn replies(&self) -> impl Iterator<Item = &str> {
        self.transcript.iter().filter(|message| message.role == Role::Agent).map(|message| message.content.as_str())
    }

    /// Roughly what this holds in memory.
    pub fn weight(&self) -> usize {
        let said: usize = self.transcript.iter().map(|message| message.content.len()).sum();
        said + self.output.len() + self.raw_response.len() + self.raw_responses.iter().map(String::len).sum::<usize>()
    }
}

impl Usage {
    pub fn total(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// Of two reports on the same work, the smaller could pass a budget that the agent broke.
    pub fn larger(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        one.into_iter().chain(other).max_by_key(|usage| usage.total())
    }
}

impl std::ops::Add for Usage {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
        }
    }
}
