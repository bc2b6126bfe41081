//! Reads a cURL command into the request that it would send. Every text in it is a template.

use serde_json::Value;

use rook_core::spec::profile::Tls;
use rook_core::template::{literal, unescape};
use rook_core::{Problem, Result, text};

/// The request that a cURL command describes.
#[derive(Debug, Default)]
pub(super) struct Curl {
    pub(super) method: Option<String>,
    pub(super) url: String,
    pub(super) headers: Vec<(String, String)>,
    pub(super) data: Option<String>,
    pub(super) multipart: Vec<(String, Value)>,
    pub(super) user: Option<String>,
    pub(super) tls: Tls,
    pub(super) timeout_seconds: Option<f64>,
    /// Options that a profile cannot honour, each with what to do about it.
    pub(super) dropped: Vec<String>,
    query: Vec<String>,
    as_query: bool,
}

/// Reads a file that the command names with `@`.
pub(super) type ReadFile<'a> = &'a dyn Fn(&str) -> Result<String>;

#[rustfmt::skip]
const SHORT: [(char, &str); 31] = [
    ('X', "request"), ('H', "header"), ('d', "data"), ('F', "form"), ('u', "user"), ('A', "user-agent"), ('e', "referer"),
    ('b', "cookie"), ('E', "cert"), ('m', "max-time"), ('x', "proxy"), ('o', "output"), ('w', "write-out"), ('D', "dump-header"),
    ('c', "cookie-jar"), ('T', "upload-file"), ('U', "proxy-user"), ('K', "config"), ('k', "insecure"), ('G', "get"), ('I', "head"),
    ('s', "silent"), ('S', "show-error"), ('v', "verbose"), ('i', "include"), ('L', "location"), ('f', "fail"), ('N', "no-buffer"),
    ('g', "globoff"), ('O', "remote-name"), ('n', "netrc"),
];
/// These change only what curl prints, or ask for what rook does anyway.
#[rustfmt::skip]
const HARMLESS: [&str; 14] = [
    "silent", "show-error", "verbose", "include", "location", "fail", "fail-with-body", "no-buffer", "globoff", "compressed",
    "remote-name", "progress-bar", "no-progress-meter", "basic",
];
const HARMLESS_WITH_VALUE: [&str; 3] = ["output", "write-out", "dump-header"];
#[rustfmt::skip]
const UNHONOURED: [&str; 14] = [
    "http1.0", "http1.1", "http2", "http2-prior-knowledge", "http3", "tlsv1.2", "tlsv1.3", "ipv4", "ipv6", "digest", "ntlm", "negotiate",
    "netrc", "location-trusted",
];
#[rustfmt::skip]
const UNHONOURED_WITH_VALUE: [&str; 16] = [
    "proxy", "proxy-user", "noproxy", "resolve", "connect-to", "connect-timeout", "retry", "retry-delay", "retry-max-time", "max-redirs",
    "cookie-jar", "interface", "limit-rate", "aws-sigv4", "capath", "cert-type",
];

