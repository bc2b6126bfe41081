//! `rook profile add`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use rook_authoring::onboard::Draft;
use rook_core::spec::presets::PRESETS;
use rook_core::{Context, Problem, Result, text, yaml};
use rook_io::sys::files;
use rook_io::workspace::{Agent, StoredProfile, id_for};
use serde_json::json;

use super::probe::{self, ProbeFlags};
use crate::app::App;
use crate::running::secrets::Secrets;
use crate::ui::{CommandOutput, ask};

/// Make a profile from a cURL command, a command line or a preset, and verify it with one call
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  rook profile add staging --from request.curl\n  rook profile add local --preset ollama --url http://127.0.0.1:11434 --model qwen3"
)]
pub(super) struct Args {
    /// The profile's name [default: default]
    name: Option<String>,
    /// A file that holds a working cURL command, or - for stdin
    #[arg(long, value_name = "FILE", group = "source")]
    from: Option<PathBuf>,
    /// A local command; without {{goal}} in it, the goal goes to its stdin
    #[arg(long, value_name = "LINE", group = "source")]
    command: Option<String>,
    /// A known kind of server
    #[arg(long, group = "source", value_parser = PRESETS.map(|(name, _)| name))]
    preset: Option<String>,
    /// The server's address, for a preset
    #[arg(long, requires = "preset")]
    url: Option<String>,
    /// The model, assistant, app or endpoint that a preset asks for
    #[arg(long, value_name = "NAME", requires = "preset")]
    model: Option<String>,
    /// The field of the cURL command that takes the goal, such as body.input.text
    #[arg(long, value_name = "FIELD", conflicts_with_all = ["command", "preset"])]
    goal_field: Option<String>,
    /// Where the answer is in the response, in place of rook's guess
    #[arg(long, value_name = "JSONPATH", conflicts_with = "preset")]
    answer_path: Option<String>,
    /// Replace a profile of the same name
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    probe: ProbeFlags,
}

impl Args {
    pub(crate) async fn execute(self, app: &App, agent: &Agent) -> Result<CommandOutput> {
        let name = self
            .name
            .clone()
            .map_or_else(|| if app.can_ask() { ask::line("Name of the profile:") } else { Ok("default".into()) }, Ok)?;
        let id = id_for(&name)?;
        let existing = agent.profiles()?.into_iter().find(|stored| stored.id == id).map(|stored| stored.path);
        let path = existing.unwrap_or_else(|| agent.dir.join(format!("profiles/{id}.yaml")));
        if path.exists() && !self.force {
            return Err(Problem::new(format!("{} exists", agent.shown(&path)))
                .remedy(format!("Add --force to replace it, or run `rook profile test {id}`.")));
        }
        let mut draft = self.draft(app, agent, &id)?;
        if let Some(path) = self.answer_path.as_ref().filter(|_| draft.preset.is_some()) {
            draft.profile["result"]["path"] = path.as_str().into();
        }
        // A command's paths are from where it was typed, and a profile's from the workspace's root.
        for path in draft.files().into_iter().filter(|path| Path::new(path).is_file()) {
            *path = agent.shown(&std::path::absolute(&*path).context(|| format!("cannot find {path}"))?);
        }
        Secrets(draft.secrets.clone()).install(app, &agent.workspace);
        app.ui.table(
            ["field", "is", "value"],
            draft.mapping.iter().map(|field| [field.field.clone(), field.role.into(), text::clip(&field.value, 70)]),
        );
        for option in &draft.dropped {
            app.ui.warn(&format!("left out: {option}"));
        }
        if !ask::confirm(app, "Use this mapping?")? {
            return Err(Problem::new("nothing was saved")
                .remedy("Name the goal's field with --goal-field, or write {{goal}} in the command."));
        }
        let mut profile = json!({"id": id, "name": name});
        for (key, value) in draft.profile.as_object_mut().into_iter().flat_map(std::mem::take) {
            profile[key] = value;
        }
        let text = agent.workspace.with_schema_comment("profile", &path, &yaml::to_string_exactly(&profile));
        let mut stored = StoredProfile::parse(path.clone(), agent.shown(&path), text)?;
        let agent = &store_values(app, agent, &stored, &draft)?;

        let answered = match draft.preset {
            Some(_) => self.probe.answer(app, agent, &stored).await.map(|evidence| evidence.output),
            None => {
                self.probe.infer(app, agent, &stored, self.answer_path.as_deref()).await.map(|(inferred, _, answer)| {
                    stored = inferred;
                    answer
                })
            }
        };
        let wrong = || {
            Problem::new("the answer was not confirmed")
                .remedy(format!("Run `rook profile fix {id} --answer-path PATH`."))
        };
        let confirmed = answered
            .and_then(|answer| ask::confirm(app, "Is that the agent's answer?")?.then_some(answer).ok_or_else(wrong));
        stored.set("verified", &false.into()).and_then(|()| stored.save())?;
        write_readme(agent, &stored)?;
        agent.workspace.write_schemas()?;
        let mut document = json!({"profile_id": id, "path": stored.shown, "verified": confirmed.is_ok(), "mapping": draft.mapping, "dropped": draft.dropped});
        match confirmed {
            Ok(answer) => document["answer"] = answer.into(),
            Err(problem) => {
                return Ok(app.ui.failed(
                    &Problem {
                        message: format!("saved {} unverified: {}", stored.shown, problem.message),
                        place: None,
                        ..problem
                    },
                    document,
                ));
            }
        }
        probe::verify(app, &mut stored).and_then(|()| agent.activate(&stored))?;
        app.ui.say(&format!("It is active, and saved in {}. Next: rook run", stored.shown));
        Ok(app.ui.output(&document))
    }

