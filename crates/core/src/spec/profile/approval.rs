//! A profile's `approval`: how the agent's pause looks, and the request that answers it.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::invoke::{Invoke, refuse_set};
use crate::observe::evidence::failure::{Failure, FailureKind};
use crate::observe::evidence::{CallState, Decision, Pause, Turn};
use crate::observe::reply::PausePaths;
use crate::observe::reply::format::PauseAt;
use crate::template::{Binding, Bindings, JsonTemplate, Scope};
use crate::yaml::OneOrMany;
use crate::{Problem, Result, json};

/// How the agent asks a person, and how it is answered. A function's profile takes `approval: {}`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Approval {
    /// Without it, the pauses are the calls that are listed as waiting.
    pause: Option<PauseAt>,
    /// The answer to one question, which may name `{{pause.id}}`, `{{pause.call_id}}` and `{{pause.reason}}`.
    approve: Option<Value>,
    reject: Option<Value>,
    /// The answer that approves with other arguments, which are `{{pause.arguments}}`.
    edit: Option<Value>,
    /// The messages that stand in `{{messages}}` for a call that ended before the question, with `{{pause.result}}`.
    earlier_call: Option<Value>,
    /// What differs from the profile's `invoke`. It sends `{{pause.answer}}` or `{{pause.answers}}`.
    invoke: Option<Invoke>,
    /// A text in the tool's result that shows it to have been rejected.
    refusal: Option<OneOrMany<String>>,
    /// The tool is always called with the edited arguments.
    applies_edits: bool,
    /// Other ways in which the same agent asks, each with the keys above.
    #[schemars(with = "Vec<Value>")]
    also: Vec<Approval>,
}

/// The compiled answers of one way to ask.
#[derive(Debug, Clone)]
struct Answers {
    approve: JsonTemplate,
    reject: JsonTemplate,
    edit: Option<JsonTemplate>,
    earlier_call: Option<JsonTemplate>,
    /// Its request has a place for the answers to several questions.
    takes_several: bool,
}

/// How a profile answers its agent's questions.
#[derive(Debug, Clone)]
pub struct ApprovalRules(Vec<Answers>);

