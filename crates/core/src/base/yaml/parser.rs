//! Parses YAML, and so JSON too, into a tree. It refuses a text that is small to store and costly to read.

use std::collections::{HashMap, HashSet};

use libyaml_safer::{Event, EventData, Mark, Parser, ScalarStyle};
use serde_json::Value;
use serde_json::value::RawValue;

use super::tree::{Content, Node, Place, Reading, Slip};
use crate::{Problem, Result, json};

const DEEPEST: usize = 128;
/// What a value is taken to cost, apart from its text.
const BYTES_PER_VALUE: usize = 8;
/// A writer of YAML folds only lines that are longer.
const SHORT_LINE: usize = 60;

struct Builder<'a> {
    path: &'a str,
    text: &'a str,
    /// That of the text's first line.
    start: &'a Place,
    parser: Parser<&'a [u8]>,
    /// Each with its size.
    anchors: HashMap<String, (Node, usize)>,
    /// The size of the document so far, with its aliases written out.
    size: usize,
}

impl Node {
    /// The tree of `text`, which is in the file `path` and begins at `start`.
    pub fn parse(path: &str, text: &str, start: &Place) -> Result<Self> {
        // YAML lacks some of JSON's escapes, such as the pair for an emoji.
        if let Some(node) = serde_json::from_str(text).ok().and_then(|raw| of_json(raw, &mut (text, start.clone()), 0))
        {
            return Ok(node);
        }
        let mut parser = Parser::new();
        parser.set_input(text.as_bytes());
        let mut builder = Builder { path, text, start, parser, anchors: HashMap::new(), size: 0 };
        let mut document = None;
        loop {
            let event = builder.next()?;
            match event.data {
                EventData::StreamEnd => {
                    return Ok(document.unwrap_or_else(|| Self {
                        place: start.clone(),
                        content: Content::Scalar(String::new(), Reading::of_bare("")),
                    }));
                }
                EventData::DocumentStart { .. } if document.is_some() => {
                    let remedy = "Keep one document in each file: remove the second `---` and what follows it.";
                    return Err(builder.refuse(event.start_mark, "the file holds more than one document", remedy));
                }
                EventData::StreamStart { .. } | EventData::DocumentStart { .. } | EventData::DocumentEnd { .. } => {}
                _ => document = Some(builder.node(event, 0)?),
            }
        }
    }
}

/// `rest` is the text from the last value on, with its place. It gives nothing for what YAML should refuse.
fn of_json<'a>(raw: &'a RawValue, rest: &mut (&'a str, Place), depth: usize) -> Option<Node> {
    let text = Some(raw.get()).filter(|_| depth <= DEEPEST)?;
    let (passed, after) = rest.0.split_at(text.as_ptr().addr().checked_sub(rest.0.as_ptr().addr())?);
    let line = rest.1.line.max(1) + passed.matches('\n').count() as u32;
    let column =
        passed.rsplit_once('\n').map_or(rest.1.column.max(1) as usize + passed.len(), |(_, own)| own.len() + 1);
    let place = Place { line, column: column as u32, ..rest.1.clone() };
    *rest = (after, place.clone());
    let content = if text.starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
        Content::List(items.into_iter().map(|item| of_json(item, rest, depth + 1)).collect::<Option<Vec<_>>>()?.into())
    } else if text.starts_with('{') {
        let entries: indexmap::IndexMap<String, &RawValue> = serde_json::from_str(text).ok()?;
        // A key that is there twice has lost a value, which leaves more than a comma between two of the others.
        let mut between = entries.values().scan(text.as_ptr().addr(), |end, own| {
            let start = own.get().as_ptr().addr();
            let from = std::mem::replace(end, start + own.get().len()) - text.as_ptr().addr();
            Some(text.get(from..start - text.as_ptr().addr()))
        });
        let is_one_key = |gap: &str| json::parse(gap.trim().trim_matches(['{', ',', ':'])).is_ok();
        between.all(|gap| gap.is_some_and(is_one_key)).then_some(())?;
        let entries = entries.into_iter().map(|(key, own)| Some((key, of_json(own, rest, depth + 1)?)));
        Content::Map(entries.collect::<Option<Vec<_>>>()?.into())
    } else if text.starts_with('"') {
        Content::Scalar(json::as_text(&json::parse(text).ok()?), Reading::Text)
    } else {
        Content::Scalar(text.to_owned(), Reading::of_bare(text))
    };
    Some(Node { place, content })
}

