//! An audit on the terminal, as JSON, in Markdown and as a page.

use super::html::Tile;
use rook_core::run::record::RunHeader;
use std::collections::BTreeMap;
use std::io::{self, Write};

use rook_authoring::audit::{Coverage, Strength, ToolUse, Weakness};
use rook_core::run::report::{GateResult, percent};
use rook_core::secret::Masker;
use rook_core::text::{clip, count};
use serde::Serialize;
use serde_json::{Value, json};

use super::html::Templates;
use super::markdown::literal;
use crate::ui::{BAD, BOLD, Console, GOOD, UNSURE};

const COLUMNS: [&str; 4] = ["tool", "on offer", "calls", "checked"];
const ON_THE_TERMINAL: usize = 10;
const IN_MARKDOWN: usize = 50;

#[derive(Serialize)]
pub(crate) struct AuditReport {
    run_id: String,
    #[serde(skip)]
    headline: String,
    #[serde(skip)]
    tiles: Vec<Tile>,
    #[serde(skip)]
    run_name: String,
    strength: Option<f64>,
    tools: Vec<ToolUse>,
    /// Each with a scenario whose check names it.
    unknown_tools: BTreeMap<String, String>,
    scenarios: Vec<Weakness>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) gate: Option<GateResult>,
}

impl AuditReport {
    pub(crate) fn new(
        header: &RunHeader,
        (audited, all): (usize, usize),
        coverage: &Coverage,
        strength: Strength,
        gate: Option<GateResult>,
    ) -> Self {
        let changes = count(strength.changes, "change");
        Self {
            run_id: header.id.clone(),
            run_name: header.label().into(),
            tiles: vec![
                Tile::new("Strength", percent(strength.share()), format!("{} of {changes} caught", strength.caught)),
                Tile::new("Still pass", strength.changes - strength.caught, "changes that no check notices"),
                Tile::new("Audited", format!("{audited} of {all}"), "the scenarios that passed"),
            ],
            headline: format!(
                "Strength {}: {} of {changes} caught, in the {audited} of {} that passed.",
                percent(strength.share()),
                strength.caught,
                count(all, "scenario")
            ),
            strength: strength.share(),
            tools: coverage.tools(),
            unknown_tools: coverage.unknown().into_iter().map(|(tool, id)| (tool.into(), id.into())).collect(),
            scenarios: strength.weakest_first(),
            gate,
        }
    }

    fn rows(&self) -> impl Iterator<Item = [String; 4]> {
        let word = |is: bool| if is { "yes" } else { "no" }.to_owned();
        self.tools.iter().map(move |tool| {
            [tool.name.clone(), tool.offered.map_or("unknown".into(), word), tool.calls.to_string(), word(tool.checked)]
        })
    }

    fn cautions(&self) -> impl Iterator<Item = String> {
        self.unknown_tools
            .iter()
            .map(|(tool, id)| format!("{id} checks `{tool}`, which no attempt was offered or called."))
    }

    /// The weakest so many, each with its heading and its lines, and then how many more there are.
    fn weakest(&self, most: usize) -> (Vec<(String, Vec<String>)>, Option<String>) {
        let mut weak = self.scenarios.iter().filter(|own| !own.survivors.is_empty() || !own.ungraded.is_empty());
        let described = |own: &Weakness| {
            let ungraded = (!own.ungraded.is_empty()).then(|| format!("Not graded again: {}", own.ungraded.join(", ")));
            let lines = own.survivors.iter().map(|survivor| clip(&survivor.sentence(own), 400)).chain(ungraded);
            (format!("{}: {} of {} caught", own.scenario_id, own.caught, own.changes), lines.collect())
        };
        let shown = weak.by_ref().take(most).map(described).collect();
        (shown, Some(weak.count()).filter(|more| *more > 0).map(|more| format!("--html and --json list {more} more.")))
    }

    pub(crate) fn show(&self, ui: &Console) {
        let (weakest, more) = self.weakest(ON_THE_TERMINAL);
        for (heading, lines) in weakest {
            ui.styled(BOLD, &heading);
            lines.iter().for_each(|line| ui.say(&format!("  {line}")));
        }
        more.iter().for_each(|more| ui.say(more));
        if !self.tools.is_empty() {
            ui.say("");
            ui.table(COLUMNS, self.rows());
        }
        self.cautions().for_each(|caution| ui.styled(UNSURE, &caution));
        ui.styled(BOLD, &format!("\n{}", self.headline));
        self.gate.iter().for_each(|gate| ui.styled(if gate.passed { GOOD } else { BAD }, &gate.sentence()));
    }

    pub(crate) fn write_markdown(&self, masker: &Masker, file: &mut dyn Write) -> io::Result<()> {
        let literal = |text: &str| literal(&masker.text(text));
        writeln!(file, "## rook: {}\n", self.headline)?;
        self.gate
            .iter()
            .map(GateResult::sentence)
            .chain(self.cautions())
            .try_for_each(|alert| writeln!(file, "**{}**\n", literal(&alert)))?;
        if !self.tools.is_empty() {
            writeln!(file, "| {} |\n|---|---|---|---|", COLUMNS.join(" | "))?;
        }
        self.rows().try_for_each(|[name, offered, calls, checked]| {
            writeln!(file, "| {} | {offered} | {calls} | {checked} |", literal(&name))
        })?;
        let (weakest, more) = self.weakest(IN_MARKDOWN);
        for (heading, lines) in weakest {
            writeln!(file, "\n### {}\n", literal(&heading))?;
            lines.iter().try_for_each(|line| writeln!(file, "- {}", literal(&line.replace('`', ""))))?;
        }
        more.iter().try_for_each(|more| writeln!(file, "\n{more}"))
    }

    pub(crate) fn write_html(&self, masker: &Masker, file: &mut dyn Write) -> io::Result<()> {
        let values = json!({
            "title": "rook audit", "run_name": self.run_name, "tiles": self.tiles, "headline": self.headline, "cautions": Vec::from_iter(self.cautions()),
            "gate": self.gate.as_ref().map(|gate| json!({"passed": gate.passed, "sentence": gate.sentence()})),
            "columns": COLUMNS, "rows": Vec::from_iter(self.rows()), "weakest": self.weakest(usize::MAX).0,
        });
        Templates::new()?.render("audit", serde_json::from_str::<Value>(&masker.json(&values))?, file)
    }
}
