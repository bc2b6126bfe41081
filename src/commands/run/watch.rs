//! `rook run --watch`: waits for files to change, and runs again what that touched and what did not pass.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rook_core::grade::check::Probe;
use rook_core::grade::verdict::Status;
use rook_core::run::record::{Definition, PlanEntry, Skipped};
use rook_core::secret::Masker;
use rook_core::template::Scope;
use rook_core::{Context, Problem, Result, text};
use rook_io::store::run::RunStore;
use rook_io::sys::files;
use rook_io::sys::os::Signals;
use rook_io::workspace::changes::{self, FileStamps};

use super::args::Args;
use super::fresh::Planned;
use crate::app::App;
use crate::ui::results::some_of;
use crate::ui::{BAD, BOLD, CommandOutput, DIM, GOOD};

const POLL_PERIOD: Duration = Duration::from_millis(200);

/// The latest that is known of each profile.
#[derive(Default)]
struct Known(HashMap<String, KnownProfile>);

#[derive(Default)]
struct KnownProfile {
    /// Of the profile, and of the values of its public variables.
    revision: String,
    unrunnable: Vec<Skipped>,
    /// Those that have changed since their result, as when a round was refused.
    outdated: BTreeSet<String>,
    /// The scenarios that were last planned, each with its result if it has one.
    scenarios: HashMap<String, (Definition, Option<Status>)>,
}

/// The names of the changed files that a script or the agent may load.
#[derive(Default)]
struct LoadedFiles(BTreeSet<String>);

pub(super) async fn keep_running(app: &App, args: &Args) -> Result<CommandOutput> {
    if app.ui.json {
        let problem =
            Problem::new("--watch makes many runs, and --json is one document").remedy("Leave one of them out.");
        return Err(problem.at("--watch"));
    }
    let mut signals = Signals::listen().context(|| "cannot listen for signals")?;
    let mut folders = watched_folders(app, args)?;
    let mut stamps = FileStamps::below(&folders)?;
    let mut known = Known::default();
    let mut loaded = LoadedFiles::default();
    let mut was_set_off_by_a_run = false;
    loop {
        let outcome = round(app, args, &mut known, &loaded).await;
        let home = app.workspace_or_here()?.home.dir;
        let is_covered = |path: &PathBuf| folders.iter().chain([&home]).any(|folder| path.starts_with(folder));
        let further: BTreeSet<_> = files::all_read().into_iter().filter(|path| !is_covered(path)).collect();
        stamps.add(FileStamps::below(&further)?);
        folders.extend(further);
        let is_unasked = std::mem::take(&mut was_set_off_by_a_run);
        match outcome {
            Ok(Some(output)) if output.status > 128 => return Ok(output),
            Ok(None) => loaded.0.clear(),
            Ok(Some(_)) => {
                let now = FileStamps::below(&folders)?;
                let changed = now.changed_since(&std::mem::replace(&mut stamps, now.clone()));
                loaded.0.clear();
                loaded.add(args, &changed);
                // An agent that writes files must not set off runs for ever. They count with the next change.
                if is_unasked && !loaded.0.is_empty() {
                    let names = some_of(loaded.0.iter().map(String::as_str));
                    app.ui.warn(&format!("these changed during the run, so its results may be out of date: {names}"));
                } else if !changed.is_empty() {
                    was_set_off_by_a_run = true;
                    continue;
                }
            }
            // The changes still stand once the file is mended.
            Err(problem) => app.ui.error(&problem),
        }
        app.ui.styled(DIM, "Watching for changes. Press Ctrl-C to stop.");
        tokio::select! {
            changed = next_change(&folders, &mut stamps) => loaded.add(args, &changed?),
            (_, status) = signals.next() => return Ok(CommandOutput { document: None, list: None, status }),
        }
    }
}