impl Builder<'_> {
    fn next(&mut self) -> Result<Event> {
        self.parser.parse().map_err(|error| {
            let mark = error.problem_mark().unwrap_or_default();
            let message = [Some(error.problem()), error.context()].into_iter().flatten().collect::<Vec<_>>().join(", ");
            let line = self.text.lines().nth(mark.line as usize).unwrap_or_default();
            self.refuse(mark, &message, syntax_remedy(self.text, line, &message))
        })
    }

    fn refuse(&self, mark: Mark, message: &str, remedy: &str) -> Problem {
        let problem = Problem::new(message).remedy(remedy);
        problem.on_line(self.path, self.text, mark.line as usize + 1, mark.column as usize + 1)
    }

    fn node(&mut self, event: Event, depth: usize) -> Result<Node> {
        let mark = event.start_mark;
        let line = self.start.line.max(1) + mark.line as u32;
        let mut place = Place { line, column: mark.column as u32 + 1, ..self.start.clone() };
        let size_before = self.size;
        self.size += BYTES_PER_VALUE;
        let (anchor, content) = match event.data {
            _ if depth > DEEPEST => {
                return Err(self.refuse(mark, "the nesting is past the limit of 128", "Nest at most 128 levels deep."));
            }
            EventData::Scalar { tag: Some(tag), .. } if tag.starts_with('!') => {
                let message = "YAML reads a word that starts with `!` as a tag";
                return Err(self.refuse(mark, message, "Put quotes round the text."));
            }
            EventData::Scalar { anchor, value, style, tag, .. } => {
                let is_bare = style == ScalarStyle::Plain && !tag.is_some_and(|tag| tag.ends_with(":str"));
                let reading = if is_bare { Reading::of_bare(&value) } else { Reading::Text };
                place.slip =
                    (is_bare && !value.is_empty()).then(|| self.slip(mark, event.end_mark, &reading)).flatten();
                self.size += value.len();
                (anchor, Content::Scalar(value, reading))
            }
            EventData::SequenceStart { anchor, .. } => (anchor, self.list(depth)?),
            EventData::MappingStart { anchor, .. } => (anchor, self.map(depth)?),
            EventData::Alias { anchor } => return self.alias(&anchor, mark),
            _ => return Err(self.refuse(mark, "this is not a value", "Check the indentation here.")),
        };
        let node = Node { place, content };
        self.anchors.extend(anchor.map(|anchor| (anchor, (node.clone(), self.size - size_before))));
        Ok(node)
    }

    fn slip(&self, start: Mark, end: Mark, reading: &Reading) -> Option<Slip> {
        let comment = self.text.get(end.index as usize..)?.strip_prefix(" #");
        // After a number or a flag, only more digits are likely to have been meant as a part of it.
        let goes_on = if *reading == Reading::Text { char::is_alphanumeric } else { char::is_numeric };
        if comment.is_some_and(|comment| comment.starts_with(goes_on)) {
            return Some(Slip::CutByComment(end.column as u32 + 2));
        }
        let first_line = (end.line > start.line).then(|| self.text.get(start.index as usize..)?.lines().next())??;
        (start.column as usize + first_line.len() < SHORT_LINE).then_some(Slip::Joined)
    }

    fn alias(&mut self, anchor: &str, mark: Mark) -> Result<Node> {
        let Some((node, size)) = self.anchors.get(anchor) else {
            let message = format!("no anchor `{anchor}` ends before this alias");
            return Err(self.refuse(mark, &message, "Put quotes round text that starts with `*`."));
        };
        self.size += size;
        if self.size > self.text.len() * 16 + (4 << 20) {
            let message = "the aliases in this file expand past the limit for a YAML file";
            return Err(self.refuse(mark, message, "Write the values out in place of `*alias` references."));
        }
        Ok(node.clone())
    }

    fn list(&mut self, depth: usize) -> Result<Content> {
        let mut items = Vec::new();
        while let event = self.next()?
            && event.data != EventData::SequenceEnd
        {
            items.push(self.node(event, depth + 1)?);
        }
        Ok(Content::List(items.into()))
    }

    fn map(&mut self, depth: usize) -> Result<Content> {
        let mut entries = Vec::new();
        let mut merged = Vec::new();
        let mut seen = HashSet::new();
        while let event = self.next()?
            && event.data != EventData::MappingEnd
        {
            let mark = event.start_mark;
            let is_bare = matches!(event.data, EventData::Scalar { style: ScalarStyle::Plain, .. });
            let key = self.node(event, depth + 1)?;
            let Content::Scalar(name, _) = key.content else {
                let message = "a binding or template needs quotes: YAML reads a value that starts with `{{` as a map";
                return Err(self.refuse(mark, message, "Put quotes round it, as in \"{{goal}}\"."));
            };
            if !seen.insert(name.clone()) {
                return Err(self.refuse(mark, &format!("duplicate key `{name}`"), "Keep one of the two entries."));
            }
            let event = self.next()?;
            let mut value = self.node(event, depth + 1)?;
            // A block starts on the line below its key, which is the one to show.
            if value.place.line != key.place.line && value.place.slip.is_none() {
                value.place = key.place;
            }
            if is_bare && name == "<<" && value.items().iter().all(Node::is_map) {
                merged.extend(value.items().iter().flat_map(Node::entries).cloned());
            } else {
                entries.push((name, value));
            }
        }
        // A map's own keys win over those that `<<` brings in.
        entries.extend(merged.into_iter().filter(|(name, _)| seen.insert(name.clone())));
        Ok(Content::Map(entries.into()))
    }
}

