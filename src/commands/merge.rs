//! `rook merge`.

use std::collections::HashMap;
use std::path::PathBuf;

use rook_core::record::{Entry, FORMAT, Header, Ledger, Line, Note};
use rook_core::secret::Masker;
use rook_core::{Context, Problem, Result};
use rook_io::files;
use rook_io::run::{Frozen, Journal, MaskedLine, RunFolder};
use serde_json::json;

use crate::app::{App, Done};
use crate::running::ending::EndingFlags;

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
    ending: EndingFlags,
}

struct Part {
    asked: String,
    run: RunFolder,
    ledger: Ledger,
}

impl Args {
    pub(crate) fn execute(self, app: &App) -> Result<Done> {
        let ending = self.ending.prepare(app)?;
        let open = |asked: &String| {
            app.run(asked).and_then(|run| Ok(Part { asked: asked.clone(), ledger: run.ledger()?, run }))
        };
        let mut parts = self.runs.iter().map(open).collect::<Result<Vec<_>>>()?;
        ensure_whole(&parts)?;
        parts.sort_by_key(|part| part.ledger.header.shard.map(|shard| shard.index));
        let mut header = joined_header(&parts, self.name);
        let runs = if self.out.is_some() {
            PathBuf::new()
        } else {
            app.workspace()?.agent(Some(&header.agent_id))?.dir.join("runs")
        };
        let run = RunFolder::claim(&runs, self.out.as_deref(), &mut header)?;

        let snapshots = parts.iter().map(|part| part.run.snapshots()).collect::<Result<Vec<_>>>()?;
        let rows =
            || parts.iter().enumerate().flat_map(|(n, part)| part.ledger.rows.iter().map(move |row| (n, &row.entry)));
        let owners: HashMap<_, _> = rows().map(|(n, entry)| (&entry.scenario_id, n)).collect();
        let mut entries: Vec<Entry> = rows().map(|(_, entry)| entry.clone()).collect();
        entries.sort_by(|a, b| a.scenario_id.cmp(&b.scenario_id));
        let mut snapshot = |entry: &Entry| snapshots[owners[&entry.scenario_id]].line(entry);
        run.freeze(&header, &Frozen::from_run(&parts[0].run), &mut entries, &[], &Masker::default(), &mut snapshot)?;
        let mut journal = Journal::open(&run, None)?;
        for part in parts.iter().filter(|part| part.run.dir.join("scenarios").is_dir()) {
            files::copy_tree(&part.run.dir.join("scenarios"), &run.dir.join("scenarios"))
                .context(|| format!("cannot copy {}", part.asked))?;
        }
        join_journals(&parts, &mut journal)?;
        drop((parts, journal));

        let ledger = run.ledger()?;
        let report = run.report(&ledger);
        Ok(ending.present(app, &run, &ledger, &report, run.conclude(&ledger, &report), json!({})))
    }
}

/// Refuses anything but each shard of one plan, once.
fn ensure_whole(parts: &[Part]) -> Result<()> {
    let plan = |header: &Header| {
        (
            header.shard.map(|shard| shard.count),
            header.pins.tree_hash.clone(),
            header.agent_id.clone(),
            header.min_passes,
        )
    };
    let Some(first) = parts.iter().find(|part| part.ledger.header.shard.is_some()).or(parts.first()) else {
        return Ok(());
    };
    let (mut problems, mut seen, mut strays) = (Vec::new(), HashMap::new(), Vec::new());
    for Part { asked, run, ledger } in parts {
        let (fault, remedy) = match ledger.header.shard {
            None => (format!("{asked} is not a shard"), "Merge the runs that `rook run --shard I/N` made."),
            Some(shard) if plan(&ledger.header) != plan(&first.ledger.header) => {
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
    let count = first.ledger.header.shard.map_or(0, |shard| shard.count);
    let missing: Vec<_> = (1..=count)
        .filter(|index| !seen.contains_key(index) && !strays.contains(index))
        .take(100)
        .map(|index| format!("{index}/{count}"))
        .collect();
    problems.extend((!missing.is_empty()).then(|| {
        Problem::new(format!("missing shards: {}", missing.join(", "))).remedy("Give every shard, even an empty one.")
    }));
    Problem::all(problems)
}

fn joined_header(parts: &[Part], name: Option<String>) -> Header {
    let headers = || parts.iter().map(|part| &part.ledger.header);
    let mut unrunnable: Vec<_> = headers().flat_map(|header| header.unrunnable.clone()).collect();
    unrunnable.sort_by(|a, b| a.scenario_id.cmp(&b.scenario_id));
    let secrets: std::collections::BTreeSet<_> = headers().flat_map(|header| header.secrets.clone()).collect();
    Header {
        name: name.unwrap_or_default(),
        concurrency: headers().map(|header| header.concurrency).sum(),
        test_mode: headers().any(|header| header.test_mode),
        secrets: secrets.into_iter().collect(),
        judge: headers().find_map(|header| header.judge.clone()),
        shard: None,
        queue_key: None,
        unrunnable,
        ..parts[0].ledger.header.clone()
    }
}

/// The shards ran side by side, so the merged run lasts as long as the longest, and each keeps slots of its own.
fn join_journals(parts: &[Part], journal: &mut Journal) -> Result<()> {
    let (now, cannot) = (rook_io::run::now_ms(), || "cannot write the merged journal");
    let began = now.saturating_sub(parts.iter().map(|part| part.ledger.duration_ms).max().unwrap_or(0));
    let about_the_run =
        |at, note| MaskedLine::of(&Masker::default(), &Line { v: FORMAT, at, scenario_id: None, attempt: 0, note });
    let (mut group, mut written, mut first_slot) = (vec![about_the_run(began, Note::Start)], Ok(()), 0);
    for part in parts {
        part.run.each_line(|mut line| {
            match &mut line.note {
                Note::Start | Note::End | Note::Halt { .. } => return,
                Note::Verdict { outcome } => outcome.slot += first_slot,
                _ => {}
            }
            group.push(MaskedLine::of(&Masker::default(), &Line { at: now, ..line }));
            if group.len() >= 64 && written.is_ok() {
                written = journal.append(&std::mem::take(&mut group));
            }
        })?;
        first_slot += part.ledger.header.concurrency;
    }
    let halts = parts.iter().filter_map(|part| part.ledger.halt.clone()).map(|halt| Note::Halt { halt });
    group.extend(halts.chain([Note::End]).map(|note| about_the_run(now, note)));
    written.and_then(|()| journal.append(&group)).context(cannot)
}
