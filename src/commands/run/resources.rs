//! All that a run needs beside its plan: a way to the agent, models, grants and slots.

use rook_core::observe::gateway::Caller;
use rook_core::run::order::Lengths;
use rook_core::run::record::RecordingMode;
use rook_io::model::ModelOptions;
use rook_io::store::run::RunStore;
use rook_io::workspace::recordings::Recordings;
use std::collections::BTreeSet;
use std::sync::Arc;

use rook_core::run::machine::auto_concurrency;
use rook_core::run::record::{PlanEntry, RunHeader};
use rook_core::secret::Masker;
use rook_core::spec::permission::Action;
use rook_core::spec::profile::{Profile, ResetScope};
use rook_core::template::Binding;
use rook_core::{Problem, Result};
use rook_io::Target;
use rook_io::model::{Model, Panel, TokenMeter};
use rook_io::store::planner::RunNeeds;
use rook_io::workspace::{Agent, StoredProfile, Workspace};

use super::args::Args;
use super::queue::Broker;
use crate::app::App;
use crate::flags::Concurrency;
use crate::running::models::general_or_judge;
use crate::running::profiles;
use crate::running::secrets::{Secrets, private_names};
use std::time::Duration;
use std::time::Instant;

/// What was found and granted for a run, before anything is sent.
pub(super) struct RunResources {
    pub workspace: Workspace,
    pub route: Route,
    pub masker: Arc<Masker>,
    pub judge: Option<Panel>,
    pub user: Option<Model>,
    /// Finds root causes, under `--rca`.
    pub analyst: Option<Model>,
    pub recordings: Option<Arc<Recordings>>,
    pub meter: Arc<TokenMeter>,
    pub slots: usize,
    /// `slots` is only the most that may be used.
    pub is_auto: bool,
    /// How long its scenarios took before, unless they must keep their order.
    pub lengths: Option<Lengths>,
}

/// Whether this process calls the agent, or workers do.
pub(super) enum Route {
    Direct(Arc<Target>),
    Queue(Box<Broker>),
}

/// What is to be run, and through what.
pub(super) struct ResourceRequest<'a> {
    pub agent: &'a Agent,
    pub stored: &'a StoredProfile,
    pub header: &'a RunHeader,
    pub entries: &'a [PlanEntry],
    pub needs: &'a RunNeeds,
}

impl RunResources {
    pub(crate) async fn gather(app: &App, args: &Args, request: ResourceRequest<'_>, profile: Profile) -> Result<Self> {
        let ResourceRequest { agent, stored, header, entries, needs } = request;
        let workspace = &agent.workspace;
        let is_auto = args.concurrency.map_or(header.auto_concurrency, |asked| asked == Concurrency::Auto);
        let asked = match args.concurrency {
            Some(Concurrency::Fixed(asked)) => asked,
            Some(Concurrency::Auto) => profile.concurrency.unwrap_or(auto_concurrency::HIGHEST),
            None => header.concurrency,
        };
        if is_auto && args.queue.is_some() {
            return Err(Problem::new("--concurrency auto cannot steer a fleet's workers")
                .remedy("Give a number, or run without --queue.")
                .at("--concurrency"));
        }
        if profile.gateway.is_some() && args.queue.is_some() {
            return Err(Problem::new("a fleet cannot run a profile that has a `gateway`")
                .remedy("Run without --queue; --shard spreads such a run over machines.")
                .at("--queue"));
        }
        let keeps_order = is_auto || rook_core::run::plan::order_matters(&profile);
        let (route, secrets, slots) = match &args.queue {
            Some(url) => {
                let slots =
                    if args.target_per_worker { asked } else { fleet_slots(app, args, asked, &profile, entries)? };
                let secrets = Secrets(needs.credentials.clone())
                    .named(workspace, &private_names(&profile))
                    .named(workspace, needs.variables.keys());
                (Route::Queue(Broker::connect(url, &workspace.variables).await?.into()), secrets, slots)
            }
            None => {
                let slots = profiles::allowed_slots(app, asked, &profile);
                let attempts = entries.iter().map(|entry| entry.attempts as usize).sum();
                let (target, _) = profiles::connect(app, agent, stored, profile, needs)?;
                (
                    Route::Direct(target.clone()),
                    Secrets(target.secrets.clone()),
                    profiles::fitting_slots(app, slots, attempts, &target),
                )
            }
        };
        let masker = secrets.literals(stored).named(workspace, &header.secrets).install(app, workspace);
        let recordings = match (header.recordings, &route) {
            (Some(mode), Route::Direct(target)) => {
                Some(Recordings::new(mode, &workspace.root, &target.profile, &needs.recording_folders, masker.clone())?)
            }
            _ => None,
        };
        let live = args.models.options(workspace);
        let replayed = recordings.as_ref().filter(|recordings| recordings.mode == RecordingMode::Replay);
        let mut options = ModelOptions { is_for_a_replay: replayed.is_some(), ..live.clone() };
        // A replay needs no model to be named, since the recordings name theirs.
        if let Some(recordings) = replayed {
            if needs.judge && options.judge(workspace)?.is_none() {
                options.judges = recordings.models(Caller::Judge);
            }
            if header.simulate_user && options.general(workspace)?.is_none() {
                options.model = recordings.models(Caller::User).pop();
            }
        }
        let is_wanted = needs.judge || !options.judges.is_empty() || options.model.is_some();
        let judge = if is_wanted { options.panel(workspace, Some(header))? } else { None };
        if let Some(panel) = judge.as_ref().filter(|_| header.judge.is_some()) {
            ensure_same_rules(panel, header)?;
            let began_with: Vec<_> = header.judge.iter().chain(&header.panel.other_judges).cloned().collect();
            if began_with != panel.rules.judges {
                app.ui.warn(&format!(
                    "the run began with the judge {}, and goes on with {}",
                    began_with.join(", "),
                    panel.name()
                ));
            }
        }
        // A replay takes none of the model's time, so it says nothing of a live run.
        let is_ordered = !keeps_order && slots > 1 && entries.len() > 1 && !header.is_replayed();
        let earlier_runs = || args.reporter.baseline(app).into_iter().chain(agent.runs().into_iter().rev());
        Ok(Self {
            lengths: is_ordered.then(|| RunStore::lengths_among(earlier_runs(), &stored.id)),
            masker,
            recordings: recordings.map(Arc::new),
            judge: judge.filter(|_| needs.judge),
            user: (header.simulate_user && args.queue.is_none())
                .then(|| general_or_judge(&options, workspace, "--simulate-user"))
                .transpose()?,
            analyst: args.rca.then(|| general_or_judge(&live, workspace, "--rca")).transpose()?,
            workspace: workspace.clone(),
            meter: options.meter.clone(),
            route,
            slots,
            is_auto,
        })
    }

