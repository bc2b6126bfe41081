//! What the parts of one config's translation share.

use serde_json::Value;

use super::nunjucks::Nunjucks;
use super::scripts::Modules;
use crate::import::document::load;
use crate::import::document::{Files, ending};
use crate::import::draft::Remarking;
use crate::import::draft::{Carried, Draft, RemarkKind, Request};
use rook_core::yaml::{Node, Place};
use rook_core::{Problem, text};

/// One config on its way into a draft.
pub(super) struct Translator<'a> {
    pub(super) request: &'a Request<'a>,
    pub(super) files: &'a dyn Files,
    pub(super) draft: &'a mut Draft,
    pub(super) nunjucks: Nunjucks,
    pub(super) modules: Modules,
    /// The config's own `env`.
    pub(super) env: Value,
}

impl<'a> Translator<'a> {
    pub(super) fn new(request: &'a Request, files: &'a dyn Files, draft: &'a mut Draft, config: &Node) -> Self {
        let env = config.get("env").map(Node::value).filter(Value::is_object).unwrap_or_default();
        Self { request, files, draft, nunjucks: Nunjucks::default(), modules: Modules::new(request), env }
    }

    pub(super) fn note(&mut self, place: &Place, message: impl Into<String>) {
        self.draft.remarks.insert(place.remark(RemarkKind::Note, message));
    }

    /// Points out the keys of `map` that are not `known`. It is a loss if one `was_meant` to test something.
    pub(super) fn point_out_ignored(&mut self, map: &Node, known: &[&str], was_meant: fn(&str) -> bool) -> Carried<()> {
        let mut outcome = Ok(());
        for (key, value) in map.entries().iter().filter(|(key, _)| !known.contains(&key.as_str())) {
            let nearest = known.iter().find(|known| text::is_near_miss(key, known));
            let hint = nearest.map(|nearest| format!("; it reads `{nearest}`")).unwrap_or_default();
            let message = format!("promptfoo ignores the key `{key}` here{hint}");
            self.draft.remarks.insert(value.place.remark(RemarkKind::Ignored, message));
            if was_meant(key) {
                outcome =
                    Err(value.place.loss(format!("what `{key}` says was never tested, since promptfoo ignores it")));
            }
        }
        outcome
    }

    /// The content of a file that a value names: parsed if it is JSON or YAML, and else its text.
    pub(super) fn content(&self, path: &str, place: &Place) -> Carried<Value> {
        let loss = |problem: Problem| place.loss(problem.to_string());
        match ending(path).as_str() {
            "json" | "yaml" | "yml" => load(self.files, path).map(|doc| doc.value()).map_err(loss),
            _ => self.text(path, place).map(Value::from),
        }
    }

    pub(super) fn text(&self, path: &str, place: &Place) -> Carried<String> {
        if super::scripts::file_and_function(path).is_some() || ["rb", "sh"].contains(&ending(path).as_str()) {
            return Err(place.loss(format!("{path} works this value out, and an import runs no code")));
        }
        if ["png", "jpg", "jpeg", "gif", "webp", "pdf", "mp3", "wav", "mp4"].contains(&ending(path).as_str()) {
            return Err(place.loss(format!("{path} is not text; send it under `attachments`")));
        }
        self.files.read(path).map_err(|problem| place.loss(problem.to_string()))
    }

    pub(super) fn finish(self, config: &Node) {
        if let Some(env) = config.get("env").filter(|env| env.is_list()) {
            self.draft.remarks.insert(env.place.remark(RemarkKind::Ignored, "`env` is a list, and only a map is read"));
        }
        self.draft.description = config.text_at("description").map(str::to_owned);
        self.draft.beside.extend(self.modules.files());
        if !self.files.matching(".env").is_empty() {
            self.draft
                .note("promptfoo loads .env by itself; give it to rook with --env-file, or export what scripts need");
        }
    }
}
