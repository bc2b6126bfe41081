//! Writes out a profile that names a preset: the preset's keys, with the profile's own over them.

use serde_json::Value;

use super::endpoint::endpoint;
use super::table::{self, PRESETS};
use crate::yaml::Node;
use crate::{Problem, Result, text};

/// What a profile gives for a preset's `${URL}` and `${MODEL}`. `${ROOT}` is the address without the main route.
struct Blanks<'a> {
    preset: &'a str,
    main_route: &'a str,
    url: Option<&'a str>,
    model: Option<&'a str>,
    /// The keys that the preset has asked for.
    used: Vec<&'static str>,
}

/// `None` for a profile that names no preset.
pub(crate) fn expand(profile: &Node) -> Result<Option<Node>> {
    let Some(named) = profile.get("preset") else { return Ok(None) };
    let name = named.text().unwrap_or_default();
    let preset = table::parse(name);
    if preset.is_null() {
        let nearest = text::nearest(name, PRESETS.map(|(known, _)| known)).map_or("", |(known, _)| known);
        let problem = Problem::new(format!("there is no preset `{name}`"));
        return Err(problem.remedy(format!("The nearest is `{nearest}`; docs/frameworks.md lists them.")).at("preset"));
    }
    let mut blanks = Blanks {
        preset: name,
        main_route: preset["invoke"]["url"].as_str().unwrap_or_default().trim_start_matches("${URL}"),
        url: profile.text_at("url"),
        model: profile.text_at("model").or(usual_model(name)),
        used: Vec::new(),
    };
    let mut own = profile.clone();
    for key in ["preset", "url", "model"] {
        own.take(key);
    }
    let whole = blanks.merged("", &preset, &own, named)?;
    match ["url", "model"].into_iter().find(|key| profile.child(key).is_some() && !blanks.used.contains(key)) {
        Some(key) => {
            Err(Problem::new(format!("the preset `{name}` takes no `{key}` here")).remedy("Remove it.").at(key))
        }
        None => Ok(Some(whole)),
    }
}

impl Blanks<'_> {
    /// `own` over `base`, both of which stand under `key`. The preset's values have the place of `named`.
    fn merged(&mut self, key: &str, base: &Value, own: &Node, named: &Node) -> Result<Node> {
        // More of these can only narrow what passes, or was asked for by one of rook's messages.
        let adds = ["also_said", "ignore", "error_when", "refusal"].contains(&key) || (key == "calls" && own.is_list());
        if adds {
            return Ok(Node::list([Node::at(base, &named.place).items(), own.items()].concat(), &own.place));
        }
        let is_whole = match key {
            "invoke" | "open" | "fetch" => own.get("url").is_some(),
            "conversation" => own.get("kind").is_some(),
            "calls" | "pause" => own.get("path").is_some(),
            "approve" | "reject" | "edit" => true,
            _ => key.ends_with("when"),
        };
        let Some(map) = base.as_object().filter(|_| own.is_map() && !is_whole) else { return Ok(own.clone()) };
        let is_beside = |(key, _): &&(String, Node)| !map.contains_key(key);
        let mut entries: Vec<_> = own.entries().iter().filter(is_beside).cloned().collect();
        let mut kept = map.clone();
        kept.retain(|key, _| own.child(key).is_none());
        let kept = Node::at(&self.filled(&kept.into())?, &named.place);
        entries.extend_from_slice(kept.entries());
        for (key, value) in map {
            if let Some(inner) = own.get(key) {
                entries.push((key.clone(), self.merged(key, value, inner, named)?));
            }
        }
        Ok(Node::map(entries, &own.place))
    }

    fn filled(&mut self, value: &Value) -> Result<Value> {
        let mut filled = value.clone();
        match &mut filled {
            Value::String(text) => *text = self.with_model(text)?,
            Value::Array(items) => *items = items.iter().map(|item| self.filled(item)).collect::<Result<_>>()?,
            Value::Object(map) => {
                for (key, item) in value.as_object().into_iter().flatten() {
                    match item.as_str().and_then(|url| url.strip_prefix("${URL}").or(url.strip_prefix("${ROOT}"))) {
                        Some(route) => map.extend(self.address(route, item.to_string().contains("${ROOT}"))?),
                        None => map[key] = self.filled(item)?,
                    }
                }
            }
            _ => {}
        }
        Ok(filled)
    }

    /// The keys of a request to `route`. An address in a variable is joined to its route once it is known.
    fn address(&mut self, route: &str, is_from_the_root: bool) -> Result<Vec<(String, Value)>> {
        let url = self.needed("url", self.url)?.to_owned();
        let route = self.with_model(route)?;
        if url.contains("${") && !url.contains("{{") && !route.is_empty() {
            return Ok(vec![("url".into(), url.into()), ("route".into(), route.into())]);
        }
        let main = endpoint(&url, self.main_route);
        let root = main.rsplit_once(self.main_route).filter(|_| is_from_the_root);
        let address = root.map_or_else(|| endpoint(&url, &route), |(root, query)| format!("{root}{route}{query}"));
        Ok(vec![("url".into(), address.into())])
    }

    fn with_model(&mut self, text: &str) -> Result<String> {
        let model = text.contains("${MODEL}").then(|| self.needed("model", self.model)).transpose()?;
        Ok(text.replace("${MODEL}", model.unwrap_or_default()))
    }

    fn needed<'v>(&mut self, key: &'static str, value: Option<&'v str>) -> Result<&'v str> {
        self.used.push(key);
        let problem = || Problem::new(format!("the preset `{}` needs `{key}`", self.preset));
        value.ok_or_else(|| problem().remedy(format!("Add `{key}` beside `preset`.")).at(key))
    }
}

/// Many compatible servers serve one model, whatever name is asked for.
fn usual_model(preset: &str) -> Option<&'static str> {
    match preset {
        "langgraph" => Some("agent"),
        "gradio" => Some("chat"),
        _ if ["ollama", "openai", "anthropic"].iter().any(|start| preset.starts_with(start)) => Some("default"),
        _ => None,
    }
}
