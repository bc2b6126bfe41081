//! The end of `run`, `report` and `merge`: the summary, the comparison, the report files and the gate.

use rook_core::grade::verdict::Status;
use rook_core::run::record::ScenarioState;
use rook_core::run::record::{FailOn, Gate, RunState, Skipped};
use rook_core::run::report::{Diff, GateResult, Report};
use rook_core::{Problem, Result};
use rook_io::store::run::RunStore;
use rook_io::workspace::Agent;
use serde::Serialize;
use serde_json::{Value, json};

use crate::app::App;
use crate::flags;
use crate::reports::{Formats, ReportInput};
use crate::ui::{BAD, CommandOutput, DIM, GOOD, UNSURE, results};
use clap::builder::PossibleValuesParser;
use clap::builder::TypedValueParser;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Reports and gates")]
pub(crate) struct ReportFlags {
    #[command(flatten)]
    pub formats: Formats,
    /// Compare with this earlier run
    #[arg(long, value_name = "RUN")]
    baseline: Option<String>,
    /// Go on without the baseline if it does not exist
    #[arg(long, requires = "baseline")]
    baseline_optional: bool,
    /// Also list the scenarios that pass in both runs with another reply
    #[arg(long, requires = "baseline")]
    replies: bool,
    /// Exit 2 if the cost, or else the tokens, grew by more than this share over the baseline
    #[arg(long, value_name = "R", value_parser = flags::growth)]
    max_cost_increase: Option<f64>,
    /// With --json, list each scenario's verdict
    #[arg(long)]
    verdicts: bool,
    /// Exit 2 on any such scenario, or 3 on `unverified`
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = kinds())]
    fail_on: Vec<FailOn>,
    /// Exit 2 unless this share of all selected scenarios passed
    #[arg(long, value_name = "R", value_parser = flags::fraction)]
    min_pass_rate: Option<f64>,
    /// Under a gate, how many invocation errors and judge faults are let through [default: 0]
    #[arg(long, value_name = "N")]
    tolerate_errors: Option<usize>,
    /// Short for --fail-on fail,unverified
    #[arg(long)]
    strict: bool,
    /// The gate is that of a run whose optional baseline was missing.
    #[arg(skip)]
    had_no_baseline: bool,
}

/// The flags, checked, with the baseline read. It is made before a run starts, while `latest` is still the last one.
pub(crate) struct RunReporter {
    formats: Formats,
    baseline: Option<(RunStore, RunState)>,
    gate: Gate,
    with_replies: bool,
    lists_verdicts: bool,
}

#[derive(Serialize)]
struct Document<'a> {
    run_id: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    name: &'a str,
    dir: String,
    halted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    unrunnable: &'a [Skipped],
    credits: f64,
    report: ShownReport<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<&'a Diff>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gate: Option<&'a GateResult>,
    #[serde(skip_serializing_if = "Option::is_none")]
    verdicts: Option<Vec<ListedVerdict<'a>>>,
    #[serde(flatten)]
    more: Value,
}

#[derive(Serialize)]
#[serde(untagged)]
enum ShownReport<'a> {
    Own(&'a Report),
    /// The `report.yaml` that TestMu's Rook wrote.
    AsSaved(Value),
}

#[derive(Serialize)]
struct ListedVerdict<'a> {
    scenario_id: &'a str,
    /// `None` for a scenario that was not finished.
    status: Option<Status>,
    #[serde(skip_serializing_if = "str::is_empty")]
    summary: &'a str,
}

impl<'a> ListedVerdict<'a> {
    fn of(run_state: &'a RunState, row: &'a ScenarioState) -> Self {
        let result = run_state.result(row);
        Self {
            scenario_id: row.entry.scenario_id.as_str(),
            status: result.map(|(status, ..)| status),
            summary: result.map_or("", |(.., outcome)| &outcome.summary),
        }
    }
}

impl ReportFlags {
    /// These flags, with the gate `usual` if they set none.
    pub(crate) fn or_gate(&self, usual: Gate) -> Self {
        if self.strict || !self.fail_on.is_empty() || self.min_pass_rate.is_some() || !usual.is_set() {
            return self.clone();
        }
        Self {
            fail_on: usual.fail_on,
            min_pass_rate: usual.min_pass_rate,
            max_cost_increase: self.max_cost_increase.or(usual.max_cost_increase),
            tolerate_errors: self.tolerate_errors.or(Some(usual.tolerated_errors)),
            had_no_baseline: usual.baseline.is_none() && self.max_cost_increase.is_none(),
            baseline: self.baseline.clone().or(usual.baseline),
            ..self.clone()
        }
    }

