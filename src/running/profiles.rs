//! Readies a profile to be called: its warnings, its secrets, and how many slots it can have.

use rook_core::run::record::RecordingMode;
use rook_core::text::count;
use rook_io::observe::gateway::Gateway;
use rook_io::workspace::recordings::Recordings;
use std::sync::Arc;

use rook_core::run::plan;
use rook_core::secret::Masker;
use rook_core::spec::profile::Profile;
use rook_core::{Problem, Result};
use rook_io::Target;
use rook_io::store::planner::RunNeeds;
use rook_io::sys::os;
use rook_io::workspace::{Agent, StoredProfile};

use super::permissions::denial;
use super::secrets::{Secrets, private_names};
use crate::app::App;

/// Descriptors for the run's own files and for model calls.
const OWN_DESCRIPTORS: u64 = 96;

/// Compiles a profile, and says what is doubtful in it.
pub(crate) fn compile(app: &App, agent: &Agent, stored: &StoredProfile) -> Result<Profile> {
    Secrets::default().literals(stored).install(app, &agent.workspace);
    for warning in &stored.warnings {
        app.ui.warning(warning);
    }
    let profile = stored.compile(&agent.workspace.variables)?;
    Secrets::default()
        .literals(stored)
        .named(&agent.workspace, &private_names(&profile))
        .install(app, &agent.workspace);
    for (key, _) in stored.literal_credentials() {
        let problem = Problem::new(format!("{} holds a literal credential at `{key}`", stored.shown));
        app.ui.warning(&problem.remedy("Write ${NAME} there, and store the value with `rook env set NAME`."));
    }
    if profile.tls.insecure {
        app.ui.warn("the profile is `insecure`: the server's certificate is not checked");
    }
    Ok(profile)
}

/// The target, and the masker for its secrets, which the console uses from here on.
pub(crate) fn connect(
    app: &App,
    agent: &Agent,
    stored: &StoredProfile,
    profile: Profile,
    needs: &RunNeeds,
) -> Result<(Arc<Target>, Arc<Masker>)> {
    if let Some(id) = needs.dashed_goal.as_ref().filter(|_| profile.goal_can_be_option()) {
        let problem =
            Problem::new(format!("a message of {id} starts with `-`, and the command may read it as an option"));
        app.ui.warning(&problem.remedy("Put `--` before {{goal}} in `argv`, or send the goal on stdin."));
    }

    let policy = agent.workspace.policy(&[], true)?;
    Problem::all(
        profile.own_commands().filter_map(|action| denial(&policy.decide(&action, "run"), &action)).collect(),
    )?;
    let target = Target::new(agent, profile, needs)
        .map_err(|problem| if problem.key.is_some() { stored.locate(problem) } else { problem })?;
    let masker = Secrets(target.secrets.clone()).literals(stored).install(app, &agent.workspace);
    Ok((Arc::new(target), masker))
}

/// Opens rook's own ports, starts the profile's server and scripts and signs in, so that none of it fails in a run.
pub(crate) async fn start(
    app: &App,
    target: &Target,
    masker: &Arc<Masker>,
    recordings: Option<Arc<Recordings>>,
) -> Result<()> {
    target.listen(masker, recordings)?;
    if let Some(gateway) = target.gateway().filter(|_| target.profile.gateway.iter().any(|own| own.listen.is_some())) {
        app.ui.progress(&format!("the gateway is listening; an agent that you start needs {}", gateway.advice()));
    }
    if target.profile.server.is_some() {
        app.ui.progress("waiting for the agent's server");
        target.start_server(masker).await?;
        app.ui.progress(match target.server() {
            Some(_) => "started the agent's server",
            None => "note: a server already answers at the profile's address, so rook uses it and starts none",
        });
    }
    if let Err(problem) = target.load_scripts().await {
        stop(app, target, None).await;
        return Err(problem);
    }
    if let Err(failure) = target.sign_in(masker).await {
        stop(app, target, None).await;
        return Err(
            Problem::new(failure.message).remedy("Check `auth` in the profile, and the variables that it names.")
        );
    }
    Ok(())
}

/// Stops the server that [`start`] started, and the gateway. If the server had died, says so, unless the `halt` did.
pub(crate) async fn stop(app: &App, target: &Target, halt: Option<&str>) {
    if let Some(server) = target.server()
        && let Some(death) = server.stop().await.filter(|death| Some(death.as_str()) != halt)
    {
        app.ui.warn(&death);
    }
    target.stop_receiving_traces().await;
    if let Some(gateway) = target.gateway() {
        tell_of_the_gateway(app, gateway).await;
    }
}

async fn tell_of_the_gateway(app: &App, gateway: &Gateway) {
    let summary = gateway.finish().await;
    let recordings = gateway.recordings();
    summary.fault.iter().for_each(|fault| app.ui.warn(fault));
    if summary.requests == 0 {
        app.ui.warn(&format!(
            "no request came to the gateway; an address in the agent's own code wins over {}",
            gateway.advice()
        ));
    }
    if summary.unassigned > 0 && recordings.is_none_or(|recordings| !recordings.is_for_load) {
        let requests = count(summary.unassigned, "model request");
        app.ui.progress(&format!("note: {requests} could not be tied to one conversation; see docs/gateway.md"));
    }
    if summary.with_unused > 0 {
        let attempts = count(summary.with_unused, "attempt");
        app.ui.warn(&format!("in {attempts} the agent asked its model less than was recorded; --record updates that"));
    }
    if let Some(recordings) = recordings.filter(|recordings| recordings.mode != RecordingMode::Replay) {
        app.ui.say(&format!(
            "The agent's model was asked {}, and {} came from recordings; {} changed in {}.",
            count(summary.fetched, "time"),
            count(summary.replayed, "answer"),
            count(summary.files_written, "file"),
            crate::ui::results::some_of(recordings.folders()),
        ));
    }
}

/// The slots that the profile allows. It says why if they are fewer than were asked for.
pub(crate) fn allowed_slots(app: &App, asked: usize, profile: &Profile) -> usize {
    let (slots, why) = plan::slots(asked, profile);
    if let Some(why) = &why {
        app.ui.progress(&format!("note: {why}"));
    }
    slots
}

/// The slots that the open-file limit holds, once it has been raised. No more than `attempts` are ever in use.
pub(crate) fn fitting_slots(app: &App, slots: usize, attempts: usize, target: &Target) -> usize {
    let each = target.descriptors_per_slot();
    let busy = slots.min(attempts) as u64;
    // A connection that is closing can overlap the one that replaces it.
    let limit = os::allow_open_files(OWN_DESCRIPTORS + 2 * each * busy);
    let fitting = (limit.saturating_sub(OWN_DESCRIPTORS.min(limit / 2)) / each).max(1);
    if fitting >= busy {
        return slots;
    }
    let problem = Problem::new(format!(
        "the open-file limit of {limit} fits --concurrency {fitting}, so that is used in place of {slots}"
    ));
    app.ui.warning(&problem.remedy("Raise the hard limit (`ulimit -Hn`) for more."));
    fitting as usize
}
