//! The compiled rules for reading a response: where the answer, the usage and the errors are.

use super::pauses::PausePaths;
use super::watch::Watch;
use std::time::Duration;

use serde_json::Value;

use super::conditions::Conditions;
use super::context::IdRules;
use super::format::Framing;
use super::tool_calls::CallPaths;
use super::usage::UsagePaths;
use crate::json::JsonPath;
use crate::spec::script::Script;
use crate::template::Template;

/// A profile's paths and conditions, parsed.
#[derive(Debug)]
pub struct ResponseRules {
    pub framing: Framing,
    pub from_stderr: bool,
    /// The answer is the content of a file.
    pub file: Option<AnswerFile>,
    /// The function that finds the answer in the response.
    pub reader: Option<Script>,
    /// How long a socket must be silent before it is taken to have no more to say.
    pub quiet: Duration,
    pub(crate) is_http: bool,
    pub(crate) ids: IdRules,
    /// Every request holds all the turns before it.
    pub(crate) replays_history: bool,
    pub(crate) answer: Option<JsonPath>,
    pub(crate) last_is_answer: bool,
    pub(crate) also_said: Option<JsonPath>,
    pub(crate) ignore: Option<JsonPath>,
    /// Its `ok_statuses` take a refusal for an answer, so an `error` in the body is one too.
    pub(crate) expects_errors: bool,
    pub(crate) accepts_cut_off: bool,
    pub(crate) delta: Option<JsonPath>,
    pub(crate) delta_key: Option<JsonPath>,
    pub(crate) delta_when: Option<Conditions>,
    pub(crate) restart_when: Option<Conditions>,
    pub(crate) done_when: Option<Conditions>,
    pub(crate) error_when: Option<Conditions>,
    pub(crate) cumulative: Option<JsonPath>,
    pub(crate) usage: Option<UsagePaths>,
    pub(crate) calls: Vec<CallPaths>,
    pub(crate) pauses: Vec<PausePaths>,
    pub(crate) job: Option<JobPaths>,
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
pub(crate) struct JobPaths {
    pub(crate) handle: JsonPath,
    pub(crate) ready_when: Conditions,
    pub(crate) failed_when: Option<Conditions>,
    pub(crate) fetches: bool,
}

impl ResponseRules {
    /// Whether the profile says which event ends a stream or a socket's turn.
    pub fn has_end_marker(&self) -> bool {
        self.done_when.is_some()
    }

    /// Whether the text that it reads is only the name of the file that holds the answer.
    pub fn names_its_file(&self) -> bool {
        matches!(self.file, Some(AnswerFile::Named))
    }

    /// Whether each response repeats the whole conversation.
    pub fn is_cumulative(&self) -> bool {
        self.cumulative.is_some()
    }

    /// Whether `body` is what the profile calls an error.
    pub fn is_error(&self, body: &Value) -> bool {
        self.error_when.as_ref().is_some_and(|when| when.hold(body))
    }

    /// The values in `body` that a rule knows as labels: an event's type, or a job's state or handle.
    pub(super) fn labels<'a>(&self, body: &'a Value) -> impl Iterator<Item = &'a Value> {
        let of_job = self.job.as_ref().map(|job| &job.ready_when);
        let conditions = [self.delta_when.as_ref(), self.done_when.as_ref(), of_job].into_iter().flatten();
        let handle = self.job.as_ref().and_then(|job| job.handle.first(body));
        conditions.filter_map(|when| when.listed_value(body)).chain(handle)
    }

    /// Whether an event that gave a piece gives nothing else, and would be read alike with other changing values.
    pub(super) fn only_take_the_piece(&self, event: &Watch) -> bool {
        let of_usage = self.usage.iter().flat_map(UsagePaths::paths);
        let mut others = [&self.answer, &self.also_said, &self.cumulative].into_iter().flatten().chain(of_usage);
        let mut signs = [&self.restart_when, &self.done_when, &self.error_when].into_iter().flatten();
        let carried = self.ids.carry.iter();
        self.job.is_none()
            && others.all(|path| event.misses(path))
            && signs.all(|when| when.steady_result(event) == Some(false))
            && self.delta.iter().chain(&self.ignore).all(|path| event.matches(path).is_some())
            && self
                .delta_when
                .iter()
                .chain(carried.clone().flat_map(|(_, when)| when))
                .all(|when| when.steady_result(event).is_some())
            && self
                .delta_key
                .iter()
                .chain(&self.ids.id_path)
                .chain(carried.map(|(path, _)| path))
                .all(|path| event.keeps(path))
            && self.calls.iter().all(|paths| paths.pass_over(event))
            && self.pauses.iter().all(|paths| paths.pass_over(event))
    }

    /// Every path that is followed from a whole body.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &JsonPath> {
        let of_job = self.job.iter().flat_map(|job| [Some(&job.ready_when), job.failed_when.as_ref()]);
        let own = [&self.delta_when, &self.restart_when, &self.done_when, &self.error_when];
        let conditions = own.into_iter().map(Option::as_ref).chain(of_job);
        let plain = [&self.answer, &self.also_said, &self.ignore, &self.delta, &self.delta_key, &self.cumulative]
            .into_iter()
            .flatten();
        plain
            .chain(conditions.flatten().flat_map(Conditions::paths))
            .chain(self.usage.iter().flat_map(|usage| [&usage.input, &usage.output]))
            .chain(self.calls.iter().flat_map(CallPaths::paths))
            .chain(self.job.iter().map(|job| &job.handle))
            .chain(self.pauses.iter().map(|pause| &pause.path))
    }
}
