//! All that a run needs beside its plan: a way to the agent, models, grants and slots.

use std::collections::BTreeSet;
use std::sync::Arc;

use rook_core::permission::Action;
use rook_core::profile::{Profile, ResetScope};
use rook_core::record::{Entry, Header};
use rook_core::secret::Masker;
use rook_core::{Problem, Result};
use rook_io::Rig;
use rook_io::fleet::Broker;
use rook_io::model::{Meter, Model};
use rook_io::planner::Needs;
use rook_io::workspace::{Agent, StoredProfile, Workspace};

use super::Args;
use crate::app::App;
use crate::running::models::no_model;
use crate::running::secrets::{Secrets, private_names};
use crate::running::target;

pub(super) struct Means {
    pub workspace: Workspace,
    pub route: Route,
    pub masker: Arc<Masker>,
    pub judge: Option<Model>,
    pub user: Option<Model>,
    /// Finds root causes, under `--rca`.
    pub analyst: Option<Model>,
    pub meter: Arc<Meter>,
    pub slots: usize,
}

pub(super) enum Route {
    Direct(Arc<Rig>),
    Queue(Box<Broker>),
}

/// What is to be run, and through what.
pub(super) struct Order<'a> {
    pub agent: &'a Agent,
    pub stored: &'a StoredProfile,
    pub header: &'a Header,
    pub entries: &'a [Entry],
    pub needs: &'a Needs,
}

impl Means {
    pub(crate) async fn gather(app: &App, args: &Args, order: Order<'_>, profile: Profile) -> Result<Self> {
        let Order { agent, stored, header, entries, needs } = order;
        let (workspace, asked) = (&agent.workspace, args.concurrency.unwrap_or(header.concurrency));
        let (route, secrets, slots) = match &args.queue {
            Some(url) => {
                let slots =
                    if args.target_per_worker { asked } else { fleet_slots(app, args, asked, &profile, entries)? };
                let secrets = Secrets::default()
                    .named(workspace, &private_names(&profile))
                    .named(workspace, needs.variables.keys());
                (Route::Queue(Broker::connect(url, &workspace.variables).await?.into()), secrets, slots)
            }
            None => {
                let (slots, attempts) = (
                    target::allowed_slots(app, asked, &profile),
                    entries.iter().map(|entry| entry.attempts as usize).sum(),
                );
                let (rig, _) = target::rig(app, agent, stored, profile, needs)?;
                (
                    Route::Direct(rig.clone()),
                    Secrets(rig.secrets.clone()),
                    target::fitting_slots(app, slots, attempts, &rig),
                )
            }
        };
        let wishes = args.models.wishes(workspace);
        let general = |flag: &str| {
            wishes.general(workspace)?.map_or_else(|| wishes.judge(workspace)?.ok_or_else(|| no_model(flag)), Ok)
        };
        let judge = if needs.judge || wishes.judge.is_some() || wishes.model.is_some() {
            wishes.judge(workspace)?
        } else {
            None
        };
        let recorded = header
            .judge
            .as_ref()
            .filter(|_| judge.is_none() && needs.judge)
            .map(|spec| wishes.recorded(spec, workspace));
        Ok(Self {
            masker: secrets.literals(stored).named(workspace, &header.secrets).install(app, workspace),
            judge: judge.map(Ok).or(recorded).transpose()?.filter(|_| needs.judge),
            user: header.simulate_user.then(|| general("--simulate-user")).transpose()?,
            analyst: args.rca.then(|| general("--rca")).transpose()?,
            workspace: workspace.clone(),
            meter: wishes.meter.clone(),
            route,
            slots,
        })
    }

    /// What this process will do that needs a grant. Workers settle their own.
    pub(crate) fn actions(&self) -> BTreeSet<Action> {
        let of_models =
            [&self.judge, &self.user, &self.analyst].into_iter().flatten().filter_map(|model| model.action.clone());
        let of_target = if let Route::Direct(rig) = &self.route { rig.actions.clone() } else { BTreeSet::new() };
        of_models.chain(of_target).collect()
    }

    /// Returns `false` if the user declined.
    pub(crate) fn settle(&mut self, app: &App, args: &Args) -> Result<bool> {
        let granted = args.consent.settle(app, &self.workspace, &self.actions(), "run")?;
        self.analyst.iter_mut().for_each(|model| model.action = None);
        Ok(granted)
    }
}

/// Leases and pacing do not span machines, so a fleet with one target cannot have what needs them.
fn fleet_slots(app: &App, args: &Args, asked: usize, profile: &Profile, entries: &[Entry]) -> Result<usize> {
    let shared = match (&profile.reset, entries.iter().find(|entry| entry.exclusive)) {
        (Some(reset), _) if reset.scope == ResetScope::Shared => "the profile has a shared reset".to_owned(),
        (Some(_), _) => "the profile resets by slot, and every worker numbers its slots from 0".to_owned(),
        _ if profile.observe.has_shared_folder() => "the profile observes a shared folder".to_owned(),
        (_, Some(entry)) => format!("{} must run while nothing else does", entry.scenario_id),
        _ if args.rate.or(profile.rate).is_some() => "a rate limit is set".to_owned(),
        _ => return Ok(target::allowed_slots(app, asked, profile)),
    };
    Err(Problem::new(format!("{shared}, which cannot hold across a fleet"))
        .remedy("Add --target-per-worker if each worker has a target of its own; otherwise run without --queue."))
}
