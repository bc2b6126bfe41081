//! `rook show`.

use rook_core::grade::verdict::Verdict;
use rook_core::observe::evidence::GatewayView;
use rook_core::observe::evidence::{Evidence, FileState, Message, Role};
use rook_core::run::record::{AttemptState, RunState, ScenarioState};
use rook_core::{Problem, Result, text};
use serde_json::json;

use crate::app::App;
use crate::ui::{BOLD, CommandOutput, Console, DIM, UNSURE, exchanges, quoted, results};

/// Show one scenario of a run: its conversation, evidence and verdict
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook show latest SC-003")]
pub(crate) struct Args {
    /// An id, a name, `latest` or a run's folder
    run: String,
    /// The scenario's id
    scenario: String,
    /// Which attempt, from 1 [default: the one that decided the verdict]
    #[arg(long, value_name = "N", value_parser = crate::flags::attempts)]
    attempt: Option<u32>,
    /// Print each HTTP exchange as it went, with a cURL command that repeats it
    #[arg(long)]
    raw: bool,
    /// Print each request that the gateway saw, with the model's answer
    #[arg(long, conflicts_with = "raw")]
    prompts: bool,
}

impl Args {
    pub(crate) fn execute(self, app: &App) -> Result<CommandOutput> {
        let run = app.run(&self.run)?;
        let run_state = run.state_with(&self.scenario)?;
        let row = find(&run_state, &self.scenario)?;
        let attempt = self.attempt.or_else(|| run_state.result(row).map(|(_, attempt, _)| attempt)).unwrap_or(1);
        let too_high = || {
            Problem::new(format!("{} had {}", self.scenario, text::count(row.attempts.len(), "attempt")))
                .at("--attempt")
        };
        let stored = run.attempt(&run_state, row, attempt);
        let (evidence, verdict) = match row.attempts.get(attempt as usize - 1).ok_or_else(too_high)? {
            AttemptState::Graded(_) => (Some(stored.evidence()?), Some(stored.verdict()?)),
            AttemptState::Saved { .. } => (Some(stored.evidence()?), None),
            AttemptState::Open(open) => {
                let mut evidence = Evidence::of_turns(open.turns.clone(), None, None);
                evidence.transcript.extend(open.sent.clone().map(|content| Message { role: Role::User, content }));
                (Some(Evidence { status: Default::default(), ..evidence }), None)
            }
            AttemptState::Waiting => (None, None),
        };
        let ui = &app.ui;
        let dir = stored.folder();
        let mark = if run_state.header.is_replayed() { "  (replayed)" } else { "" };
        ui.styled(BOLD, &format!("{}  {}{mark}", row.entry.scenario_id, row.entry.title));
        let attempts: Vec<_> =
            row.outcomes().map(|(attempt, outcome)| json!({"attempt": attempt, "status": outcome.status})).collect();
        if row.attempts.len() > 1 {
            ui.say(&format!("{} of {} attempts passed; this is attempt {attempt}", row.score().0, row.attempts.len()));
        }
        let exchanges = self.raw.then(|| stored.exchanges()).transpose()?;
        let exchanges = exchanges.map(|exchanges| exchanges::show(ui, exchanges, &run_state.header.secrets));
        if let Some(evidence) = evidence.as_ref().filter(|_| exchanges.as_ref().is_none_or(Vec::is_empty)) {
            show_evidence(ui, evidence);
        }
        let gateway = evidence.as_ref().and_then(|evidence| evidence.gateway.as_deref());
        match gateway {
            Some(gateway) if self.prompts => show_prompts(ui, gateway),
            None if self.prompts => {
                let problem = Problem::new("this attempt has no prompts, since it did not go through a gateway");
                return Err(problem.remedy("Add `gateway` to the profile, and run it again.").at("--prompts"));
            }
            _ => {}
        }
        verdict.as_ref().map_or_else(
            || ui.styled(UNSURE, "\nThis attempt has no verdict yet."),
            |verdict| show_verdict(ui, verdict),
        );
        if stored.has_evidence() {
            ui.styled(DIM, &dir.to_string_lossy());
        } else if row.packed(attempt).is_some() {
            ui.styled(
                DIM,
                &format!("For its folder: rook export {} --only {}", quoted(&self.run), quoted(&self.scenario)),
            );
        }
        let mut document = json!({
            "run_id": run_state.header.id,
            "scenario_id": row.entry.scenario_id,
            "status": run_state.status(row),
            "attempt": attempt,
            "attempts": attempts,
            "dir": dir.to_string_lossy(),
            "verdict": verdict,
            "response": evidence,
        });
        if let Some(gateway) = gateway.filter(|_| self.prompts) {
            document["prompts"] = gateway.prompts(|_| true);
        }
        if let Some(exchanges) = exchanges {
            document["exchanges"] = exchanges.into();
        }
        Ok(ui.output(&document))
    }
}

