//! Hook profiles: a script for each phase, and what its stdout means.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::file::ProfileFile;
use crate::limits::seconds;
use crate::observe::evidence::failure::{Failure, FailureKind};
use crate::observe::evidence::{Answer, Call, CallReport, Coverage, Evidence, OtherText, Usage};
use crate::observe::reply::{Listing, ResponseRules};
use crate::template::Scope;
use crate::{Context, Problem, Result, json, text};

/// A hook profile's scripts, by phase.
#[derive(Debug, Clone)]
pub struct Hooks {
    pub prepare: Option<Hook>,
    pub open: Option<Hook>,
    pub execute: Hook,
    pub close: Option<Hook>,
    pub collect: Option<Hook>,
    pub env: Vec<(String, String)>,
    /// With `capabilities` saying otherwise, an empty list of calls or a usage of zero may be a placeholder.
    pub reports_calls: bool,
    pub reports_usage: bool,
}

/// One phase's script.
#[derive(Debug, Clone)]
pub struct Hook {
    pub phase: &'static str,
    pub script: String,
    pub timeout: Duration,
    /// The least time since the phase before.
    pub delay: Duration,
}

impl Hooks {
    pub(super) fn compile(file: &ProfileFile, hooks: &super::file::Hooks, scope: &mut Scope) -> Result<Self> {
        let hook = |phase, source, timeout| Hook::compile(phase, source, timeout).map_err(|p| p.at(phase).at("hooks"));
        let mut env: Vec<_> = file.hook_env.clone().into_iter().collect();
        env.extend(
            file.env.iter().filter_map(|named| Some((named.variable.clone(), scope.variable(&named.variable)?))),
        );
        Ok(Self {
            prepare: hook("prepare", &hooks.prepare, 120.0)?,
            open: hook("open", &hooks.open, 120.0)?,
            execute: hook("execute", &hooks.execute, file.timeout_seconds.unwrap_or(600.0))?.ok_or_else(|| {
                Problem::new("a hook profile needs `hooks.execute`")
                    .remedy("Name the script that sends a turn.")
                    .at("hooks")
            })?,
            close: hook("close", &hooks.close, 120.0)?,
            collect: hook("collect", &hooks.collect, 600.0)?,
            env,
            reports_calls: file.capabilities.calls != Some(false),
            reports_usage: file.capabilities.usage != Some(false),
        })
    }

    /// Adds what the other phases reported to what the turns did: `open` and `close` their own part, `collect` the whole.
    pub fn add_reports(
        &self,
        [open, close, collect]: [&HookOutput; 3],
        rules: &ResponseRules,
        evidence: &mut Evidence,
    ) {
        for (output, turn) in [(open, 1), (close, evidence.turns), (collect, evidence.turns)] {
            evidence.also_said.extend(output.texts().map(|text| OtherText { turn: turn.max(1), text }));
            evidence.add_unread(turn.max(1), output.listing(rules).unread);
        }
        evidence.update_calls(|mut report| {
            // `open` and `close` are not asked for calls, so a list from them counts only where it holds some.
            if let Some(before) = open.calls().filter(|calls| !calls.is_empty()) {
                report = CallReport::complete(before).followed_by(report);
            }
            if let Some(after) = close.calls().filter(|calls| !calls.is_empty()) {
                report = report.followed_by(CallReport::complete(after));
            }
            report = report.merged_with(CallReport::listed(collect.calls()));
            if !self.reports_calls {
                report.coverage = report.coverage.min(Coverage::Partial);
            }
            report
        });
        let summed = evidence
            .usage
            .map(|turns| [open, close].into_iter().filter_map(HookOutput::usage).fold(turns, |sum, own| sum + own));
        evidence.usage = Usage::larger(summed, collect.usage()).filter(|_| self.reports_usage);
    }

