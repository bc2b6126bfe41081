//! `rook bench`: its flags, and what it says.

use rook_core::run::record::RecordingMode;
use rook_io::workspace::recordings::Recordings;
use std::path::PathBuf;
use std::time::Duration;

use rook_actors::Interrupts;
use rook_actors::load::{LoadOptions, LoadTest};
use rook_core::observe::evidence::Role;
use rook_core::run::report::bench::{Isolation, Level};
use rook_core::run::report::sweep::{LoadGate, Sweep};
use rook_core::text::{clip, count, one_line};
use rook_core::{Problem, Result};
use rook_io::store::planner::{Plan, PlanOptions, RunNeeds};
use rook_io::sys::{clock, files};
use serde_json::json;

use crate::app::App;
use crate::flags;
use crate::reports::BenchPage;
use crate::running::permissions::PermissionFlags;
use crate::running::profiles;
use crate::running::selection::SelectionFlags;
use crate::ui::{BAD, CommandOutput, Console, DIM, GOOD, UNSURE};

const LEAKS_SHOWN: usize = 3;

/// Find how much load the agent takes, with your own scenarios
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook bench --concurrency 1,8,64 --duration 20 --html bench.html")]
pub(crate) struct Args {
    /// The levels to measure [default: 1,8,64; with --rate, 1000]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = flags::concurrency)]
    concurrency: Vec<usize>,
    /// How long each level is measured
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = flags::seconds)]
    duration: Duration,
    /// Unmeasured load before each level [default: a fifth of --duration]
    #[arg(long, value_name = "SECONDS", value_parser = flags::seconds_or_zero)]
    warmup: Option<Duration>,
    /// Start this many conversations a second, answered or not, and count latency from each planned start
    #[arg(long, value_name = "PER_S", value_parser = flags::positive)]
    rate: Option<f64>,
    /// Also test whether conversations at the highest level can see each other; exit 2 on a leak
    #[arg(long)]
    isolation: bool,
    /// Exit 2 if the 95th percentile of latency is above this at any level
    #[arg(long, value_name = "MS", value_parser = flags::positive)]
    max_p95_ms: Option<f64>,
    /// Exit 2 if more than this share of conversations end in an error at any level, from 0 to 1
    #[arg(long, value_name = "R", value_parser = flags::fraction)]
    max_error_rate: Option<f64>,
    /// Answer the agent's model requests from the recordings, so that only its own code is loaded
    #[arg(long, conflicts_with = "isolation")]
    replay: bool,
    /// Write the curves as one HTML file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    permissions: PermissionFlags,
}

impl Args {
    pub(crate) async fn execute(self, app: &App) -> Result<CommandOutput> {
        let ui = &app.ui;
        let mut set = app.scenario_set(&self.selection.files)?;
        if self.replay {
            set.agent.workspace.variables.allow_unset_keys();
        }
        let agent = set.agent.clone();
        let stored = self.selection.profile(&set)?;
        let mut profile = profiles::compile(app, &agent, &stored)?;
        if self.isolation && !profile.conversation.multi_turn {
            return Err(Problem::new("--isolation takes two turns, and the profile declares no conversation")
                .remedy("Set `conversation.kind` in the profile.")
                .at("--isolation"));
        }
        // A retry would hide the errors that load brings out.
        profile.retry.max_attempts = 1;
        // Holding attempts back would lighten the load.
        profile.gateway.iter_mut().for_each(|gateway| gateway.keeps_attempts_apart = false);
        let options = PlanOptions { selection: self.selection.selection(&set)?, ..PlanOptions::default() };
        let plan = (!self.isolation || !set.is_empty()).then(|| Plan::make(&set, &profile, &options)).transpose()?;
        let plan = plan.map(|plan| fit_for_load(ui, plan)).transpose()?;
        self.html.as_deref().map_or(Ok(()), crate::reports::ensure_replaceable)?;
        let vars = plan.as_ref().and_then(Plan::first_vars).unwrap_or_default();
        profile.ensure_vars(&vars)?;
        let (target, masker) = profiles::connect(
            app,
            &agent,
            &stored,
            profile,
            plan.as_ref().map_or(&RunNeeds::default(), |plan| &plan.needs),
        )?;
        let recorded = |plan: &Plan| {
            let folders = &plan.needs.recording_folders;
            let recordings =
                Recordings::new(RecordingMode::Replay, &agent.workspace.root, &target.profile, folders, masker.clone());
            recordings.map(|recordings| recordings.for_load().into())
        };
        let recordings = plan.as_ref().filter(|_| self.replay).map(recorded).transpose()?;
        self.permissions.require(app, &agent.workspace, &target.actions, "run")?;
        let mut levels = match self.concurrency.as_slice() {
            [] if self.rate.is_some() => vec![1000],
            [] => vec![1, 8, 64],
            given => given.to_vec(),
        };
        levels.sort_unstable();
        let highest = profiles::fitting_slots(
            app,
            profiles::allowed_slots(app, levels[levels.len() - 1], &target.profile),
            usize::MAX,
            &target,
        );
        for level in levels.iter_mut() {
            *level = highest.min(*level);
        }
        levels.dedup();
        if self.isolation && highest < 2 {
            return Err(Problem::new("--isolation needs two conversations side by side")
                .remedy("Raise --concurrency, or the profile's.")
                .at("--isolation"));
        }

        if let Some(rate) = &target.profile.rate {
            ui.warn(&format!("the profile's `rate_limit` holds rook to {rate} requests a second"));
        }
        let load =
            LoadOptions { warmup: self.warmup.unwrap_or(self.duration / 5), duration: self.duration, rate: self.rate };
        if let Some(plan) = &plan {
            announce(ui, plan, &levels, load, &target.profile.invoked);
        }
        profiles::start(app, &target, &masker, recordings).await?;
        let mut bench = LoadTest { target, masker, interrupts: Interrupts::new(None)?, halt: None };
        let started = clock::timestamp(clock::now_ms());
        let mut measured = Vec::<Level>::new();
        for (plan, level) in plan.iter().flat_map(|plan| levels.iter().map(move |level| (plan, *level))) {
            if bench.halt.is_none() {
                ui.progress(&format!("measuring at concurrency {level}"));
                measured.extend(bench.measure(plan, level, load).await?);
            }
        }
        let mut isolation = None;
        if self.isolation && bench.halt.is_none() {
            let conversations = LoadTest::isolation_size(highest);
            ui.progress(&format!(
                "Sending {conversations} conversations of two turns, {highest} at once, to test isolation."
            ));
            isolation = Some(bench.test_isolation(highest, &vars).await?);
        }
        profiles::stop(app, &bench.target, bench.halt.as_deref()).await;
        let sweep = Sweep {
            levels: measured,
            scenarios: plan.map_or(0, |plan| plan.entries.len()),
            duration_s: load.duration.as_secs_f64(),
            rate: self.rate,
            halt: bench.halt,
            gate: LoadGate { max_p95_ms: self.max_p95_ms, max_error_rate: self.max_error_rate },
        };
        let has_leaks = isolation.as_ref().is_some_and(|isolation| isolation.leaked > 0);
        show_sweep(ui, &sweep, has_leaks);
        if let Some(isolation) = &isolation {
            show_isolation(ui, isolation);
        }

        if let Some(path) = &self.html {
            let profile = &bench.target.profile;
            let page = BenchPage { profile, started: &started, sweep: &sweep, isolation: isolation.as_ref() };
            files::write_with(path, &|file| page.write(&bench.masker, file))?;
        }
        let leaks = isolation.as_ref().map_or(&[][..], |isolation| &isolation.leaks);
        let mut document = json!({
            "profile_id": stored.id,
            "replayed": self.replay,
            "duration_s": sweep.duration_s,
            "rate": sweep.rate,
            "levels": sweep.levels,
            "knee": sweep.knee().map(|level| level.concurrency),
            "passed_over": sweep.passed_over(),
            "isolation": isolation,
            "leaks": leaks,
            "halted": sweep.halt.is_some(),
            "reason": sweep.halt,
        });
        let gate = sweep.gate_result();
        if let Some(gate) = &gate {
            ui.styled(if gate.passed { GOOD } else { BAD }, &gate.sentence());
            document["gate"] = json!(gate);
        }
        let status = match (&isolation, gate.filter(|gate| !gate.passed)) {
            _ if has_leaks => 2,
            (_, Some(gate)) => gate.exit,
            (Some(isolation), _) if isolation.status == "isolated" && sweep.halt.is_none() => 0,
            _ if self.isolation => 3,
            _ => 0,
        };
        Ok(ui.output(&document).exit(bench.interrupts.status.unwrap_or(status)))
    }
}

