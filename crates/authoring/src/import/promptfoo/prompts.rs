//! A config's prompts, and the message that each makes of a test's vars.

use serde_json::Value;

use super::scripts::{Code, file_and_function};
use super::session::Translator;
use super::tests::Test;
use crate::import::document::ending;
use crate::import::document::load;
use crate::import::draft::Remarking;
use crate::import::draft::{Carried, Remark};
use rook_core::yaml::{self, Node, Place};
use rook_core::{Result, json};

/// One prompt, with the names that a filter can know it by.
pub(super) struct Prompt {
    pub(super) names: Vec<String>,
    pub(super) place: Place,
    pub(super) form: Form,
}

/// How a prompt makes its message.
pub(super) enum Form {
    Text(String),
    /// Each of its strings is a template.
    Json(Value),
    /// As a suite's `compose`.
    Function(Value),
    Lost(Remark),
}

pub(super) fn read(translator: &mut Translator, config: &Node) -> Result<Vec<Prompt>> {
    let Some(written) = config.get("prompts").filter(|prompts| !prompts.items().is_empty()) else {
        return Ok(vec![Prompt { names: Vec::new(), place: config.place.clone(), form: text("{{prompt}}") }]);
    };
    let is_by_path = written.is_map() && written.get("raw").is_none() && written.get("id").is_none();
    let mut prompts = Vec::new();
    if is_by_path {
        for (path, label) in written.entries() {
            prompts.extend(named(translator, path, &[label.text(), Some(path)], &label.place)?);
        }
        return Ok(prompts);
    }
    for entry in written.items() {
        let source = entry.text().or(entry.text_at("raw")).or(entry.text_at("id"));
        let loss = match (source, entry.get("config")) {
            (Some(source), None) => {
                let _ = translator.point_out_ignored(entry, &["id", "label", "raw", "display", "config"], |_| false);
                let names = [entry.text_at("label"), entry.text_at("id"), Some(source)];
                prompts.extend(named(translator, source, &names, &entry.place)?);
                continue;
            }
            (None, _) => entry.place.loss("this prompt has no `raw` and no `id`"),
            (_, Some(config)) => config.place.loss("a prompt's own `config` is not carried over; set it in a profile"),
        };
        let names = entry.text_at("label").map(str::to_owned).into_iter().collect();
        prompts.push(Prompt { names, place: entry.place.clone(), form: Form::Lost(loss) });
    }
    Ok(prompts)
}

fn named(translator: &mut Translator, source: &str, names: &[Option<&str>], place: &Place) -> Result<Vec<Prompt>> {
    let names: Vec<_> = names.iter().flatten().map(|name| (*name).to_owned()).collect();
    let forms = forms(translator, source, place)?;
    Ok(forms.into_iter().map(|form| Prompt { names: names.clone(), place: place.clone(), form }).collect())
}

fn forms(translator: &mut Translator, source: &str, place: &Place) -> Result<Vec<Form>> {
    let path = source.trim_start_matches("file://");
    let is_one_word = !source.contains(char::is_whitespace) && !source.contains("{{");
    if source.starts_with("exec:") || (is_one_word && path.contains("://") && !path.starts_with("http")) {
        return Ok(vec![Form::Lost(place.loss("this prompt comes from a program or a service; save it in a file"))]);
    }
    let is_a_function = file_and_function(path).is_some();
    let has_an_ending = ["txt", "md", "j2", "json", "jsonl", "yaml", "yml", "csv"].contains(&ending(path).as_str());
    if path == source && !(is_one_word && (has_an_ending || is_a_function)) {
        return Ok(vec![text(source)]);
    }
    if is_a_function {
        let code = Code::in_file(translator.files, path, place);
        return Ok(vec![
            code.map_or_else(Form::Lost, |code| Form::Function(translator.modules.define("prompt", &code, &[]))),
        ]);
    }
    let found = translator.files.matching(path);
    if found.is_empty() {
        return Err(place
            .refuse(format!("the prompt {path} is not a file"))
            .remedy("Give its path from the config's folder."));
    }
    let mut forms = Vec::new();
    for file in found {
        let read = || translator.files.read(&file);
        match ending(&file).as_str() {
            "txt" => forms.extend(between_rules(&read()?).iter().map(|part| text(part))),
            "md" | "j2" | "json" => forms.push(text(&read()?)),
            "jsonl" => forms.extend(read()?.lines().filter(|line| !line.trim().is_empty()).map(text)),
            "yaml" | "yml" => {
                forms.push(load(translator.files, &file).map_or(text(&read()?), |doc| Form::Json(doc.value())))
            }
            _ => forms.push(Form::Lost(place.loss(format!("prompts are not read from a file such as {file}")))),
        }
    }
    Ok(forms)
}

fn text(source: &str) -> Form {
    let structure = json::parse(source).ok().filter(|value| value.is_array() || value.is_object());
    structure.map_or_else(|| Form::Text(source.to_owned()), Form::Json)
}

fn between_rules(text: &str) -> Vec<String> {
    let lines: Vec<_> = text.lines().collect();
    let parts = lines.split(|line| line.trim() == "---").map(|part| part.join("\n").trim().to_owned());
    parts.filter(|part| !part.is_empty()).collect()
}

/// What a prompt makes of one test.
pub(super) struct Message {
    pub(super) text: String,
    /// The template that gives `text`.
    pub(super) source: String,
    /// Where `text` is a list of messages: those, and the template of the last one's content.
    pub(super) chat: Option<(Vec<Value>, String)>,
}

impl Prompt {
    /// The templates in it.
    pub(super) fn sources(&self) -> Vec<&str> {
        match &self.form {
            Form::Text(source) => vec![source],
            Form::Json(value) => json::strings(value),
            Form::Function(_) | Form::Lost(_) => Vec::new(),
        }
    }

    /// `None` for a function, which makes its message during the run.
    pub(super) fn message(&self, translator: &mut Translator, test: &Test) -> Carried<Option<Message>> {
        let around = |key| test.option(key).and_then(Node::text).unwrap_or_default();
        let framed = |text: &str| format!("{}{text}{}", around("prefix"), around("suffix"));
        let mut last_content = String::new();
        let (rendered, source) = match &self.form {
            Form::Lost(loss) => return Err(loss.clone()),
            Form::Function(_) if framed("").is_empty() => return Ok(None),
            Form::Function(_) => return Err(self.place.loss("a prefix or suffix cannot go round a function's prompt")),
            Form::Text(source) => (translator.nunjucks.render(source, &test.vars, &self.place)?, source.as_str()),
            Form::Json(value) => {
                if let Some(file) = json::strings(value).into_iter().find(|text| text.starts_with("file://")) {
                    return Err(self.place.loss(format!("{file} is not read from inside a prompt; write it out")));
                }
                last_content.extend(value.as_array().and_then(|messages| messages.last()?["content"].as_str()));
                (format!("{:#}", translator.nunjucks.render_all(value, &test.vars, &self.place)?), "")
            }
        };
        let text = framed(&rendered);
        let listed = match text.trim_start() {
            own if own.starts_with("- role:") => yaml::parse("", &text).ok(),
            own if own.starts_with('[') => serde_json::from_str::<Vec<Value>>(own).ok(),
            _ => None,
        };
        let chat = listed.filter(|messages| messages.first().is_some_and(|first| first.get("role").is_some()));
        Ok(Some(Message { text, source: framed(source), chat: chat.map(|messages| (messages, last_content)) }))
    }
}