impl Curl {
    pub(super) fn parse(command: &str, read: ReadFile) -> Result<Self> {
        // What follows an operator only handles the output.
        let mut words = super::words::split(command)?.0.into_iter();
        if !words.next().is_some_and(|program| {
            ["curl", "curl.exe"].contains(&program.rsplit(['/', '\\']).next().unwrap_or_default())
        }) {
            return Err(Problem::new("this does not start with `curl`")
                .remedy("Paste a cURL command, or use --command for a program."));
        }
        let mut curl = Self::default();
        while let Some(word) = words.next() {
            if let Some(long) = word.strip_prefix("--") {
                let (name, mut joined) =
                    long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value.to_owned())));
                curl.option(name, &mut || joined.take().or_else(|| words.next()), read)?;
            } else if let Some(mut letters) = word.strip_prefix('-').map(str::chars) {
                while let Some(letter) = letters.next() {
                    let name = SHORT
                        .iter()
                        .find(|(short, _)| *short == letter)
                        .ok_or_else(|| unknown(&format!("-{letter}")))?
                        .1;
                    curl.option(
                        name,
                        &mut || {
                            Some(letters.by_ref().collect::<String>())
                                .filter(|rest| !rest.is_empty())
                                .or_else(|| words.next())
                        },
                        read,
                    )?;
                }
            } else {
                curl.option("url", &mut || Some(word.clone()), read)?;
            }
        }
        if curl.url.is_empty() {
            return Err(Problem::new("the command has no URL").remedy("Paste the whole command."));
        }
        // To curl, brackets and braces in an address are a pattern, so browsers escape them.
        for bracket in ['[', ']', '{', '}'] {
            curl.url = curl.url.replace(&format!("\\{bracket}"), &bracket.to_string());
        }
        if !curl.url.contains("://") && !curl.url.starts_with("${") {
            curl.url.insert_str(0, "http://");
        }
        for pair in std::mem::take(&mut curl.query).into_iter().chain(curl.data.take_if(|_| curl.as_query)) {
            curl.url = format!("{}{}{pair}", curl.url, if curl.url.contains('?') { '&' } else { '?' });
        }
        Ok(curl)
    }

    fn option(&mut self, name: &str, next: &mut dyn FnMut() -> Option<String>, read: ReadFile) -> Result<()> {
        let mut value =
            || next().ok_or_else(|| Problem::new(format!("--{name} has no value")).remedy("Paste the whole command."));
        let or_file = |value: String| {
            if value == "@-" {
                return Err(Problem::new("the command reads its body from stdin (`@-`)")
                    .remedy("Put the body in its place, or in a file that it names as @FILE."));
            }
            value.strip_prefix('@').map_or(Ok(value.clone()), |path| read(&unescape(path)).map(|text| literal(&text)))
        };
        match name {
            "url" if !self.url.is_empty() => {
                let problem = Problem::new(format!("the command has a second URL, `{}`", text::clip(&value()?, 60)));
                return Err(problem.remedy("Keep one request, and check the quotes round the body."));
            }
            "url" => self.url = value()?,
            "request" => self.method = Some(value()?.to_uppercase()),
            "head" => self.method = Some("HEAD".into()),
            "get" => self.as_query = true,
            "header" => or_file(value()?)?.lines().for_each(|line| self.header(line)),
            "user-agent" => self.header(&format!("User-Agent: {}", value()?)),
            "referer" => self.header(&format!("Referer: {}", value()?)),
            "oauth2-bearer" => self.header(&format!("Authorization: Bearer {}", value()?)),
            "cookie" => match value()? {
                cookies if cookies.contains(['=', '$']) => self.header(&format!("Cookie: {cookies}")),
                _ => self.dropped.push("--cookie with a file: put the cookie in a Cookie header".into()),
            },
            "data-raw" => self.add_data(&value()?),
            "data-binary" => self.add_data(&or_file(value()?)?),
            "data" | "data-ascii" => match value()? {
                file if file.starts_with('@') => self.add_data(&or_file(file)?.replace(['\r', '\n'], "")),
                data => self.add_data(&data),
            },
            "data-urlencode" => self.add_data(&url_encoded(&value()?, read)?),
            "url-query" => self.query.push(url_encoded(&value()?, read)?),
            "json" => {
                self.data.get_or_insert_default().push_str(&or_file(value()?)?);
                for name in ["Content-Type", "Accept"] {
                    if self.header_value(name).is_none() {
                        self.header(&format!("{name}: application/json"));
                    }
                }
            }
            "form" | "form-string" => {
                let part = value()?;
                let (field, content) = part
                    .split_once('=')
                    .ok_or_else(|| Problem::new("a --form part has no `=`").remedy("Write name=value."))?;
                let content = if name == "form" { self.form_part(field, content, read)? } else { content.into() };
                self.multipart.push((field.to_owned(), content));
            }
            "user" => self.user = Some(value()?),
            "insecure" => self.tls.insecure = true,
            "cacert" => self.tls.ca_file = Some(value()?),
            "cert" => self.tls.cert_file = Some(value()?),
            "key" => self.tls.key_file = Some(value()?),
            "max-time" => {
                self.timeout_seconds =
                    value()?.parse().ok().filter(|seconds: &f64| *seconds > 0.0 && seconds.is_finite())
            }
            _ if HARMLESS.contains(&name) => {}
            _ if HARMLESS_WITH_VALUE.contains(&name) => drop(value()?),
            _ if UNHONOURED.contains(&name) => self.dropped.push(format!("--{name}")),
            _ if UNHONOURED_WITH_VALUE.contains(&name) => {
                value()?;
                self.dropped.push(format!(
                    "--{name}{}",
                    if name.contains("proxy") { ": set https_proxy and no_proxy instead" } else { "" }
                ));
            }
            _ => return Err(unknown(&format!("--{name}"))),
        }
        Ok(())
    }

    fn form_part(&mut self, field: &str, content: &str, read: ReadFile) -> Result<Value> {
        const LABELS: [&str; 2] = ["type", "filename"];
        let end = |text: &str| LABELS.iter().filter_map(|label| text.find(&format!(";{label}="))).min();
        let bare = |text: &str| {
            let text = &text[..end(text).unwrap_or(text.len())];
            let inside = text.strip_prefix('"').and_then(|text| text.strip_suffix('"'));
            let unescaped =
                |text: &str| text.split("\\\\").map(|part| part.replace("\\\"", "\"")).collect::<Vec<_>>().join("\\");
            inside.map_or_else(|| text.to_owned(), unescaped)
        };
        let labels =
            LABELS.into_iter().filter_map(|label| Some((label, bare(content.split_once(&format!(";{label}="))?.1))));
        if let Some(path) = content.strip_prefix('@') {
            return Ok([("file", bare(path))].into_iter().chain(labels).collect());
        }
        self.dropped.extend(labels.map(|(label, _)| format!("the {label} of the text part `{field}`")));
        Ok(match content.strip_prefix('<') {
            Some(path) => literal(&read(&unescape(&bare(path)))?).into(),
            None => bare(content).into(),
        })
    }

    fn header(&mut self, line: &str) {
        match line.split_once(':').map(|(name, value)| (name.trim(), value.trim())) {
            // `Name:` removes a header, and `Name;` sends it empty.
            Some((_, "")) => {}
            Some((name, value)) => match self.headers.iter_mut().find(|(own, _)| own.eq_ignore_ascii_case(name)) {
                Some((_, own)) => {
                    *own = format!("{own}{}{value}", if name.eq_ignore_ascii_case("cookie") { "; " } else { ", " })
                }
                None => self.headers.push((name.to_owned(), value.to_owned())),
            },
            None => match line.trim().strip_suffix(';') {
                Some(name) => self.headers.push((name.to_owned(), String::new())),
                None => self.dropped.push("a --header with no colon".into()),
            },
        }
    }

    pub(super) fn header_value(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    fn add_data(&mut self, data: &str) {
        self.data = Some(self.data.take().map_or_else(|| data.to_owned(), |before| format!("{before}&{data}")));
    }
}

