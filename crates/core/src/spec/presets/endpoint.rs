//! Joins the address that a user gives for an API with the route that is to be called.

/// `base` may be the origin, the base of the API with its own version, or the whole endpoint, and may have a query.
pub fn endpoint(base: &str, route: &str) -> String {
    let (address, query) = base.split_at(base.find('?').unwrap_or(base.len()));
    let address = address.trim_end_matches('/');
    let (route, own_query) = route.split_once('?').unwrap_or((route, ""));
    let query = match query {
        _ if query.contains(own_query) => query.to_owned(),
        "" => format!("?{own_query}"),
        _ => format!("{query}&{own_query}"),
    };
    let is_version =
        |segment: &str| segment.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let segments: Vec<_> = address.split('/').skip(3).collect();
    // Services that are compatible with OpenAI's put their version, or Azure its deployment, anywhere in the path.
    let has_version = match route.ends_with("/messages") {
        true => segments.last().is_some_and(|last| is_version(last)),
        false => segments
            .iter()
            .any(|segment| is_version(segment) || ["deployments", "openai"].contains(segment) && !query.is_empty()),
    };
    let route = route.strip_prefix("/v1beta").or(route.strip_prefix("/v1")).filter(|_| has_version).unwrap_or(route);
    let ends = route.match_indices('/').map(|(at, _)| at).skip(1).chain([route.len()]);
    let given = ends.filter(|end| format!("/{}", segments.join("/")).ends_with(&route[..*end])).last().unwrap_or(0);
    format!("{address}{}{query}", &route[given..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_providers_base_gives_its_documented_endpoint() {
        let chat = "/v1/chat/completions";
        for (base, route, whole) in [
            ("http://h/", chat, "http://h/v1/chat/completions"),
            ("http://v2.h/v1", chat, "http://v2.h/v1/chat/completions"),
            ("http://h/v1/chat/completions", chat, "http://h/v1/chat/completions"),
            ("http://h/v1beta/openai/", chat, "http://h/v1beta/openai/chat/completions"),
            ("http://h/openai", chat, "http://h/openai/v1/chat/completions"),
            (
                "http://h/openai/deployments/d?api-version=1",
                chat,
                "http://h/openai/deployments/d/chat/completions?api-version=1",
            ),
            ("http://h/d/chat/completions?a=b/", "/chat/completions", "http://h/d/chat/completions?a=b/"),
            ("http://h/v1", "/v1/messages", "http://h/v1/messages"),
            ("http://h/v1/messages", "/v1/messages", "http://h/v1/messages"),
            ("http://h/v1/gateway/anthropic", "/v1/messages", "http://h/v1/gateway/anthropic/v1/messages"),
            ("http://h/api", "/api/chat", "http://h/api/chat"),
            ("http://chat", "/chat/completions", "http://chat/chat/completions"),
            ("http://h/agent?a=b", "", "http://h/agent?a=b"),
        ] {
            assert_eq!(endpoint(base, route), whole);
        }
    }
}