impl Approval {
    fn each(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.also)
    }

    pub(super) fn pause_paths(&self, streams: bool) -> Result<Vec<PausePaths>> {
        let compile = |(n, own): (usize, &Self)| {
            let refusals = own.refusal.iter().flat_map(|texts| texts.iter()).filter(|text| !text.trim().is_empty());
            let blank = Pause {
                rule: Some(n),
                refusals: refusals.cloned().collect(),
                applies_edits: own.applies_edits,
                ..Pause::default()
            };
            Some(PausePaths::compile(own.pause.as_ref()?, blank, streams).map_err(|p| p.at("approval.pause")))
        };
        self.each().enumerate().filter_map(compile).collect()
    }

    /// Each way's request: its own keys over those of `main`. In a body, a key with no value is left out.
    pub(super) fn requests(&self, main: &Invoke) -> Vec<Invoke> {
        let over_main = |own: &Self| {
            let own = own.invoke.clone().unwrap_or_default();
            let mut whole = main.clone();
            if own.url.is_some() {
                whole = Invoke { url: own.url, route: own.route, body: None, ..whole };
            }
            whole.body = match (whole.body, own.body) {
                (Some(Value::Object(mut all)), Some(Value::Object(own))) => {
                    own.into_iter().for_each(|(key, value)| {
                        _ = if value.is_null() { all.shift_remove(&key) } else { all.insert(key, value) }
                    });
                    Some(all.into())
                }
                (main, own) => own.or(main),
            };
            whole.headers.extend(own.headers);
            whole.env.extend(own.env);
            Invoke {
                method: own.method.or(whole.method),
                argv: own.argv.or(whole.argv),
                stdin: own.stdin.or(whole.stdin),
                ok_statuses: own.ok_statuses.or(whole.ok_statuses),
                ..whole
            }
        };
        self.each().map(over_main).collect()
    }

    fn answers(&self, kind: &str, scope: &mut Scope) -> Result<Answers> {
        let is_a_function = kind == "script";
        let sent = json!(self.invoke).to_string();
        if is_a_function {
            let keys =
                [("pause", self.pause.is_some()), ("invoke", self.invoke.is_some()), ("also", !self.also.is_empty())];
            refuse_set(&keys, "where the agent is a function")?;
        } else if !sent.contains("pause.") {
            return Err(Problem::new("the answer is never sent")
                .remedy("Put \"{{pause.answer}}\" in `approval.invoke`.")
                .at("invoke"));
        }
        if let Some(own) = &self.invoke {
            let carried = Invoke {
                url: None,
                route: None,
                method: None,
                body: None,
                argv: None,
                stdin: None,
                ok_statuses: None,
                ..own.clone()
            };
            let is_idle =
                Invoke { headers: Default::default(), env: Default::default(), ..carried } != Invoke::default();
            if is_idle {
                let remedy = "It takes url, method, headers, body, ok_statuses, argv, env and stdin.";
                return Err(Problem::new("`approval.invoke` has a key that has no effect").remedy(remedy).at("invoke"));
            }
        }
        if (sent.clone() + &json!([self.approve, self.reject, self.edit]).to_string()).contains("pause.result") {
            return Err(Problem::new("a call that waits has no result").remedy("Name it only in `earlier_call`."));
        }
        let usual = |approved| json!({"id": "{{pause.id}}", "tool": "{{pause.tool}}", "approved": approved, "arguments": "{{pause.arguments}}", "reason": "{{pause.reason}}"});
        let mut parse =
            |key, written: &Value| scope.with_a_pause(|scope| scope.parse_json(written)).map_err(|p| p.at(key));
        let edit = self.edit.clone().or(self.approve.is_none().then(|| usual(true)));
        Ok(Answers {
            approve: parse("approve", self.approve.as_ref().unwrap_or(&usual(true)))?,
            reject: parse("reject", self.reject.as_ref().unwrap_or(&usual(false)))?,
            edit: edit.map(|edit| parse("edit", &edit)).transpose()?,
            earlier_call: self.earlier_call.as_ref().map(|own| parse("earlier_call", own)).transpose()?,
            takes_several: is_a_function
                || ["pause.answers", "pause.by_id", "pause.each."].iter().any(|name| sent.contains(name)),
        })
    }
}

impl ApprovalRules {
    /// `sees_waiting` if `observe.calls` can tell that a call waits. `used` are the bindings of the requests.
    pub(super) fn compile(
        written: &Approval,
        kind: &str,
        sees_waiting: bool,
        used: &[Binding],
        scope: &mut Scope,
    ) -> Result<Self> {
        if !["http", "command", "script"].contains(&kind) {
            return Err(Problem::new("only an HTTP agent, a command or a function can be given an answer")
                .remedy("Remove `approval`."));
        }
        if kind != "script" && !sees_waiting && written.each().any(|own| own.pause.is_none()) {
            return Err(Problem::new("nothing says how a pause looks").remedy("Add `pause: {path: PATH}`."));
        }
        let answers = written.each().map(|own| own.answers(kind, scope)).collect::<Result<_>>()?;
        if written.each().any(|own| own.earlier_call.is_some()) && !used.contains(&Binding::Messages) {
            return Err(Problem::new("`earlier_call` adds to {{messages}}, which is never sent")
                .remedy("Put \"{{messages}}\" in the request, or remove it."));
        }
        Ok(Self(answers))
    }

    pub(crate) fn takes_edits(&self) -> bool {
        self.0.iter().any(|own| own.edit.is_some())
    }

