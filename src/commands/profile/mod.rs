//! `rook profile`: the verbs that call no agent are here.

mod add;
mod probe;

use std::sync::Arc;

use rook_authoring::onboard::curl_line;
use rook_core::template::Bindings;
use rook_core::{Context, Problem, Result};
use rook_io::workspace::{Agent, StoredProfile};
use serde_json::json;

use crate::app::App;
use crate::running::profiles;
use crate::running::secrets::Secrets;
use crate::ui::{CommandOutput, ask};

/// Add and manage profiles, which say how to reach the agent
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook profile add staging --from request.curl")]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(clap::Subcommand)]
enum Verb {
    Add(Box<add::Args>),
    /// List the profiles
    #[command(after_help = "Example:\n  rook profile list --json")]
    List,
    /// Print a profile [default: the active one]
    #[command(after_help = "Example:\n  rook profile show staging")]
    Show {
        id: Option<String>,
    },
    /// Make a verified profile the active one
    #[command(after_help = "Example:\n  rook profile use staging")]
    Use {
        id: String,
    },
    /// Open a profile in $VISUAL or $EDITOR; a change to how it calls the agent clears `verified`
    #[command(after_help = "Example:\n  rook profile edit staging")]
    Edit {
        id: Option<String>,
    },
    Test(probe::Test),
    Fix(probe::Fix),
    /// Print the cURL command for the request that rook would send
    #[command(after_help = "Example:\n  rook profile curl staging --goal 'Where is my order?'")]
    Curl {
        id: Option<String>,
        /// The message to send
        #[arg(long, value_name = "TEXT", default_value = probe::HARMLESS_GOAL)]
        goal: String,
        #[command(flatten)]
        vars: probe::VarFlags,
    },
    /// Remove a profile; its runs stay
    #[command(after_help = "Example:\n  rook profile rm staging")]
    Rm {
        id: String,
    },
}

impl Args {
    pub(crate) async fn execute(self, app: &App) -> Result<CommandOutput> {
        let agent = app.agent()?;
        match self.verb.unwrap_or(Verb::List) {
            Verb::Add(args) => args.execute(app, &agent).await,
            Verb::Test(args) => args.execute(app, &agent).await,
            Verb::Fix(args) => args.execute(app, &agent).await,
            Verb::List => list(app, &agent),
            Verb::Show { id } => {
                let stored = agent.profile(id.as_deref())?;
                Secrets::default().literals(&stored).install(app, &agent.workspace);
                for warning in &stored.warnings {
                    app.ui.warning(warning);
                }
                app.ui.say(stored.whole_text().trim_end());
                Ok(app.ui.output(&json!({"profile_id": stored.id, "path": stored.shown, "verified": stored.file.is_verified(), "profile": stored.document()})))
            }
            Verb::Use { id } => {
                let stored = agent.profile(Some(&id))?;
                agent.activate(&stored)?;
                app.ui.say(&format!("The profile `{}` is active.", stored.id));
                Ok(app.ui.output(&json!({"profile_id": stored.id})))
            }
            Verb::Edit { id } => edit(app, &agent, agent.profile(id.as_deref())?),
            Verb::Curl { id, goal, vars } => curl(app, &agent, &agent.profile(id.as_deref())?, goal, &vars),
            Verb::Rm { id } => remove(app, &agent, &agent.profile(Some(&id))?),
        }
    }
}

fn list(app: &App, agent: &Agent) -> Result<CommandOutput> {
    let profiles = agent.profiles()?;
    let active = agent.verified_profile(None).ok().map(|stored| stored.id);
    let is_active = |stored: &StoredProfile| Some(&stored.id) == active.as_ref();
    let row = |stored: &StoredProfile| {
        let verified = if stored.file.is_verified() { "verified" } else { "unverified" };
        [
            super::mark(is_active(stored)),
            stored.id.clone(),
            stored.file.kind().into(),
            verified.into(),
            stored.file.name.clone().unwrap_or_default(),
        ]
    };
    app.ui.table(["", "id", "kind", "state", "name"], profiles.iter().map(row));
    for warning in profiles.iter().flat_map(|stored| &stored.warnings) {
        app.ui.warning(warning);
    }
    let item = |stored: &StoredProfile| {
        let name = stored.file.name.as_ref().unwrap_or(&stored.id);
        json!({"id": stored.id, "name": name, "kind": stored.file.kind(), "verified": stored.file.is_verified(), "active": is_active(stored)})
    };
    Ok(app.ui.output(
        &json!({"agent_id": agent.id, "active": active, "profiles": profiles.iter().map(item).collect::<Vec<_>>()}),
    ))
}

