//! A config's providers as profiles.

use serde_json::json;

use super::provider::{Provider, Requested};
use super::scripts::{Code, file_and_function};
use super::session::Translator;
use super::tests::Test;
use super::{http, models};
use crate::import::document::ending;
use crate::import::document::load;
use crate::import::draft::Carried;
use crate::import::draft::Remarking;
use rook_core::spec::profile::{Profile, ProfileFile, literal_credentials, replace_credentials};
use rook_core::spec::script::Language;
use rook_core::yaml::{self, Node};
use rook_core::{Result, text};

const KEYS: [&str; 8] = ["id", "label", "config", "prompts", "transform", "delay", "env", "inputs"];

pub(super) fn read(translator: &mut Translator, config: &Node, tests: &[Test]) -> Result<Vec<Provider>> {
    let mut written = Vec::new();
    for entry in config.get("providers").or(config.get("targets")).map_or(&[][..], Node::items) {
        let file = entry.text().and_then(|id| id.strip_prefix("file://"));
        match file.filter(|path| ["yaml", "yml", "json"].contains(&ending(path).as_str())) {
            Some(path) => written.extend_from_slice(load(translator.files, path)?.items()),
            None => written.push(entry.clone()),
        }
    }
    if written.is_empty() || translator.request.scripts_folder.is_some() {
        if let Some(first) = written.first() {
            translator.note(&first.place, "the providers are left out, since the agent has its own profile");
        }
        return Ok(vec![Provider::default()]);
    }
    let mut providers = Vec::<Provider>::new();
    for (number, entry) in (1..).zip(&written) {
        let mut provider = one(translator, entry, tests);
        if provider.name.is_empty() || providers.iter().any(|other| other.name == provider.name) {
            provider.name =
                format!("{}-{number}", Some(&*provider.name).filter(|own| !own.is_empty()).unwrap_or("agent"));
        }
        providers.push(provider);
    }
    Ok(providers)
}

fn one(translator: &mut Translator, entry: &Node, tests: &[Test]) -> Provider {
    let (id, options) = match entry.entries() {
        [(id, options)] if entry.get("id").is_none() => (id.as_str(), options),
        _ => (entry.text().or(entry.text_at("id")).unwrap_or_default(), entry),
    };
    let label = options.text_at("label");
    let listed = |names: &Node| names.items().iter().filter_map(Node::text).map(str::to_owned).collect();
    let mut provider = Provider {
        name: text::slug(label.unwrap_or_else(|| public_part(id))),
        names: [id].into_iter().chain(label).map(str::to_owned).collect(),
        only_prompts: options.get("prompts").map(listed),
        ..Provider::default()
    };
    let _ = translator.point_out_ignored(options, &KEYS, |_| false);
    let config_env = translator.env.clone();
    for (name, value) in options.get("env").map_or(&[][..], Node::entries) {
        translator.env[name] = value.value();
    }
    let carried =
        carry(translator, id, options, tests, &mut provider).and_then(|()| finish(translator, entry, &mut provider));
    translator.env = config_env;
    if let Err(loss) = carried {
        // Its scenarios never run, and so it is never called.
        let profile =
            json!({"x-note": "This provider could not be carried over.", "invoke": {"argv": ["false", "{{goal}}"]}});
        return Provider {
            profile,
            loss: Some(loss),
            api: None,
            requested: Requested::default(),
            transforms: Vec::new(),
            ..provider
        };
    }
    provider
}

/// What a provider can be named after. An address's user and query, and a command's flags, may hold a credential.
fn public_part(id: &str) -> &str {
    let start = id.split(['?', '=']).next().and_then(|start| start.split(" -").next()).unwrap_or_default();
    if start.contains("://") { start.rsplit(['/', '@']).next().unwrap_or_default() } else { start }
}

fn carry(
    translator: &mut Translator,
    id: &str,
    options: &Node,
    tests: &[Test],
    provider: &mut Provider,
) -> Carried<()> {
    let place = &options.place;
    let config = options.get("config").cloned().unwrap_or_else(|| Node::map(Vec::new(), place));
    let script = ["file://", "python:"].into_iter().find_map(|start| id.strip_prefix(start)).unwrap_or(id);
    let function = if id == "echo" {
        Some(translator.modules.define_adapter("echo", &[]))
    } else if let Some(command) = id.strip_prefix("exec:") {
        let words = shlex::split(command).ok_or_else(|| place.loss("this command has a quote that is never closed"))?;
        if !literal_credentials(&json!({"options": {"argv": words}})).is_empty() {
            return Err(place.loss("this command holds a credential, which is not copied; have it read a variable"));
        }
        Some(translator.modules.define_adapter("exec", &[json!(words)]))
    } else if ["http", "https"].contains(&id)
        || id.starts_with("http://")
        || id.starts_with("https://")
        || id.starts_with("{{")
    {
        http::carry(translator, id, &config, tests, provider)?;
        None
    } else if file_and_function(script).is_some() {
        let code = Code::in_file(translator.files, script, place)?;
        Some(translator.modules.define("provider", &code, &[]))
    } else {
        models::carry(translator, id, &config, provider)?;
        None
    };
    if let Some(mut invoke) = function {
        if id != "echo" {
            let own = http::with_variables(translator, &config)?;
            invoke["options"] =
                json!({"id": rook_core::template::literal(id), "config": own, "folder": translator.request.way_back});
        }
        provider.profile = json!({"kind": "script", "invoke": invoke});
    }
    if let Some(delay) = options.get("delay").and_then(|delay| delay.value().as_f64()).filter(|delay| *delay > 0.0) {
        provider.profile["rate_limit"] = json!({"per_second": 1000.0 / delay});
    }
    if let Some(transform) = options.get("transform") {
        let code = Code::of(translator.files, transform, Language::JavaScript)?;
        provider.transforms.push(translator.modules.define("transform", &code, &[]));
    }
    Ok(())
}

/// Puts variables in the place of credentials, and makes sure that rook can run the profile.
fn finish(translator: &mut Translator, entry: &Node, provider: &mut Provider) -> Carried<()> {
    let variable = |key: &str| {
        let name = key.rsplit('.').next().unwrap_or(key);
        let words = text::name_words(&format!("{}_{name}", provider.name)).join("_").to_uppercase();
        words.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
    };
    let found = replace_credentials(&mut provider.profile, &|key| format!("${{{}}}", variable(key)));
    for (key, _) in found {
        translator.note(&entry.place, format!("a credential is not copied; set the variable {}", variable(&key)));
    }
    let parsed = ProfileFile::parse("the profile", &yaml::to_string(&provider.profile));
    let compiled = parsed.and_then(|(file, _)| Profile::compile("", &file, &|_| None));
    compiled.map(drop).map_err(|problem| entry.place.loss(format!("its profile would not work: {}", problem.message)))
}
