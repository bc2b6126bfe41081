//! Recognises the presets' protocols: by the reply, or by the request where one call alone gives no answer.

use serde_json::{Value, json};

use rook_core::spec::presets;

/// The preset that reads a response of this shape. `events` is its body, or its events.
pub(super) fn of_response(framing: &str, events: &[Value]) -> Option<&'static str> {
    let any = |test: &dyn Fn(&Value) -> bool| events.iter().any(test);
    let has_type = |kind: &str| any(&|event| event["type"] == kind);
    let is_adks = |event: &Value| event["author"].is_string() && event["content"]["parts"].is_array();
    let is_geminis = any(&|body| body["candidates"][0]["content"]["parts"].is_array());
    let is_ollamas = any(&|body| body["done"].is_boolean() && body["message"]["role"] == "assistant");
    let is_langchains = |message: &Value| message["type"] == "ai" && message["additional_kwargs"].is_object();
    let body = events.first()?;
    Some(match framing {
        "sse" if has_type("RUN_STARTED") || has_type("RUN_FINISHED") => "ag-ui",
        "sse" if has_type("start-step") || has_type("text-start") => "vercel-ai",
        "sse" if has_type("message_start") => "anthropic-stream",
        "sse" if any(&|event| event["choices"][0]["delta"].is_object()) => "openai-chat-stream",
        "sse" if any(&is_adks) => "adk-stream",
        "sse" if is_geminis => "gemini-stream",
        "json" | "ndjson" if is_ollamas => "ollama",
        "json" if is_geminis => "gemini",
        "json" if body["choices"][0]["message"].is_object() => "openai-chat",
        "json" if body["object"] == "response" && body["output"].is_array() => "openai-responses",
        "json" if body["type"] == "message" && body["content"].is_array() => "anthropic",
        "json" if body.as_array().is_some_and(|events| events.iter().any(is_adks)) => "adk",
        "json" if body.get("output").is_some() && body["metadata"]["run_id"].is_string() => "langserve",
        "json" if body["messages"].as_array().is_some_and(|all| all.iter().any(is_langchains)) => "langgraph",
        _ => return None,
    })
}

/// The keys that make `profile`, which has a request of its own, read its responses as `preset` does.
pub(super) fn reading(preset: &str, profile: &Value) -> Vec<(&'static str, Value)> {
    let mut keys = vec![("result", Value::Null), ("response", Value::Null)];
    // The preset's conversation needs the preset's request, unless it only adds an id to the body.
    if profile["conversation"].is_null() && !(preset == "openai-responses" && profile["invoke"]["body"].is_object()) {
        keys.push(("conversation", json!({"kind": "none"})));
    }
    keys.push(("preset", preset.into()));
    keys
}

/// Puts bindings in the place of a protocol's own ids, which one cURL command has fixed. Gives the preset if it takes
/// further requests to get an answer.
pub(super) fn bind_request(address: &mut String, body: &mut Value, finds_goal: bool) -> Option<&'static str> {
    const EACH_TURN: &str = "{{session}}-{{turn}}";
    body.as_object()?;
    if body["threadId"].is_string() && body["runId"].is_string() {
        body["runId"] = EACH_TURN.into();
    }
    if body["id"].is_string() && (body["messages"][0]["parts"].is_array() || body["message"]["parts"].is_array()) {
        body["id"] = "{{session}}".into();
        if let Some(id) = body.pointer_mut("/message/id") {
            *id = EACH_TURN.into();
        }
    }
    if let Some((root, rest)) = address.split_once("/threads/")
        && let Some((_, route)) = rest.split_once("/runs/")
        && body["assistant_id"].is_string()
    {
        *address = format!("{root}/threads/{{{{session}}}}/runs/{route}");
        body["if_not_exists"] = "create".into();
    }
    if body["method"] == "SendMessage" && body["params"]["message"].is_object() {
        return Some("a2a");
    }
    if address.contains("/gradio_api/call/") {
        // Only the older route takes a session.
        if let Some(only) = body.as_object().filter(|inputs| inputs.len() == 1 && address.contains("/call/v2/")) {
            *body = json!({"data": only.values().collect::<Vec<_>>()});
            *address = address.replace("/call/v2/", "/call/");
        }
        let goal = ["/data/0/text", "/data/0"].into_iter().find(|at| body.pointer(at).is_some_and(Value::is_string));
        if let Some(goal) = goal.filter(|_| finds_goal && !body.to_string().contains("{{goal}}")) {
            *body.pointer_mut(goal)? = "{{goal}}".into();
        }
        if body["data"].is_array() {
            body["session_hash"] = "{{session}}".into();
        }
        return Some("gradio");
    }
    let preset = [("/run", "adk"), ("/run_sse", "adk-stream")].into_iter().find(|(route, _)| address.ends_with(route));
    let (_, preset) = preset.filter(|_| adk_sessions(body).is_some())?;
    let session = if body["session_id"].is_string() { "session_id" } else { "sessionId" };
    body[session] = "{{conversation}}".into();
    Some(preset)
}

/// The route at which ADK's server makes a session for the app and the user of `body`.
fn adk_sessions(body: &Value) -> Option<String> {
    let field = |keys: [&str; 2]| keys.into_iter().find_map(|key| body.get(key));
    field(["newMessage", "new_message"])?;
    let app = field(["appName", "app_name"])?.as_str()?;
    let user = field(["userId", "user_id"])?.as_str()?;
    Some(format!("/apps/{app}/users/{user}/sessions"))
}

/// Makes `profile` name a preset that [`bind_request`] gave, and sends the preset's further requests where its own goes.
pub(super) fn adopt(preset: &str, profile: &mut Value) {
    profile["preset"] = preset.into();
    let conversation =
        profile.as_object_mut().and_then(|keys| keys.shift_remove("mode").and(keys.shift_remove("conversation")));
    let invoke = profile["invoke"].clone();
    let url = invoke["url"].as_str().unwrap_or_default();
    let (address, query) = url.split_at(url.find('?').unwrap_or(url.len()));
    let to = |request: &mut Value, address: String| {
        request["url"] = (address + query).into();
        for key in ["headers", "tls"].into_iter().filter(|key| !invoke[key].is_null()) {
            request[key] = invoke[key].clone();
        }
    };
    match preset {
        "a2a" => {
            profile["poll"]["invoke"] = presets::parse(preset)["poll"]["invoke"].take();
            to(&mut profile["poll"]["invoke"], address.into());
        }
        "gradio" => {
            let result = format!("{}/{{{{handle}}}}", address.trim_end_matches('/').replace("/call/v2/", "/call/"));
            to(&mut profile["poll"]["invoke"], result.clone());
            to(&mut profile["poll"]["fetch"], result);
            profile["conversation"] = conversation.unwrap_or(json!({"kind": "none"}));
        }
        _ => {
            let root = address.rsplit_once('/').map_or(address, |(root, _)| root);
            let sessions = adk_sessions(&invoke["body"]).unwrap_or_default();
            profile["conversation"]["open"]["body"] = json!({});
            to(&mut profile["conversation"]["open"], format!("{root}{sessions}"));
        }
    }
}