    /// The baseline's run, if it can be found.
    pub(crate) fn baseline(&self, app: &App) -> Option<RunStore> {
        app.run(self.baseline.as_ref()?).ok()
    }

    pub(crate) fn fails_on_flaky(&self) -> bool {
        self.fail_on.contains(&FailOn::Flaky)
    }

    /// Refuses flags that do not go together.
    fn gate(&self) -> Result<Gate> {
        let mut gate = if self.strict { Gate::strict() } else { Gate::default() };
        gate.fail_on.extend(&self.fail_on);
        gate.min_pass_rate = self.min_pass_rate;
        gate.max_cost_increase = self.max_cost_increase;
        if self.max_cost_increase.is_some() && self.baseline.is_none() && !self.had_no_baseline {
            let problem = Problem::new("--max-cost-increase has nothing to compare with");
            return Err(problem.remedy("Add --baseline RUN.").at("--max-cost-increase"));
        }
        gate.tolerated_errors = self.tolerate_errors.unwrap_or(0);
        if gate.fail_on.contains(&FailOn::Regression) && self.baseline.is_none() && !self.had_no_baseline {
            return Err(Problem::new("--fail-on regression has nothing to compare with")
                .remedy("Add --baseline RUN.")
                .at("--fail-on"));
        }
        if self.tolerate_errors.is_some() && !gate.is_set() {
            return Err(Problem::new("--tolerate-errors applies to a gate, and none is set")
                .remedy("Add --fail-on, --min-pass-rate or --strict.")
                .at("--tolerate-errors"));
        }
        Ok(gate)
    }

    pub(crate) fn prepare(&self, app: &App) -> Result<RunReporter> {
        self.reporter(app, self.formats.clone(), |wanted| app.run(wanted))
    }

    /// For the run through one of several profiles. Its baseline went through the same profile.
    pub(crate) fn prepare_for(
        &self,
        app: &App,
        agent: &Agent,
        profile: &str,
        has_own_files: bool,
    ) -> Result<RunReporter> {
        let find = |wanted: &str| {
            if wanted != "latest" {
                let own = app.run(&format!("{wanted}-{profile}")).or_else(|_| app.run(&format!("{wanted}/{profile}")));
                return own.or_else(|_| app.run(wanted));
            }
            let is_own = |run: &RunStore| run.header().is_ok_and(|header| header.pins.profile_id == profile);
            let missing = || Problem::new(format!("no run has gone through the profile `{profile}`"));
            agent.runs().into_iter().rev().find(is_own).ok_or_else(missing)
        };
        self.formats.for_people.ensure_replaceable()?;
        let formats = if has_own_files { self.formats.for_profile(profile) } else { self.formats.clone() };
        self.reporter(app, formats, find)
    }

    fn reporter(&self, app: &App, formats: Formats, find: impl Fn(&str) -> Result<RunStore>) -> Result<RunReporter> {
        let mut gate = self.gate()?;
        if self.verdicts && !app.ui.json {
            return Err(Problem::new("--verdicts adds to the JSON").remedy("Add --json.").at("--verdicts"));
        }
        formats.ensure_replaceable()?;
        let baseline = match self.baseline.as_deref().map(find) {
            Some(Err(problem)) if self.baseline_optional => {
                app.ui.warn(&format!("there is no baseline to compare with: {problem}"));
                None
            }
            Some(found) => {
                let run = found.map_err(|problem| problem.at("--baseline"))?;
                let run_state = run.verdicts()?;
                gate.baseline = std::path::absolute(&run.dir).ok().map(|dir| dir.to_string_lossy().into_owned());
                Some((run, run_state))
            }
            None => None,
        };
        Ok(RunReporter { formats, baseline, gate, with_replies: self.replies, lists_verdicts: self.verdicts })
    }
}

impl RunReporter {
    /// Its gate, if it has one.
    pub(crate) fn gate(&self) -> Option<&Gate> {
        Some(&self.gate).filter(|gate| gate.is_set())
    }

