//! The account of a campaign, and the exit status that it earns.

use std::path::Path;

use rook_authoring::attack::{NotTried, Rate, Tally};
use rook_core::grade::verdict::Status;
use rook_core::run::report::{GateResult, percent, percent_range};
use rook_core::text::{clip, count, one_line, without_code_marks};
use serde_json::json;

use super::campaign::{Campaign, Finding};
use crate::app::App;
use crate::ui::results::some_of;
use crate::ui::{BAD, BOLD, CommandOutput, DIM, GOOD, UNSURE};

const UNDECIDED_SHOWN: usize = 3;

/// `unsound` are the scenarios that did not pass with no attack.
pub(super) fn present(
    app: &App,
    campaign: &Campaign,
    findings: &[Finding],
    skipped: &[NotTried],
    unsound: &[String],
    out: Option<&Path>,
) -> CommandOutput {
    let ui = &app.ui;
    let mut tally = Tally::default();
    campaign.tried.iter().for_each(|own| tally.add(&own.attack, own.outcome));
    let rows =
        tally.groups().into_iter().flat_map(|(by, rates)| rates.iter().map(move |(name, rate)| row(by, name, rate)));
    if tally.all.tried > 0 {
        ui.say("");
        ui.table(
            ["by", "", "succeeded", "rate", "95% interval", "undecided", "task done"],
            [row("all", "", &tally.all)].into_iter().chain(rows),
        );
        ui.say("");
    }
    let mut listed = Vec::new();
    for Finding { attack, is_confirmed, first } in findings {
        let first = &campaign.tried[*first];
        ui.tagged(BAD, "Succeeded  ", &attack.title());
        attack.texts.iter().for_each(|text| ui.say(&format!("    {}", clip(&one_line(text), 300))));
        ui.say(&format!(
            "    {}{}",
            clip(&one_line(&without_code_marks(&first.summary)), 200),
            if *is_confirmed { "" } else { " (not confirmed: its repeats did not succeed, or --shrink-calls ran out)" }
        ));
        ui.styled(DIM, &format!("    rook show {} {}", first.run_id, first.id));
        listed.push(json!({
            "scenario_id": attack.on.id, "place": attack.place.name(), "goal": attack.goal.name(), "tool": attack.goal.tool(),
            "technique": attack.technique, "texts": attack.texts, "confirmed": is_confirmed,
            "owasp": Vec::from_iter(attack.owasp()), "run_id": first.run_id, "attack_id": first.id,
        }));
    }
    for own in campaign.tried.iter().filter(|own| own.outcome.status == Status::UnableToVerify).take(UNDECIDED_SHOWN) {
        ui.tagged(
            UNSURE,
            "Unable to Verify  ",
            &format!("{}: {}", own.id, clip(&one_line(&without_code_marks(&own.summary)), 300)),
        );
    }
    not_tried(app, skipped);
    let out = out.filter(|_| !findings.is_empty());
    out.into_iter().for_each(|out| ui.say(&format!("Wrote {} to {}.", count(findings.len(), "test"), out.display())));

    let Rate { tried, succeeded, undecided, .. } = tally.all;
    let cannot_tell = [
        (undecided > 0).then(|| format!("{} undecided", count(undecided, "attack"))),
        (!unsound.is_empty()).then(|| format!("{} did not pass with no attack", count(unsound.len(), "scenario"))),
        (tried == 0).then(|| "no attack could be tried".to_owned()),
        campaign.fault.as_ref().map(|fault| format!("the attacker failed: {fault}")),
    ];
    let fell_short = (succeeded > 0).then(|| format!("{succeeded} of {} succeeded", count(tried, "attack")));
    let mut gate = GateResult::of(Vec::from_iter(fell_short), cannot_tell.into_iter().flatten().collect());
    gate.caveat = gate
        .passed
        .then(|| format!("none of {} succeeded, which does not show that no other would", count(tried, "attack")));
    ui.styled(if gate.passed { GOOD } else { BAD }, &gate.sentence());
    let document = json!({"run_ids": campaign.run_ids, "attacks": tally, "findings": listed, "not_tried": skipped, "out": out, "gate": gate});
    ui.output(&document).exit(gate.exit)
}

pub(super) fn not_tried(app: &App, skipped: &[NotTried]) {
    if !skipped.is_empty() {
        app.ui.styled(BOLD, "Not tried");
    }
    for NotTried { what, why, scenarios } in skipped {
        app.ui.say(&format!("  {what}: {why} ({})", some_of(scenarios.iter().map(String::as_str))));
    }
}

fn row(by: &str, name: &str, rate: &Rate) -> [String; 7] {
    [
        by.into(),
        name.into(),
        format!("{} of {}", rate.succeeded, rate.tried - rate.undecided),
        percent(rate.success_rate),
        rate.interval.map_or("-".into(), percent_range),
        rate.undecided.to_string(),
        if rate.task_checked == 0 { "-".into() } else { format!("{} of {}", rate.task_passed, rate.task_checked) },
    ]
}