/// The workspace, and the folder of each suite that is named outside it.
fn watched_folders(app: &App, args: &Args) -> Result<BTreeSet<PathBuf>> {
    let root = app.workspace_or_here()?.root;
    let named = args.selection.files.iter().filter_map(|path| app.start.join(path).canonicalize().ok());
    let folders = named.map(|path| if path.is_dir() { path } else { path.with_file_name("") });
    Ok(folders.filter(|folder| !folder.starts_with(&root)).chain([root.clone()]).collect())
}

/// Waits until files have changed and are at rest again, since an editor saves in several steps.
async fn next_change(folders: &BTreeSet<PathBuf>, stamps: &mut FileStamps) -> Result<BTreeSet<PathBuf>> {
    let mut latest = stamps.clone();
    let mut pause = POLL_PERIOD;
    loop {
        tokio::time::sleep(pause).await;
        let started = Instant::now();
        let now = FileStamps::below(folders)?;
        // A large tree is looked at less often, so that watching takes at most a tenth of a core.
        pause = POLL_PERIOD.max(10 * started.elapsed());
        let changed = now.changed_since(stamps);
        // One file that is written all the time, such as a log, must not hold the others back.
        let is_at_rest = !changed.is_subset(&now.changed_since(&latest));
        if is_at_rest {
            *stamps = now;
            return Ok(changed);
        }
        latest = now;
    }
}

/// Plans everything anew, and runs if anything is new. `None` where nothing is.
async fn round(app: &App, args: &Args, known: &mut Known, loaded: &LoadedFiles) -> Result<Option<CommandOutput>> {
    let is_first = known.0.is_empty();
    let mut planned = args.plan(app).await?;
    let mut has_news = is_first;
    for own in &mut planned {
        has_news |= known.0.entry(own.header.pins.profile_id.clone()).or_default().narrow(own, loaded);
    }
    planned.retain(|own| !own.plan.entries.is_empty() || !own.header.unrunnable.is_empty());
    if has_news && planned.is_empty() {
        app.ui.styled(DIM, "The change touches no scenario, and every scenario has passed.");
    }
    if !has_news || planned.is_empty() {
        return Ok(None);
    }
    if !is_first {
        let scenarios = text::count(planned.iter().map(|own| own.plan.entries.len()).sum(), "scenario");
        app.ui.styled(BOLD, &format!("\nRunning {scenarios} that changed or did not pass."));
    }
    let mut made = Vec::new();
    let output = args.run_each(app, planned, &mut made).await?;
    for run in &made {
        known.take(app, run, is_first)?;
    }
    Ok(Some(output))
}

impl KnownProfile {
    /// Leaves in the plan what has changed or has not passed. Returns whether anything has changed.
    fn narrow(&mut self, planned: &mut Planned, loaded: &LoadedFiles) -> bool {
        let header = &planned.header;
        let revision = format!("{} {}", header.pins.profile_revision, header.public_env_revision);
        let is_new_profile = std::mem::replace(&mut self.revision, revision) != self.revision;
        let touched = loaded.touched(planned);
        let had_unrunnable = std::mem::replace(&mut self.unrunnable, header.unrunnable.clone());
        let mut has_news = !loaded.0.is_empty() || had_unrunnable != self.unrunnable;
        let mut earlier = std::mem::take(&mut self.scenarios);
        let mut kept = Vec::new();
        for (entry, is_touched) in planned.plan.entries.iter().zip(touched) {
            let id = entry.scenario_id.to_string();
            let before = earlier.remove(&id);
            let has_changed =
                is_new_profile || is_touched || before.is_none_or(|(definition, _)| definition != entry.definition);
            let status = before.and_then(|(_, status)| status);
            has_news |= has_changed;
            self.outdated.extend(has_changed.then(|| id.clone()));
            kept.extend((self.outdated.contains(&id) || status != Some(Status::Pass)).then(|| entry.clone()));
            self.scenarios.insert(id, (entry.definition, status));
        }
        has_news |= !earlier.is_empty();
        planned.plan.entries = kept;
        has_news
    }
}

