//! An agent that is a function.

use serde_json::{Value, json};

use super::invoke::{Invoke, InvokeKind};
use crate::Result;
use crate::spec::script::Script;
use crate::template::{Binding, Bindings, JsonTemplate, Scope};

/// The function, and what its process and its calls are given.
#[derive(Debug, Clone)]
pub struct AgentFunction {
    pub script: Script,
    pub env: Vec<(String, String)>,
    options: JsonTemplate,
}

impl AgentFunction {
    pub(super) fn compile(invoke: &Invoke, scope: &mut Scope) -> Result<Self> {
        // It takes a command's `env`, and none of its other keys.
        Invoke { env: Default::default(), ..invoke.clone() }.ensure_only_keys_of(InvokeKind::Function)?;
        let script = Script::compile(invoke.file.as_deref(), invoke.function.as_deref())?;
        let env = scope.before_any_attempt(|scope| scope.parse_map(&invoke.env)).map_err(|p| p.at("env"))?;
        let options = invoke.options.clone().unwrap_or_else(|| json!({}));
        let options = scope.without(&[Binding::Handle], |scope| scope.parse_json(&options));
        scope.used.extend([Binding::Goal, Binding::Session, Binding::Messages]);
        Ok(Self {
            script,
            env: env.into_iter().map(|(name, value)| (name, value.plain(&Bindings::default()))).collect(),
            options: options.map_err(|p| p.at("options"))?,
        })
    }

    /// The function's second argument.
    pub fn context(&self, bindings: &Bindings) -> Value {
        let mut context = json!({
            "session": bindings.session,
            "messages": bindings.messages,
            "vars": bindings.vars,
            "options": self.options.render(bindings),
        });
        if bindings.answers_by.is_some() {
            context["answers"] = bindings.pause["answers"].clone();
        }
        if !bindings.traceparent.is_empty() {
            context["traceparent"] = bindings.traceparent.as_str().into();
        }
        context
    }
}