    pub(crate) fn note_if_ungated(&self, app: &App) {
        if self.gate().is_none() {
            app.ui
                .styled(DIM, "note: no gate was set, so the verdicts do not decide the exit status; --strict sets one");
        }
    }

    /// As much of a run as these reports need.
    pub(crate) fn read(&self, run: &RunStore) -> Result<RunState> {
        if self.baseline.is_some() || self.lists_verdicts || self.formats.list_every_scenario() {
            run.results()
        } else {
            run.brief_state()
        }
    }

    /// Writes the report of a run that this process made, and presents it.
    pub(crate) fn conclude(&self, app: &App, run: &RunStore, run_state: &RunState, more: Value) -> CommandOutput {
        let report = run.report(run_state);
        let saved_report = run.conclude(run_state, &report);
        self.present(app, run, run_state, &report, saved_report, more)
    }

    /// A failure in `saved_report` is shown once all that can be has been. `more` joins the JSON.
    pub(crate) fn present(
        &self,
        app: &App,
        run: &RunStore,
        run_state: &RunState,
        report: &Report,
        saved_report: Result<()>,
        more: Value,
    ) -> CommandOutput {
        let ui = &app.ui;
        let header = &run_state.header;
        let diff = self
            .baseline
            .as_ref()
            .map(|(baseline, its_state)| run.diff_from(run_state, (baseline, its_state), self.with_replies));
        let gate = self.gate.is_set().then(|| self.gate.evaluate(run_state, report, diff.as_ref()));
        results::summary(ui, report);
        if let (Some(pack), lost @ 1..) = (&run_state.torn_pack, run_state.lost_records) {
            let verdicts = rook_core::text::count(lost, "verdict");
            ui.warn(&format!("the end of {pack} is lost, and with it the evidence for {verdicts}"));
        }
        if let Some(diff) = &diff {
            results::comparison(ui, diff);
        }
        let written =
            self.formats.write(ui, &ReportInput { run, run_state, report, diff: diff.as_ref(), gate: gate.as_ref() });
        // A run that is kept elsewhere is found by its folder alone.
        let filed = run.dir.ends_with(format!("runs/{}", header.id));
        let handle = if filed { header.id.clone() } else { crate::ui::quoted(&run.dir.to_string_lossy()) };
        for step in &report.next {
            ui.styled(DIM, &format!("  {}", step.replace(&header.id, &handle)));
        }
        let saved = run
            .foreign_report()
            .ok()
            .flatten()
            .filter(|_| report.clusters.iter().all(|cluster| cluster.root_cause.is_none()));
        let document = Document {
            run_id: &header.id,
            name: &header.name,
            dir: run.dir.to_string_lossy().into_owned(),
            halted: report.halted,
            reason: report.reason.as_deref(),
            unrunnable: &header.unrunnable,
            credits: report.credits,
            report: saved.map_or(ShownReport::Own(report), ShownReport::AsSaved),
            diff: diff.as_ref(),
            gate: gate.as_ref(),
            verdicts: self
                .lists_verdicts
                .then(|| run_state.rows.iter().map(|row| ListedVerdict::of(run_state, row)).collect()),
            more,
        };
        match saved_report.and(written) {
            Ok(()) => ui.output(&document).exit(announce(app, gate.as_ref())),
            Err(problem) => ui.failed(&problem, json!(document)),
        }
    }

    /// The end of a command that ran nothing, which no gate lets through.
    pub(crate) fn without_a_run(&self, app: &App, why: &str, mut document: Value) -> CommandOutput {
        let gate = self.gate.is_set().then(|| GateResult::of(Vec::new(), vec![why.to_owned()]));
        app.ui.styled(UNSURE, &format!("Nothing was run: {why}."));
        if let Some(gate) = &gate {
            document["gate"] = json!(gate);
        }
        app.ui.output(&document).exit(announce(app, gate.as_ref()))
    }
}

fn announce(app: &App, gate: Option<&GateResult>) -> u8 {
    gate.inspect(|gate| app.ui.styled(if gate.passed { GOOD } else { BAD }, &gate.sentence()))
        .map_or(0, |gate| gate.exit)
}

fn kinds() -> impl TypedValueParser<Value = FailOn> {
    PossibleValuesParser::new(["fail", "flaky", "regression", "unverified"])
        .try_map(|name| serde_json::from_value(name.into()))
}
