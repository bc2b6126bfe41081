//! A request's query and body as named fields, and back.

use serde_json::{Value, json};

use super::curl::Curl;
use rook_core::{Problem, Result, text};

/// The profile's key for the body, and its fields.
pub(super) fn body_of(curl: &mut Curl) -> (&'static str, Value) {
    take_written_parts(curl);
    let Some(data) = curl.data.take() else {
        return ("multipart", if curl.multipart.is_empty() { Value::Null } else { grouped(curl.multipart.drain(..)) });
    };
    let is_form = curl.header_value("content-type").is_none_or(|kind| kind.contains("urlencoded"));
    match rook_core::json::parse(&data) {
        Ok(json @ (Value::Object(_) | Value::Array(_))) => ("body", json),
        _ if is_form && data.split('&').all(|pair| pair.contains('=')) && !data.starts_with('{') => {
            ("form", pairs(&data))
        }
        _ => ("body", data.into()),
    }
}

/// Browsers copy a multipart body as the text that was sent, without the content of its files.
fn take_written_parts(curl: &mut Curl) -> Option<()> {
    let boundary = curl.header_value("content-type")?.split_once("boundary=")?.1.trim_matches('"');
    let data = curl.data.as_ref()?;
    let line_end = if data.contains("\r\n") { "\r\n" } else { "\n" };
    let mut parts = Vec::new();
    for written in data.split(&format!("--{boundary}")).skip(1).take_while(|part| !part.starts_with("--")) {
        let (head, content) = written.split_once(&line_end.repeat(2))?;
        let label = |name: &str| Some(head.split_once(&format!("; {name}=\""))?.1.split_once('"')?.0.to_owned());
        let content = match label("filename") {
            Some(name) => json!({"file": name}),
            None => content.strip_suffix(line_end)?.into(),
        };
        parts.push((label("name")?, content));
    }
    parts.first()?;
    let files = parts.iter().filter_map(|(_, content)| content["file"].as_str());
    curl.dropped.extend(files.map(|name| format!("the copied content of {name}: the file of that name is sent")));
    curl.headers.retain(|(name, _)| !name.eq_ignore_ascii_case("content-type"));
    curl.multipart = parts;
    curl.data = None;
    Some(())
}

/// Refuses a body that has fields which could not be read, since the goal would replace all of it.
pub(super) fn ensure_plain(body: &Value) -> Result<()> {
    let Some(text) = body.as_str().map(str::trim) else { return Ok(()) };
    let is_a_form = text.contains('=') && text.contains('&');
    if !(is_a_form || text.starts_with(['{', '[', '<', '\'']) || text.starts_with("--"))
        || text.contains("{{goal}}")
        || text.contains("{{messages}}")
    {
        return Ok(());
    }
    let (why, remedy) = if text.contains('\u{a0}') {
        ("has a no-break space, as text copied from a web page does".to_owned(), "Type an ordinary space in its place.")
    } else if text.contains(['“', '”']) {
        ("has typographic quotes".to_owned(), "Replace them with plain ones.")
    } else if is_a_form && !text.starts_with(['{', '[', '<']) {
        (
            "is a form with a part that has no `=`".to_owned(),
            "Write each part as name=value, with nothing after the last.",
        )
    } else {
        (
            rook_core::json::parse(text).err().unwrap_or_default(),
            "Mend it, or write {{goal}} in it where the message goes.",
        )
    };
    Err(Problem::new(format!("the fields of the body cannot be read: it {why}")).remedy(remedy))
}

pub(super) fn pairs(encoded: &str) -> Value {
    grouped(url::form_urlencoded::parse(encoded.as_bytes()).map(|(name, value)| (name.into_owned(), value.into())))
}

/// A map in which a repeated name has a list.
fn grouped(pairs: impl Iterator<Item = (String, Value)>) -> Value {
    let mut lists = indexmap::IndexMap::<_, Vec<_>>::new();
    for (name, value) in pairs {
        lists.entry(name).or_default().push(value);
    }
    lists
        .into_iter()
        .map(|(name, mut list)| (name, if list.len() == 1 { list.remove(0) } else { list.into() }))
        .collect()
}

pub(super) fn query_text(pairs: &Value) -> String {
    let pair = |(name, value): (&String, &Value)| {
        let value = rook_core::json::as_text(value);
        format!(
            "{}={}",
            text::escape_url(name),
            if value.contains("{{") || value.contains("${") { value } else { text::escape_url(&value) }
        )
    };
    let lists = pairs.as_object().into_iter().flatten();
    lists
        .flat_map(|(name, value)| rook_core::json::items(value).iter().map(move |item| (name, item)))
        .map(pair)
        .collect::<Vec<_>>()
        .join("&")
}
