//! Why a call could have been made without rook seeing it.

use super::call_shape::CallShape;
use super::calls::Call;
use super::gathered::Evidence;
use super::unread::Unread;
use crate::{json, text};
use serde_json::Value;
use std::collections::HashMap;

impl Evidence {
    /// Why a call to `tool` could have been made unseen, in one turn or in any.
    pub(crate) fn why_call_could_be_missed(&self, tool: &str, turn: Option<usize>) -> Option<String> {
        if self.calls_gap.is_some() {
            return self.calls_gap.clone();
        }
        if self.calls_partial {
            return self.source_gap().cloned().or(Some("only some of the tool calls were observed".into()));
        }
        if let Some(why) = self.why_named_elsewhere(tool, turn) {
            return Some(why);
        }
        let may_be_it = |name: &&String| {
            let call = Call { name: (*name).clone(), ..Call::default() };
            call.is(tool) || call.is_nearly(tool)
        };
        if let Some(name) = self.untraced_tools.iter().find(may_be_it) {
            return Some(format!("the model asked for `{name}`, and no span shows whether it ran"));
        }
        if let Some(tools) = self.gateway.as_ref().and_then(|gateway| gateway.sees_only.as_ref()) {
            let is_seen = tools.iter().any(|name| named(name).is(tool)) || self.is_proxied(tool);
            return (!is_seen).then(|| {
                format!(
                    "the model was not offered `{tool}`, so only the agent's own code could call it, unseen; if the agent \
                     runs it only when its model asks, write `gateway: {{tools: [{tool}]}}` in the profile"
                )
            });
        }
        // A pattern that starts with a wildcard, or with no server, could name a tool of any.
        let names =
            |server: &&String| tool.starts_with(&format!("{server}.")) || tool.starts_with(&format!("mcp__{server}__"));
        let is_placed = self.mcp_servers.iter().any(|server| names(&server))
            || (!tool.contains(['*', '?']) && self.calls.iter().flatten().any(|call| call.is(tool)));
        let Some(server) = self.unseen_servers.iter().find(|server| names(server) || !is_placed) else {
            return self.why_not_proxied(tool);
        };
        let remedy = if names(&server) { "" } else { "; if the tool is another server's, name it as SERVER.TOOL" };
        Some(format!(
            "the agent never connected to `{server}` through the proxy, so calls to it were not observed{remedy}"
        ))
    }

    /// Whether a server behind the MCP proxy lists `tool`.
    pub(crate) fn is_proxied(&self, tool: &str) -> bool {
        self.proxied_tools.iter().any(|(server, tools)| {
            tools.iter().any(|name| Call { server: Some(server.clone()), ..named(name) }.is(tool))
        })
    }

    fn why_not_proxied(&self, tool: &str) -> Option<String> {
        let is_seen = self.proxied_tools.is_empty()
            || self.is_proxied(tool)
            || self.calls.iter().flatten().any(|call| call.is(tool));
        (!is_seen)
            .then(|| format!("only calls through the MCP proxy were observed, and no server behind it lists `{tool}`"))
    }
}

impl Evidence {
    /// Searches all that is not read as a call for `tool`: what is unread, tools' results, and markup in the text.
    pub(crate) fn why_named_elsewhere(&self, tool: &str, turn: Option<usize>) -> Option<String> {
        let read = || self.calls.iter().flatten().chain(&self.denied_calls);
        let may_be_it = |call: &Call| call.is(tool) || call.is_nearly(tool);
        // Frameworks often give a call twice, once in their own form and once in the provider's.
        let is_new = |call: &Call| may_be_it(call) && !read().any(|own| own.is_repeated_by(call));
        let shown = |name: &str| text::clip(name, 80);
        let last = self.replies().count();
        for unread in
            self.unread.iter().filter(|unread| turn.is_none_or(|turn| unread.turn.clamp(1, last.max(1)) == turn))
        {
            if let Some(call) =
                unread.calls.iter().find(|call| is_new(call) || (!unread.path.starts_with('$') && may_be_it(call)))
            {
                let is = if unread.path.starts_with('$') { "is" } else { "may be" };
                return Some(unread.doubt(&format!("there {is} a call to `{}`", shown(&call.name)), "observe.calls"));
            }
            let mut counts = HashMap::<_, usize>::new();
            for name in names_in(unread, tool).filter(|name| may_be_it(&named(name))) {
                let count = counts.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
                if *count > read().filter(|own| own.is_repeated_by(&named(&name))).count() {
                    return Some(unread.doubt(&format!("`{}` is named", shown(&name)), "observe.calls"));
                }
            }
        }
        for call in read() {
            if let Some(inner) = call.output.iter().flat_map(calls_inside).find(is_new) {
                return Some(format!("the result of `{}` holds a call to `{}`", shown(&call.name), shown(&inner.name)));
            }
        }
        let written = self.all_said().flat_map(calls_in_markup).find(is_new)?;
        Some(format!(
            "the agent's text holds markup for a call to `{}`, which its server did not read",
            shown(&written.name)
        ))
    }
}

