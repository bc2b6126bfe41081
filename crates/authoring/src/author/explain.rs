//! Asks a model why a cluster failed, or a question about the workspace.

use serde::Deserialize;

use rook_core::grade::judge::{Completion, Prompt, Quote, fenced, list_of, one_of, strict_object, string};
use rook_core::grade::verdict::Verdict;
use rook_core::observe::evidence::Evidence;
use rook_core::run::report::RootCause;
use rook_core::{text, yaml};

/// Some members of a cluster, as a model sees them.
pub struct ClusterEvidence(Vec<(String, String)>);

impl ClusterEvidence {
    /// Each member has what says why its test expects what it does.
    pub fn new(members: &[(Evidence, Verdict, String)]) -> Self {
        let mut sections = Vec::new();
        for (evidence, verdict, purpose) in members {
            let id = &verdict.scenario_id;
            sections.extend(
                (!purpose.is_empty()).then(|| (format!("{id}: why the test expects this"), text::clip(purpose, 3000))),
            );
            let said = evidence
                .transcript
                .iter()
                .map(|message| (format!("{id}: {:?}", message.role), text::clip(&message.content, 3000)));
            sections.extend(said.take(12));
            sections.extend(
                evidence.calls.as_ref().map(|calls| {
                    (format!("{id}: tool calls"), text::clip(&serde_json::json!(calls).to_string(), 3000))
                }),
            );
            let unmet = verdict
                .deciding_criterion()
                .map(|criterion| format!("\nexpected: {}", criterion.expected))
                .unwrap_or_default();
            sections.push((format!("{id}: verdict"), format!("{}: {}{unmet}", verdict.status, verdict.summary)));
        }
        Self(sections)
    }

    pub fn prompt(&self) -> Prompt {
        let schema = strict_object([
            ("quotes", list_of(string())),
            ("cause", string()),
            ("fault", one_of(["agent", "test", "setup"])),
            ("remedy", string()),
            ("confidence", one_of(["High", "Low"])),
        ]);
        Prompt::new(include_str!("../../prompts/root-cause.md"), fenced(&self.0), schema)
    }

    /// An account with no quote that can be found is not accepted.
    pub fn read(&self, reply: &Completion) -> Result<RootCause, String> {
        let mut found = RootCause::deserialize(reply.object("cause")?).map_err(|error| error.to_string())?;
        let quotes = found
            .quotes
            .iter()
            .filter_map(|claimed| Quote::find(claimed, self.0.iter().map(|(_, text)| text.as_str())));
        found.quotes = quotes.map(Quote::into_text).collect();
        match found.fault.as_str() {
            _ if found.quotes.is_empty() => Err("none of its quotes is in the evidence".into()),
            "agent" | "test" | "setup" => Ok(found),
            _ => Err("`fault` is not agent, test or setup".into()),
        }
    }
}

pub fn question(asked: &str, facts: &[(&str, serde_json::Value)]) -> Prompt {
    let sections: Vec<_> =
        facts.iter().map(|(label, value)| (label, text::clip(&yaml::to_string(value), 12_000))).collect();
    Prompt::new(
        include_str!("../../prompts/ask.md"),
        format!("{}Question: {asked}\n", fenced(&sections)),
        strict_object([("answer", string()), ("command", string())]),
    )
}

/// The answer, and the command suggested if it is one of rook's.
pub fn read_answer(reply: &Completion) -> Result<(String, Option<String>), String> {
    let answer = reply.object("answer")?;
    let command = answer["command"]
        .as_str()
        .map(str::trim)
        .filter(|line| line.starts_with("rook ") && !line.contains(['\n', ';', '|', '&', '`', '$']));
    Ok((rook_core::json::as_text(&answer["answer"]), command.map(str::to_owned)))
}
