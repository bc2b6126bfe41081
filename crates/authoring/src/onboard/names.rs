//! What a field's name says of it.

pub(super) fn normalized(name: &str) -> String {
    name.to_lowercase().trim_start_matches("x-").replace(['_', '-', ' '], "")
}

pub(super) fn names_a_session(name: &str) -> bool {
    let name = normalized(name);
    ["session", "conversation", "thread", "chat", "context"].iter().any(|word| name == format!("{word}id"))
        || name == "session"
}