fn url_encoded(pair: &str, read: ReadFile) -> Result<String> {
    let is_placeholder =
        |text: &str| (text.starts_with("${") || text.starts_with("{{")) && text.ends_with('}') && !text.contains(' ');
    let encoded = |text: &str| if is_placeholder(text) { text.to_owned() } else { text::escape_url(&unescape(text)) };
    let (name, content) = match (pair.split_once('='), pair.split_once('@')) {
        (Some((name, content)), _) => (name, encoded(content)),
        (None, Some((name, path))) => (name, text::escape_url(&read(&unescape(path))?)),
        (None, None) => ("", encoded(pair)),
    };
    Ok(if name.is_empty() { content } else { format!("{name}={content}") })
}

fn unknown(option: &str) -> Problem {
    Problem::new(format!("rook cannot honour the cURL option {}", text::clip(option, 60)))
        .remedy("Remove it, or write the profile by hand.")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use rook_core::template::{Bindings, Scope};

    fn body_of(command: &str) -> String {
        let curl = Curl::parse(command, &|_| Err(Problem::new("no files"))).unwrap();
        Scope::new(&|_| Some("<value>".into())).parse(&curl.data.unwrap()).unwrap().plain(&Bindings::default())
    }

    #[test]
    fn bodies_are_read_as_each_shell_would() {
        for (command, body) in [
            ("curl -sSv http://h --data-raw '@bob'", "@bob"),
            (r#"curl http://h --data-raw $'{"m":"it\'s ${x}\u0021\\n"}'"#, r#"{"m":"it's ${x}!\n"}"#),
            ("curl ^\"http://h^\" ^\r\n  --data-raw ^\"^{^\\^\"m^\\^\":1^}^\"", r#"{"m":1}"#),
            ("curl \"http://h\" ^\n -d \"{\\\"k\\\":\\\"%API_KEY%\\\"}\"", r#"{"k":"<value>"}"#),
            ("$ curl http://h \\ \n -d\"a=$KEY\" -d 'b=$KEY {{x}}' | jq .", "a=<value>&b=$KEY {{x}}"),
            ("curl http://h \\\r -d a=b\r", "a=b"),
            ("curl.exe http://h `\n -d \"{`\"m`\":`\"$env:KEY`\"}\"", r#"{"m":"<value>"}"#),
            ("curl.exe http://h ` \r\n -d '{\\\"m\\\":\\\"it''s\\\"}'", r#"{"m":"it's"}"#),
            (r"curl h --data-binary $'\ud83d\ude42\xc3\xa9'", "🙂é"),
        ] {
            assert_eq!(body_of(command), body, "{command}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1500, rng_seed: proptest::test_runner::RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_quoted_body_survives(body in "[ -~\n\té日]{0,40}") {
            prop_assume!(!body.contains("$${") && !body.contains("{{{") && !body.contains("${{"));
            let single = format!("'{}'", body.replace('\'', "'\\''"));
            let ansi = format!("$'{}'", body.replace('\\', "\\\\").replace('\'', "\\'").replace('\n', "\\n"));
            for quoted in [single, ansi] {
                prop_assert_eq!(&body_of(&format!("curl http://h --data-raw {quoted}")), &body);
            }
        }

        #[test]
        fn no_command_panics(pieces in prop::collection::vec(
            prop::sample::select(vec!["'", "\"", "$'", "\\", "^", " ^\"", "\n", " ", "-d", "-H", "-F", "-u", "--json", "=", "@", "%", "${", "}", "{", "é", "\\u", "d8", "a:b", "http://h?q=", "[", "&"]), 0..14,
        )) {
            let drafted = super::super::Draft::from_curl("p", &format!("curl {}", pieces.concat()), None, &|_| Ok("x".into()), &|_| None);
            prop_assert!(drafted.map_or_else(|problem| problem.remedy.is_some(), |draft| draft.profile["invoke"]["url"].is_string()));
        }
    }
}
