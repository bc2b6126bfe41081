//! The form in which a probe's request is hashed.
//!
//! A scenario's definition and a probe's fingerprint are hashes of JSON, and saved runs hold both. Format version 1
//! spelt out the unset keys of a request, so those stay spelt out. Any later key counts only once it is set.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

#[rustfmt::skip]
const REQUEST_KEYS: [&str; 17] = [
    "method", "url", "headers", "body", "form", "multipart", "tls", "insecure", "ok_statuses", "argv", "cwd", "env",
    "stdin", "ok_exit_codes", "server", "tool", "arguments",
];
const TLS_KEYS: [&str; 5] = ["trust", "ca_file", "cert_file", "key_file", "insecure"];

/// For `serialize_with`.
pub(crate) fn serialize_request<S: Serializer>(request: &impl Serialize, serializer: S) -> Result<S::Ok, S::Error> {
    let mut request = json!(request);
    drop_unset_new_keys(&mut request, &REQUEST_KEYS);
    if let Some(tls) = request.get_mut("tls") {
        drop_unset_new_keys(tls, &TLS_KEYS);
    }
    request.serialize(serializer)
}

fn drop_unset_new_keys(map: &mut Value, released: &[&str]) {
    let unset = [Value::Null, json!(false), json!(""), json!([]), json!({})];
    if let Some(map) = map.as_object_mut() {
        map.retain(|key, value| released.contains(&key.as_str()) || !unset.contains(value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hashed_form(request: Value) -> Value {
        serialize_request(&request, serde_json::value::Serializer).unwrap()
    }

    #[test]
    fn a_new_key_counts_only_once_it_is_set() {
        let released = json!({"url": "/a", "body": null, "tls": {"insecure": false}});
        let grown =
            json!({"url": "/a", "body": null, "auth": null, "query": {}, "tls": {"insecure": false, "sni": null}});
        assert_eq!(hashed_form(grown), released);
        assert_eq!(hashed_form(json!({"url": "/a", "auth": "basic"}))["auth"], "basic");
    }
}
