//! `rook mcp`.

use rook_core::spec::mcp::{Definition, Origin, Server, ServerApprovals};
use rook_core::spec::profile::{literal_credentials, replace_credentials};
use rook_core::{Problem, Result, text};
use rook_io::mcp::{Registry, change_servers};
use rook_io::workspace::Workspace;
use serde_json::json;

use crate::app::App;
use crate::running::secrets::Secrets;
use crate::ui::CommandOutput;

/// Manage the MCP servers that profiles, probes and the recording proxy use
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook mcp add orders -- node orders-server.mjs")]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the servers of every scope, and those in .mcp.json
    #[command(after_help = "Example:\n  rook mcp list --json")]
    List,
    /// Show a server's definition
    #[command(after_help = "Example:\n  rook mcp get orders")]
    Get {
        name: String,
    },
    Add(Add),
    /// Remove a server
    #[command(after_help = "Example:\n  rook mcp remove orders --scope project")]
    Remove {
        name: String,
        /// Which definition, where there are several
        #[arg(long, short)]
        scope: Option<Scope>,
    },
    /// Let a disabled server be used again
    #[command(after_help = "Example:\n  rook mcp enable orders")]
    Enable {
        name: String,
    },
    /// Keep a server from being used
    #[command(after_help = "Example:\n  rook mcp disable orders")]
    Disable {
        name: String,
    },
    /// Approve a server that the workspace declares, until its definition changes
    #[command(after_help = "Example:\n  rook mcp approve orders --origin discovered")]
    Approve {
        name: String,
        /// Which definition, where there are two
        #[arg(long, value_parser = ["project", "discovered"])]
        origin: Option<String>,
    },
}