    fn draft(&self, app: &App, agent: &Agent, id: &str) -> Result<Draft> {
        let lookup = |name: &str| agent.workspace.variables.get(name);
        let pasted = match (&self.command, &self.preset, &self.from) {
            (Some(line), ..) => return Draft::from_command(id, line),
            (_, Some(preset), _) => {
                return Draft::from_preset(id, preset, self.url.as_deref(), self.model.as_deref(), &lookup);
            }
            (.., Some(file)) if file != Path::new("-") => files::read_text(file)?,
            _ if !std::io::stdin().is_terminal() => ask::piped()?,
            _ if app.can_ask() || self.from.is_some() => {
                app.ui.progress("Paste a working cURL command, or type the command line of a local agent:");
                ask::pasted()?
            }
            _ => String::new(),
        };
        match pasted.trim() {
            "" => Err(Problem::new("there is nothing to make a profile from")
                .remedy("Give --from FILE with a cURL command, --command LINE, or --preset.")),
            line if self.from.is_none() && !line.contains("curl") => match self.goal_field {
                None => Draft::from_command(id, line),
                Some(_) => {
                    Err(Problem::new("--goal-field names a field of a cURL command, and this is another command")
                        .remedy("Write {{goal}} where the message goes.")
                        .at("--goal-field"))
                }
            },
            line => Draft::from_curl(
                id,
                line,
                self.goal_field.as_deref(),
                &|path| files::read_text(Path::new(path)),
                &lookup,
            ),
        }
    }
}

/// Puts the draft's credentials in home, and asks for any other variable that is unset. Returns the agent with them.
fn store_values(app: &App, agent: &Agent, stored: &StoredProfile, draft: &Draft) -> Result<Agent> {
    let home = &agent.workspace.home;
    let root = &agent.workspace.root;
    for (name, value) in &draft.secrets {
        home.set_value(root, name, Some(value))?;
        app.ui.say(&format!("{name} is stored in your home folder, and the profile holds only its name."));
    }
    let variables = stored.compile(&app.workspace()?.variables)?.variables;
    for (name, _) in variables.iter().filter(|(_, value)| value.is_none() && app.can_ask()) {
        home.set_value(root, name, Some(&ask::secret(&format!("Value of {name}:"))?))?;
    }
    app.agent()
}

fn write_readme(agent: &Agent, stored: &StoredProfile) -> Result<()> {
    let variables = stored.compile(&agent.workspace.variables)?.variables;
    let needs: String =
        variables.keys().map(|name| format!("- `{name}`: export it, or run `rook env set {name}`.\n")).collect();
    let needs = if needs.is_empty() {
        "It needs no variables.\n".into()
    } else {
        format!("It needs these variables, whose values are not in the workspace:\n\n{needs}")
    };
    let id = &stored.id;
    let text = format!(
        "# The profile `{id}`\n\n{needs}\nCheck it with `rook profile test {id}`, and use it with `rook run --profile {id}`.\n"
    );
    files::write(&stored.path.with_extension("README.md"), text)
}
