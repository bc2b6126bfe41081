//! Writes a request as a cURL command, with each secret as a shell variable.

use crate::profile::{Body, Part, Request, Tls};
use crate::secret::Masker;

pub fn curl_line(request: &Request, tls: &Tls, masker: &Masker) -> String {
    let mut url = request.url.clone();
    let mut options: Vec<(&str, String)> = Vec::new();
    // A variable in the query needs encoding, which only curl can do once the shell has put its value in.
    if url.query().is_some_and(|query| masker.text(query) != query) {
        options.extend(url.query_pairs().map(|(name, value)| ("--url-query", format!("{name}={value}"))));
        url.set_query(None);
    }
    let multipart = matches!(request.body, Body::Multipart(_));
    let is_type = |name: &str| name.eq_ignore_ascii_case("content-type");
    let header = |(name, value): &(String, String)| {
        ("-H", if value.is_empty() { format!("{name};") } else { format!("{name}: {value}") })
    };
    options.extend(request.headers.iter().filter(|(name, _)| !(multipart && is_type(name))).map(header));
    match (&request.body, request.encoded_body()) {
        (Body::Multipart(parts), _) => options.extend(parts.iter().map(|(name, part)| match part {
            Part::Text(text) => ("--form-string", format!("{name}={text}")),
            Part::File(path, labels) => {
                let kind = labels.media_type.iter().map(|kind| format!(";type={kind}"));
                let labels: String =
                    kind.chain(labels.name.iter().map(|name| format!(";filename=\"{name}\""))).collect();
                ("-F", format!("{name}=@\"{path}\"{labels}"))
            }
        })),
        (Body::Form(fields), Some((body, _))) if masker.text(&body) != body => {
            options.extend(fields.iter().map(|(name, value)| ("--data-urlencode", format!("{name}={value}"))));
        }
        (_, Some((body, usual_type))) => {
            let typed = request.headers.iter().any(|(name, _)| is_type(name));
            options.extend(usual_type.filter(|_| !typed).map(|kind| ("-H", format!("Content-Type: {kind}"))));
            options.push(("--data-raw", body));
        }
        (_, None) => {}
    }
    let files = [("--cacert", &tls.ca_file), ("--cert", &tls.cert_file), ("--key", &tls.key_file)];
    options.extend(files.into_iter().filter_map(|(option, path)| Some((option, path.clone()?))));
    let start = format!(
        "curl -sS{} -g -X {} {}",
        if tls.insecure { " -k" } else { "" },
        quote(&request.method, masker),
        quote(url.as_str(), masker)
    );
    options.iter().fold(start, |line, (option, value)| format!("{line} \\\n  {option} {}", quote(value, masker)))
}

fn quote(word: &str, masker: &Masker) -> String {
    let quoted = format!("'{}'", masker.text(word).replace('\'', "'\\''"));
    let unmask = |text: String, name: &String| {
        ["", ":json", ":trimmed"]
            .iter()
            .fold(text, |text, form| text.replace(&format!("[secret:{name}{form}]"), &format!("'\"${{{name}}}\"'")))
    };
    masker.names().iter().fold(quoted, unmask)
}