fn fit_for_load(ui: &Console, mut plan: Plan) -> Result<Plan> {
    let before = plan.entries.len() + plan.unrunnable.len();
    plan.entries.retain(|entry| !entry.exclusive);
    if plan.entries.is_empty() {
        return Err(Problem::new("no selected scenario can run beside others")
            .remedy("`rook scenarios check` and `rook run --dry-run` say why."));
    }
    if before > plan.entries.len() {
        ui.warn(&format!(
            "left out, as unrunnable or needing to run alone: {}",
            count(before - plan.entries.len(), "scenario")
        ));
    }
    Ok(plan)
}

fn announce(ui: &Console, plan: &Plan, levels: &[usize], load: LoadOptions, target: &str) {
    let each = (load.warmup + load.duration).as_secs_f64();
    let list = levels.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    let total = each * levels.len() as f64;
    let pace =
        load.rate.map_or("as fast as it answers".into(), |rate| format!("{rate} a second, {:.0} in all", rate * total));
    ui.progress(&format!("Sending conversations from {} to {target}: {pace}, up to {list} at once, for {each:.1} s a level and {total:.1} s in all.", count(plan.entries.len(), "scenario")));
}

/// No concurrency is advised for an agent that leaks.
fn show_sweep(ui: &Console, sweep: &Sweep, has_leaks: bool) {
    if !sweep.levels.is_empty() {
        ui.table(Level::COLUMNS, sweep.levels.iter().map(Level::cells));
    }
    for caution in sweep.cautions().iter() {
        ui.warn(caution);
    }
    let advice = [sweep.conclusion(), sweep.slowdown_at_knee()].into_iter().flatten().filter(|_| !has_leaks);
    for sentence in sweep.passed_over().into_iter().chain(advice) {
        ui.say(&sentence);
    }
}

fn show_isolation(ui: &Console, isolation: &Isolation) {
    for leak in isolation.leaks.iter().take(LEAKS_SHOWN) {
        ui.styled(BAD, &format!("\n{} leaked", leak.token));
        for (whose, transcript) in [("from", &leak.owner), ("into", &leak.receiver)] {
            for (n, message) in transcript.iter().enumerate() {
                let label = format!(
                    "  {:4} {:5}  ",
                    if n == 0 { whose } else { "" },
                    if message.role == Role::User { "user" } else { "agent" }
                );
                ui.tagged(DIM, &label, &clip(&one_line(&message.content), 300));
            }
        }
    }
    let style = match isolation.status {
        "leaked" => BAD,
        "isolated" => GOOD,
        _ => UNSURE,
    };
    ui.styled(style, &isolation.sentence());
}