    pub(super) fn move_to(&mut self, folder: &str) {
        let optional = [&mut self.prepare, &mut self.open, &mut self.close, &mut self.collect];
        for hook in optional.into_iter().flatten().chain([&mut self.execute]) {
            hook.script = std::path::Path::new(folder).join(&hook.script).to_string_lossy().into_owned();
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Hook> {
        [self.prepare.as_ref(), self.open.as_ref(), Some(&self.execute), self.close.as_ref(), self.collect.as_ref()]
            .into_iter()
            .flatten()
    }
}

impl Hook {
    fn compile(phase: &'static str, source: &Value, usual_timeout: f64) -> Result<Option<Self>> {
        #[derive(Default, Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Written {
            script: String,
            timeout_seconds: Option<f64>,
            delay_seconds: Option<f64>,
        }
        let written = match source {
            Value::Null => return Ok(None),
            Value::String(script) => Written { script: script.clone(), ..Written::default() },
            other => Written::deserialize(other).context(|| "a hook is a script's path, or a map with `script`")?,
        };
        let delay = written.delay_seconds.filter(|delay| *delay != 0.0);
        Ok(Some(Self {
            phase,
            script: written.script.replace('\\', "/"),
            timeout: seconds(written.timeout_seconds.unwrap_or(usual_timeout)).map_err(|p| p.at("timeout_seconds"))?,
            delay: delay.map(seconds).transpose().map_err(|p| p.at("delay_seconds"))?.unwrap_or_default(),
        }))
    }
}

/// The one JSON object, or nothing, that a hook printed.
#[derive(Debug, Clone, Default)]
pub struct HookOutput(pub Map<String, Value>);

impl HookOutput {
    pub fn parse(stdout: &str) -> Result<Self, Failure> {
        if stdout.trim().is_empty() {
            return Ok(Self::default());
        }
        let why = match json::parse(stdout).map(json::long_numbers_as_strings) {
            Ok(Value::Object(keys)) => return Ok(Self(keys)),
            Ok(_) => "is another kind of value".to_owned(),
            Err(why) => why,
        };
        let message =
            format!("stdout is not one JSON object (it {why}); log to stderr: {}", text::clip(stdout.trim(), 200));
        Err(FailureKind::Unreadable.because(message).with_partial(stdout.trim().to_owned()))
    }

    pub fn conversation(&self) -> Option<String> {
        self.0.get("conversation").filter(|id| !id.is_null()).map(json::as_text).filter(|id| !id.is_empty())
    }

    /// Those that can be read.
    pub fn calls(&self) -> Option<Vec<Call>> {
        Some(Call::all_in(self.0.get("calls").filter(|calls| calls.is_array())?).0)
    }

    pub fn has_unreadable_calls(&self) -> bool {
        self.0.get("calls").is_some_and(|calls| !calls.is_null() && !Call::all_in(calls).1)
    }

    pub fn usage(&self) -> Option<Usage> {
        crate::observe::reply::usage::usage_in(self.0.get("usage")?)
    }

    fn texts(&self) -> impl Iterator<Item = String> {
        let replies = ["agent_reply", "output"].into_iter().filter_map(|key| self.0.get(key));
        replies.filter(|reply| !reply.is_null()).map(json::as_text).filter(|text| !text.is_empty())
    }

    fn listing(&self, rules: &ResponseRules) -> Listing {
        Listing::of(&self.0.clone().into(), &["agent_reply", "output", "usage", "conversation"], rules)
    }

    pub fn answer(&self, raw: String, rules: &ResponseRules) -> Result<Answer, Failure> {
        let mut texts = self.texts();
        let Listing { unread, error } = self.listing(rules);
        if let Some(error) = error {
            let message = format!("the execute hook reported an error: {}", text::clip(&error, 500));
            return Err(FailureKind::Agent.because(message).with_partial(texts.next().unwrap_or_default()));
        }
        let text = texts
            .next()
            .ok_or_else(|| FailureKind::Unreadable.because("the execute hook returned no `agent_reply`"))?;
        let also_said = texts.collect();
        Ok(Answer { text, raw, also_said, unread, calls: self.calls(), usage: self.usage(), ..Answer::default() }
            .without_inline_thinking())
    }

    /// All but the answer of an `execute` hook.
    pub fn data(&self, phase: &str) -> Map<String, Value> {
        let is_answer = |key: &str| phase == "execute" && matches!(key, "agent_reply" | "output");
        self.0.iter().filter(|(key, _)| !is_answer(key)).map(|(key, value)| (key.clone(), value.clone())).collect()
    }
}
