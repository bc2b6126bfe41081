//! Nothing that a profile says is ignored: a key is used, or named, and refuses the run if it could change a verdict.

use super::file::{ConversationKind, ProfileFile, Via};
use super::invoke::{no_effect, refuse_set};
use crate::observe::reply::format;
use crate::observe::reply::format::Framing;
use crate::spec::presets;
use crate::yaml::{Node, Source, UnknownKey};
use crate::{Problem, Result};

impl ProfileFile {
    /// The profile, and a warning for each key that is unknown or has no effect.
    pub fn parse(path: &str, text: &str) -> Result<(Self, Vec<Problem>)> {
        let source = Source::new(path, text);
        Self::read(&source, &source.parse()?)
    }

    /// As `parse`, for a profile that is part of a suite.
    pub(crate) fn read(source: &Source, tree: &Node) -> Result<(Self, Vec<Problem>)> {
        let expanded = presets::expand(tree).map_err(|problem| source.locate(tree, problem))?;
        let (mut file, unknown): (Self, _) =
            source.read_noting_unknown(expanded.as_ref().unwrap_or(tree), Self::schema)?;
        file.written_out = expanded.map(|whole| whole.to_yaml());
        let locate = |problem| source.locate(tree, problem);
        let (typos, harmless): (Vec<_>, Vec<_>) = unknown.into_iter().partition(could_change_verdict);
        file.typo = Problem::all(typos.iter().take(20).map(|key| locate(key.problem())).collect()).err();
        let warnings = harmless.iter().take(20).map(UnknownKey::problem).chain(file.idle_keys()).map(locate).collect();
        Ok((file, warnings))
    }

    /// Keys that do nothing where they stand, and that no verdict can depend on.
    fn idle_keys(&self) -> Vec<Problem> {
        let hooks = self.hooks.is_some();
        let capabilities = [self.capabilities.calls, self.capabilities.usage, self.capabilities.multi_turn];
        let keys = [
            ("kind", hooks && self.kind.as_ref().is_some_and(|kind| kind != "hooks"), "beside `hooks`"),
            ("mode", hooks && self.mode.is_some(), "beside `hooks`"),
            ("capabilities", !hooks && capabilities.contains(&Some(true)), "without `hooks`"),
            ("env", !hooks && !self.env.is_empty(), "without `hooks`"),
        ];
        keys.into_iter().filter(|(_, idle, _)| *idle).map(|(key, _, place)| no_effect(key, place)).collect()
    }

    /// Refuses a typo, and a key whose author expects an effect that it would not have.
    pub(super) fn ensure_every_key_counts(&self) -> Result<()> {
        if let Some(typo) = &self.typo {
            return Err(typo.clone());
        }
        let response = &self.response;
        let conversation = &self.conversation;
        let capabilities = [self.capabilities.calls, self.capabilities.usage, self.capabilities.multi_turn];
        if self.hooks.is_some() {
            let keys = [
                ("invoke", self.invoke.is_some()),
                ("poll", self.poll.is_some()),
                ("result", self.result.is_some()),
                ("response", response.is_set()),
                ("conversation", conversation.is_set()),
                ("error_when", self.error_when.is_some()),
                ("observe.calls", self.observe.calls.is_some()),
                ("observe.usage", self.observe.usage.as_ref().is_some_and(|usage| !usage.is_boolean())),
            ];
            refuse_set(&keys, "beside `hooks`")?;
        } else {
            let keys = [("hook_env", !self.hook_env.is_empty()), ("capabilities", capabilities.contains(&Some(false)))];
            refuse_set(&keys, "without `hooks`")?;
        }
        if self.kind() == "script" {
            let is_plain = matches!(
                conversation.kind,
                ConversationKind::None | ConversationKind::Session | ConversationKind::History
            );
            let keys = [
                ("poll", self.poll.is_some()),
                ("result", self.result.is_some()),
                ("response", response.is_set()),
                ("conversation", !is_plain || conversation.open.is_some() || conversation.reads_id()),
                ("error_when", self.error_when.is_some()),
                ("observe.calls", self.observe.calls.is_some()),
                ("observe.usage", self.observe.usage.as_ref().is_some_and(|usage| !usage.is_boolean())),
            ];
            refuse_set(&keys, "where the agent is a function, which returns its own reply, calls and usage")?;
        }
        if let Some(result) = &self.result {
            if result.from == Some(format::Source::Script) {
                let keys = [("result.path", result.path.is_some()), ("response", response.picks_the_answer())];
                refuse_set(&keys, "beside `from: script`, whose function is given the whole response")?;
            } else {
                let keys = [("result.file", result.file.is_some()), ("result.function", result.function.is_some())];
                refuse_set(&keys, "without `from: script`")?;
            }
        }
        if self.kind() != "http" {
            refuse_set(&[("auth", self.auth.is_some()), ("cookies", self.cookies)], "outside an HTTP profile")?;
        }
        if self.kind() != "command" {
            refuse_set(
                &[("conversation.resume_argv", conversation.resume_argv.is_some())],
                "outside a command profile",
            )?;
        }
        if response.kind != Some(Framing::Websocket) {
            refuse_set(&[("response.quiet_seconds", response.quiet_seconds.is_some())], "outside a WebSocket")?;
        }
        if let Some(reset) = self.reset.as_ref().filter(|reset| reset.request.is_some()) {
            refuse_set(&[("reset.cwd", reset.cwd.is_some()), ("reset.env", !reset.env.is_empty())], "on a request")?;
        }
        if let Some(attachments) = self.attachments.as_ref().filter(|attachments| attachments.via == Via::Field) {
            let keys = [
                ("attachments.upload", attachments.upload.is_some()),
                ("attachments.link_path", attachments.link_path.is_some()),
            ];
            refuse_set(&keys, "without `via: endpoint`")?;
        }
        let result = self.result.as_ref();
        refuse_set(
            &[("result.last", result.is_some_and(|result| result.last && result.path.is_none()))],
            "without `path`",
        )
    }
}

fn could_change_verdict(key: &UnknownKey) -> bool {
    // These describe a thing wherever they stand.
    const LABELS: [&str; 4] = ["id", "name", "purpose", "target"];
    let is_about_reading = [
        "result.",
        "response.",
        "observe.",
        "poll.",
        "conversation.",
        "retry.",
        "hooks.",
        "auth.",
        "serve.",
        "approval.",
    ];
    let is_note = key.is_note() || LABELS.contains(&key.name.as_str());
    !is_note
        && (key.is_near_miss()
            || key.belongs_at.is_some()
            || key.name.split('_').any(|word| ["when", "error", "fail"].contains(&word))
            || is_about_reading.iter().any(|block| key.path.starts_with(block)))
}
