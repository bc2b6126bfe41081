//! The credentials that a scenario holds, which its run must not store.

use serde_json::json;

use super::{ScenarioFile, ScenarioId};
use crate::secret::{credential_name, holds_a_mask, names_a_credential};
use crate::spec::profile::literal_credentials;

impl ScenarioFile {
    /// Those in its `vars` and its probes. Each is named after its place, where a resume finds it again.
    pub fn credentials(&self, id: &ScenarioId) -> Vec<(String, String)> {
        // A column called `key` is mostly a row's own.
        let named = self.vars.iter().filter(|(name, _)| !name.eq_ignore_ascii_case("key") && names_a_credential(name));
        let of_vars = named.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned())));
        let criteria = self.acceptance_criteria.iter().flat_map(|criterion| criterion.any_of.iter().chain([criterion]));
        let requests: Vec<_> = criteria.filter_map(|criterion| criterion.params.request.as_ref()).collect();
        let of_probes = (0..).zip(requests).flat_map(|(n, request)| {
            literal_credentials(&json!(request)).into_iter().map(move |(key, value)| (format!("{n} {key}"), value))
        });
        let found = of_vars.chain(of_probes).filter(|(_, value)| !holds_a_mask(value));
        found.map(|(place, value)| (credential_name(&format!("{id} {place}")), value)).collect()
    }
}
