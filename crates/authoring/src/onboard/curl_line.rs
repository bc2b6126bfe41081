//! Writes a request as a cURL command, with each secret as a shell variable.

use rook_core::run::record::wire::{WireExchange, WirePart};
use rook_core::secret::{Masker, SIGN_IN_TOKEN};
use rook_core::spec::profile::{Body, Part, Request, Tls};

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

/// The same for a request that was saved, masked. `secrets` are the variables whose masks it may hold.
pub fn saved_curl_line(exchange: &WireExchange, secrets: &[String]) -> String {
    let quote = |word: &str| {
        let quoted = format!("'{}'", word.replace('\'', "'\\''"));
        let is_unseen = |c: char| c.is_ascii_control() && c != '\n' && c != '\t';
        let spelt = |c: char| if is_unseen(c) { format!("'$'\\x{:02x}''", c as u8) } else { c.into() };
        let quoted: String = quoted.chars().map(spelt).collect();
        let mut pieces = quoted.split("[secret:");
        let first = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(first, |line, piece| line + &with_variable(piece, secrets))
    };
    let is_multiparts = |line: &&String| !exchange.parts.is_empty() && line.to_lowercase().starts_with("content-type:");
    // cURL drops a header that ends in a colon.
    let kept = |line: &String| line.strip_suffix(": ").map_or_else(|| line.clone(), |name| format!("{name};"));
    let headers: Vec<_> = exchange.headers.iter().filter(|line| !is_multiparts(line)).map(kept).collect();
    let headers = headers.iter().map(|line| ("-H", line));
    let parts = exchange.parts.iter().map(|part| match part {
        WirePart::Text(text) => ("--form-string", text),
        WirePart::File(file) => ("-F", file),
    });
    let body = Some(("--data-raw", &exchange.body)).filter(|_| !exchange.body.is_empty());
    let start = format!("curl -sS -g -X {} {}", quote(&exchange.method), quote(&exchange.url));
    headers
        .chain(parts)
        .chain(body)
        .fold(start, |line, (option, value)| format!("{line} \\\n  {option} {}", quote(value)))
}

/// `after` follows the start of a mask, inside single quotes.
fn with_variable(after: &str, secrets: &[String]) -> String {
    let Some((mask, rest)) = after.split_once(']') else { return format!("[secret:{after}") };
    match mask.split(':').next().unwrap_or_default() {
        // This one was typed, and hides nothing.
        "" => format!("[secret:{rest}"),
        name if name == SIGN_IN_TOKEN || secrets.iter().any(|known| known == name) => {
            // An encoded value is a variable of its own. A token's hash is left out, since any good one will do.
            let is_hash = |(n, _): &(usize, &str)| name == SIGN_IN_TOKEN && *n == 1;
            let words: Vec<_> =
                mask.split(':').enumerate().filter(|word| !is_hash(word)).map(|(_, word)| word).collect();
            format!("'\"${{{}}}\"'{rest}", words.join("_").replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
        }
        _ => format!("[secret:{after}"),
    }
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
