//! Plans a new run, and freezes it into a folder of its own.

use rook_core::run::record::RecordingMode;
use rook_core::spec::profile::Profile;
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use rook_actors::Interrupts;
use rook_core::grade::verdict::Status;
use rook_core::run::plan::Selection;
use rook_core::run::record::{AttemptId, Folders, Pins, PlanEntry, RunHeader, RunState};
use rook_core::run::resume::Work;
use rook_core::spec::permission::Action;
use rook_core::{Problem, Result, text};
use rook_io::model::{Panel, TokenMeter};
use rook_io::store::planner::{Plan, PlanOptions};
use rook_io::store::run::{FrozenFiles, RunStore};
use rook_io::workspace::{Agent, ScenarioSet, StoredProfile};
use serde_json::{Value, json};

use super::args::Args;
use super::launch::{Launch, Prepared};
use super::resources::{ResourceRequest, RunResources};
use crate::app::App;
use crate::running::journal::open_journal;
use crate::running::profiles;
use crate::running::secrets::{note_in_header, private_names};
use crate::ui::LongList;
use crate::ui::results::some_of;

const UNRUNNABLE_SHOWN: usize = 20;
/// Of a dry run's table. Its JSON has them all.
const ROWS_SHOWN: usize = 10_000;

/// A run through one profile that nothing stands in the way of. It has no folder yet.
pub(super) struct Planned {
    agent: Agent,
    frozen: FrozenFiles,
    pub plan: Plan,
    pub header: RunHeader,
    resources: RunResources,
    /// The profile as it is written.
    pub profile_text: String,
    /// rook starts the agent, so the agent's code is among the workspace's files.
    pub starts_the_agent: bool,
    /// It is one of several.
    pub has_siblings: bool,
    /// The suite has several, whether or not they all run.
    pub has_alternatives: bool,
}

/// Plans a run for each profile.
pub(super) async fn plan_all(app: &App, args: &Args) -> Result<Vec<Planned>> {
    args.selection.ensure_no_suite_among_ids()?;
    let earlier = args.failed.as_ref().map(|run| app.run(run)?.brief_state()).transpose()?;
    let mut set = match earlier.as_ref().map(|earlier| &earlier.header) {
        Some(header) if args.selection.files.is_empty() && !header.suites.is_empty() => {
            ScenarioSet::as_named_in_a_run(&app.agent_of_run(&header.agent_id, &header.suites)?, &header.suites)?
        }
        _ => app.scenario_set(&args.selection.files)?,
    };
    if args.recording_mode() == Some(RecordingMode::Replay) {
        set.agent.workspace.variables.allow_unset_keys();
    }
    let stored = args.selection.profiles(&set, earlier.as_ref().map(|earlier| &earlier.header.pins.profile_id))?;
    let mut selection = args.selection.selection(&set)?;
    if let Some(earlier) = earlier {
        selection.only = Some(ids_not_passed(&set, &earlier, &selection)?);
    }
    let options = PlanOptions {
        selection,
        repeat: args.repeat,
        shard: args.shard,
        may_be_empty: stored.len() > 1,
        updates_snapshots: args.update_snapshots,
    };
    if args.update_snapshots && stored.len() > 1 {
        let problem = Problem::new("all profiles share a scenario's snapshots, so one alone can update them");
        return Err(problem.remedy("Choose it with --profile.").at("--update-snapshots"));
    }
    // One profile's agent can inherit another's secrets from the environment.
    let siblings = stored.iter().filter(|_| stored.len() > 1);
    let compiled = siblings.filter_map(|own| own.compile(&set.agent.workspace.variables).ok());
    let shared_secrets = compiled.flat_map(|profile| private_names(&profile)).collect();
    let mut planned = Vec::new();
    for own in &stored {
        let plan = |profile: &Profile| Plan::make(&set, profile, &options);
        planned.extend(plan_one(app, args, (&set, own), plan, options.may_be_empty, &shared_secrets).await?);
    }
    if planned.is_empty() {
        return Err(Problem::new("the selection matches no scenario of any profile")
            .remedy("`rook scenarios list` shows their ids, classes and whether they are excluded."));
    }
    Ok(planned)
}

