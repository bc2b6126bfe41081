//! `rook merge`.

use std::collections::HashMap;
use std::path::PathBuf;

use rook_core::record::{FORMAT, JournalEvent, JournalLine, PlanEntry, RunHeader, RunState};
use rook_core::secret::Masker;
use rook_core::{Context, Problem, Result};
use rook_io::files;
use rook_io::run::{FrozenFiles, Journal, MaskedLine, RunStore};
use serde_json::json;

use crate::app::{App, CommandOutput};
use crate::running::reporter::ReportFlags;

/// Join the shards of one plan into one ordinary run
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook merge shards/* --strict --junit results.xml")]
pub(crate) struct Args {
    /// Every shard, each by id, name or folder
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<String>,
    /// A name to find the merged run by
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,
    /// Make this the merged run's folder; no workspace is then needed
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    reporter: ReportFlags,
}

struct Part {
    asked: String,
    run: RunStore,
    run_state: RunState,
}

impl Args {
    pub(crate) fn execute(self, app: &App) -> Result<CommandOutput> {
        let reporter = self.reporter.prepare(app)?;
        let open = |asked: &String| {
            app.run(asked).and_then(|run| Ok(Part { asked: asked.clone(), run_state: run.state()?, run }))
        };
        let mut parts = self.runs.iter().map(open).collect::<Result<Vec<_>>>()?;
        ensure_whole(&parts)?;
        parts.sort_by_key(|part| part.run_state.header.shard.map(|shard| shard.index));
        let mut header = joined_header(&parts, self.name);
        let runs = if self.out.is_some() {
            PathBuf::new()
        } else {
            app.workspace()?.agent(Some(&header.agent_id))?.dir.join("runs")
        };
        let run = RunStore::claim(&runs, self.out.as_deref(), &mut header)?;

        let snapshots = parts.iter().map(|part| part.run.snapshots()).collect::<Result<Vec<_>>>()?;
        let rows = || {
            parts.iter().enumerate().flat_map(|(n, part)| part.run_state.rows.iter().map(move |row| (n, &row.entry)))
        };
        let owners: HashMap<_, _> = rows().map(|(n, entry)| (&entry.scenario_id, n)).collect();
        let mut entries: Vec<PlanEntry> = rows().map(|(_, entry)| entry.clone()).collect();
        entries.sort_by(|a, b| a.scenario_id.cmp(&b.scenario_id));
        let mut snapshot = |entry: &PlanEntry| snapshots[owners[&entry.scenario_id]].line(entry);
        run.freeze(
            &header,
            &FrozenFiles::from_run(&parts[0].run),
            &mut entries,
            &[],
            &Masker::default(),
            &mut snapshot,
        )?;
        let mut journal = Journal::open(&run, None)?;
        for part in parts.iter().filter(|part| part.run.dir.join("scenarios").is_dir()) {
            files::copy_tree(&part.run.dir.join("scenarios"), &run.dir.join("scenarios"))
                .context(|| format!("cannot copy {}", part.asked))?;
        }
        join_journals(&parts, &mut journal)?;
        drop((parts, journal));

        let run_state = run.state()?;
        let report = run.report(&run_state);
        Ok(reporter.present(app, &run, &run_state, &report, run.conclude(&run_state, &report), json!({})))
    }
}

/// Refuses anything but each shard of one plan, once.
fn ensure_whole(parts: &[Part]) -> Result<()> {
    let plan = |header: &RunHeader| {
        (
            header.shard.map(|shard| shard.count),
            header.pins.tree_hash.clone(),
            header.agent_id.clone(),
            header.min_passes,
        )
    };
    let Some(first) = parts.iter().find(|part| part.run_state.header.shard.is_some()).or(parts.first()) else {
        return Ok(());
    };
    let mut problems = Vec::new();
    let mut seen = HashMap::new();
    let mut strays = Vec::new();
    for Part { asked, run, run_state } in parts {
        let (fault, remedy) = match run_state.header.shard {
            None => (format!("{asked} is not a shard"), "Merge the runs that `rook run --shard I/N` made."),
            Some(shard) if plan(&run_state.header) != plan(&first.run_state.header) => {
                strays.push(shard.index);
                (
                    format!("{asked} is from another plan than {}", first.asked),
                    "Run every shard from one commit, with the same flags.",
                )
            }
            Some(shard) => match seen.insert(shard.index, asked) {
                Some(other) => (
                    format!("shard {}/{} is repeated: {other} and {asked}", shard.index, shard.count),
                    "Give each shard once.",
                ),
                None if run.is_live() => (format!("{asked} is still running"), "Wait for it to end."),
                None => continue,
            },
        };
        problems.push(Problem::new(fault).remedy(remedy));
    }
    let count = first.run_state.header.shard.map_or(0, |shard| shard.count);
    let missing: Vec<_> = (1..=count)
        .filter(|index| !seen.contains_key(index) && !strays.contains(index))
        .take(100)
        .map(|index| format!("{index}/{count}"))
        .collect();
    if !missing.is_empty() {
        problems.push({
            Problem::new(format!("missing shards: {}", missing.join(", ")))
                .remedy("Give every shard, even an empty one.")
        });
    }
    Problem::all(problems)
}

fn joined_header(parts: &[Part], name: Option<String>) -> RunHeader {
    let headers = || parts.iter().map(|part| &part.run_state.header);
    let mut unrunnable: Vec<_> = headers().flat_map(|header| header.unrunnable.clone()).collect();
    unrunnable.sort_by(|a, b| a.scenario_id.cmp(&b.scenario_id));
    let secrets: std::collections::BTreeSet<_> = headers().flat_map(|header| header.secrets.clone()).collect();
    RunHeader {
        name: name.unwrap_or_default(),
        concurrency: headers().map(|header| header.concurrency).sum(),
        test_mode: headers().any(|header| header.test_mode),
        secrets: secrets.into_iter().collect(),
        judge: headers().find_map(|header| header.judge.clone()),
        shard: None,
        queue_key: None,
        unrunnable,
        ..parts[0].run_state.header.clone()
    }
}

/// The shards ran side by side, so the merged run lasts as long as the longest, and each keeps slots of its own.
fn join_journals(parts: &[Part], journal: &mut Journal) -> Result<()> {
    let now = rook_io::run::now_ms();
    let cannot = || "cannot write the merged journal";
    let began = now.saturating_sub(parts.iter().map(|part| part.run_state.duration_ms).max().unwrap_or(0));
    let about_the_run = |at, event| {
        MaskedLine::of(&Masker::default(), &JournalLine { v: FORMAT, at, scenario_id: None, attempt: 0, event })
    };
    let mut group = vec![about_the_run(began, JournalEvent::Start)];
    let mut written = Ok(());
    let mut first_slot = 0;
    for part in parts {
        part.run.each_line(|mut line| {
            match &mut line.event {
                JournalEvent::Start | JournalEvent::End | JournalEvent::Halt { .. } => return,
                JournalEvent::Verdict { outcome } => outcome.slot += first_slot,
                _ => {}
            }
            group.push(MaskedLine::of(&Masker::default(), &JournalLine { at: now, ..line }));
            if group.len() >= 64 && written.is_ok() {
                written = journal.append(&std::mem::take(&mut group));
            }
        })?;
        first_slot += part.run_state.header.concurrency;
    }
    let stops_further_calls =
        parts.iter().filter_map(|part| part.run_state.halt.clone()).map(|halt| JournalEvent::Halt { halt });
    group.extend(stops_further_calls.chain([JournalEvent::End]).map(|event| about_the_run(now, event)));
    written.and_then(|()| journal.append(&group)).context(cannot)
}
