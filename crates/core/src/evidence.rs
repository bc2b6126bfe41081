//! What was observed of one attempt: the contents of `response.json`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::failure::{Failure, FailureKind};
use crate::yaml::is_default;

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

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InvocationStatus {
    Completed,
    #[default]
    #[serde(other)]
    Error,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub role: Role,
    pub content: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    User,
    Agent,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub name: String,
    #[serde(default)]
    pub arguments: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<usize>,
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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub user: String,
    pub answer: Answer,
    pub latency_us: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Files {
    pub changes: Vec<FileChange>,
    /// The glob of each file check as it was rendered, by fingerprint. Unchanged files are listed only for these.
    pub watched: BTreeMap<String, String>,
    /// Why finding no file would not show that there is none, by fingerprint.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub blind_spots: BTreeMap<String, String>,
    /// Other scenarios were running beside this one in a shared folder.
    pub overlapped: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    /// The observed folder as the profile names it, with `<workdir>` for the private one.
    pub folder: String,
    pub path: String,
    pub state: FileState,
    /// Only this attempt can have made the change.
    pub attributed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileState {
    Created,
    Modified,
    Deleted,
    Unchanged,
    /// Asked for by checks; never recorded.
    Exists,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    /// The file's path with its observed folder, or the link.
    pub source: String,
    /// Below the attempt's folder.
    pub stored_as: String,
    pub kind: String,
    pub bytes: u64,
    pub hash: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub width: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub height: Option<u32>,
    /// It was there before the attempt began, so it is no proof of what the agent did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unchanged: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProbeResult {
    Read { body: Value },
    Exited { code: i32, output: String },
    Failed { why: String },
}

/// The name of the private folder in evidence, where its real path would differ for every attempt.
pub const WORKDIR: &str = "<workdir>";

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
            calls_partial: answers().any(|a| a.calls.is_none()) && answers().any(|a| a.calls.is_some()),
            ..Self::default()
        };
        for (n, Turn { user, answer, .. }) in turns.into_iter().enumerate() {
            evidence.say(Role::User, user);
            evidence.say(Role::Agent, answer.text);
            if evidence.turns > 1 {
                evidence.raw_responses.push(answer.raw);
            }
            if let Some(calls) = answer.calls {
                let numbered = calls.into_iter().map(|call| Call { turn: Some(n + 1), ..call });
                evidence.calls.get_or_insert_default().extend(numbered);
            }
        }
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

    /// Takes in a record of the whole conversation's calls, which may repeat those seen turn by turn.
    pub fn merge_calls(&mut self, whole: Vec<Call>) {
        self.calls = Some(Call::merged(whole, self.calls.take().unwrap_or_default()));
        self.calls_partial = false;
    }

    /// Takes in calls that were made before and after the turns, which say nothing of the turns' own.
    pub fn surround_calls(&mut self, before: Vec<Call>, after: Vec<Call>) {
        if !(before.is_empty() && after.is_empty()) {
            self.calls_partial |= self.calls.is_none();
            self.calls = Some([before, self.calls.take().unwrap_or_default(), after].concat());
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

impl Call {
    /// A later, whole record of calls, and then those of `earlier` that it does not repeat.
    pub(crate) fn merged(mut whole: Vec<Self>, mut earlier: Vec<Self>) -> Vec<Self> {
        for call in &mut whole {
            if let Some(at) = earlier.iter().position(|seen| call.is(&seen.name) && seen.arguments == call.arguments) {
                call.turn = earlier.remove(at).turn;
            }
        }
        whole.extend(earlier);
        whole
    }

    /// Whether `tool` names this call, alone or with its MCP server.
    pub(crate) fn is(&self, tool: &str) -> bool {
        let name = &self.name;
        let qualified =
            |server: &String| tool == format!("{server}.{name}") || tool == format!("mcp__{server}__{name}");
        tool == name || self.server.as_ref().is_some_and(qualified)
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

impl FileChange {
    pub fn full_path(&self) -> String {
        match (self.folder.as_str(), self.path.as_str()) {
            ("" | ".", only) | (only, "") => only.to_owned(),
            (folder, path) => format!("{folder}/{path}"),
        }
    }
}

impl FileState {
    pub fn name(self) -> String {
        crate::json::as_text(&serde_json::json!(self))
    }
}
