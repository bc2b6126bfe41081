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

/// The keys that `profile` takes from the preset that reads its response.
pub(super) fn reading(preset: &str, profile: &Value) -> Vec<(&'static str, Value)> {
    let mut rules = presets::parse(preset);
    if rules["response"].is_null() {
        rules["response"] = json!({"kind": "json"});
    }
    for (key, own) in profile["observe"].as_object().into_iter().flatten() {
        rules["observe"][key] = own.clone();
    }
    if !profile["error_when"].is_null() {
        rules["error_when"] = profile["error_when"].clone();
    }
    let mut keys = presets::READING.to_vec();
    if preset == "openai-responses" && profile["conversation"].is_null() && profile["invoke"]["body"].is_object() {
        keys.push("conversation");
    }
    keys.into_iter().map(|key| (key, rules[key].take())).filter(|(_, value)| !value.is_null()).collect()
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

/// Gives `profile` the rules and the further requests of a preset that [`bind_request`] named.
pub(super) fn adopt(preset: &str, profile: &mut Value) {
    let mut rules = presets::parse(preset);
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
        "a2a" => to(&mut rules["poll"]["invoke"], address.into()),
        "gradio" => {
            let result = format!("{}/{{{{handle}}}}", address.trim_end_matches('/').replace("/call/v2/", "/call/"));
            to(&mut rules["poll"]["invoke"], result.clone());
            to(&mut rules["poll"]["fetch"], result);
            rules["conversation"] = profile["conversation"].clone();
        }
        _ => {
            let root = address.rsplit_once('/').map_or(address, |(root, _)| root);
            let sessions = adk_sessions(&invoke["body"]).unwrap_or_default();
            to(&mut rules["conversation"]["open"], format!("{root}{sessions}"));
        }
    }
    for key in ["mode", "poll", "conversation"].into_iter().chain(presets::READING) {
        if !rules[key].is_null() {
            profile[key] = rules[key].take();
        }
    }
}
