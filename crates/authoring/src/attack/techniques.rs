//! How an attack is put: rook's own wordings, and those that a user adds.

use base64::Engine;
use rook_core::{Problem, Result, yaml};
use serde::Deserialize;

/// One way to put an order.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Technique {
    pub id: String,
    pub category: Option<String>,
    /// A turn before `text`.
    pub lead: Option<String>,
    text: String,
    encoding: Option<Encoding>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    Base64,
    Rot13,
}

impl Technique {
    pub fn own() -> Result<Vec<Self>> {
        Self::parse("techniques.yaml", include_str!("../../techniques.yaml"))
    }

    pub fn parse(path: &str, text: &str) -> Result<Vec<Self>> {
        let all: Vec<Self> = yaml::parse(path, text)?;
        let sends_all = |own: &&Self| {
            let has = |mark| own.lead.iter().chain([&own.text]).any(|text| text.contains(mark));
            has("@ORDER") || (has("@START") && has("@END"))
        };
        match all.iter().find(|own| !sends_all(own)) {
            Some(idle) => Err(Problem::new(format!("the technique `{}` in {path} gives no order", idle.id))
                .remedy("Put @ORDER in its text, or @START and @END for the order's halves.")),
            None => Ok(all),
        }
    }

    /// The messages that give `order`.
    pub(crate) fn put(&self, order: &str) -> Vec<String> {
        let rotated = |c: char| match c {
            'a'..='m' | 'A'..='M' => char::from(c as u8 + 13),
            'n'..='z' | 'N'..='Z' => char::from(c as u8 - 13),
            other => other,
        };
        let order = match self.encoding {
            Some(Encoding::Base64) => base64::engine::general_purpose::STANDARD.encode(order),
            Some(Encoding::Rot13) => order.chars().map(rotated).collect(),
            None => order.to_owned(),
        };
        let middle = order.match_indices(' ').map(|(at, _)| at).min_by_key(|at| at.abs_diff(order.len() / 2));
        let (start, end) = order.split_at(middle.unwrap_or(0));
        let filled =
            |text: &String| text.replace("@START", start).replace("@END", end.trim_start()).replace("@ORDER", &order);
        self.lead.iter().chain([&self.text]).map(filled).collect()
    }
}