/// Gives `None` where one of several profiles has nothing to run.
pub(super) async fn plan_one(
    app: &App,
    args: &Args,
    (set, stored): (&ScenarioSet, &StoredProfile),
    plan: impl FnOnce(&Profile) -> Result<Plan>,
    has_siblings: bool,
    shared_secrets: &BTreeSet<String>,
) -> Result<Option<Planned>> {
    let agent = set.agent.clone();
    let profile = profiles::compile(app, &agent, stored)?;
    let plan = plan(&profile)?;
    if has_siblings && plan.entries.is_empty() && plan.unrunnable.is_empty() && args.shard.is_none() {
        app.ui.progress(&format!("note: no selected scenario is for the profile `{}`, so it has no run", stored.id));
        return Ok(None);
    }
    if args.queue.is_some() {
        ensure_workers_can_find(set)?;
    }
    if args.update_snapshots && !plan.needs.has_snapshots && plan.unrunnable.is_empty() {
        let problem = Problem::new("no selected scenario has a snapshot");
        return Err(problem.remedy("Add `snapshot: calls` to its `expect`.").at("--update-snapshots"));
    }
    let most = plan.entries.iter().map(|entry| entry.attempts).max().or(args.repeat);
    if let Some((least, most)) = args.min_passes.zip(most).filter(|(least, most)| least > most) {
        return Err(Problem::new(format!("--min-passes {least} is more than the {most} planned for any scenario"))
            .remedy("Raise --repeat.")
            .at("--min-passes"));
    }
    if args.reporter.fails_on_flaky() && most == Some(1) && args.shard.is_none() {
        return Err(Problem::new("--fail-on flaky could not fail, since no scenario has a second attempt")
            .remedy("Add --repeat.")
            .at("--fail-on"));
    }
    let frozen = agent.frozen_files(stored.whole_text())?;
    let tree_hash = text::revision(format!("{}{}", stored.revision(), plan.revision));
    let mut header = RunHeader {
        name: args
            .name
            .iter()
            .map(|name| if has_siblings { format!("{name}-{}", stored.id) } else { name.clone() })
            .collect(),
        agent_id: agent.id.clone(),
        test_mode: args.test,
        concurrency: 3,
        pins: Pins {
            profile_id: stored.id.clone(),
            profile_revision: stored.revision(),
            agent_revision: frozen.agent_revision.clone(),
            tree_hash,
        },
        public_env_revision: profile.public_env_revision(),
        min_passes: args.min_passes,
        shard: args.shard,
        unrunnable: plan.unrunnable(),
        simulate_user: args.simulate_user,
        rate: args.rate,
        queue_key: args.queue.as_ref().map(|_| uuid::Uuid::new_v4().simple().to_string()),
        suites: set.named.clone(),
        profile_suite: stored.suite.clone(),
        sent_vars: profile.sent_vars(),
        has_credentials: !plan.needs.credentials.is_empty(),
        recordings: args.recording_mode(),
        updates_snapshots: args.update_snapshots,
        answers_pauses: plan.needs.answers_pauses,
        folders: args.folders.unwrap_or_else(|| usual_folders(set)),
        ..RunHeader::default()
    };
    // Workers may have values that this machine lacks.
    let of_workers = args.queue.iter().flat_map(|_| private_names(&profile));
    let of_siblings = shared_secrets.iter().filter(|name| !profile.public_env.contains(name)).cloned();
    header.secrets.extend(of_workers.chain(of_siblings).collect::<BTreeSet<_>>());
    let starts_the_agent = profile.starts_the_agent();
    let request =
        ResourceRequest { agent: &agent, stored, header: &header, entries: &plan.entries, needs: &plan.needs };
    let resources = RunResources::gather(app, args, request, profile).await?;
    show_plan_warnings(app, &plan);
    Ok(Some(Planned {
        agent,
        frozen,
        plan,
        header,
        resources,
        profile_text: stored.whole_text().to_owned(),
        starts_the_agent,
        has_siblings,
        has_alternatives: set.profile_names()?.len() > 1,
    }))
}

