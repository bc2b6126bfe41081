//! Runs that another command makes, of a set's own scenarios or of some that it has made up.

use std::collections::BTreeSet;

use clap::Parser;
use rook_core::spec::profile::Profile;
use rook_core::{Context, Problem, Result};
use rook_io::store::planner::Plan;
use rook_io::store::run::RunStore;
use rook_io::workspace::{ScenarioSet, StoredProfile};

use super::args::Args;
use super::fresh;
use crate::app::App;
use crate::flags::Concurrency;
use crate::reports::Formats;
use crate::running::models::JudgeFlags;
use crate::running::permissions::PermissionFlags;

/// What all of a command's runs share.
pub(crate) struct Rounds<'a> {
    pub set: &'a ScenarioSet,
    pub profile: &'a StoredProfile,
    pub concurrency: Option<Concurrency>,
    pub models: &'a JudgeFlags,
    pub permissions: &'a PermissionFlags,
}

impl Rounds<'_> {
    /// A strict run. Fails if it did not start, or was interrupted.
    pub(crate) async fn run(
        &self,
        app: &App,
        name: &str,
        formats: Option<&Formats>,
        plan: impl FnOnce(&Profile) -> Result<Plan>,
    ) -> Result<RunStore> {
        let mut args =
            Args::try_parse_from(["run", "--strict", "--name", name]).context(|| "rook's own flags are wrong")?;
        args.concurrency = self.concurrency;
        args.models = self.models.clone();
        args.permissions = self.permissions.clone();
        formats.into_iter().for_each(|formats| args.reporter.formats = formats.clone());
        let mut planned = fresh::plan_one(app, &args, (self.set, self.profile), plan, false, &BTreeSet::new()).await?;
        planned.iter_mut().for_each(|planned| planned.has_alternatives = false);
        let mut made = Vec::new();
        let status = args.run_each(app, Vec::from_iter(planned), &mut made).await?.status;
        match made.pop() {
            Some(run) if status > 128 => {
                let id = run.header()?.id;
                Err(Problem::new(format!("the run {id} was interrupted"))
                    .remedy(format!("`rook run --resume {id}` finishes it.")))
            }
            Some(run) if status != 1 => Ok(run),
            _ => Err(Problem::new(format!("the run `{name}` could not be made"))),
        }
    }
}
