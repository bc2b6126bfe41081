//! A config's top level: its `$ref`s, and the keys that bear on every test.

use super::session::Translator;
use crate::import::document::Files;
use crate::import::document::load;
use crate::import::draft::Remark;
use crate::import::draft::Remarking;
use rook_core::yaml::Node;
use rook_core::{Result, json, text};

#[rustfmt::skip]
const KEYS: [&str; 22] = [
    "description", "tags", "providers", "targets", "prompts", "tests", "scenarios", "defaultTest", "outputPath", "sharing",
    "nunjucksFilters", "env", "derivedMetrics", "extensions", "metadata", "redteam", "writeLatestResults", "tracing",
    "basePath", "evaluateOptions", "commandLineOptions", "$schema",
];
/// A few `$ref`s can name each other many times over.
const MOST_REFERRED_VALUES: usize = 2_000_000;
const DEEPEST: usize = 100;

/// `doc` with each `$ref` replaced by what it names. One that names nothing stays, since a JSON Schema has its own.
pub(super) fn with_references(files: &dyn Files, doc: &Node) -> Result<Node> {
    Resolver { files, values_left: MOST_REFERRED_VALUES }.resolve(doc, doc, 0, false)
}

struct Resolver<'a> {
    files: &'a dyn Files,
    values_left: usize,
}

impl Resolver<'_> {
    fn resolve(&mut self, root: &Node, doc: &Node, depth: usize, is_referred: bool) -> Result<Node> {
        self.values_left = self.values_left.saturating_sub(is_referred.into());
        if depth > DEEPEST || self.values_left == 0 {
            return Err(doc.place.refuse("a `$ref` leads in a circle, or to too much").remedy("Write the value out."));
        }
        if doc.is_list() {
            let items = doc.items().iter().map(|item| self.resolve(root, item, depth + 1, is_referred));
            return Ok(Node::list(items.collect::<Result<_>>()?, &doc.place));
        }
        let named = doc.text_at("$ref").map(|reference| self.named(root, reference)).transpose()?.flatten();
        let named = named.map(|(root, own)| self.resolve(&root, &own, depth + 1, true)).transpose()?;
        let mut entries = Vec::new();
        for (key, value) in doc.entries().iter().filter(|(key, _)| key != "$ref" || named.is_none()) {
            entries.push((key.clone(), self.resolve(root, value, depth + 1, is_referred)?));
        }
        Ok(match named {
            Some(named) if entries.is_empty() => named,
            Some(named) => {
                entries.extend(named.entries().iter().filter(|(key, _)| doc.get(key).is_none()).cloned());
                Node::map(entries, &doc.place)
            }
            None if doc.is_map() => Node::map(entries, &doc.place),
            None => doc.clone(),
        })
    }

    /// The value that `reference` names, after the document that it is in.
    fn named(&self, root: &Node, reference: &str) -> Result<Option<(Node, Node)>> {
        let (file, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        let file = file.trim_start_matches("file://");
        if file.contains("://") || (file.is_empty() && pointer.is_empty()) {
            return Ok(None);
        }
        let root = if file.is_empty() { root.clone() } else { load(self.files, file)? };
        let found = pointer.split('/').skip(1).try_fold(&root, |doc, step| match step.parse::<usize>() {
            Ok(index) if doc.is_list() => doc.items().get(index),
            _ => doc.get(&step.replace("~1", "/").replace("~0", "~")),
        });
        Ok(found.cloned().map(|found| (root, found)))
    }
}

/// Points out the top-level keys that do nothing, and gives what keeps every test from running.
pub(super) fn losses(translator: &mut Translator, written: &Node) -> Vec<Remark> {
    let source = translator.files.read(translator.request.file).unwrap_or_default();
    let is_a_store = |key: &str| {
        let holds_anchors = |(_, rest): (&str, &str)| {
            let mut own = rest.lines().enumerate().take_while(|(n, line)| *n == 0 || line.starts_with([' ', '-']));
            own.any(|(_, line)| line.contains(" &"))
        };
        key.starts_with("x-")
            || source.contains(&format!("#/{key}"))
            || format!("\n{source}").split_once(&format!("\n{key}:")).is_some_and(holds_anchors)
    };
    let others = written.entries().iter().filter(|(key, _)| !KEYS.contains(&key.as_str()) && !is_a_store(key));
    let others = Node::map(others.cloned().collect(), &written.place);
    let was_meant = |key: &str| {
        let meant = ["assert", "assertions", "expected", "defaultTest", "defaults", "tests", "scenarios", "threshold"];
        meant.iter().any(|known| key == *known || text::is_near_miss(key, known))
    };
    let mut losses = Vec::from_iter(translator.point_out_ignored(&others, &KEYS, was_meant).err());
    if let Some(hooks) = written.get("extensions").filter(|hooks| !json::is_blank(&hooks.value())) {
        losses.push(
            hooks
                .place
                .loss("`extensions` can change any test, and are not carried over; `reset` runs a command before each"),
        );
    }
    if let Some(metrics) = written.get("derivedMetrics") {
        translator.note(&metrics.place, "`derivedMetrics` decide no test, and are left out");
    }
    for options in ["evaluateOptions", "commandLineOptions"].into_iter().filter_map(|key| written.get(key)) {
        for (key, value) in options.entries().iter().filter(|(key, _)| !["repeat", "cache"].contains(&key.as_str())) {
            translator.note(&value.place, format!("`{key}` is left out; `rook run --help` has the flags for a run"));
        }
    }
    losses
}
