//! Gathers tool calls from a body, or from the fragments that a stream sends them in.

use super::watch::Watch;
use std::collections::{HashMap, HashSet, VecDeque};

use serde_json::Value;

use super::call_results::{CallResult, ResultPaths};
use super::conditions::Conditions;
use super::format::Calls;
use super::places::Placed;
use crate::json::{self, JsonPath};
use crate::observe::evidence::Call;
use crate::observe::evidence::CallState;
use crate::observe::evidence::call_shape::CallShape;
use crate::yaml::OneOrMany;
use crate::{Result, text};

/// The parsed paths of one block of `observe.calls`.
#[derive(Debug)]
pub(crate) struct CallPaths {
    path: JsonPath,
    when: Option<Conditions>,
    result: Option<ResultPaths>,
    list: JsonPath,
    /// Without these two, the usual keys are read.
    name: Option<JsonPath>,
    arguments: Option<JsonPath>,
    output: Option<JsonPath>,
    server: Option<JsonPath>,
    id: Option<JsonPath>,
    denied: Option<JsonPath>,
    waiting: Option<JsonPath>,
    answer_when: Option<Conditions>,
    incomplete_when: Option<Conditions>,
    key: Option<JsonPath>,
    optional: bool,
}

/// The calls of one response so far.
#[derive(Debug, Default)]
pub(super) struct CallLog {
    /// The blocks, by position, whose list has been seen.
    lists_seen: HashSet<usize>,
    /// The first sign that a call may have gone unread.
    gap: Option<String>,
    fragments: Vec<Fragment>,
    by_key: HashMap<(usize, String), usize>,
    results: Vec<CallResult>,
    /// Those of the calls that did not run, by their ids.
    states: HashMap<String, CallState>,
    stopped_for_a_call: bool,
    /// Several blocks found calls in one body, so they are in the order of the blocks.
    is_unordered: bool,
}

/// What one response showed of the calls.
#[derive(Debug, Default)]
pub(super) struct ReadCalls {
    pub(super) calls: Vec<Call>,
    /// The arguments of the calls by which the agent gave its answer.
    pub(super) answers: Vec<Value>,
    /// Every list that the profile requires was there.
    pub(super) listed: bool,
    pub(super) gap: Option<String>,
    pub(super) is_unordered: bool,
}

#[derive(Debug, Default)]
struct Fragment {
    keyed: bool,
    is_the_answer: bool,
    name: Option<String>,
    server: Option<String>,
    id: Option<String>,
    argument_text: Option<String>,
    arguments: Option<Value>,
    output: Option<Value>,
}

impl CallPaths {
    pub(crate) fn sees_waiting(&self) -> bool {
        self.waiting.is_some()
    }

    pub(crate) fn compile(written: &Calls, streams: bool) -> Result<Self> {
        let optional = |source: &Option<OneOrMany<String>>, key| {
            source.as_deref().map(JsonPath::any_of).transpose().map_err(|p| p.at(key))
        };
        let path = JsonPath::any_of(&written.path).map_err(|p| p.at("path"))?;
        let incomplete_when = written.incomplete_when.as_deref().map(Conditions::compile).transpose();
        let by_id = [("denied", &written.denied), ("waiting", &written.waiting)];
        if let Some((key, _)) = by_id.iter().find(|(_, path)| path.is_some() && written.id.is_none()) {
            return Err(crate::Problem::new(format!("`{key}` lists calls by their ids")).remedy("Add `id`.").at(key));
        }
        let answer_when = written.answer_when.as_deref().map(Conditions::compile).transpose();
        let when = written.when.as_deref().map(|when| Conditions::compile_for(when, streams));
        let result = written.result.as_ref().map(|result| ResultPaths::compile(result, written.id.is_some()));
        Ok(Self {
            when: when.transpose().map_err(|p| p.at("when"))?,
            result: result.transpose().map_err(|p| p.at("result"))?,
            list: path.list(),
            path,
            name: optional(&written.name, "name")?,
            arguments: optional(&written.arguments, "arguments")?,
            waiting: optional(&written.waiting, "waiting")?,
            answer_when: answer_when.map_err(|p| p.at("answer_when"))?,
            output: optional(&written.output, "output")?,
            server: optional(&written.server, "server")?,
            id: optional(&written.id, "id")?,
            denied: optional(&written.denied, "denied")?,
            incomplete_when: incomplete_when.map_err(|p| p.at("incomplete_when"))?,
            key: optional(&written.key, "key")?,
            optional: written.optional,
        })
    }