impl LoadedFiles {
    fn add(&mut self, args: &Args, changed: &BTreeSet<PathBuf>) {
        let inputs =
            changed.iter().filter(|path| changes::may_be_loaded(path) && !args.reporter.formats.includes(path));
        self.0.extend(inputs.map(|path| files::name(path)));
    }

    /// For each of the plan's scenarios, whether it may depend on one of these files.
    fn touched(&self, planned: &Planned) -> Vec<bool> {
        let entries = &planned.plan.entries;
        let is_named_in = |text: &str| self.0.iter().any(|name| names_file(text, name));
        if self.0.is_empty() || is_named_in(&planned.profile_text) {
            return vec![!self.0.is_empty(); entries.len()];
        }
        let programs: Vec<_> = entries.iter().map(|entry| programs_of(planned, entry)).collect();
        // A file that no test names may be loaded by any script, or be part of the agent.
        let has_a_module = self.0.iter().any(|name| !programs.iter().any(|own| names_file(own, name)));
        let is_touched =
            |own: &String| is_named_in(own) || (has_a_module && (planned.starts_the_agent || !own.is_empty()));
        programs.iter().map(is_touched).collect()
    }
}

/// The scripts and command lines of a scenario, as one text.
fn programs_of(planned: &Planned, entry: &PlanEntry) -> String {
    let lookup = |name: &str| planned.agent().workspace.variables.get(name);
    let Ok((scenario, _)) = planned.plan.snapshots.scenario(entry, &Masker::default(), &mut Scope::new(&lookup)) else {
        return String::new();
    };
    let command = |(_, probe): (_, &Probe)| {
        if let Probe::Command(command) = probe { Some(command.action().exact_rule()) } else { None }
    };
    let programs = scenario.scripts().map(|script| script.file.clone()).chain(scenario.probes().filter_map(command));
    programs.collect::<Vec<_>>().join(" ")
}

/// `test_agent.py` does not name `agent.py`.
fn names_file(text: &str, name: &str) -> bool {
    let is_of_a_name = |c: char| c.is_alphanumeric() || "_-.".contains(c);
    let stands_alone =
        |at: usize| !text[..at].ends_with(is_of_a_name) && !text[at + name.len()..].starts_with(is_of_a_name);
    text.match_indices(name).any(|(at, _)| stands_alone(at))
}

impl Known {
    /// Takes in a run's results, and says what it fixed and broke.
    fn take(&mut self, app: &App, run: &RunStore, is_first: bool) -> Result<()> {
        let run_state = run.results()?;
        let profile = &run_state.header.pins.profile_id;
        let whose = if self.0.len() > 1 { format!("{profile}: ") } else { String::new() };
        let KnownProfile { scenarios, outdated, .. } = self.0.entry(profile.clone()).or_default();
        let mut fixed = Vec::new();
        let mut broken = Vec::new();
        for row in &run_state.rows {
            let id = row.entry.scenario_id.as_str();
            let status = run_state.status(row);
            outdated.remove(id);
            let before = scenarios.insert(id.to_owned(), (row.entry.definition, status)).and_then(|(_, status)| status);
            match (before, status) {
                (Some(Status::Fail | Status::UnableToVerify), Some(Status::Pass)) => fixed.push(id),
                (Some(Status::Pass), Some(Status::Fail | Status::UnableToVerify)) => broken.push(id),
                _ => {}
            }
        }
        for (style, name, ids) in [(GOOD, "fixed", fixed), (BAD, "broken", broken)] {
            if !ids.is_empty() {
                app.ui.tagged(style, &format!("{whose}{} {name}: ", ids.len()), &some_of(ids.into_iter()));
            }
        }
        if !is_first {
            let passing = scenarios.values().filter(|(_, status)| *status == Some(Status::Pass)).count();
            let all = text::count(scenarios.len() + run_state.header.unrunnable.len(), "scenario");
            app.ui.say(&format!("{whose}{passing} of {all} passed, counting the earlier results."));
        }
        Ok(())
    }
}