fn edit(app: &App, agent: &Agent, before: StoredProfile) -> Result<CommandOutput> {
    let editor = ["VISUAL", "EDITOR"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok().filter(|line| !line.trim().is_empty()));
    let argv =
        editor.or_else(|| app.can_ask().then(|| "vi".into())).and_then(|line| shlex::split(&line)).unwrap_or_default();
    let (program, arguments) = argv.split_first().ok_or_else(|| {
        Problem::new("no editor is set").remedy(format!("Set EDITOR, or edit {} yourself.", before.shown))
    })?;
    let mut command = std::process::Command::new(program);
    if app.ui.json {
        command.stdout(std::io::stderr());
    }
    let ended = command.args(arguments).arg(&before.path).status().context(|| format!("cannot start {program}"))?;
    let mut after =
        StoredProfile::parse(before.path.clone(), before.shown.clone(), rook_io::sys::files::read_text(&before.path)?)?;
    let changed = after.revision() != before.revision();
    if changed && after.file.is_verified() {
        after.set("verified", &false.into()).and_then(|()| after.save())?;
        app.ui.say(&format!(
            "How it calls the agent has changed, so it is unverified until `rook profile test {}`.",
            after.id
        ));
    }
    profiles::compile(app, agent, &after)?;
    if !ended.success() {
        return Err(Problem::new(format!("{program} ended with {ended}")));
    }
    Ok(app.ui.output(&json!({"profile_id": after.id, "changed": changed, "verified": after.file.is_verified()})))
}

fn curl(
    app: &App,
    agent: &Agent,
    stored: &StoredProfile,
    goal: String,
    vars: &probe::VarFlags,
) -> Result<CommandOutput> {
    let profile = profiles::compile(app, agent, stored)?;
    profile.ensure_sendable()?;
    let main_request = profile.main_request().ok_or_else(|| {
        Problem::new(format!("the profile `{}` is not an HTTP one", stored.id))
            .remedy("`rook profile show` prints its command.")
    })?;
    let conversation = if profile.opens() { "CONVERSATION_ID" } else { "" };
    if profile.opens() {
        app.ui.progress(&format!(
            "note: rook first sends `conversation.open`; the id that it returns takes the place of {conversation}"
        ));
    }
    if profile.sign_in.is_some() {
        app.ui.progress("note: rook signs in first, and adds the token or cookies to this request");
    }
    let mut bindings = Bindings {
        conversation: conversation.into(),
        session: uuid::Uuid::new_v4().to_string(),
        scenario_id: probe::NAME.into(),
        run_id: probe::NAME.into(),
        attempt: 1,
        turn: 1,
        vars: vars.for_profile(agent, &profile)?.into(),
        goal,
        ..Bindings::default()
    };
    bindings.messages = profile.history.messages(&[], &bindings);
    let request = main_request.render(&bindings, None).context(|| "the request cannot be made")?;
    let names = crate::running::secrets::private_names(&profile);
    let masker = Arc::new(rook_core::secret::Masker::new(Secrets::default().named(&agent.workspace, &names).0));
    let line = curl_line(&request, &profile.tls, &masker);
    app.ui.say(&line);
    let unexported: Vec<_> = masker.names().iter().filter(|name| std::env::var_os(name).is_none()).collect();
    for name in &unexported {
        app.ui.progress(&format!("note: your shell needs {name}: export {name}=\"$(rook env show {name})\""));
    }
    Ok(app.ui.output(&json!({"profile_id": stored.id, "curl": line})))
}

fn remove(app: &App, agent: &Agent, stored: &StoredProfile) -> Result<CommandOutput> {
    if !ask::confirm(app, &format!("Remove {}?", stored.shown))? {
        return Err(Problem::new("nothing was removed"));
    }
    std::fs::remove_file(&stored.path).context(|| format!("cannot remove {}", stored.shown))?;
    let active = (agent.active_profile_id().as_ref() == Some(&stored.id)).then(|| agent.dir.join("profiles/active"));
    for path in active.into_iter().chain([stored.path.with_extension("README.md")]) {
        let _ = std::fs::remove_file(path);
    }
    app.ui.say(&format!("The profile `{}` is removed.", stored.id));
    Ok(app.ui.output(&json!({"profile_id": stored.id})))
}