    /// Whether the event tells nothing of a call, whatever its changing values.
    pub(super) fn pass_over(&self, event: &Watch) -> bool {
        // A block whose `path` is `$` matches every event, and takes only a number from one that has text.
        let is_only_a_key = |item: &Value| {
            let item = Watch { body: item, ..*event };
            let parts = [&self.name, &self.arguments, &self.output, &self.server, &self.id];
            item.body.is_object()
                && self.name.is_some()
                && self.arguments.is_some()
                && self.answer_when.is_none()
                && parts.into_iter().flatten().all(|path| item.misses(path))
                && self
                    .key
                    .as_ref()
                    .is_some_and(|key| item.keeps(key) && key.first(item.body).is_some_and(Value::is_number))
        };
        let is_a_list = |list: &Value| list.is_array() || list.is_object();
        let lists_nothing = self.when.as_ref().is_some_and(|when| when.steady_result(event) == Some(false))
            || (event.matches(&self.list).is_some_and(|lists| lists.into_iter().all(is_a_list))
                && event.matches(&self.path).is_some_and(|items| items.into_iter().all(is_only_a_key)));
        let mut of_states = self.denied.iter().chain(&self.waiting).chain(self.result.iter().map(|own| &own.path));
        lists_nothing
            && self.when.iter().all(|when| when.steady_result(event).is_some())
            && of_states.all(|path| event.misses(path))
            && self.incomplete_when.iter().all(|when| when.steady_result(event) == Some(false))
    }

    /// Those that are followed from the whole body.
    pub(super) fn paths(&self) -> impl Iterator<Item = &JsonPath> {
        let conditions = self.when.iter().chain(&self.incomplete_when).flat_map(Conditions::paths);
        [&self.path]
            .into_iter()
            .chain(&self.denied)
            .chain(&self.waiting)
            .chain(conditions)
            .chain(self.result.iter().map(|own| &own.path))
    }
}

impl CallLog {
    /// Reads one body or event.
    pub(super) fn read(&mut self, blocks: &[CallPaths], event_name: Option<&str>, body: &Value, placed: &mut Placed) {
        let mut has_found_calls = false;
        for (block, paths) in blocks.iter().enumerate() {
            if paths.when.as_ref().is_none_or(|when| when.hold_for_event(event_name, None, body)) {
                let known = self.fragments.len();
                self.read_list(block, paths, body, placed);
                let finds_calls = self.fragments[known..].iter().any(Fragment::is_call);
                self.is_unordered |= finds_calls && has_found_calls;
                has_found_calls |= finds_calls;
            }
            if let Some(result) = &paths.result {
                self.results.extend(result.path.select(body).into_iter().map(|item| result.read(item, placed)));
            }
            for (path, state) in [(&paths.waiting, CallState::Waiting), (&paths.denied, CallState::Denied)] {
                for id in path.iter().flat_map(|path| path.select(body)) {
                    placed.add(id);
                    self.states.insert(json::as_text(id), state);
                }
            }
            if let Some(unknown) = paths.incomplete_when.as_ref().and_then(|when| when.witness(body)) {
                let unknown = text::clip(&json::as_text(unknown), 80);
                self.note_gap(format!(
                    "the response holds `{unknown}`, which the profile does not know and could be a call"
                ));
            }
        }
        self.stopped_for_a_call |= !blocks.is_empty() && super::ending::stopped_for_a_call(body);
    }