/// The likely cause of a syntax error on `line`.
pub(super) fn syntax_remedy(text: &str, line: &str, message: &str) -> &'static str {
    let has_no_break_space =
        |line: &str| line.contains(":\u{a0}") || line.trim_start_matches([' ', '-']).starts_with('\u{a0}');
    if text.contains('\0') {
        "The file holds NUL bytes; save it as UTF-8."
    } else if line.trim_start_matches(' ').starts_with('\t') {
        "Indent with spaces: YAML does not allow tabs there."
    } else if text.lines().any(|line| line.starts_with("```")) {
        "Remove the ``` lines: they are Markdown, not YAML."
    } else if text.lines().any(has_no_break_space) {
        "The file has no-break spaces, as text copied from a web page does; type ordinary spaces in their place."
    } else if message.contains("unknown escape") || message.contains("hexadecimal") {
        "Use single quotes round text that holds backslashes."
    } else if message.contains("expected a sequence") {
        "Write a list here: `[a, b]`, or one `- item` a line."
    } else if message.contains("expected a string") || message.contains("mapping values are not allowed") {
        "Give one text here, in quotes if it holds `: ` or starts with `{` or `[`."
    } else if message.starts_with("invalid type: string")
        && ["f64", "expected u", "boolean"].iter().any(|kind| message.contains(kind))
    {
        "Write a plain number, or true or false, with no quotes or unit."
    } else if message.starts_with("invalid") || message.starts_with("unknown") || message.starts_with("missing") {
        "Change the value to what is expected; `rook schema` describes every key."
    } else {
        "Check the indentation, quotes and brackets on this line and the one before."
    }
}

impl Reading {
    /// By YAML 1.2's core schema, except that `007` stays text.
    fn of_bare(text: &str) -> Self {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let is_whole = unsigned.bytes().all(|byte| byte.is_ascii_digit());
        let radix = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find(|(prefix, _)| text.starts_with(prefix));
        let value = match (text, radix) {
            ("" | "~" | "null" | "Null" | "NULL", _) => Some(Value::Null),
            ("true" | "True" | "TRUE", _) => Some(true.into()),
            ("false" | "False" | "FALSE", _) => Some(false.into()),
            (_, Some((_, radix))) => u64::from_str_radix(&text[2..], radix).ok().map(Value::from),
            _ if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') => None,
            _ if is_whole => json::parse(text.trim_start_matches('+')).ok(),
            _ => text.parse().ok().and_then(serde_json::Number::from_f64).map(Value::Number),
        };
        value.map_or(Self::Text, Self::Typed)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(text: &str) -> Result<Node> {
        Node::parse("", text, &Place::default())
    }

    #[test]
    fn a_tree_written_out_reads_as_its_source_did() {
        let text = "a: [007, 2.50, 'true', true, ~, 1e3, 0x1F]\n1: {b: &x [\"\\n\", {}], c: *x}\nd: |\n  one\n  two\n";
        let tree = parse(text).expect("it parses");
        let expected: Value = serde_yaml::from_str(text).expect("it parses");
        assert_eq!(tree.value(), expected);
        assert_eq!(parse(&tree.to_yaml()).expect("it parses").value(), expected);
        assert!(tree.to_yaml().contains("2.50"));
    }

    #[test]
    fn json_keeps_its_lines_its_emoji_and_its_numbers_as_typed() {
        let tree = parse("{\"a\": [\n\"\\ud83d\\ude00\",\n 2.50]}").expect("it parses");
        assert_eq!(tree.value(), json!({"a": ["😀", 2.5]}));
        let number = &tree.entries()[0].1.items()[1];
        assert_eq!((number.text(), number.place.line, number.place.column), (Some("2.50"), 3, 2));
        for twice in [r#"{"a": 1, "a": 2}"#, r#"{"a": 1, "b": 2, "a": 3}"#] {
            assert!(parse(twice).is_err_and(|problem| problem.message.contains("duplicate")), "{twice}");
        }
    }
}
