//! Makes a run's folder, and freezes into it all that the run depends on.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use rook_core::run::record::{Folders, PLAN_FORMAT, PlanEntry, RunHeader, Snapshot};
use rook_core::secret::Masker;
use rook_core::spec::scenario::ScenarioId;
use rook_core::{Context, Problem, Result, json, yaml};
use serde_json::Value;

use super::checksum;
use super::index::INDEX;
use super::manifest;
use super::snapshots::SnapshotsWriter;
use super::store::{JOURNAL, PLAN, RunStore, SNAPSHOTS};
use super::stored_attempt::{LOOSE, SCENARIOS};
use crate::sys::files;
use crate::sys::parallel::in_parallel;

/// The text of `agent.yaml`, `features.yaml` and `profile.yaml`.
pub struct FrozenFiles {
    texts: [String; 3],
    pub agent_revision: String,
}

const FROZEN_AT_ONCE: usize = 1024;
const UNPUBLISHED: &str = ".run.yaml";
const FROZEN: [&str; 3] = ["agent.yaml", "features.yaml", "profile.yaml"];

impl FrozenFiles {
    pub(crate) fn of(description: &Value, features: &Value, profile_text: &str) -> Self {
        Self {
            agent_revision: json::revision_of(&serde_json::json!([description, features])),
            texts: [yaml::to_string(&description), yaml::to_string(&features), profile_text.to_owned()],
        }
    }

    pub fn from_run(run: &RunStore) -> Self {
        Self {
            texts: FROZEN.map(|name| files::read_text(&run.dir.join(name)).unwrap_or_default()),
            agent_revision: String::new(),
        }
    }

    pub fn profile(&self) -> &str {
        &self.texts[2]
    }
}

impl RunStore {
    /// Claims a folder below `runs`, or `out` itself, and gives `header` its id and time.
    pub fn claim(runs: &Path, out: Option<&Path>, header: &mut RunHeader) -> Result<Self> {
        let now = jiff::Timestamp::now();
        let second = now.strftime("%Y-%m-%dT%H-%M-%SZ").to_string();
        header.version = PLAN_FORMAT;
        header.created = format!("{now:.3}");
        let cannot = |dir: &Path| format!("cannot make {}", dir.display());
        if let Some(out) = out {
            fs::create_dir_all(out).context(|| cannot(out))?;
            let mut own = FROZEN.into_iter().chain([PLAN, SNAPSHOTS, "report.yaml", SCENARIOS, LOOSE, INDEX]);
            if let Some(name) = own
                .find(|name| !out.join(JOURNAL).exists() && !out.join("run.yaml").exists() && out.join(name).exists())
            {
                return Err(Problem::new(format!(
                    "{} has a {name} of its own, which a run would overwrite",
                    out.display()
                ))
                .remedy("Give --out a new folder.")
                .at("--out"));
            }
            // Creating the journal is the claim, so that two runs cannot share one folder.
            let taken = out.join("run.yaml").exists()
                || File::create_new(out.join(JOURNAL)).is_err_and(|e| e.kind() == io::ErrorKind::AlreadyExists);
            if taken && !out.join("run.yaml").exists() {
                return Err(Problem::new(format!(
                    "{} holds a run that is being made, or was cut short",
                    out.display()
                ))
                .remedy("Give --out a new folder, or remove that one."));
            }
            if taken {
                return Err(Problem::new(format!("{} already holds a run", out.display()))
                    .remedy("Give --out a new folder, or --resume that one."));
            }
            header.id = format!("{second}-{}", &uuid::Uuid::new_v4().simple().to_string()[..6]);
            return Ok(Self { dir: out.canonicalize().context(|| cannot(out))?.into() });
        }
        fs::create_dir_all(runs).context(|| cannot(runs))?;
        let mut n = 1;
        loop {
            header.id = if n == 1 { second.clone() } else { format!("{second}-{n}") };
            let dir = runs.join(&header.id);
            match fs::create_dir(&dir) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => n += 1,
                made => return made.context(|| cannot(&dir)).map(|()| Self { dir: dir.into() }),
            }
        }
    }

    /// Writes the plan. `snapshot` gives each entry's line, and the entries are pointed at the copies.
    pub fn freeze(
        &self,
        header: &RunHeader,
        frozen: &FrozenFiles,
        entries: &mut [PlanEntry],
        skipped: &[(ScenarioId, &str)],
        masker: &Masker,
        snapshot: &(dyn Fn(&PlanEntry) -> Result<String> + Sync),
    ) -> Result<()> {
        let cannot = || format!("cannot write to {}", self.dir.display());
        let mut snapshots = SnapshotsWriter::new(File::create(self.dir.join(SNAPSHOTS)).context(cannot)?);
        let mut plan = BufWriter::with_capacity(1 << 16, File::create(self.dir.join(PLAN)).context(cannot)?);
        let mut header = header.clone();
        for item in &mut header.unrunnable {
            item.why = masker.text(&item.why).into_owned();
        }
        writeln!(plan, "{}", checksum::sealed(serde_json::json!(header).to_string())).context(cannot)?;
        for batch in entries.chunks_mut(FROZEN_AT_ONCE) {
            let masked = |entry: &PlanEntry| -> Result<_> {
                let line = snapshot(entry)?;
                let title = if entry.title.is_empty() { Snapshot::title_in(&line) } else { entry.title.clone() };
                Ok((masker.json_text(line), title))
            };
            let mut placed = Vec::new();
            for (lines, entry) in in_parallel(batch.iter().collect(), masked).into_iter().zip(batch) {
                let (line, title) = lines?;
                entry.snapshot = snapshots.add(line);
                placed.push(PlanEntry { title, ..entry.clone() });
            }
            let lines = in_parallel(placed, |entry| checksum::sealed(masker.json(&entry)));
            lines.iter().try_for_each(|line| writeln!(plan, "{line}")).context(cannot)?;
        }
        snapshots.finish()?;
        plan.flush().context(cannot)?;
        for (name, text) in FROZEN.iter().zip(&frozen.texts) {
            fs::write(self.dir.join(name), masker.text(text).as_bytes()).context(cannot)?;
        }
        File::create(self.dir.join(JOURNAL)).context(cannot)?;
        if header.folders == Folders::All {
            fs::create_dir_all(self.dir.join(SCENARIOS)).context(cannot)?;
        }
        files::write_with(&self.dir.join(UNPUBLISHED), &|file| manifest::write(&header, entries, skipped, file))
    }

    /// Makes the folder a run. One that is made from other runs must first have all that they tell of what was sent.
    pub fn publish(&self) -> Result<()> {
        let renamed = fs::rename(self.dir.join(UNPUBLISHED), self.dir.join("run.yaml"));
        renamed.context(|| format!("cannot write to {}", self.dir.display()))
    }
}
