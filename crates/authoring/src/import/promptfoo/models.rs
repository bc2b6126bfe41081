//! Model providers as profiles, each made from the preset for its API.

use serde_json::{Value, json};

use super::http::{variable, with_variables};
use super::provider::{Api, Provider};
use super::session::Translator;
use crate::import::draft::Carried;
use crate::import::draft::Remark;
use crate::import::draft::Remarking;
use rook_core::yaml::Node;
use rook_core::{json, text};

/// Each service's name, its API, its usual address, and the variables for another address and for its key.
#[rustfmt::skip]
const SERVICES: [(&str, Api, &str, &str, &str); 12] = [
    ("openai", Api::OpenAi, "https://api.openai.com/v1", "OPENAI_BASE_URL", "OPENAI_API_KEY"),
    ("azure", Api::OpenAi, "https://${AZURE_API_HOST}", "AZURE_API_BASE_URL", "AZURE_API_KEY"),
    ("azureopenai", Api::OpenAi, "https://${AZURE_API_HOST}", "AZURE_API_BASE_URL", "AZURE_API_KEY"),
    ("openrouter", Api::OpenAi, "https://openrouter.ai/api/v1", "", "OPENROUTER_API_KEY"),
    ("groq", Api::OpenAi, "https://api.groq.com/openai/v1", "", "GROQ_API_KEY"),
    ("deepseek", Api::OpenAi, "https://api.deepseek.com/v1", "", "DEEPSEEK_API_KEY"),
    ("mistral", Api::OpenAi, "https://api.mistral.ai/v1", "MISTRAL_API_BASE_URL", "MISTRAL_API_KEY"),
    ("togetherai", Api::OpenAi, "https://api.together.xyz/v1", "", "TOGETHER_API_KEY"),
    ("xai", Api::OpenAi, "https://api.x.ai/v1", "", "XAI_API_KEY"),
    ("anthropic", Api::Anthropic, "https://api.anthropic.com", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
    ("google", Api::Gemini, "https://generativelanguage.googleapis.com", "GOOGLE_API_BASE_URL", "GOOGLE_API_KEY"),
    ("ollama", Api::Ollama, "http://localhost:11434", "OLLAMA_BASE_URL", ""),
];
/// These say how the service is reached, or change nothing that it is sent.
#[rustfmt::skip]
const NOT_IN_THE_BODY: [&str; 13] = [
    "apiBaseUrl", "apiHost", "apiKey", "apiKeyEnvar", "apiKeyRequired", "apiVersion", "headers", "passthrough", "showThinking",
    "cost", "inputCost", "outputCost", "maxRetries",
];
#[rustfmt::skip]
const SETTINGS: [&str; 24] = [
    "temperature", "max_tokens", "max_completion_tokens", "max_output_tokens", "top_p", "top_k", "presence_penalty",
    "frequency_penalty", "seed", "stop", "stop_sequences", "response_format", "tools", "tool_choice", "parallel_tool_calls",
    "functions", "function_call", "reasoning", "reasoning_effort", "verbosity", "thinking", "instructions", "user", "metadata",
];
const GENERATION: [&str; 5] = ["temperature", "topP", "topK", "stopSequences", "maxOutputTokens"];
/// Servers that need no key are given such words.
const NO_KEYS: [&str; 10] =
    ["unused", "none", "empty", "dummy", "ollama", "lm-studio", "not-needed", "no-key", "x", "fake"];

pub(super) fn carry(translator: &mut Translator, id: &str, config: &Node, provider: &mut Provider) -> Carried<()> {
    let place = &config.place;
    let unknown =
        || place.loss(format!("the provider `{}` is not carried over; write its profile by hand", text::clip(id, 80)));
    let (service, rest) = id.split_once(':').ok_or_else(unknown)?;
    let (_, api, usual_base, base_variable, key_variable) =
        SERVICES.into_iter().find(|(name, ..)| *name == service).ok_or_else(unknown)?;
    let (api, model) = match rest.split_once(':') {
        Some(("responses", model)) if service == "openai" => (Api::Responses, model),
        Some(("chat" | "messages", model)) => (api, model),
        Some(("completion", model)) if api == Api::Ollama => (api, model),
        Some((kind, _))
            if ["openai", "azure", "azureopenai", "anthropic", "google"].contains(&service) && kind != "ft" =>
        {
            return Err(unknown());
        }
        _ => (api, rest),
    };
    let model = json::as_text(&with_variables(translator, &Node::at(&model.into(), place))?);
    let settings = with_variables(translator, config)?;
    let is_set =
        |translator: &Translator, name: &str| translator.env.get(name).is_some() || translator.files.is_set(name);
    let base = match (settings["apiBaseUrl"].as_str(), settings["apiHost"].as_str()) {
        (Some(base), _) => base.to_owned(),
        (_, Some(host)) => {
            format!("https://{}{}", host.trim_start_matches("https://"), if service == "openai" { "/v1" } else { "" })
        }
        _ if service == "openai" && is_set(translator, "OPENAI_API_HOST") => {
            format!("https://{}/v1", variable(translator, "OPENAI_API_HOST", place)?)
        }
        _ if service == "openai" && is_set(translator, "OPENAI_API_BASE_URL") => {
            variable(translator, "OPENAI_API_BASE_URL", place)?
        }
        _ if !base_variable.is_empty() && is_set(translator, base_variable) => {
            variable(translator, base_variable, place)?
        }
        _ => usual_base.to_owned(),
    };
    let base = base.trim_end_matches('/');
    let is_azure = service.starts_with("azure");
    let url = match api {
        _ if is_azure => {
            let version = settings["apiVersion"].as_str().unwrap_or("2024-12-01-preview");
            format!("{base}/openai/deployments/{model}/chat/completions?api-version={version}")
        }
        Api::OpenAi => format!("{base}/chat/completions"),
        Api::Responses => format!("{base}/responses"),
        Api::Anthropic => format!("{base}/v1/messages"),
        Api::Gemini => format!("{base}/v1beta/models/{model}:generateContent"),
        Api::Ollama => format!("{base}/api/chat"),
    };
    let key_variable = match settings["apiKeyEnvar"].as_str() {
        Some(own) => own,
        None if api == Api::Gemini && is_set(translator, "GEMINI_API_KEY") => "GEMINI_API_KEY",
        None => key_variable,
    };
    let key = match settings["apiKey"].as_str() {
        Some(word) if NO_KEYS.contains(&word.to_lowercase().as_str()) => None,
        Some(named) if named.starts_with("${") => Some(named.to_owned()),
        _ if key_variable.is_empty() || settings["apiKeyRequired"] == false => None,
        written => {
            if written.is_some() {
                translator.note(place, format!("a credential is not copied; set the variable {key_variable}"));
            }
            Some(format!("${{{key_variable}}}"))
        }
    };
    let mut headers = settings["headers"].as_object().cloned().unwrap_or_default();
    headers.extend(key.map(|key| match api {
        _ if is_azure => ("api-key".into(), key.into()),
        Api::Anthropic => ("x-api-key".into(), key.into()),
        Api::Gemini => ("x-goog-api-key".into(), key.into()),
        _ => ("Authorization".into(), format!("Bearer {key}").into()),
    }));
    headers.extend((api == Api::Anthropic).then(|| ("anthropic-version".into(), "2023-06-01".into())));

    let mut profile = rook_core::spec::presets::parse(api.preset());
    profile["invoke"] = json!({"url": url, "headers": headers, "body": body(translator, api, &model, config, &settings, &mut provider.loss)?});
    profile["invoke"].as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| *value != json!({})));
    if api == Api::Responses {
        profile["conversation"] = json!({"kind": "history"});
    }
    let parses = settings["response_format"]["type"] == "json_schema";
    if parses || settings.get("tools").or(settings.get("functions")).is_some() {
        provider.transforms.push(translator.modules.define_adapter("modelOutput", &[parses.into()]));
    }
    provider.profile = profile;
    provider.api = Some(api);
    Ok(())
}

