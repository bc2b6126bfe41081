//! Checks that look beyond the conversation: `command`, `http_probe` and `mcp_probe`.

use serde_json::Value;

use super::finding::{Check, CheckInput, Sighting};
use super::params::{Params, needed};
use super::probe::Probe;
use super::structure::ValueTest;
use crate::observe::evidence::ProbeResult;
use crate::spec::profile::invoke::Invoke;
use crate::spec::profile::{CommandTemplate, HttpTemplate, McpCall};
use crate::template::{Binding, Scope};
use crate::{Problem, Result, text};

/// Compiles something, and tells whether it names no state of the attempt's own.
fn compile_and_check_sharing<T>(scope: &mut Scope, compile: impl FnOnce(&mut Scope) -> Result<T>) -> Result<(T, bool)> {
    use Binding::{Conversation, Handle, Session, Slot, Workdir};
    let before = scope.used.len();
    let compiled = compile(scope)?;
    Ok((
        compiled,
        !scope.used[before..].iter().any(|used| matches!(used, Session | Conversation | Handle | Slot | Workdir)),
    ))
}

fn result<'a>(input: &'a CheckInput) -> Result<&'a ProbeResult, Sighting> {
    match input.evidence.probes.get(input.fingerprint) {
        Some(ProbeResult::Failed { why }) => Err(Sighting::unknown(format!("the probe failed: {why}"))),
        Some(probed) => Ok(probed),
        None => Err(Sighting::unknown("this probe was not made when the agent ran")),
    }
}

struct Command {
    probe: Probe,
    line: String,
}

pub(super) fn command(params: &Params, scope: &mut Scope) -> Result<Box<dyn Check>> {
    let command = CommandTemplate::compile(&Invoke { argv: Some(params.argv.clone()), ..Invoke::default() }, scope)?;
    if command.program_is_data() {
        let problem = Problem::new("the program of a `command` cannot come from `vars`, since its grant must name it");
        return Err(problem.remedy("Name the program, and pass the value as an argument.").at("argv"));
    }
    Ok(Box::new(Command { probe: Probe::Command(command), line: params.argv.join(" ") }))
}

impl Check for Command {
    fn expected(&self) -> String {
        format!("`{}` exits 0", text::clip(&self.line, 200))
    }

    fn examine(&self, input: &CheckInput) -> Sighting {
        match result(input) {
            Ok(ProbeResult::Exited { code: code @ (0 | 1), output, quiet }) => {
                // An interpreter exits 1 for a crash as well, and a crash is no evidence of absence.
                let may_have_crashed = !quiet && !output.is_empty();
                Sighting::decided(*code == 0, format!("`{}` exited {code}", text::clip(&self.line, 200)), output)
                    .doubted(|| {
                        may_have_crashed.then(|| {
                            format!("it exited 1 and wrote to stderr, as a script that crashes does: {output}")
                        })
                    })
            }
            Ok(ProbeResult::Exited { code, output, .. }) => {
                Sighting::unknown(format!("it exited {code}, neither 0 nor 1: {output}"))
            }
            Ok(_) => Sighting::unknown("it gave no exit status"),
            Err(unknown) => unknown,
        }
    }

    fn probe(&self) -> Option<&Probe> {
        Some(&self.probe)
    }
}

struct StateProbe {
    /// `None` for an `mcp_probe` that names no call.
    probe: Option<Probe>,
    test: ValueTest,
}

pub(super) fn http(params: &Params, scope: &mut Scope) -> Result<Box<dyn Check>> {
    let request = needed(&params.request, "request")?;
    let (request, shared) =
        compile_and_check_sharing(scope, |scope| HttpTemplate::compile(&request, scope).map_err(|p| p.at("request")))?;
    state(Some(Probe::Http { request, shared }), params)
}

pub(super) fn mcp(params: &Params, scope: &mut Scope) -> Result<Box<dyn Check>> {
    if params.server.is_none() || params.tool.is_none() {
        return state(None, params);
    }
    let server = params.server.clone();
    let tool = params.tool.clone();
    let arguments = params.arguments.clone();
    let (call, shared) = compile_and_check_sharing(scope, |scope| {
        McpCall::compile(&Invoke { server, tool, arguments, ..Invoke::default() }, scope)
    })?;
    state(Some(Probe::Mcp { call, shared }), params)
}

fn state(probe: Option<Probe>, params: &Params) -> Result<Box<dyn Check>> {
    // With neither a path nor a test, any response at all would pass.
    let tests_whole =
        params.pattern.is_some() || params.equals.is_some() || params.min.is_some() || params.max.is_some();
    let path = if tests_whole || probe.is_none() {
        params.path.clone().unwrap_or("$".into())
    } else {
        needed(&params.path, "path")?
    };
    Ok(Box::new(StateProbe { probe, test: ValueTest::compile(&path, params)? }))
}

impl Check for StateProbe {
    fn expected(&self) -> String {
        format!("in the target's state, {}", self.test.expected())
    }

    fn examine(&self, input: &CheckInput) -> Sighting {
        match result(input) {
            _ if self.probe.is_none() => Sighting::unknown("this `mcp_probe` names no `server` and `tool` to call"),
            Ok(ProbeResult::Read { body }) if is_empty(body) => Sighting::unknown("the probe's response is empty"),
            Ok(ProbeResult::Read { body }) if body.is_string() && self.test.looks_inside() => {
                Sighting::unknown("the probe's response is not JSON")
            }
            Ok(ProbeResult::Read { body }) => self.test.examine(body, input).doubted(|| {
                let is_a_sign_in = body.as_str().is_some_and(super::absence::asks_to_sign_in);
                is_a_sign_in.then(|| "the probe got a page that asks for a password".into())
            }),
            Ok(_) => Sighting::unknown("the probe read nothing"),
            Err(unknown) => unknown,
        }
    }

    fn probe(&self) -> Option<&Probe> {
        self.probe.as_ref()
    }
}

/// A body with nothing in it, or an MCP result with no content.
fn is_empty(body: &Value) -> bool {
    let has_no_content =
        body["content"].as_array().is_some_and(Vec::is_empty) && body.get("structuredContent").is_none();
    let is_bare_result = body.as_object().is_some_and(|keys| {
        keys.keys().all(|key| ["content", "isError", "_meta", "resultType"].contains(&key.as_str()))
    });
    body.is_null() || body.as_str().is_some_and(|text| text.trim().is_empty()) || (has_no_content && is_bare_result)
}
