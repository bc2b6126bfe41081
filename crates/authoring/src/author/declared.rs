//! Agents that a codebase declares, read with no model: `.claude/agents`, skills, `.mcp.json` and A2A cards.

use serde_json::{Value, json};

use super::Source;
use rook_core::{json, text, yaml};

/// An agent that a file describes outright, so that no model is needed to find it.
#[derive(Debug, Default)]
pub struct DeclaredAgent {
    pub id: String,
    pub name: String,
    pub description: String,
    /// The files that its claims come from.
    pub tracks: Vec<String>,
    pub calls: Vec<Value>,
    pub features: Vec<Value>,
    pub findings: Vec<Value>,
    /// Whether it was declared, and not derived by a model.
    pub declared: bool,
}

pub fn agents(sources: &[Source]) -> Vec<DeclaredAgent> {
    let is_agent = |source: &&Source| source.path.contains(".claude/agents/") && source.path.ends_with(".md");
    let mut found: Vec<_> =
        sources.iter().filter(is_agent).filter_map(|source| from_markdown(source, sources)).collect();
    found.extend(sources.iter().filter_map(from_card));
    if found.is_empty() {
        found.extend(
            sources
                .iter()
                .filter(|source| source.path.ends_with("SKILL.md"))
                .filter_map(|source| from_markdown(source, sources)),
        );
    }
    found.retain(|agent| !agent.id.is_empty());
    found
}

fn front_matter(source: &Source) -> Option<Value> {
    let (matter, _) = source.text.trim_start().strip_prefix("---")?.split_once("\n---")?;
    // These files are often not strict YAML: a description may hold a bare colon.
    let by_line = || {
        matter.lines().filter_map(|line| line.split_once(':')).map(|(key, value)| (key.trim(), value.trim())).collect()
    };
    Some(yaml::parse(&source.path, matter).ok().filter(Value::is_object).unwrap_or_else(by_line))
}

fn names(listed: &Value) -> Vec<String> {
    let items = listed
        .as_array()
        .cloned()
        .unwrap_or_else(|| listed.as_str().into_iter().flat_map(|list| list.split(',')).map(Value::from).collect());
    items.iter().filter_map(Value::as_str).map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()
}

fn from_markdown(source: &Source, sources: &[Source]) -> Option<DeclaredAgent> {
    let matter = front_matter(source)?;
    let path = &source.path;
    let name = json::as_text(matter.get("name")?);
    let description = matter["description"].as_str().unwrap_or_default().to_owned();
    let mut agent = DeclaredAgent {
        id: text::slug(&name),
        name,
        description,
        tracks: vec![path.clone()],
        declared: true,
        ..DeclaredAgent::default()
    };
    let call = |to: &str, kind: &str, source: &str| json!({"to": to, "kind": kind, "source": source});
    let finding = |severity: &str, what: String, why: &str| json!({"severity": severity, "what": what, "where": path, "why": why, "origin": "declared"});
    for tool in names(&matter["tools"]) {
        if tool == "Bash" {
            agent.findings.push({
                finding(
                    "medium",
                    "The agent may run shell commands.".into(),
                    "Text that it reads could steer what it runs.",
                )
            });
        }
        agent.calls.push(call(&tool, "tool", path));
    }
    for skill in names(&matter["skills"]) {
        let is_it = |other: &&Source| {
            other.path.ends_with("SKILL.md")
                && front_matter(other).is_some_and(|matter| matter["name"] == skill.as_str())
        };
        match sources.iter().find(is_it) {
            Some(file) => {
                agent.calls.push(call(&skill, "skill", &file.path));
                agent.tracks.push(file.path.clone());
            }
            None => agent.findings.push(finding(
                "high",
                format!("The skill `{skill}` is named but not defined."),
                "The agent will run without it.",
            )),
        }
    }
    for server in names(&matter["mcp"]).into_iter().chain(names(&matter["mcpServers"])) {
        let declares = |other: &&Source| {
            other.path.ends_with(".mcp.json")
                && serde_json::from_str(&other.text).is_ok_and(|file: Value| file["mcpServers"].get(&server).is_some())
        };
        match sources.iter().find(declares) {
            Some(file) => {
                agent.calls.push(call(&server, "mcp", &file.path));
                if !agent.tracks.contains(&file.path) {
                    agent.tracks.push(file.path.clone());
                }
            }
            None => agent.findings.push(finding(
                "high",
                format!("The MCP server `{server}` is named but not in .mcp.json."),
                "Its tools will be missing.",
            )),
        }
    }
    Some(agent)
}

fn from_card(source: &Source) -> Option<DeclaredAgent> {
    let is_card = source.path.ends_with("agent-card.json")
        || source.path.ends_with("agent.json")
        || source.path.ends_with("agent_card.json");
    let card: Value = is_card.then(|| serde_json::from_str(&source.text).ok())??;
    let feature = |skill: &Value| json!({"name": skill["name"], "expected_behaviour": skill["description"], "known_data": skill["examples"], "sources": [source.path]});
    Some(DeclaredAgent {
        id: text::slug(card["name"].as_str()?),
        name: json::as_text(&card["name"]),
        description: card["description"].as_str().unwrap_or_default().to_owned(),
        tracks: vec![source.path.clone()],
        features: card["skills"].as_array()?.iter().map(feature).collect(),
        declared: true,
        ..DeclaredAgent::default()
    })
}

impl DeclaredAgent {
    /// Sets what was found in `agent.yaml`, and keeps its other keys.
    pub fn describe(&self, description: &mut Value, digest: &str) {
        description["local_id"] = self.id.clone().into();
        description["name"] = self.name.clone().into();
        description["declared"] = json!({"name": self.name, "description": self.description});
        description["source"] = json!({"kind": "codebase", "tracks": self.tracks, "subtree_digest": digest});
        if self.declared || description.get("calls").is_none() {
            description["calls"] = self.calls.clone().into();
        }
    }
}