fn body(
    translator: &mut Translator,
    api: Api,
    model: &str,
    config: &Node,
    settings: &Value,
    loss: &mut Option<Remark>,
) -> Carried<Value> {
    let reasons =
        ["gpt-5", "o1", "o3", "o4"].iter().any(|start| model.rsplit('/').next().unwrap_or(model).starts_with(start));
    let mut body = match api {
        Api::Gemini => json!({"contents": "{{messages}}"}),
        Api::Responses => json!({"model": model, "input": "{{messages}}"}),
        Api::OpenAi | Api::Anthropic if !reasons => {
            json!({"model": model, "messages": "{{messages}}", "max_tokens": 1024, "temperature": 0})
        }
        _ => json!({"model": model, "messages": "{{messages}}"}),
    };
    for (key, written) in config.entries().iter().filter(|(key, _)| !NOT_IN_THE_BODY.contains(&key.as_str())) {
        let value = settings[key].clone();
        if value.to_string().contains("{{{{") {
            return Err(written.place.loss(format!("`{key}` reads a test's vars, which is not carried over")));
        }
        match (api, key.as_str()) {
            (Api::Gemini, key) if GENERATION.contains(&key) => body["generationConfig"][key] = value,
            (Api::Gemini, "generationConfig") => {
                value.as_object().into_iter().flatten().for_each(|(inner, own)| body[key][inner] = own.clone());
            }
            (Api::Gemini, "safetySettings" | "tools" | "toolConfig") => body[key] = value,
            (Api::Gemini, "systemInstruction") if value.is_string() => body[key] = json!({"parts": [{"text": value}]}),
            (Api::Ollama, "tools" | "think" | "format") => body[key] = value,
            (Api::Ollama, _) => body["options"][key] = value,
            (Api::Responses, "response_format" | "max_tokens" | "reasoning_effort")
            | (_, "mcp" | "functionToolCallbacks") => {
                loss.get_or_insert(
                    written.place.loss(format!("`{key}` is not carried over; write it into the profile by hand")),
                );
            }
            (_, key) if api != Api::Gemini && SETTINGS.contains(&key) => body[key] = value,
            _ if SETTINGS.iter().any(|known| text::is_near_miss(key, known)) || SETTINGS.contains(&key.as_str()) => {
                let own = Node::map(vec![(key.clone(), written.clone())], &written.place);
                translator.point_out_ignored(&own, &[], |_| false)?;
            }
            _ => translator.note(
                &written.place,
                format!("the option `{key}` is left out; if the model needs it, add it to the profile's body"),
            ),
        }
    }
    if let Some(keys) = body.as_object_mut() {
        // Each of these rules a default out.
        for (given, usual) in [("thinking", "temperature"), ("max_completion_tokens", "max_tokens")] {
            if settings.get(given).is_some() && settings.get(usual).is_none() {
                keys.shift_remove(usual);
            }
        }
        keys.extend(settings["passthrough"].as_object().cloned().unwrap_or_default());
    }
    Ok(body)
}