    /// Starts the agent's server and signs in, where this process calls the agent. Gives what is left of `deadline`.
    pub(crate) async fn start_target(&self, app: &App, deadline: Option<Duration>) -> Result<Option<Duration>> {
        let Route::Direct(target) = &self.route else { return Ok(deadline) };
        let started = Instant::now();
        let starting = profiles::start(app, target, &self.masker, self.recordings.clone());
        let Ok(outcome) = tokio::time::timeout(deadline.unwrap_or(Duration::MAX), starting).await else {
            profiles::stop(app, target, None).await;
            return Err(
                Problem::new("the deadline passed while rook was starting the agent or signing in").at("--deadline")
            );
        };
        // Whole tenths, since the message of a halt names it.
        let taken = Duration::from_millis(started.elapsed().as_millis() as u64 / 100 * 100);
        outcome.map(|()| deadline.map(|deadline| deadline.saturating_sub(taken)))
    }

    pub(crate) fn describe_slots(&self) -> String {
        if self.is_auto { format!("up to {} at a time", self.slots) } else { format!("{} at a time", self.slots) }
    }

    /// What this process will do that needs a grant. Workers settle their own.
    pub(crate) fn actions(&self) -> BTreeSet<Action> {
        let of_models = [&self.user, &self.analyst].into_iter().flatten().filter_map(|model| model.action.clone());
        let of_target = if let Route::Direct(target) = &self.route { target.actions.clone() } else { BTreeSet::new() };
        of_models.chain(self.judge.iter().flat_map(Panel::actions)).chain(of_target).collect()
    }

    /// Returns `false` if the user declined.
    pub(crate) fn ask_for_grants(&mut self, app: &App, args: &Args) -> Result<bool> {
        let granted = args.permissions.ask_for_grants(app, &self.workspace, &self.actions(), "run")?;
        self.take_grants_as_settled();
        Ok(granted)
    }

    /// The analyst would ask for its own again.
    pub(crate) fn take_grants_as_settled(&mut self) {
        if let Some(model) = &mut self.analyst {
            model.action = None;
        }
    }
}

/// A Pass must mean the same in every part of one run.
fn ensure_same_rules(panel: &Panel, header: &RunHeader) -> Result<()> {
    let recorded = &header.panel;
    let is_same = panel.models.len() == recorded.other_judges.len() + 1
        && panel.rules.votes == recorded.votes.unwrap_or(1)
        && panel.rules.needs_high_confidence == recorded.needs_high_confidence
        && recorded.second_look.is_none_or(|own| own == panel.rules.second_look);
    if is_same {
        return Ok(());
    }
    Err(Problem::new("a resumed run keeps its number of judges, its --judge-votes and its --judge-confidence")
        .remedy("Resume it with the values that it had, then grade it under new ones with `rook judge rerun`."))
}

/// Leases and pacing do not span machines, so a fleet with one target cannot have what needs them.
fn fleet_slots(app: &App, args: &Args, asked: usize, profile: &Profile, entries: &[PlanEntry]) -> Result<usize> {
    let shared = match (&profile.reset, entries.iter().find(|entry| entry.exclusive)) {
        (Some(reset), _) if reset.scope == ResetScope::Shared => "the profile has a shared reset".to_owned(),
        (Some(_), _) => "the profile resets by slot, and every worker numbers its slots from 0".to_owned(),
        _ if profile.server.is_some() => "the profile starts one server".to_owned(),
        _ if profile.observe.traces.is_some() && !profile.starts_the_agent() => {
            "the agent sends its traces to one address".to_owned()
        }
        _ if profile.uses(Binding::ToolsUrl) && !profile.starts_the_agent() => {
            "{{tools_url}} is on a worker's own loopback".to_owned()
        }
        _ if profile.observe.has_shared_folder() => "the profile observes a shared folder".to_owned(),
        (_, Some(entry)) => format!("{} must run while nothing else does", entry.scenario_id),
        _ if args.rate.or(profile.rate).is_some() => "a rate limit is set".to_owned(),
        _ => return Ok(profiles::allowed_slots(app, asked, profile)),
    };
    Err(Problem::new(format!("{shared}, which cannot hold across a fleet"))
        .remedy("Add --target-per-worker if each worker has a target of its own; otherwise run without --queue."))
}