    fn read_list(&mut self, block: usize, paths: &CallPaths, body: &Value, placed: &mut Placed) {
        // A null is how many servers say that there were no calls.
        if let Some(list) = paths.list.first(body).or_else(|| paths.list.select_with_nulls(body).first().copied()) {
            self.lists_seen.insert(block);
            if !list.is_array() && !list.is_object() && !json::is_blank(list) {
                self.note_gap(format!("`{}` is not a list of calls", paths.path.source));
            }
        }
        for item in paths.path.select(body).into_iter().flat_map(json::items) {
            self.add(block, paths, item, placed);
        }
    }

    /// Gives each result to the first call with its id, or else its name, that has none. One that is left over shows a
    /// call that was not read.
    fn join_results(&mut self) {
        let mut by_id = HashMap::<_, VecDeque<_>>::new();
        let mut by_name = HashMap::<_, VecDeque<_>>::new();
        for (at, call) in self.fragments.iter().enumerate().filter(|_| !self.results.is_empty()) {
            by_id.entry(call.id.clone()).or_default().push_back(at);
            by_name.entry(call.name.clone()).or_default().push_back(at);
        }
        for CallResult { id, name, output } in std::mem::take(&mut self.results) {
            let calls = match &id {
                Some(_) if by_id.keys().any(Option::is_some) => by_id.get_mut(&id),
                _ => by_name.get_mut(&name),
            };
            // A later result for the same call replaces the one before.
            let at = calls.and_then(|calls| if calls.len() > 1 { calls.pop_front() } else { calls.front().copied() });
            match at {
                Some(at) => self.fragments[at].output = output.as_deref().map(json::parse_or_text),
                None => self.note_gap("the response holds the result of a call that it does not show".into()),
            }
        }
    }

    fn add(&mut self, block: usize, paths: &CallPaths, item: &Value, placed: &mut Placed) {
        let shape = (paths.name.is_none() || paths.arguments.is_none()).then(|| CallShape::of(item)).flatten();
        let mut read = |path: &Option<JsonPath>, usual| {
            let value = path.as_ref().map_or(usual, |path| path.first(item));
            value.filter(|value| !value.is_null()).inspect(|value| placed.add(value))
        };
        let as_text = |value: Option<&Value>| value.map(json::as_text).filter(|text| !text.is_empty());
        let name = as_text(read(&paths.name, shape.as_ref().map(CallShape::written_name)));
        // A later fragment of a stream has arguments and no name.
        let usual = shape.as_ref().map(CallShape::written_arguments).or(item.get("arguments"));
        let arguments = read(&paths.arguments, usual);
        let output = read(&paths.output, None);
        let server = as_text(read(&paths.server, None));
        let id = as_text(read(&paths.id, item.get("id").filter(|_| name.is_some())));
        let key = as_text(read(&paths.key, None));
        let next = self.fragments.len();
        let mut at = next;
        if let Some(key) = key {
            let open = self.by_key.entry((block, key)).or_insert(next);
            // Some servers give every call the same number.
            if self.fragments.get(*open).is_some_and(|open| open.ends_before(name.as_deref(), arguments, output)) {
                *open = next;
            }
            at = *open;
        }
        if at == next {
            self.fragments.push(Fragment { keyed: paths.key.is_some(), ..Fragment::default() });
        }
        let fragment = &mut self.fragments[at];
        fragment.name = fragment.name.take().or(name);
        fragment.server = fragment.server.take().or(server);
        fragment.id = fragment.id.take().or(id);
        fragment.is_the_answer |= paths.answer_when.as_ref().is_some_and(|when| when.hold(item));
        match arguments {
            Some(Value::String(piece)) => fragment.argument_text.get_or_insert_default().push_str(piece),
            Some(whole) => fragment.arguments = Some(whole.clone()),
            None => {}
        }
        if let Some(output) = output {
            fragment.output = Some(json::parse_or_text(&json::as_text(output)));
        }
    }

    pub(super) fn note_gap(&mut self, gap: String) {
        self.gap.get_or_insert(gap);
    }