impl Api {
    fn preset(self) -> &'static str {
        match self {
            Self::OpenAi => "openai-chat",
            Self::Responses => "openai-responses",
            Self::Anthropic => "anthropic",
            Self::Gemini => "gemini",
            Self::Ollama => "ollama",
        }
    }

    /// The vars that hold the messages before the last. Some APIs take the system's apart.
    pub(super) fn vars_for(self, earlier: &[Value]) -> Vec<(&'static str, Value)> {
        let (of_system, others): (Vec<_>, Vec<_>) = earlier.iter().cloned().partition(|own| own["role"] == "system");
        let system: Vec<_> =
            of_system.iter().map(|own| rook_core::observe::reply::content_text(&own["content"])).collect();
        match self {
            Self::Anthropic => vec![("system_prompt", system.join("\n\n").into()), ("example_messages", others.into())],
            Self::Gemini => {
                let instruction = (!system.is_empty()).then(|| json!({"parts": [{"text": system.join("\n\n")}]}));
                vec![("system_instruction", json!(instruction)), ("example_messages", others.into())]
            }
            _ => vec![("earlier_messages", earlier.into())],
        }
    }

    /// Makes `profile` send what [`Api::vars_for`] gives.
    pub(super) fn send_earlier_messages(self, profile: &mut Value) {
        for (name, _) in self.vars_for(&[]) {
            let place = match name {
                "system_prompt" => &mut profile["invoke"]["body"]["system"],
                "system_instruction" => &mut profile["invoke"]["body"]["systemInstruction"],
                _ => &mut profile["conversation"]["before"],
            };
            if place.is_null() {
                *place = format!("{{{{vars.{name}}}}}").into();
            }
        }
    }
}