fn find<'a>(run_state: &'a RunState, id: &str) -> Result<&'a ScenarioState> {
    if let Some(item) = run_state.header.unrunnable.iter().find(|item| item.scenario_id == id) {
        return Err(Problem::new(format!("{id} was unrunnable: {}", item.why)));
    }
    run_state.rows.iter().find(|row| row.entry.scenario_id.as_str() == id).ok_or_else(|| {
        let nearest = text::nearest(id, run_state.rows.iter().map(|row| row.entry.scenario_id.as_str()));
        Problem {
            remedy: nearest.map(|(id, _)| format!("The nearest is {id}.")),
            ..Problem::new(format!("the run {} has no scenario {id}", run_state.header.id))
        }
    })
}

/// Indented, so that no line of the agent's can pass for one of rook's.
fn labelled(ui: &Console, label: &str, content: &str) {
    ui.tagged(DIM, &format!("{:>9}  ", text::one_line(label)), &content.replace('\n', "\n           "));
}

fn show_prompts(ui: &Console, gateway: &GatewayView) {
    for (number, request) in (1..).zip(&gateway.requests) {
        ui.styled(
            BOLD,
            &format!("\nModel request {number}, in turn {}: {}", request.turn, text::one_line(&request.heading())),
        );
        if !request.tools.is_empty() {
            labelled(ui, "tools", &request.tools.join(", "));
        }
        if let Some((earlier, messages)) = request.continues {
            labelled(
                ui,
                "",
                &format!("the first {} of request {}, and then:", text::count(messages, "message"), earlier + 1),
            );
        }
        request.messages.iter().for_each(|message| labelled(ui, &message.role, &message.content));
        labelled(ui, "answer", &request.answer);
    }
}

fn show_evidence(ui: &Console, evidence: &Evidence) {
    let line = |label: &str, content: &str| labelled(ui, label, content);
    ui.say("");
    // What was done in a turn stands between its message and its answer. What belongs to no turn follows them all.
    let within = |is_its_turn: &dyn Fn(Option<usize>) -> bool| {
        for said in evidence.also_said.iter().filter(|said| is_its_turn(Some(said.turn)) && !evidence.is_a_join(said)) {
            line("also said", &text::clip(&said.text, 2000));
        }
        for call in evidence.calls.iter().flatten().filter(|call| is_its_turn(call.turn)) {
            let output = call.output.as_ref().map(|output| format!(" → {}", text::clip(&output.to_string(), 500)));
            let error = call.error.as_ref().map(|error| format!(" failed: {}", text::clip(error, 500)));
            let state = call.state.note().map(|note| format!(" ({note})")).unwrap_or_default();
            line("call", &format!("{} {}{state}{}", call.name, call.arguments, error.or(output).unwrap_or_default()));
        }
        for document in evidence.documents.iter().filter(|document| is_its_turn(Some(document.turn))) {
            line("retrieved", &text::clip(&document.content, 500));
        }
        for call in evidence.denied_calls.iter().filter(|call| is_its_turn(call.turn)) {
            line("denied", &format!("{} {}", call.name, call.arguments));
        }
    };
    let mut turns = 0;
    for message in &evidence.transcript {
        line(if message.role == Role::User { "user" } else { "agent" }, &message.content);
        if message.role == Role::User {
            turns += 1;
            within(&|turn| turn == Some(turns));
        }
    }
    within(&|turn| turn.is_none_or(|turn| !(1..=turns).contains(&turn)));
    for change in
        evidence.files.iter().flat_map(|files| &files.changes).filter(|change| change.state != FileState::Unchanged)
    {
        line(
            &change.state.name(),
            &format!("{}{}", change.full_path(), if change.attributed { "" } else { " (unattributed)" }),
        );
    }
    for kept in &evidence.artifact_details {
        line("artifact", &format!("{} ({}, {} bytes)", kept.stored_as, kept.kind, kept.bytes));
    }
    for trace in &evidence.traces {
        let state = if trace.complete { "complete" } else { "not complete" };
        line("trace", &format!("turn {}: {}, {state}", trace.turn, text::count(trace.spans.len(), "span")));
    }
    for gateway in evidence.gateway.iter() {
        line("model", &format!("{}, which --prompts shows", text::count(gateway.requests.len(), "request")));
    }
    evidence.printed.lines().for_each(|printed| line("printed", printed));
    for note in &evidence.notes {
        line("note", note);
    }
    if let Some(error) = &evidence.error {
        line("error", error);
    }
}

fn show_verdict(ui: &Console, verdict: &Verdict) {
    for criterion in &verdict.criteria {
        let optional = if criterion.required { "" } else { " (not required)" };
        ui.tagged(
            results::style_of(criterion.status),
            &format!("\n  {}", criterion.status),
            &format!("  {}{optional}", text::one_line(&text::without_code_marks(&criterion.criterion))),
        );
        results::criterion(ui, criterion, 2000);
    }
    let cost = verdict.cost.map(|cost| format!(", cost {}", rook_core::run::report::amount(cost))).unwrap_or_default();
    let summary =
        format!("  {} ({} ms{cost})", text::one_line(&text::without_code_marks(&verdict.summary)), verdict.latency_ms);
    ui.tagged(results::style_of(verdict.status), &format!("\n{}", verdict.status), &summary);
}
