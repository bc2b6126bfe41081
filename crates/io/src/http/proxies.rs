//! The proxies that the environment names, read as curl reads them.

use reqwest::{NoProxy, Proxy};

/// In the order in which they are tried.
pub(crate) fn from_environment() -> Vec<Proxy> {
    let exceptions = variable("no_proxy").unwrap_or_default();
    if exceptions.split(',').any(|host| host.trim() == "*") {
        return Vec::new();
    }
    let named = [
        variable("http_proxy").map(Proxy::http),
        variable("https_proxy").map(Proxy::https),
        variable("all_proxy").map(Proxy::all),
    ];
    named.into_iter().flatten().flatten().map(|proxy| proxy.no_proxy(NoProxy::from_string(&exceptions))).collect()
}

/// The lower-case name comes first, and an empty variable counts as unset.
fn variable(name: &str) -> Option<String> {
    let set = |name: &str| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
    set(name).or_else(|| set(&name.to_uppercase()))
}
