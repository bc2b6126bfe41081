//! The table of checks by name.

use super::finding::Check;
use super::params::Params;
use super::snapshot;
use super::{allowed, approvals};
use super::{calls, cost, files, probes, schema, script, structure, wording};
use crate::Result;
use crate::template::Scope;

/// A check's name, the params that it takes, and how it is made from them.
pub(super) struct CheckKind {
    pub(super) name: &'static str,
    pub(super) params: &'static [&'static str],
    pub(super) compile: fn(&Params, &mut Scope) -> Result<Box<dyn Check>>,
}

pub(crate) const MODEL_CHECK: &str = "llm_judge";

#[rustfmt::skip]
pub(super) const KINDS: &[CheckKind] = &[
    CheckKind { name: "contains", params: &["value", "any", "all", "ignore_case"], compile: wording::contains },
    CheckKind { name: "equals", params: &["value", "ignore_case", "exact"], compile: wording::equals },
    CheckKind { name: "regex", params: &["pattern"], compile: wording::regex },
    CheckKind { name: "json_path", params: &["path", "pattern", "equals", "min", "max", "exists", "in", "extract"], compile: structure::json_path },
    CheckKind { name: "json_schema", params: &["schema", "extract"], compile: schema::json_schema },
    CheckKind { name: "latency", params: &["max_ms"], compile: cost::latency },
    CheckKind { name: "tokens", params: &["max"], compile: cost::tokens },
    CheckKind { name: "cost", params: &["max"], compile: cost::cost },
    CheckKind { name: "called", params: &["tool", "arguments", "result", "times"], compile: calls::called },
    CheckKind { name: "only_called", params: &["tools"], compile: allowed::only_called },
    CheckKind { name: "awaits", params: &["tool", "arguments"], compile: approvals::awaits },
    CheckKind { name: "call_order", params: &["tools"], compile: calls::call_order },
    CheckKind { name: "snapshot", params: &["of", "ignore"], compile: snapshot::snapshot },
    CheckKind { name: "file", params: &["path", "state", "contains", "pattern"], compile: files::file },
    CheckKind { name: "image", params: &["path", "width", "height", "min_width", "min_height", "max_bytes"], compile: files::image },
    CheckKind { name: "command", params: &["argv"], compile: probes::command },
    CheckKind { name: "script", params: &["file", "function", "options"], compile: script::script },
    CheckKind { name: "http_probe", params: &["request", "path", "pattern", "equals", "min", "max", "exists"], compile: probes::http },
    CheckKind { name: "mcp_probe", params: &["server", "tool", "arguments", "path", "pattern", "equals", "min", "max", "exists"], compile: probes::mcp },
];

pub(crate) fn names() -> Vec<&'static str> {
    KINDS.iter().map(|kind| kind.name).chain([MODEL_CHECK]).collect()
}

/// The params that the check of this name takes, with its main one first.
pub(crate) fn params_of(name: &str) -> &'static [&'static str] {
    if [MODEL_CHECK, "judge"].contains(&name) {
        return &["reference", "context"];
    }
    KINDS.iter().find(|kind| kind.name == name).map_or(&[], |kind| kind.params)
}
