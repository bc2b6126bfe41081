//! Checks the keys that say how a response is read, and compiles them.

use super::file::{Carry, Conversation, ConversationKind};
use crate::json::JsonPath;
use crate::observe::reply::format::{Condition, Framing, Source};
use crate::observe::reply::{AnswerFile, CallPaths, Conditions, IdRules, JobPaths, ResponseRules, UsagePaths};
use crate::spec::profile::file::ProfileFile;
use crate::spec::script::Script;
use crate::template::Scope;
use crate::yaml::OneOrMany;
use crate::{Problem, Result};

impl ResponseRules {
    pub(super) fn compile(file: &ProfileFile, scope: &mut Scope) -> Result<Self> {
        let response = &file.response;
        let framing = response.kind.unwrap_or(Framing::Json);
        let streams = !matches!(framing, Framing::Json | Framing::Text);
        let paths = |source: Option<&OneOrMany<String>>, key| {
            source.map(|paths| JsonPath::any_of(paths)).transpose().map_err(|p| p.at(key))
        };
        let conditions = |source: Option<&OneOrMany<Condition>>, key| {
            source.map(|written| Conditions::compile_for(written, streams)).transpose().map_err(|p| p.at(key))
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
        let misfit = if from == Some(Source::JsonPath) && answer.is_none() && response.delta_path.is_none() {
            Some(("`from: json_path` needs a `path`", "Add `path: $.reply`.", "result"))
        } else if from == Some(Source::Stderr) && (file.kind() != "command" || streams) {
            Some((
                "only a command that does not stream answers on stderr",
                "Use `from: json_path` or `text`.",
                "result.from",
            ))
        } else if !streams
            && (response.delta_path.is_some() || response.done_when.is_some() || response.delta_when.is_some())
        {
            Some((
                "`delta_path`, `delta_when` and `done_when` need a stream",
                "Set `kind` to sse, ndjson or websocket.",
                "response",
            ))
        } else if (response.restart_when.is_some() || response.delta_key.is_some()) && response.delta_path.is_none() {
            Some(("`restart_when` and `delta_key` need a `delta_path`", "Add one, or use `result.last`.", "response"))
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
                failed_when: poll
                    .failed_when
                    .as_deref()
                    .map(Conditions::compile)
                    .transpose()
                    .map_err(|p| p.at("poll.failed_when"))?,
                fetches: poll.fetch.is_some(),
            })
        };
        let calls = file.observe.calls.as_deref().unwrap_or_default().iter();
        let calls = calls.map(|written| CallPaths::compile(written, streams));
        let reader = file.result.as_ref().filter(|_| from == Some(Source::Script));
        let reader = reader.map(|result| Script::compile(result.file.as_deref(), result.function.as_deref()));
        Ok(Self {
            framing,
            is_http: file.kind() == "http",
            ids: id_rules(&file.conversation).map_err(|p| p.at("conversation"))?,
            replays_history: file.conversation.kind == ConversationKind::History,
            reader: reader.transpose().map_err(|p| p.at("result"))?,
            pauses: file.approval.as_ref().map_or(Ok(Vec::new()), |approval| approval.pause_paths(streams))?,
            from_stderr: from == Some(Source::Stderr),
            file: answer_file,
            answer,
            last_is_answer: file.result.as_ref().is_some_and(|result| result.last),
            also_said: paths(response.also_said.as_ref(), "response.also_said")?,
            ignore: paths(response.ignore.as_ref(), "response.ignore")?,
            expects_errors: file
                .invoke
                .iter()
                .flat_map(|invoke| invoke.ok_statuses.iter().flatten())
                .any(|ok| *ok >= 400),
            accepts_cut_off: response.accept_cut_off,
            quiet: crate::limits::seconds(response.quiet_seconds.unwrap_or(0.25))
                .map_err(|p| p.at("response.quiet_seconds"))?,
            delta: paths(response.delta_path.as_ref(), "response.delta_path")?,
            delta_key: paths(response.delta_key.as_ref(), "response.delta_key")?,
            delta_when: conditions(response.delta_when.as_ref(), "response.delta_when")?,
            restart_when: conditions(response.restart_when.as_ref(), "response.restart_when")?,
            done_when: conditions(response.done_when.as_ref(), "response.done_when")?,
            error_when: conditions(file.error_when.as_ref(), "error_when")?,
            cumulative: paths(response.cumulative.as_ref(), "response.cumulative")?,
            usage: UsagePaths::compile(file.observe.usage.as_ref()).map_err(|p| p.at("observe.usage"))?,
            calls: calls.collect::<Result<_>>().map_err(|p| p.at("observe.calls"))?,
            job: file.poll.as_ref().map(job).transpose()?,
        })
    }
}

fn id_rules(written: &Conversation) -> Result<IdRules> {
    let carry = |(n, carry): (usize, &Carry)| {
        let compiled =
            || Ok((JsonPath::any_of(&carry.path)?, carry.when.as_deref().map(Conditions::compile).transpose()?));
        compiled().map_err(|p: Problem| p.at(n).at("carry"))
    };
    Ok(IdRules {
        id_path: written.id_path.as_deref().map(JsonPath::any_of).transpose().map_err(|p| p.at("id_path"))?,
        id_header: written.id_header.clone(),
        opened: written.open.is_some(),
        carry: written.carry.iter().enumerate().map(carry).collect::<Result<_>>()?,
    })
}