fn named(name: &str) -> Call {
    Call { name: name.to_owned(), ..Call::default() }
}

/// The whole values and keys that could be a tool's name. A word of prose is neither.
fn names_in<'a>(unread: &'a Unread, tool: &str) -> impl Iterator<Item = String> + use<'a> {
    // Every word matches a lone `*`, so for that only a list which says that it is of tools counts.
    let is_any = !tool.contains(char::is_alphanumeric);
    let last_key = text::name_words(json::key_of(unread.path.trim_end_matches("[*]")));
    let lists_tools = last_key.iter().any(|word| ["tool", "tools", "calls"].contains(&word.as_str()))
        && last_key.last().is_some_and(|last| last != "id" && last != "choice");
    let joined = (!unread.lengths.is_empty()).then_some(unread.text.as_str());
    let values = unread.pieces().chain(joined.filter(|_| !is_any)).filter(move |_| !is_any || lists_tools);
    let keys = unread.keys.iter().map(String::as_str).filter(move |_| !is_any);
    let is_a_name = |text: &&str| text.len() < 200 && !text.trim().contains(char::is_whitespace);
    let in_markup = calls_in_markup(&unread.text).into_iter().map(|call| call.name);
    values.chain(keys).filter(is_a_name).map(|name| name.trim().to_owned()).chain(in_markup)
}

/// The calls that a sub-agent made, in the result of the tool that stands for it.
fn calls_inside(result: &Value) -> Vec<Call> {
    let of_vercel =
        result["type"].as_str().and_then(|kind| kind.strip_prefix("tool-")).filter(|_| result["state"].is_string());
    let own = CallShape::of(result).filter(|shape| shape.is_a_use(result)).and_then(|_| Call::of(result));
    own.or(of_vercel.map(named)).into_iter().chain(json::children(result).flat_map(calls_inside)).collect()
}

/// A model may write a call into its text: as JSON, or after a tag such as `<tool_call>`, where any word may be its name.
pub(crate) fn calls_in_markup(text: &str) -> Vec<Call> {
    let opens_a_call = |at: &usize| {
        let tag = text[at + 1..].split(['>', ']', '=', ' ', '\n']).next().unwrap_or_default();
        let is_a_link = text[at + 1 + tag.len()..].starts_with("](");
        let is_one = |word: String| ["tool", "function", "invoke"].iter().any(|start| word.starts_with(start));
        tag.len() < 40
            && !is_a_link
            && (text[*at..].starts_with('<') || tag.contains('_'))
            && text::words(tag).any(is_one)
    };
    let tagged =
        memchr::memchr2_iter(b'<', b'[', text.as_bytes()).take(10_000).find(opens_a_call).map(|at| &text[at..]);
    let action =
        text.lines().filter_map(|line| line.strip_prefix("Action:")).filter(|_| text.contains("Action Input:"));
    let words = tagged
        .into_iter()
        .chain(action)
        .flat_map(|rest| rest.split(|c: char| !c.is_alphanumeric() && !"_-.".contains(c)));
    let unfenced = text.trim().trim_start_matches("```json").trim_matches('`').trim();
    let as_json = unfenced.starts_with(['{', '[']).then(|| json::parse(unfenced).ok()).flatten();
    let whole = as_json
        .iter()
        .flat_map(json::items)
        .filter(|item| CallShape::of(item).is_some_and(|shape| shape.is_a_use(item)));
    words.filter(|word| !word.is_empty()).map(named).chain(whole.filter_map(Call::of)).collect()
}
