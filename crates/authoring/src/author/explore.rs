//! Asks a model for an agent's features, and keeps only the claims whose source exists.

use serde_json::{Value, json};

use super::Source;
use super::declared::DeclaredAgent;
use rook_core::grade::judge::{Completion, Prompt, bounded_list_of, fenced, one_of, strict_object, string};
use rook_core::secret::names_a_credential;
use rook_core::text;

/// The files that may describe an agent, likeliest first, and the paths of those that did not fit `room` whole. If there
/// are any `tracks`, only those count.
pub fn relevant(sources: &[Source], tracks: &[String], mut room: usize) -> (Vec<Source>, Vec<String>) {
    const SIGNS: [&str; 9] =
        ["you are", "system prompt", "system_prompt", "tool", "agent", "assistant", "must", "openai", "anthropic"];
    let weight = |source: &Source| {
        let text = source.text.to_lowercase();
        let in_the_path = ["prompt", "agent", "prd", "requirement", "polic"]
            .iter()
            .filter(|word| source.path.to_lowercase().contains(*word));
        SIGNS.iter().filter(|sign| text.contains(*sign)).count() + 3 * in_the_path.count()
    };
    let is_wanted = |source: &&Source| {
        if tracks.is_empty() { !is_made_by_a_tool(&source.path) } else { tracks.contains(&source.path) }
    };
    let mut ranked: Vec<_> = sources.iter().filter(is_wanted).collect();
    ranked.sort_by_cached_key(|source| std::cmp::Reverse(weight(source)));
    // One long file must not crowd out the next few.
    let do_all_fit = ranked.iter().map(|source| source.text.len().max(200)).sum::<usize>() <= room;
    let most = if do_all_fit { room } else { room / ranked.len().clamp(1, 4) };
    let mut shown = Vec::new();
    let mut left_out = Vec::new();
    for source in ranked {
        let text = if room < 200 { String::new() } else { without_credentials(&source.text) };
        left_out.extend((room < 200 || text.len() > most.min(room)).then(|| source.path.clone()));
        if room >= 200 {
            let text = text::clip(&text, most.min(room));
            room = room.saturating_sub(text.len().max(200));
            shown.push(Source { path: source.path.clone(), text });
        }
    }
    (shown, left_out)
}

/// Such a file says nothing of the agent, or is read without a model.
fn is_made_by_a_tool(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default().to_lowercase();
    let endings =
        [".lock", "-lock.json", "-lock.yaml", ".sum", ".min.js", ".min.css", ".svg", ".mcp.json", ".gitignore"];
    endings.iter().any(|ending| name.ends_with(ending)) || name.split('.').next() == Some("license")
}

/// Source code sometimes holds a key that should have been in a key file.
fn without_credentials(text: &str) -> String {
    let clean = |line: &str| {
        let assigned = line
            .split_once(['=', ':'])
            .filter(|(name, _)| name.len() < 60 && names_a_credential(name))
            .map(|(_, value)| value);
        let words = line.split(|c: char| !c.is_ascii_alphanumeric() && !"-_+/.".contains(c));
        let is_key = |word: &&str| {
            word.len() >= 16
                && word.contains(|c: char| c.is_ascii_digit())
                && (word.starts_with("sk-") || assigned.is_some_and(|value| value.contains(*word)))
        };
        words.filter(is_key).fold(line.to_owned(), |line, key| line.replace(key, "[withheld]"))
    };
    text.lines().map(clean).collect::<Vec<_>>().join("\n")
}

/// Changes when any of the files does.
pub fn digest<'a>(sources: impl IntoIterator<Item = &'a Source>, by_model: bool) -> String {
    let whole: String =
        sources.into_iter().flat_map(|source| [source.path.as_str(), "\0", &source.text, "\0"]).collect();
    text::revision(format!("{by_model}{whole}"))[7..].to_owned()
}

pub fn prompt(shown: &[Source], known: &[String], guidance: &str) -> Prompt {
    let mut user = fenced(&shown.iter().map(|source| (&source.path, &source.text)).collect::<Vec<_>>());
    if !known.is_empty() {
        user.push_str(&format!("Known features: {}\n", known.join("; ")));
    }
    if !guidance.is_empty() {
        user.push_str(&format!("The tester adds: {guidance}\n"));
    }
    let texts = || bounded_list_of(string(), 0..=8);
    let path = || one_of(shown.iter().map(|source| &source.path).collect::<Vec<_>>());
    let feature = strict_object([
        ("name", string()),
        ("user_story", string()),
        ("expected_behaviour", string()),
        ("edge_cases", texts()),
        ("validation_rules", texts()),
        ("calls", texts()),
        ("sources", bounded_list_of(path(), 1..=shown.len())),
    ]);
    let finding = strict_object([
        ("severity", one_of(["high", "medium", "low"])),
        ("what", string()),
        ("where", path()),
        ("why", string()),
    ]);
    let schema = strict_object([
        ("name", string()),
        ("description", string()),
        ("features", bounded_list_of(feature, 0..=30)),
        ("findings", bounded_list_of(finding, 0..=30)),
    ]);
    Prompt::new(include_str!("../../prompts/explore.md"), user, schema)
}

/// What the model found, and how many of its claims named no file that it was shown.
pub fn read(reply: &Completion, shown: &[Source]) -> Result<(DeclaredAgent, usize), String> {
    let answer = reply.object("features")?;
    let exists = |path: &Value| {
        path.as_str().is_some_and(|path| shown.iter().any(|source| path.split(':').next() == Some(&source.path)))
    };
    let items = |key: &str| answer[key].as_array().cloned().unwrap_or_default().into_iter().filter(Value::is_object);
    let sourced = |mut feature: Value| {
        let sources: Vec<_> = feature["sources"].as_array()?.iter().filter(|path| exists(path)).cloned().collect();
        feature["sources"] = json!((!sources.is_empty() && feature["name"].is_string()).then_some(sources)?);
        Some(feature)
    };
    let by_model = |mut finding: Value| {
        finding["origin"] = "model".into();
        finding
    };
    let name = answer["name"].as_str().filter(|name| !text::slug(name).is_empty()).unwrap_or("agent");
    let found = DeclaredAgent {
        id: text::slug(name),
        name: name.to_owned(),
        description: answer["description"].as_str().unwrap_or_default().to_owned(),
        tracks: shown.iter().map(|source| source.path.clone()).collect(),
        features: items("features").filter_map(sourced).collect(),
        findings: items("findings").filter(|finding| exists(&finding["where"])).map(by_model).collect(),
        ..DeclaredAgent::default()
    };
    let dropped = items("features").chain(items("findings")).count() - found.features.len() - found.findings.len();
    Ok((found, dropped))
}
