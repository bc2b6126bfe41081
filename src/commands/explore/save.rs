//! Writes what was found beside what is there, and loses nothing that a person added.

use rook_authoring::author::declared::DeclaredAgent;
use rook_authoring::author::next_ids;
use rook_core::{Result, text, yaml};
use rook_io::sys::files;
use rook_io::workspace::Agent;
use serde_json::{Value, json};

/// Where an exploration is saved, and whether it may replace edits.
pub(super) struct SaveOptions<'a> {
    pub(super) agent: &'a Agent,
    /// Without a model, what one found earlier has not been looked at again.
    pub(super) by_model: bool,
    pub(super) overwrite: bool,
}

impl SaveOptions<'_> {
    /// Returns the ids of the features that were left as a person had them. The digest is written last.
    pub(super) fn save(&self, found: DeclaredAgent, digest: &str) -> Result<Vec<String>> {
        let before = self.agent.description()?;
        let path = self.agent.dir.join("agent.yaml");
        let mut written = before["source"]["written"].as_object().cloned().unwrap_or_default().into();
        let kept = self.save_features(&found.features, &mut written)?;
        self.save_findings(&found.findings)?;
        let mut description = before.clone();
        found.describe(&mut description, digest);
        description["source"]["written"] = written;
        let mut text = files::read_text_if_any(&path)?.unwrap_or_else(|| yaml::to_string(&before));
        for (key, value) in description.as_object().into_iter().flatten().filter(|(key, value)| before[key] != **value)
        {
            text = yaml::set_top_level(&self.agent.shown(&path), &text, key, value)?;
        }
        files::write(&path, text).map(|()| kept)
    }

    /// A feature that is found again keeps its id. `written` has the revision of each file as rook left it, by id.
    fn save_features(&self, features: &[Value], written: &mut Value) -> Result<Vec<String>> {
        let existing = self.agent.features()?;
        let mut names = Vec::new();
        let mut kept = Vec::new();
        let mut ids = next_ids("F", &existing.iter().map(|feature| feature.id.as_str()).collect::<Vec<_>>());
        let name = |feature: &Value| text::slug(feature["name"].as_str().unwrap_or_default());
        for feature in features {
            if names.contains(&name(feature)) {
                continue;
            }
            names.push(name(feature));
            let old = existing.iter().find(|old| name(&old.content) == name(feature));
            let id = old.map_or_else(|| ids.next().unwrap_or_default(), |old| old.id.clone());
            let mut content = old.map_or_else(|| json!({"local_id": id}), |old| old.content.clone());
            let fields = feature.as_object().into_iter().flatten();
            for (key, value) in fields.filter(|(key, value)| *key != "local_id" && !value.is_null()) {
                content[key] = value.clone();
            }
            match old {
                Some(old) if old.content == content => {}
                Some(old) if !self.overwrite && written[&id] != revision(&files::read_text(&old.path)?) => {
                    kept.push(id)
                }
                _ => {
                    let path =
                        old.map_or_else(|| self.agent.dir.join(format!("features/{id}.yaml")), |old| old.path.clone());
                    let source = yaml::to_string(&content);
                    files::write(&path, &source)?;
                    written[&id] = revision(&source).into();
                }
            }
        }
        Ok(kept)
    }

    /// Replaces the findings of each origin that was looked at again. Those with no origin are not rook's.
    fn save_findings(&self, found: &[Value]) -> Result<()> {
        let mut all = self.agent.findings()?;
        all.retain(|old| !(old["origin"] == "declared" || (old["origin"] == "model" && self.by_model)));
        let ids = next_ids("FI", &all.iter().filter_map(|finding| finding["id"].as_str()).collect::<Vec<_>>());
        for (new, id) in found.iter().zip(ids) {
            let fields = ["severity", "what", "where", "why", "origin"].map(|key| (key, new[key].clone()));
            all.push([("id", id.into())].into_iter().chain(fields).collect());
        }
        files::write(&self.agent.dir.join("findings.yaml"), yaml::to_string(&all))
    }
}

/// A checkout may change the line endings.
fn revision(source: &str) -> String {
    text::revision(source.replace('\r', ""))
}
