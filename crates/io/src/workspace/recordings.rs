//! The recordings beside a suite: where they are, and reading and replacing one caller's part of a file.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rook_core::observe::gateway::{Caller, Exchange, Recording, Tape, Volatile};
use rook_core::run::record::RecordingMode;
use rook_core::secret::Masker;
use rook_core::spec::profile::Profile;
use rook_core::spec::scenario::Scenario;
use rook_core::{Problem, Result};

use crate::sys::files;

/// Holds the requests that belonged to no one attempt. No scenario's id can be this.
const UNASSIGNED: &str = "@unassigned.json";

/// How one run uses its scenarios' recordings.
pub struct Recordings {
    pub mode: RecordingMode,
    /// Under `rook bench`, any recording may answer any request, and as often as it is asked.
    pub is_for_load: bool,
    pub(crate) masker: Arc<Masker>,
    pub(crate) volatile: Arc<Volatile>,
    root: PathBuf,
    /// From the workspace's root.
    folders: BTreeSet<String>,
}

/// One caller's exchanges in one attempt, with the file that they are from.
pub struct Reel {
    pub(crate) tape: Tape,
    pub(crate) recordings: Arc<Recordings>,
    pub(crate) caller: Caller,
    /// The command that records the scenario again.
    command: String,
    /// Set for a scenario's first attempt, which alone writes the file.
    saved_at: Option<PathBuf>,
    needs_judge: bool,
}

impl Recordings {
    /// Refuses a profile that has no gateway.
    pub fn new(
        mode: RecordingMode,
        root: &Path,
        profile: &Profile,
        folders: &BTreeSet<String>,
        masker: Arc<Masker>,
    ) -> Result<Self> {
        let flag = mode.flag();
        let rules = profile.gateway.as_ref().ok_or_else(|| {
            Problem::new(format!("{flag} needs a gateway, and the profile `{}` has none", profile.id))
                .remedy("Add `gateway: {upstream: openai}` to it, with the name of the agent's provider.")
                .at(flag)
        })?;
        let volatile = Arc::new(Volatile(rules.volatile.clone()));
        Ok(Self { mode, is_for_load: false, masker, volatile, root: root.to_owned(), folders: folders.clone() })
    }

    pub fn for_load(self) -> Self {
        Self { is_for_load: true, ..self }
    }

    pub fn folders(&self) -> impl Iterator<Item = &str> {
        self.folders.iter().map(String::as_str)
    }

    pub fn reel(self: &Arc<Self>, scenario: &Scenario, attempt: u32, caller: Caller) -> Result<Reel> {
        let file = &scenario.file;
        let path = self.root.join(file.recordings_folder()).join(format!("{}.json", scenario.id));
        let command = file.command_to_run(scenario.id.as_str(), "--record");
        let is_read = self.mode != RecordingMode::All && !self.is_for_load;
        let mut exchanges = if is_read { self.read(&path)? } else { Vec::new() };
        exchanges.retain(|exchange| exchange.by == caller);
        Ok(Reel {
            tape: Tape::new(exchanges, self.volatile.clone(), serde_json::json!(file).to_string()),
            recordings: self.clone(),
            caller,
            command,
            saved_at: (attempt == 1 && self.mode != RecordingMode::Replay).then_some(path),
            needs_judge: scenario.needs_a_judge(),
        })
    }

    fn read(&self, path: &Path) -> Result<Vec<Exchange>> {
        let Some(text) = path.is_file().then(|| files::read_yaml(path, usize::MAX - 1)).transpose()? else {
            return Ok(Vec::new());
        };
        let damaged = |why| {
            Problem::new(format!("{} {why}", files::relative(path, &self.root)))
                .remedy("Restore it, or remove it and run with --record.")
        };
        Recording::parse(&text).map(|recording| recording.exchanges).map_err(damaged)
    }

    fn every_file(&self) -> impl Iterator<Item = PathBuf> {
        let entries =
            self.folders.iter().flat_map(|folder| std::fs::read_dir(self.root.join(folder))).flatten().flatten();
        entries.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|ending| ending == "json"))
    }

    fn unassigned_files(&self) -> impl Iterator<Item = PathBuf> {
        self.folders.iter().map(|folder| self.root.join(folder).join(UNASSIGNED))
    }

    /// The exchanges that any request may use.
    pub(crate) fn common_tape(&self) -> Result<Tape> {
        let paths: BTreeSet<_> =
            if self.is_for_load { self.every_file().collect() } else { self.unassigned_files().collect() };
        let mut tape = Tape::new(Vec::new(), self.volatile.clone(), String::new());
        for path in paths {
            self.read(&path)?.into_iter().filter(|own| own.by == Caller::Agent).for_each(|own| tape.share(own));
        }
        tape.take_shared();
        Ok(tape)
    }

    /// Each suite gets them all, so that it can be replayed without the others.
    pub(crate) fn save_common(&self, tape: &mut Tape) -> Result<()> {
        let Some(exchanges) = tape.take_shared() else { return Ok(()) };
        let text = Recording { exchanges }.to_text();
        self.unassigned_files().try_for_each(|path| files::write(&path, &text))
    }

    /// The models that were recorded in this role, for a replay in which none is named.
    pub fn models(&self, caller: Caller) -> Vec<String> {
        let models_in = |path: PathBuf| {
            let mut models = Vec::new();
            for exchange in self.read(&path).ok()?.into_iter().filter(|exchange| exchange.by == caller) {
                models.extend((!models.contains(&exchange.path)).then_some(exchange.path));
            }
            (!models.is_empty()).then_some(models)
        };
        self.every_file().collect::<BTreeSet<_>>().into_iter().find_map(models_in).unwrap_or_default()
    }
}

impl Reel {
    /// `why` says how the request differs.
    pub(crate) fn missed(&self, why: &str) -> String {
        format!("no recording matches a request to the model: {why}; to record it, run: {}", self.command)
    }

    /// Replaces this caller's part of the file, if that has changed. Returns whether it wrote.
    pub fn save(&mut self, is_whole: bool) -> Result<bool> {
        let Some(path) = &self.saved_at else { return Ok(false) };
        let changes = self.tape.take_changes(is_whole);
        let replaces_all = self.recordings.mode == RecordingMode::All && is_whole;
        // Under `--record=all` nothing was read, so an attempt that broke off must not replace a whole recording.
        if self.recordings.mode == RecordingMode::All && !is_whole {
            return Ok(false);
        }
        let mut exchanges =
            self.recordings.read(path).or_else(|why| if replaces_all { Ok(Vec::new()) } else { Err(why) })?;
        let before = exchanges.len();
        let is_replaced = changes.is_some() || replaces_all;
        exchanges
            .retain(|own| !(is_replaced && own.by == self.caller) && (self.needs_judge || own.by != Caller::Judge));
        if changes.is_none() && exchanges.len() == before {
            return Ok(false);
        }
        exchanges.extend(changes.unwrap_or_default());
        exchanges.sort_by_key(|exchange| (exchange.by, exchange.turn));
        files::write(path, Recording { exchanges }.to_text()).map(|()| true)
    }
}