    /// Refuses answers that no one request could carry.
    pub(crate) fn ensure_takes(&self, answering: &[(Pause, Decision)]) -> Result<(), Failure> {
        let rule = rule_of(answering);
        let is_one_kind = answering.iter().all(|(pause, _)| pause.rule.unwrap_or(0) == rule);
        let edits = answering.iter().any(|(_, decision)| decision.arguments.is_some());
        let what = match self.0.get(rule).filter(|own| is_one_kind && (own.takes_several || answering.len() < 2)) {
            None => "answer these questions at once; send `{{pause.answers}}`",
            Some(own) if edits && own.edit.is_none() => "edit this call; add `edit`",
            Some(_) => return Ok(()),
        };
        Err(FailureKind::Setup.because(format!("the profile's `approval` cannot {what}")))
    }

    /// Gives `bindings` the values of `{{pause.NAME}}`, if the turn is `answering` any pause.
    pub fn bind(&self, answering: &[(Pause, Decision)], bindings: &mut Bindings) {
        let rule = rule_of(answering);
        let Some(written) = self.0.get(rule).filter(|_| !answering.is_empty()) else { return };
        let mut answers = Vec::new();
        let mut by_id = Map::new();
        let mut each = Map::new();
        for (pause, decision) in answering {
            let arguments = decision.arguments_for(&pause.call);
            let template = match (decision.approves, &decision.arguments) {
                (false, _) => &written.reject,
                (true, None) => &written.approve,
                (true, Some(_)) => written.edit.as_ref().unwrap_or(&written.reject),
            };
            bindings.pause = json!({
                "id": pause.id, "call_id": pause.call.id, "tool": pause.call.name, "item": pause.item,
                "reason": decision.reason(), "approved": decision.approves,
                "arguments_text": json::to_text(&arguments), "arguments": arguments, "asked_text": json::to_text(&pause.call.arguments),
            });
            let answer = template.render(bindings);
            for (key, value) in answer.as_object().into_iter().flatten() {
                each.entry(key).or_insert(json!([])).as_array_mut().into_iter().for_each(|all| all.push(value.clone()));
            }
            by_id.insert(json::as_text(&pause.id), answer.clone());
            answers.push(answer);
        }
        bindings.pause["answer"] = answers.last().cloned().into();
        bindings.pause["answers"] = answers.into();
        bindings.pause["by_id"] = by_id.into();
        bindings.pause["each"] = each.into();
        bindings.answers_by = Some(rule);
    }

    /// The messages for the calls that have ended since the user last spoke. An agent that keeps no state would make
    /// them again if the answer came without them.
    pub(crate) fn earlier_calls(&self, turns: &[Turn], decisions: &[Decision], bindings: &Bindings) -> Vec<Value> {
        let template = bindings.answers_by.and_then(|rule| self.0.get(rule)?.earlier_call.as_ref());
        let Some(template) = template else { return Vec::new() };
        let spoken = turns.iter().rposition(|turn| !turn.answer.is_resumed).unwrap_or(0);
        let mut bindings = bindings.clone();
        let mut messages = Vec::new();
        for (number, Turn { answer, .. }) in (1..).zip(turns).skip(spoken) {
            for call in answer.calls.iter().flatten().chain(&answer.denied_calls) {
                let rejects = |own: &&Decision| own.turn == number && !own.approves && call.is(&own.tool);
                let rejection = decisions.iter().find(rejects).filter(|_| call.state == CallState::Denied);
                let Some(result) = call.output.clone().or_else(|| Some(rejection?.reason().into())) else { continue };
                bindings.pause = json!({
                    "call_id": call.id, "tool": call.name, "arguments": call.arguments,
                    "arguments_text": json::to_text(&call.arguments), "result_text": json::as_text(&result), "result": result,
                });
                messages.extend_from_slice(json::items(&template.render(&bindings)));
            }
        }
        messages
    }
}

fn rule_of(answering: &[(Pause, Decision)]) -> usize {
    answering.first().and_then(|(pause, _)| pause.rule).unwrap_or(0)
}
