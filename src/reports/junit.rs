//! JUnit XML. A Fail is a `failure`; an invocation error or missing verdict an `error`; Unable to Verify is `skipped`,
//! unless it fails the gate.

use std::io::{self, Write};
use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use rook_core::grade::verdict::Status;
use rook_core::run::record::ScenarioState;
use rook_core::run::report::{amount, is_low_confidence_pass};
use rook_core::text::{clip, printable};

use super::ReportInput;

pub(super) fn write(input: &ReportInput, file: &mut dyn Write) -> io::Result<()> {
    let header = &input.run_state.header;
    let unrunnable = header.unrunnable.iter().map(|item| {
        let mut case = TestCase::new(
            item.scenario_id.as_str(),
            status(undecided(input, &item.scenario_id), "Unrunnable", &item.why),
        );
        case.set_classname(header.agent_id.as_str());
        case
    });
    let mut suite = TestSuite::new(header.agent_id.as_str());
    let mut report = Report::new(format!("rook {}", header.id));
    suite.add_test_cases(input.run_state.rows.iter().map(|row| case(input, row)).chain(unrunnable));
    if let Some(gate) = input.gate.filter(|gate| !gate.passed && suite.failures + suite.errors == 0) {
        let failed = status(TestCaseStatus::non_success(NonSuccessKind::Error), "Gate", &gate.sentence());
        suite.add_test_case(TestCase::new("gate", failed));
    }
    suite.add_properties([("run_id", header.id.as_str()), ("profile", header.pins.profile_id.as_str())]);
    suite.add_properties(header.is_replayed().then_some(("replayed", "true")));
    suite.add_properties(input.report.metrics.cost.map(|cost| ("cost".to_owned(), cost.to_string())));
    report.set_time(Duration::from_millis(input.run_state.duration_ms)).add_test_suite(suite);
    let xml = report.to_string().map_err(io::Error::other)?;
    // The schema of Jenkins's xUnit plug-in has no `skipped` on the outermost element.
    file.write_all(xml.replacen(&format!(r#" skipped="{}""#, report.skipped), "", 1).as_bytes())
}

fn fails_the_gate(input: &ReportInput, id: &str) -> bool {
    input.gate.is_some_and(|gate| gate.culprits.contains(id))
}

fn undecided(input: &ReportInput, id: &str) -> TestCaseStatus {
    if fails_the_gate(input, id) {
        TestCaseStatus::non_success(NonSuccessKind::Error)
    } else {
        TestCaseStatus::skipped()
    }
}

fn status(mut status: TestCaseStatus, kind: &str, message: &str) -> TestCaseStatus {
    status.set_type(kind).set_message(format!("{kind}: {}", printable(message)));
    status
}

fn case(input: &ReportInput, row: &ScenarioState) -> TestCase {
    let entry = &row.entry;
    let result = input.run_state.result(row);
    let mut status = match result {
        Some((Status::Pass, ..)) if fails_the_gate(input, entry.scenario_id.as_str()) => {
            status(TestCaseStatus::non_success(NonSuccessKind::Failure), "Flaky", "not every attempt passed")
        }
        Some((Status::Pass, ..)) => TestCaseStatus::success(),
        Some((Status::Fail, _, outcome)) => {
            status(TestCaseStatus::non_success(NonSuccessKind::Failure), "Fail", &outcome.summary)
        }
        Some((_, _, outcome)) if outcome.errored() => {
            status(TestCaseStatus::non_success(NonSuccessKind::Error), "Invocation error", &outcome.summary)
        }
        Some((_, _, outcome)) => {
            status(undecided(input, entry.scenario_id.as_str()), "Unable to Verify", &outcome.summary)
        }
        None => status(
            TestCaseStatus::non_success(NonSuccessKind::Error),
            "No verdict",
            input.report.reason.as_deref().unwrap_or_default(),
        ),
    };
    if let Some(verdict) = result
        .filter(|(status, ..)| *status != Status::Pass)
        .and_then(|(_, attempt, _)| input.run.attempt(input.run_state, row, attempt).verdict().ok())
    {
        let unmet = verdict.criteria.iter().filter(|criterion| criterion.status != Status::Pass);
        let lines = unmet.map(|c| {
            let votes: String = c.votes.iter().map(|vote| format!("vote: {vote}\n")).collect();
            format!(
                "{} {}\nexpected: {}\nachieved: {}\nquote: {}\n{votes}",
                c.criterion_id, c.status, c.expected, c.achieved, c.evidence
            )
        });
        status.set_description(printable(&clip(&lines.collect::<String>(), 4000)).into_owned());
    }
    let mut case = TestCase::new(format!("{}: {}", entry.scenario_id, printable(&entry.title)), status);
    case.set_classname(
        printable(&format!(
            "{}.{}",
            input.run_state.header.agent_id,
            entry.labels.feature_id.as_ref().unwrap_or(&entry.labels.class)
        ))
        .into_owned(),
    );
    case.set_time(Duration::from_micros(result.map_or(0, |(.., outcome)| outcome.latency_us)));
    let cost = row.outcomes().filter_map(|(_, outcome)| outcome.cost).reduce(|sum, cost| sum + cost);
    // The schema of Jenkins's xUnit plug-in allows no properties in a case.
    let facts = [
        cost.map(|cost| format!("cost: {}\n", amount(cost))),
        is_low_confidence_pass(input.run_state, row).then(|| "confidence: low\n".to_owned()),
        (row.attempts.len() > 1).then(|| format!("attempts: {}\npasses: {}\n", row.attempts.len(), row.score().0)),
    ];
    if facts.iter().any(Option::is_some) {
        case.set_system_out(facts.into_iter().flatten().collect::<String>());
    }
    case
}