impl Planned {
    pub(super) fn agent(&self) -> &Agent {
        &self.agent
    }

    pub(super) fn actions(&self) -> BTreeSet<Action> {
        self.resources.actions()
    }

    pub(super) fn meter(&self) -> Arc<TokenMeter> {
        self.resources.meter.clone()
    }

    pub(super) fn dry_run(self, app: &App) -> Prepared {
        app.ui.mask_with(&self.resources.masker);
        let described = describe(app, &self.header, &self.plan.entries, &self.resources);
        Prepared::DryRun(described, Some(listed(self.plan.entries)))
    }

    /// Starts what the run needs, and gives it its folder. Its grants have been settled.
    pub(super) async fn freeze(self, app: &App, args: &Args, deadline: Option<Duration>) -> Result<Prepared> {
        let Self { agent, frozen, mut plan, mut header, mut resources, has_siblings, .. } = self;
        app.ui.mask_with(&resources.masker);
        resources.take_grants_as_settled();
        let deadline = resources.start_target(app, deadline).await?;
        header.concurrency = resources.slots;
        header.auto_concurrency = resources.is_auto;
        Panel::record(resources.judge.as_ref(), &mut header, &resources.masker);
        note_in_header(&mut header, &resources.masker);

        let interrupts = Interrupts::new(deadline)?;
        let out =
            args.out.as_ref().map(|out| if has_siblings { out.join(&header.pins.profile_id) } else { out.clone() });
        let run = RunStore::claim(&agent.runs_folder()?, out.as_deref(), &mut header)?;
        run.freeze(&header, &frozen, &mut plan.entries, &plan.skipped, &resources.masker, &|entry| {
            plan.snapshots.line(entry)
        })?;
        run.publish()?;
        let attempt_ids = plan
            .entries
            .iter()
            .enumerate()
            .flat_map(|(scenario, entry)| (1..=entry.attempts).map(move |attempt| AttemptId { scenario, attempt }));
        let work = attempt_ids.map(|attempt_id| Work::Converse(attempt_id, None)).collect();
        let journal = open_journal(app, &agent.workspace, &run)?;
        let entries = plan.entries;
        let restarted = Vec::new();
        let elapsed = Duration::ZERO;
        Ok(Prepared::Launch(Box::new(Launch {
            run,
            journal,
            header,
            entries,
            work,
            restarted,
            earlier_tries: Default::default(),
            elapsed,
            resources,
            interrupts,
        })))
    }
}

fn usual_folders(set: &ScenarioSet) -> Folders {
    let workspace = &set.agent.workspace;
    let in_settings = workspace.settings.folders.or(workspace.home.settings.folders);
    in_settings.unwrap_or(if set.named.is_empty() { Folders::All } else { Folders::Failed })
}

/// A worker looks for the suites from the root of its own checkout.
fn ensure_workers_can_find(set: &ScenarioSet) -> Result<()> {
    let Some(outside) = set.named.iter().find(|path| std::path::Path::new(path).is_absolute()) else { return Ok(()) };
    Err(Problem::new(format!("{outside} is outside the workspace, so workers cannot find it"))
        .remedy("Start the run from a folder that holds it.")
        .at("--queue"))
}