/// Add a server
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  rook mcp add orders --url https://mcp.example.com/mcp -H 'Authorization: Bearer ${ORDERS_TOKEN}'"
)]
struct Add {
    name: String,
    /// Who sees it
    #[arg(long, short, default_value = "local")]
    scope: Scope,
    /// How it is reached [default: http with --url, else stdio]
    #[arg(long, short, value_parser = ["stdio", "http"])]
    transport: Option<String>,
    /// The address of a Streamable HTTP server
    #[arg(long, conflicts_with = "command", required_unless_present = "command")]
    url: Option<String>,
    /// A variable for a stdio server
    #[arg(long, short, value_name = "NAME=VALUE", conflicts_with = "url")]
    env: Vec<String>,
    /// A header for an HTTP server
    #[arg(long, short = 'H', value_name = "NAME: VALUE", conflicts_with = "command")]
    header: Vec<String>,
    /// The command that starts a stdio server
    #[arg(last = true)]
    command: Vec<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Scope {
    /// You, in this workspace
    Local,
    /// Everyone who checks the workspace out and approves it
    Project,
    /// You, in every workspace
    User,
}

impl From<Scope> for Origin {
    fn from(scope: Scope) -> Self {
        match scope {
            Scope::Local => Self::Local,
            Scope::Project => Self::Project,
            Scope::User => Self::User,
        }
    }
}

impl Args {
    pub(crate) fn execute(self, app: &App) -> Result<CommandOutput> {
        let workspace = app.workspace_or_here()?;
        let registry = Registry::read(&workspace);
        let literals = registry.servers.iter().flat_map(|server| literal_credentials(&json!(server.definition)));
        Secrets(literals.enumerate().map(|(n, (_, value))| (format!("MCP_SECRET_{n}"), value)).collect())
            .install(app, &workspace);
        let find = |name: &str, fits: &dyn Fn(Origin) -> bool| {
            let found = registry.servers.iter().find(|server| server.name == name && fits(server.origin));
            found.ok_or_else(|| {
                // It may be in a file that cannot be read.
                for error in &registry.errors {
                    app.ui.warn(error);
                }
                Problem::new(format!("no MCP server that this applies to is named `{name}`"))
                    .remedy("`rook mcp list` shows each with its origin.")
            })
        };
        let lines = match self.verb.unwrap_or(Verb::List) {
            Verb::List => return Ok(list(app, &registry)),
            Verb::Get { name } => describe(find(&name, &|_| true)?),
            Verb::Add(add) => add.save(&workspace)?,
            Verb::Remove { name, scope } => {
                let origin = find(&name, &|origin| scope.is_none_or(|scope| origin == scope.into()))?.origin;
                change_servers(&workspace, origin, |servers| servers.shift_remove(&name))?;
                vec![format!("Removed `{name}` from the {} scope.", origin.name())]
            }
            Verb::Enable { name } => {
                let key = find(&name, &|_| true)?.key();
                choose(&workspace, |choices| choices.disabled.retain(|own| *own != key))?;
                vec![format!("`{name}` is no longer disabled.")]
            }
            Verb::Disable { name } => {
                let key = find(&name, &|_| true)?.key();
                choose(&workspace, |choices| {
                    choices.disabled.extend((!choices.disabled.contains(&key)).then_some(key))
                })?;
                vec![format!("`{name}` is disabled.")]
            }
            Verb::Approve { name, origin } => {
                let server = find(&name, &|own| {
                    own.needs_approval() && origin.as_ref().is_none_or(|origin| *origin == own.name())
                })?;
                choose(&workspace, |choices| {
                    drop(choices.approved.insert(server.key(), server.definition.revision()))
                })?;
                [
                    vec![format!("Approved `{name}`, as {} defines it now:", server.source)],
                    describe(server).split_off(1),
                ]
                .concat()
            }
        };
        for line in &lines {
            app.ui.say(line);
        }
        Ok(app.ui.output(&json!({"lines": lines})))
    }
}

fn list(app: &App, registry: &Registry) -> CommandOutput {
    let row = |server: &Server| {
        let note = server.shadowed_by.map(|origin| format!("shadowed by {}", origin.name()));
        let note = note.or(server.changed_since_approval.then(|| "changed since it was approved".into()));
        [
            server.name.clone(),
            server.origin.name(),
            server.transport.clone(),
            server.state_name(),
            note.unwrap_or_default(),
        ]
    };
    app.ui.table(["name", "origin", "transport", "state", ""], registry.servers.iter().map(row));
    for error in &registry.errors {
        app.ui.warn(error);
    }
    app.ui.output(registry)
}

fn describe(server: &Server) -> Vec<String> {
    let heading = format!("{}: {}, {}, from {}", server.name, server.origin.name(), server.state_name(), server.source);
    [heading]
        .into_iter()
        .chain(rook_core::yaml::to_string(&server.definition).lines().map(|line| format!("  {line}")))
        .collect()
}

fn choose(workspace: &Workspace, change: impl FnOnce(&mut ServerApprovals)) -> Result<()> {
    workspace.home.update_workspace(&workspace.root, |user_choices| {
        let mut choices = serde_json::from_value(user_choices["mcp"].take()).unwrap_or_default();
        change(&mut choices);
        user_choices["mcp"] = json!(choices);
    })
}

impl Add {
    fn save(self, workspace: &Workspace) -> Result<Vec<String>> {
        let name = &self.name;
        let origin = Origin::from(self.scope);
        if Registry::read(workspace).servers.iter().any(|server| server.name == *name && server.origin == origin) {
            return Err(Problem::new(format!("the {} scope already has a server `{name}`", origin.name()))
                .remedy(format!("Run `rook mcp remove {name}` first.")));
        }
        let mut written = json!(self.definition()?);
        let mut lines = vec![format!("Added `{name}` to the {} scope.", origin.name())];
        let variable = |key: &str| {
            let words = format!("mcp {name} {} secret", key.rsplit('.').next().unwrap_or_default());
            text::slug(&words).to_uppercase().replace('-', "_")
        };
        // Stored values belong to one workspace, so a server of the user's scope keeps its own, in home.
        if origin != Origin::User {
            for (key, value) in replace_credentials(&mut written, &|key| format!("${{{}}}", variable(key))) {
                workspace.home.set_value(&workspace.root, &variable(&key), Some(&value))?;
                lines.push(format!("The credential at `{key}` is stored in your home folder as {}.", variable(&key)));
            }
        }
        change_servers(workspace, origin, |servers| servers.insert(name.clone(), written))?;
        if origin.needs_approval() {
            lines.push(format!("Each user approves it once: rook mcp approve {name}"));
        }
        Ok(lines)
    }

    fn definition(&self) -> Result<Definition> {
        if self.transport.as_ref().is_some_and(|transport| (transport == "http") != self.url.is_some()) {
            return Err(Problem::new("http takes --url, and stdio takes a command after `--`")
                .remedy("Remove --transport.")
                .at("--transport"));
        }
        let pairs = |written: &[String], at: char, flag: &str| {
            let pair = |text: &String| {
                text.split_once(at).map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()))
            };
            written
                .iter()
                .map(pair)
                .collect::<Option<_>>()
                .ok_or_else(|| Problem::new(format!("{flag} takes NAME{at}VALUE")).at(flag))
        };
        Ok(Definition {
            transport: self.url.as_ref().map(|_| "http".into()),
            command: self.command.first().cloned(),
            args: self.command.iter().skip(1).cloned().collect(),
            env: pairs(&self.env, '=', "--env")?,
            cwd: None,
            url: self.url.clone(),
            headers: pairs(&self.header, ':', "--header")?,
        })
    }
}
