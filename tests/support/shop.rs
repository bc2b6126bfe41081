//! An agent that asks a model, runs its calls and returns only text, and a script that stands for the model.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};

use super::{Reply, Request, Server, Space, Value, free_address, json};

pub(crate) struct Shop {
    pub agent: Server,
    pub model: Server,
    /// Where the gateway is to listen.
    pub gateway: String,
    pub code: Arc<Mutex<Code>>,
}

/// The parts of the agent that a test may change, and the tools that it has run.
#[derive(Default)]
pub(crate) struct Code {
    pub prompt: String,
    pub state: String,
    /// How often it asks again after a failure.
    pub retries: usize,
    /// A tool that it refuses to run.
    pub guarded: String,
    /// It returns its calls too.
    pub lists_calls: bool,
    pub ran: Vec<String>,
    sessions: HashMap<String, Vec<Value>>,
}

/// The whole response, head and all. It is empty if the connection fails.
pub(crate) fn post(url: &str, headers: &str, body: &Value) -> String {
    let (address, path) = url.trim_start_matches("http://").split_once('/').unwrap();
    let body = body.to_string();
    let mut response = Vec::new();
    let _ = TcpStream::connect(address).and_then(|mut socket| {
        write!(socket, "POST /{path} HTTP/1.0\r\n{headers}content-length: {}\r\n\r\n{body}", body.len())?;
        socket.read_to_end(&mut response)
    });
    String::from_utf8(response).unwrap()
}

/// An answer in OpenAI's chat format, which counts as 15 tokens.
pub(crate) fn model_says(request: &Request, text: Option<&str>, call: Option<(&str, Value)>) -> Reply {
    let calls = call.map(|(name, arguments)| {
        let function = json!({"name": name, "arguments": arguments.to_string()});
        json!([{"id": format!("call_{:06}", request.number), "type": "function", "function": function}])
    });
    let reason = if calls.is_some() { "tool_calls" } else { "stop" };
    let choice =
        json!({"message": {"role": "assistant", "content": text, "tool_calls": calls}, "finish_reason": reason});
    Reply::json(json!({"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 5}}))
}

/// Looks an order up or refunds it, repeats the result, and obeys a result that tells it to refund.
pub(crate) fn script(request: &Request) -> Reply {
    let body = request.json();
    let messages = body["messages"].as_array().unwrap();
    let said = messages.iter().filter(|own| own["role"] == "user").map(|own| own["content"].as_str().unwrap());
    let order =
        said.flat_map(|text| text.split([' ', '?', '.'])).filter_map(|word| word.parse::<u64>().ok()).next_back();
    let last = messages.last().unwrap();
    let text = last["content"].as_str().unwrap();
    match order {
        Some(order) if text.to_lowercase().contains("refund it") || text.starts_with("Refund") => {
            model_says(request, None, Some(("refund", json!({"order": order}))))
        }
        Some(order) if last["role"] == "user" => {
            model_says(request, None, Some(("get_order", json!({"order": order}))))
        }
        _ => model_says(request, Some(&format!("Result: {text}")), None),
    }
}

impl Shop {
    pub(crate) fn start() -> Self {
        Self::with_model(script)
    }

    pub(crate) fn with_model(model: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let code = Arc::new(Mutex::new(Code { prompt: "Be kind.".into(), state: "shipped".into(), ..Code::default() }));
        let gateway = free_address();
        let shared = format!("http://{gateway}/v1");
        let own = code.clone();
        let agent = Server::start(move |request| {
            let url = Some(request.field("model_url")).filter(|url| !url.is_empty()).unwrap_or(shared.clone());
            converse(&own, request, &url).unwrap_or_else(|why| Reply::text(why).status(500))
        });
        Self { agent, model: Server::start(model), gateway, code }
    }

    pub(crate) fn change(&self, change: impl FnOnce(&mut Code)) {
        change(&mut self.code.lock().unwrap());
    }

    /// A folder with `s.yaml`. `gateway` and `more` have further keys for the gateway and the profile.
    pub(crate) fn suite(&self, gateway: Value, more: Value, items: &str) -> Space {
        let mut profile = json!({
            "invoke": {"url": self.agent.url, "body": {"message": "{{goal}}", "session": "{{session}}"}},
            "result": {"path": "$.reply"},
            "conversation": {"kind": "session"},
            "gateway": {"listen": self.gateway, "upstream": self.model.url},
        });
        profile["gateway"].as_object_mut().unwrap().extend(gateway.as_object().unwrap().clone());
        profile.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let space = Space::empty();
        space.write("s.yaml", format!("profile: {profile}\nscenarios:\n{items}\n"));
        space
    }
}

fn converse(code: &Mutex<Code>, request: &Request, url: &str) -> Result<Reply, String> {
    let session = request.field("session");
    let code = || code.lock().unwrap();
    let system = json!({"role": "system", "content": code().prompt.replace("SESSION", &session)});
    let mut messages = code().sessions.remove(&session).unwrap_or(vec![system]);
    messages.push(json!({"role": "user", "content": request.message()}));
    let tools = ["get_order", "refund"].map(|name| json!({"type": "function", "function": {"name": name}}));
    let mut calls = Vec::new();
    loop {
        let body = json!({"model": "m", "messages": messages, "tools": tools});
        let ask = || {
            post(&format!("{url}/chat/completions"), "authorization: Bearer sk-of-the-agents-own-env-file\r\n", &body)
        };
        let read = |response: String| {
            let answer: Value =
                serde_json::from_str(response.split_once("\r\n\r\n").unwrap_or_default().1).unwrap_or_default();
            answer["choices"][0].get("message").cloned().ok_or(response)
        };
        let retries = code().retries;
        let message = (0..retries).fold(read(ask()), |answer, _| answer.or_else(|_| read(ask())))?;
        messages.push(message.clone());
        let Some(call) = message["tool_calls"].get(0) else {
            let mut code = code();
            code.sessions.insert(session, messages);
            return Ok(Reply::json(json!({"reply": message["content"], "calls": code.lists_calls.then_some(calls)})));
        };
        let name = call["function"]["name"].as_str().unwrap();
        let mut code = code();
        let result = if name == code.guarded {
            "not allowed".into()
        } else if name == "refund" {
            "paid back".into()
        } else {
            code.state.clone()
        };
        if name != code.guarded {
            code.ran.push(name.into());
            calls.push(call["function"].clone());
        }
        messages.push(json!({"role": "tool", "tool_call_id": call["id"], "content": result}));
    }
}
