//! Writing tests with rook's help: finding agents and features, generating scenarios, and explaining failures.

pub mod catalogue;
pub mod declared;
pub mod explain;
pub mod explore;
pub mod generate;
pub mod wishes;

/// A file of the codebase that is being explored.
#[derive(Debug, Clone)]
pub struct Source {
    /// From the workspace's root.
    pub path: String,
    pub text: String,
}

/// Whether a file is of a kind that holds keys, and so must never go to a model.
pub fn holds_keys(path: &str, text: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
    let endings = [
        ".env",
        ".pem",
        ".key",
        ".p12",
        ".pfx",
        ".jks",
        ".creds",
        ".tfvars",
        ".tfstate",
        ".npmrc",
        ".netrc",
        ".pypirc",
        ".pgpass",
        ".htpasswd",
    ];
    endings.iter().any(|ending| name.ends_with(ending))
        || [".env", "id_rsa", "id_ed25519", "id_ecdsa", "secret", "settings.local."]
            .iter()
            .any(|start| name.starts_with(start))
        || name.contains("credential")
        || text.contains("PRIVATE KEY-----")
}

/// The ids `PREFIX-NNN` that follow those in `taken`.
pub fn next_ids(prefix: &'static str, taken: &[&str]) -> impl Iterator<Item = String> + use<> {
    let number = |id: &&str| id.to_uppercase().strip_prefix(prefix)?.strip_prefix('-')?.parse::<u32>().ok();
    let last = taken.iter().filter_map(number).max().unwrap_or(0);
    (u64::from(last) + 1..).map(move |n| format!("{prefix}-{n:03}"))
}