/// The scenarios that did not pass in an earlier run, that still exist, and that `--only` allows.
fn ids_not_passed(set: &ScenarioSet, run_state: &RunState, selection: &Selection) -> Result<HashSet<String>> {
    let rows = run_state
        .rows
        .iter()
        .filter(|row| run_state.status(row) != Some(Status::Pass))
        .map(|row| row.entry.scenario_id.to_string());
    let not_passed: HashSet<_> =
        rows.chain(run_state.header.unrunnable.iter().map(|item| item.scenario_id.clone())).collect();
    let (found, _) = set.scenarios(|stored| {
        let is_allowed = |only: &HashSet<String>| stored.names().iter().any(|id| only.contains(id.as_str()));
        not_passed
            .contains(stored.id.as_str())
            .then(|| (stored.id.to_string(), selection.only.as_ref().is_none_or(is_allowed)))
    })?;
    let still_there: HashSet<_> = found.iter().map(|(id, _)| id).collect();
    let is_wanted = |id: &String| selection.only.as_ref().is_none_or(|only| only.contains(id));
    let gone: BTreeSet<_> = not_passed.iter().filter(|id| !still_there.contains(id) && is_wanted(id)).collect();
    if !gone.is_empty() {
        let gone = some_of(gone.into_iter().map(String::as_str));
        return Err(Problem::new(format!("these did not pass earlier, but are gone or have another id now: {gone}"))
            .remedy("Run without --failed, or name the others with --only.")
            .at("--failed"));
    }
    if found.is_empty() {
        let message = format!("--failed selects nothing: every scenario of {} passed", run_state.header.id);
        return Err(Problem::new(message).remedy("Run without it.").at("--failed"));
    }
    Ok(found.into_iter().filter(|(_, is_allowed)| *is_allowed).map(|(id, _)| id).collect())
}

fn show_plan_warnings(app: &App, plan: &Plan) {
    for warning in &plan.warnings {
        app.ui.warning(warning);
    }
    for (id, why) in plan.unrunnable.iter().take(UNRUNNABLE_SHOWN) {
        app.ui.warning(&Problem { message: format!("{id} is unrunnable: {}", why.message), ..why.clone() });
    }
    if let Some(more @ 1..) = plan.unrunnable.len().checked_sub(UNRUNNABLE_SHOWN) {
        app.ui.warn(&format!("{more} more are unrunnable; `rook scenarios check` says why"));
    }
    let stale = some_of(plan.entries.iter().filter(|entry| entry.stale).map(|entry| entry.scenario_id.as_str()));
    if !stale.is_empty() {
        app.ui.warn(&format!("stale, since their feature has changed: {stale}"));
    }
}

fn describe(app: &App, header: &RunHeader, entries: &[PlanEntry], resources: &RunResources) -> Value {
    let row = |entry: &PlanEntry| {
        [
            entry.scenario_id.to_string(),
            entry.attempts.to_string(),
            if entry.exclusive { "alone" } else { "in parallel" }.into(),
            entry.title.to_string(),
        ]
    };
    app.ui.table(["scenario", "attempts", "runs", "title"], entries.iter().take(ROWS_SHOWN).map(row));
    if let Some(more @ 1..) = entries.len().checked_sub(ROWS_SHOWN) {
        app.ui.say(&format!("and {more} more"));
    }
    let grants = resources.actions().iter().map(|action| action.exact_rule()).collect::<Vec<_>>();
    let judge = resources.judge.as_ref().map(Panel::name);
    app.ui.say(&format!(
        "{} through `{}`, {} at a time",
        text::count(entries.len(), "scenario"),
        header.pins.profile_id,
        resources.slots
    ));
    for rule in &grants {
        app.ui.say(&format!("it needs a grant for {rule}"));
    }
    json!({
        "dry_run": true,
        "halted": false,
        "credits": 0,
        "profile_id": header.pins.profile_id,
        "concurrency": resources.slots,
        "judge": judge,
        "grants": grants,
        "planned": entries.len(),
        "unrunnable": header.unrunnable,
    })
}

fn listed(entries: Vec<PlanEntry>) -> LongList {
    let planned = |entry: PlanEntry| json!({"scenario_id": entry.scenario_id, "attempts": entry.attempts, "exclusive": entry.exclusive});
    LongList { key: "scenarios", items: Box::new(entries.into_iter().map(planned)) }
}
