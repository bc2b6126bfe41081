//! The variables that each cloud's own tools read, as options for the object store.

use std::collections::BTreeMap;

use rook_core::Problem;

/// The Azure CLI's names, and those of a connection string, each with the store's own.
const AZURE_NAMES: [(&str, &str); 7] = [
    ("azure_storage_account", "azure_storage_account_name"),
    ("azure_storage_key", "azure_storage_account_key"),
    ("accountname", "azure_storage_account_name"),
    ("accountkey", "azure_storage_account_key"),
    ("sharedaccesssignature", "azure_storage_sas_key"),
    ("blobendpoint", "azure_storage_endpoint"),
    ("usedevelopmentstorage", "azure_storage_use_emulator"),
];

pub(crate) fn options(variables: impl IntoIterator<Item = (String, String)>) -> BTreeMap<String, String> {
    let is_for_a_cloud = |name: &str| ["AWS_", "GOOGLE_", "AZURE_"].iter().any(|cloud| name.starts_with(cloud));
    let set = variables.into_iter().filter(|(name, value)| is_for_a_cloud(name) && !value.is_empty());
    let mut options: BTreeMap<_, _> = set.map(|(name, value)| (name.to_lowercase(), value)).collect();
    let connection = options.remove("azure_storage_connection_string").unwrap_or_default();
    let parts = connection.split(';').filter_map(|part| part.trim().split_once('='));
    let parts: BTreeMap<_, _> = parts.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    for (theirs, own) in AZURE_NAMES {
        if let Some(value) = options.get(theirs).or(parts.get(theirs)).cloned() {
            options.entry(own.to_owned()).or_insert(value);
        }
    }
    if let Some(endpoint) = parts.get("blobendpoint") {
        // With a shared access signature, the string names the account only in its endpoint.
        let account = endpoint.split(['/', '.']).nth(2).unwrap_or_default();
        options.entry("azure_storage_account_name".into()).or_insert(account.to_owned());
        options.entry("azure_allow_http".into()).or_insert(endpoint.starts_with("http://").to_string());
    } else if let Some((account, suffix)) = parts.get("accountname").zip(parts.get("endpointsuffix")) {
        options.entry("azure_storage_endpoint".into()).or_insert(format!("https://{account}.blob.{suffix}"));
    }
    options
}

/// A warning, if the user counts on credentials that are not read.
pub(crate) fn unread_credentials(scheme: &str, options: &BTreeMap<String, String>) -> Option<Problem> {
    let has_profile_alone = options.contains_key("aws_profile") && !options.contains_key("aws_access_key_id");
    (scheme.starts_with("s3") && has_profile_alone).then(|| {
        Problem::new("AWS_PROFILE is set, but rook does not read the files in ~/.aws")
            .remedy("Run `eval \"$(aws configure export-credentials --format env)\"` first.")
    })
}
