//! The compiled rules for reading a response: where the answer, the usage and the errors are.

use serde::Deserialize;
use serde_json::Value;

use super::file::{Condition, Framing, ProfileFile, Source};
use super::tool_calls::CallPaths;
use crate::json::{self, JsonPath};
use crate::template::{Scope, Template};
use crate::yaml::OneOrMany;
use crate::{Context, Problem, Result};

/// A profile's paths and conditions, parsed.
#[derive(Debug)]
pub struct ResponseRules {
    pub framing: Framing,
    pub from_stderr: bool,
    /// The answer is the content of a file.
    pub file: Option<AnswerFile>,
    pub(super) answer: Option<JsonPath>,
    pub(super) delta: Option<JsonPath>,
    pub(super) delta_when: Option<Conditions>,
    pub(super) done_when: Option<Conditions>,
    pub(super) error_when: Option<Conditions>,
    pub(super) cumulative: Option<JsonPath>,
    pub(super) usage: Option<[JsonPath; 2]>,
    pub(super) calls: Option<CallPaths>,
    pub(super) job: Option<JobPaths>,
}

/// Where the file that holds the answer is.
#[derive(Debug)]
pub enum AnswerFile {
    At(Template),
    /// The response names it.
    Named,
}

/// How a job's handle and state are read.
#[derive(Debug)]
pub(super) struct JobPaths {
    pub(super) handle: JsonPath,
    pub(super) ready_when: Conditions,
    pub(super) failed_when: Option<Conditions>,
    pub(super) fetches: bool,
}

impl ResponseRules {
    pub(super) fn compile(file: &ProfileFile, scope: &mut Scope) -> Result<Self> {
        let paths =
            |source: Option<&OneOrMany<String>>, key| source.map(JsonPath::any_of).transpose().map_err(|p| p.at(key));
        let conditions = |source: Option<&OneOrMany<Condition>>, key| {
            source.map(Conditions::compile).transpose().map_err(|p| p.at(key))
        };
        let (from, path) = file.result.as_ref().map_or((None, None), |result| (result.from, result.path.as_ref()));
        let fixed_file =
            path.and_then(|path| path.0.first()).filter(|path| !path.starts_with("$.") && !path.starts_with("$["));
        let (answer, answer_file) = match (from, fixed_file) {
            (Some(Source::File), Some(path)) => {
                (None, Some(AnswerFile::At(scope.parse(path).map_err(|p| p.at("result.path"))?)))
            }
            (Some(Source::File), None) => (paths(path, "result.path")?, Some(AnswerFile::Named)),
            _ => (paths(path, "result.path")?, None),
        };
        let response = &file.response;
        let framing = response.kind.unwrap_or(Framing::Json);
        let streams = !matches!(framing, Framing::Json | Framing::Text);
        let misfit = if from == Some(Source::JsonPath) && answer.is_none() && response.delta_path.is_none() {
            Some(("`from: json_path` needs a `path`", "Add `path: $.reply`.", "result"))
        } else if from == Some(Source::Stderr) && (file.kind() != "command" || streams) {
            Some((
                "only a command that does not stream answers on stderr",
                "Use `from: json_path` or `text`.",
                "result.from",
            ))
        } else if !streams && (response.delta_path.is_some() || response.done_when.is_some()) {
            Some(("`delta_path` and `done_when` need a stream", "Set `kind` to sse, ndjson or websocket.", "response"))
        } else if (framing == Framing::Websocket && file.kind() != "http")
            || (streams && matches!(file.kind(), "mcp" | "hooks"))
        {
            Some(("this kind of profile cannot read that stream", "Use an http profile.", "response.kind"))
        } else if framing == Framing::Websocket && response.delta_path.is_some() && response.done_when.is_none() {
            Some(("a socket stays open, so pieces need `done_when`", "Say which message ends a turn.", "response"))
        } else if framing == Framing::Websocket && file.invoke.iter().any(|invoke| invoke.multipart.is_some()) {
            Some(("a WebSocket carries no multipart body", "Use `body`.", "invoke.multipart"))
        } else {
            None
        };
        if let Some((message, remedy, key)) = misfit {
            return Err(Problem::new(message).remedy(remedy).at(key));
        }
        let job = |poll: &super::file::Poll| -> Result<JobPaths> {
            Ok(JobPaths {
                handle: JsonPath::any_of(&poll.handle_path).map_err(|p| p.at("poll.handle_path"))?,
                ready_when: Conditions::compile(&poll.ready_when).map_err(|p| p.at("poll.ready_when"))?,
                failed_when: conditions(poll.failed_when.as_ref(), "poll.failed_when")?,
                fetches: poll.fetch.is_some(),
            })
        };
        Ok(Self {
            framing,
            from_stderr: from == Some(Source::Stderr),
            file: answer_file,
            answer,
            delta: paths(response.delta_path.as_ref(), "response.delta_path")?,
            delta_when: conditions(response.delta_when.as_ref(), "response.delta_when")?,
            done_when: conditions(response.done_when.as_ref(), "response.done_when")?,
            error_when: conditions(file.error_when.as_ref(), "error_when")?,
            cumulative: paths(response.cumulative.as_ref(), "response.cumulative")?,
            usage: usage_paths(file.observe.usage.as_ref()).map_err(|p| p.at("observe.usage"))?,
            calls: file
                .observe
                .calls
                .as_ref()
                .map(CallPaths::compile)
                .transpose()
                .map_err(|p| p.at("observe.calls"))?,
            job: file.poll.as_ref().map(job).transpose()?,
        })
    }
}

