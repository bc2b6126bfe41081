//! Refuses YAML that is small to store and costly to read.

use std::collections::HashMap;

use libyaml_safer::{EventData, Parser};

use crate::{Problem, Result};

const DEEPEST: usize = 128;
/// What a value is taken to cost, apart from its text.
const BYTES_PER_VALUE: usize = 8;

/// Walks the parser's events, which costs no more than the text is long. The reader itself scans a whole document
/// before it looks at the depth, which is quadratic in open brackets, and it copies each alias out in full.
pub(super) fn refuse_bombs(text: &str) -> Result<()> {
    let brackets = text.bytes().filter(|byte| matches!(byte, b'[' | b'{')).count();
    if brackets < 1000 && !(text.contains('&') && text.contains('*')) {
        return Ok(());
    }
    let most = text.len() * 16 + (4 << 20);
    let mut bytes = text.as_bytes();
    let mut parser = Parser::new();
    parser.set_input_string(&mut bytes);
    let mut size = 0;
    let mut anchored = HashMap::new();
    // Each open list or map, with its anchor and the size before it.
    let mut open = Vec::new();
    // A syntax error is left for the reader to explain.
    while let Ok(event) = parser.parse() {
        match event.data {
            EventData::StreamEnd => break,
            EventData::Scalar { anchor, value, .. } => {
                size += value.len();
                anchored.extend(anchor.map(|anchor| (anchor, value.len())));
            }
            EventData::SequenceStart { anchor, .. } | EventData::MappingStart { anchor, .. } => {
                // Until it ends, an alias of it would hold itself.
                anchored.extend(anchor.clone().map(|anchor| (anchor, most)));
                open.push((anchor, size));
            }
            EventData::SequenceEnd | EventData::MappingEnd => {
                if let Some((Some(anchor), before)) = open.pop() {
                    anchored.insert(anchor, size - before);
                }
            }
            EventData::Alias { anchor } => size += anchored.get(&anchor).unwrap_or(&0),
            _ => {}
        }
        size += BYTES_PER_VALUE;
        if open.len() > DEEPEST {
            return Err(Problem::new("the nesting is past the limit of 128").remedy("Nest at most 128 levels deep."));
        }
        if size > most {
            return Err(Problem::new("the aliases in this file expand past the limit for a YAML file")
                .remedy("Write the values out in place of `*alias` references."));
        }
    }
    Ok(())
}