    /// Gives a call of the last turn its name and arguments, where this response tells of it by its id alone.
    fn reopen(&mut self, call: &Call) {
        let Some(id) = &call.id else { return };
        let mut at = self.fragments.iter().position(|own| own.id == call.id);
        if at.is_none() && (self.states.contains_key(id) || self.results.iter().any(|own| own.id == call.id)) {
            self.fragments.insert(0, Fragment { id: call.id.clone(), ..Fragment::default() });
            at = Some(0);
        }
        if let Some(fragment) = at.map(|at| &mut self.fragments[at]).filter(|own| own.name.is_none()) {
            fragment.name = Some(call.name.clone());
            fragment.server.clone_from(&call.server);
            fragment.arguments.get_or_insert_with(|| call.arguments.clone());
        }
    }

    /// `open` are the calls that the last turn left without an end.
    pub(super) fn finish(mut self, blocks: &[CallPaths], open: &[Call]) -> ReadCalls {
        open.iter().rev().for_each(|call| self.reopen(call));
        self.join_results();
        let is_listed = |(block, paths): (usize, &CallPaths)| paths.optional || self.lists_seen.contains(&block);
        let listed = !blocks.is_empty() && blocks.iter().enumerate().all(is_listed);
        let mut read = ReadCalls { listed, gap: self.gap, is_unordered: self.is_unordered, ..ReadCalls::default() };
        let mut by_id = HashMap::new();
        for fragment in self.fragments.into_iter().filter(Fragment::is_call) {
            let is_the_answer = fragment.is_the_answer;
            let Some(mut call) = fragment.into_call() else {
                // It might be the one that a test forbids.
                read.gap.get_or_insert_with(|| "the name of a call could not be read; see `observe.calls.name`".into());
                continue;
            };
            call.state = call.id.as_ref().and_then(|id| self.states.get(id)).copied().unwrap_or_default();
            let seen = call.id.clone().and_then(|id| by_id.insert(id, read.calls.len()));
            match seen.filter(|at| {
                read.calls.get(*at).is_some_and(|own| own.name == call.name && own.arguments == call.arguments)
            }) {
                _ if is_the_answer => read.answers.push(call.arguments),
                Some(at) => {
                    by_id.extend(call.id.map(|id| (id, at)));
                    read.calls[at].output = call.output.or(read.calls[at].output.take());
                }
                None => read.calls.push(call),
            }
        }
        if self.stopped_for_a_call && read.calls.is_empty() && read.answers.is_empty() {
            read.gap.get_or_insert_with(|| "the model stopped to call a tool, and no call could be read".into());
        }
        read
    }
}

impl Fragment {
    fn is_call(&self) -> bool {
        let has_arguments =
            self.arguments.is_some() || self.argument_text.as_ref().is_some_and(|text| !text.is_empty());
        !self.keyed || self.name.is_some() || has_arguments || self.output.is_some()
    }

    /// Whether an item with this name, these arguments and this output begins another call.
    fn ends_before(&self, name: Option<&str>, arguments: Option<&Value>, output: Option<&Value>) -> bool {
        let Some((own, name)) = self.name.as_deref().zip(name) else { return false };
        let Some(arguments) = arguments else { return own != name };
        let is_whole = self
            .argument_text
            .as_ref()
            .is_some_and(|text| text.ends_with('}') && json::parse_or_text(text).is_object());
        let has_others =
            self.arguments.as_ref().is_some_and(|own| !arguments.is_string() && !json::subset(own, arguments));
        own != name || is_whole || has_others || (self.output.is_some() && output.is_none())
    }

    fn into_call(self) -> Option<Call> {
        let arguments = match (self.argument_text.as_deref().map(str::trim), self.arguments) {
            (Some("") | None, Some(whole)) => json::long_numbers_as_strings(whole),
            (Some(""), None) => serde_json::json!({}),
            (Some(text), _) => json::parse_or_text(text),
            // That none were found does not show that there were none.
            (None, None) => Value::Null,
        };
        Some(Call {
            name: self.name?,
            arguments,
            output: self.output,
            server: self.server,
            id: self.id,
            ..Call::default()
        })
    }
}