pub(crate) const INPUT_TOKENS: [&str; 5] = ["input_tokens", "prompt_tokens", "input", "inputTokens", "promptTokens"];
pub(crate) const OUTPUT_TOKENS: [&str; 5] =
    ["output_tokens", "completion_tokens", "output", "outputTokens", "completionTokens"];

fn usage_paths(written: Option<&Value>) -> Result<Option<[JsonPath; 2]>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Paths {
        input: OneOrMany<String>,
        output: OneOrMany<String>,
    }
    let usual = |names: [&str; 5]| OneOrMany(names.map(|name| format!("$.usage.{name}")).into());
    let paths = match written {
        None | Some(Value::Bool(false)) => return Ok(None),
        Some(Value::Bool(true)) => Paths { input: usual(INPUT_TOKENS), output: usual(OUTPUT_TOKENS) },
        Some(paths) => Paths::deserialize(paths).context(|| "`usage` is `true`, or `{input, output}` paths")?,
    };
    Ok(Some([JsonPath::any_of(&paths.input)?, JsonPath::any_of(&paths.output)?]))
}

/// A list of conditions, of which any may hold.
#[derive(Debug)]
pub(super) struct Conditions(Vec<Test>);

#[derive(Debug)]
enum Test {
    Data(String),
    Event(String),
    Present(JsonPath),
    Among(JsonPath, Vec<Value>),
}

impl Conditions {
    pub(super) fn compile(written: &OneOrMany<Condition>) -> Result<Self> {
        let test = |condition: &Condition| {
            let values: Vec<_> = condition.equals.iter().chain(condition.among.iter().flatten()).cloned().collect();
            match (&condition.json_path, &condition.data, &condition.event) {
                (Some(path), None, None) if values.is_empty() => Ok(Test::Present(JsonPath::any_of(path)?)),
                (Some(path), None, None) => Ok(Test::Among(JsonPath::any_of(path)?, values)),
                (None, Some(data), None) => Ok(Test::Data(data.clone())),
                (None, None, Some(event)) => Ok(Test::Event(event.clone())),
                _ => Err(Problem::new("a condition has one of `json_path`, `data` and `event`")
                    .remedy("For example: `{json_path: $.status, equals: done}`.")),
            }
        };
        written.0.iter().map(test).collect::<Result<_>>().map(Self)
    }

    pub(super) fn hold(&self, body: &Value) -> bool {
        self.hold_for_event(None, None, body)
    }

    pub(super) fn hold_for_event(&self, name: Option<&str>, data: Option<&str>, body: &Value) -> bool {
        self.0.iter().any(|test| match test {
            Test::Data(wanted) => data.is_some_and(|data| data.trim() == wanted),
            Test::Event(wanted) => name == Some(wanted),
            Test::Present(path) => path.select(body).iter().any(|found| **found != false),
            Test::Among(path, values) => {
                path.select(body).iter().any(|found| values.iter().any(|v| json::same(v, found)))
            }
        })
    }
}
