//! The flags of `rook run`.

use rook_core::run::record::RecordingMode;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use rook_core::run::record::{Folders, Shard};

use crate::flags;
use crate::running::models::JudgeFlags;
use crate::running::permissions::PermissionFlags;
use crate::running::reporter::ReportFlags;
use crate::running::selection::SelectionFlags;

/// Send scenarios to the agent, and grade what it says and does
#[derive(clap::Parser)]
#[command(after_help = "Example:\n  rook run support.yaml --concurrency 64 --junit results.xml")]
pub(crate) struct Args {
    /// How many conversations are open at once; `auto` finds how many the agent serves best [default: 3]
    #[arg(long, value_name = "N", value_parser = flags::concurrency_or_auto)]
    pub(super) concurrency: Option<flags::Concurrency>,
    #[command(flatten)]
    pub(super) selection: SelectionFlags,
    /// Select what did not pass in this run
    #[arg(long, value_name = "RUN")]
    pub(super) failed: Option<String>,
    /// Run one of N even parts of the selection, counted from 1
    #[arg(long, value_name = "I/N")]
    pub(super) shard: Option<Shard>,
    /// A name to find the run by
    #[arg(long, value_name = "TEXT")]
    pub(super) name: Option<String>,
    /// Attempts at each scenario, in place of its own `repeat`
    #[arg(long, value_name = "K", value_parser = flags::attempts)]
    pub(super) repeat: Option<u32>,
    /// How many of a scenario's attempts must pass [default: all]
    #[arg(long, value_name = "K", value_parser = flags::attempts)]
    pub(super) min_passes: Option<u32>,
    /// Let --model answer the agent's questions, up to a scenario's `max_turns`
    #[arg(long)]
    pub(super) simulate_user: bool,
    /// Save the model's answers beside the suite: those that are `missing`, or `all` anew
    #[arg(long, value_name = "WHICH", num_args = 0..=1, require_equals = true, default_missing_value = "missing",
        value_parser = recorded(), conflicts_with_all = ["replay", "resume", "queue"])]
    record: Option<RecordingMode>,
    /// Answer the agent's model requests from the recordings, with no model and no key
    #[arg(long, conflicts_with_all = ["resume", "queue"])]
    replay: bool,
    /// Accept what the agent does now as each `snapshot`, and print what changed
    #[arg(long, conflicts_with_all = ["resume", "watch", "dry_run"])]
    pub(super) update_snapshots: bool,
    /// Make this the run's folder
    #[arg(long, value_name = "DIR")]
    pub(super) out: Option<PathBuf>,
    /// Which scenarios get a folder beside the packed record [default: all, or failed where FILEs are named]
    #[arg(long, value_name = "WHICH", value_parser = folders())]
    pub(super) folders: Option<Folders>,
    /// Keep the run out of `rook sync`
    #[arg(long)]
    pub(super) test: bool,
    /// Show the plan, and send nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    /// Stay, and when a file changes, run again what changed or did not pass
    #[arg(long, conflicts_with_all = ["dry_run", "resume", "failed", "shard", "out", "queue"])]
    pub(super) watch: bool,
    /// Finish a run that was halted or killed, from its own snapshots
    #[arg(long, value_name = "RUN", conflicts_with_all = [
        "files", "profile", "only", "class", "category", "tag", "failed", "shard", "name", "repeat", "min_passes", "simulate_user", "out", "test",
        "folders",
    ])]
    pub(super) resume: Option<String>,
    /// With --resume, start errored attempts again, though the agent may have acted on them
    #[arg(long)]
    pub(super) resend: bool,
    /// The most requests a second, in place of the profile's `rate_limit`
    #[arg(long, value_name = "PER_S", value_parser = flags::positive)]
    pub(super) rate: Option<f64>,
    /// Halt once this many scenarios have failed
    #[arg(long, value_name = "N", value_parser = flags::count)]
    pub(super) max_failures: Option<usize>,
    /// Halt after this many invocation errors in a row; 0 for never
    #[arg(long, value_name = "N", default_value = "20")]
    pub(super) max_errors: usize,
    /// Halt after this long
    #[arg(long, value_name = "SECONDS", value_parser = flags::seconds)]
    pub(super) deadline: Option<Duration>,
    /// Hand the conversations to `rook worker`s through this NATS server
    #[arg(long, value_name = "URL")]
    pub(super) queue: Option<String>,
    /// Each worker has a target of its own, so resets, folders and rates are each worker's own
    #[arg(long, requires = "queue")]
    pub(super) target_per_worker: bool,
    /// Exit 0 whatever the verdicts, though suites are named
    #[arg(long, conflicts_with_all = ["strict", "fail_on", "min_pass_rate", "max_cost_increase", "tolerate_errors"])]
    pub(super) no_gate: bool,
    /// Ask --model for the root cause of each cluster of failures
    #[arg(long)]
    pub(super) rca: bool,
    #[command(flatten)]
    pub(super) models: JudgeFlags,
    #[command(flatten)]
    pub(super) permissions: PermissionFlags,
    #[command(flatten)]
    pub(super) reporter: ReportFlags,
}

fn folders() -> impl TypedValueParser<Value = Folders> {
    PossibleValuesParser::new(["all", "failed", "none"]).try_map(|name| serde_json::from_value(name.into()))
}

impl Args {
    pub(super) fn recording_mode(&self) -> Option<RecordingMode> {
        self.record.or(self.replay.then_some(RecordingMode::Replay))
    }
}

fn recorded() -> impl TypedValueParser<Value = RecordingMode> {
    PossibleValuesParser::new(["missing", "all"]).try_map(|name| serde_json::from_value(name.into()))
}
