//! `rook env`.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::path::PathBuf;

use rook_core::{Problem, Result};
use rook_io::workspace::variables::Variables;
use serde_json::json;

use crate::app::App;
use crate::ui::{CommandOutput, ask};

/// Store the values of ${VAR} for this workspace, in your home folder
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook env set AGENT_TOKEN")]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the stored variables, without their values
    #[command(after_help = "Example:\n  rook env list")]
    List,
    /// Store a value; without one it is asked for, or read from stdin
    #[command(after_help = "Example:\n  rook env set AGENT_TOKEN < token.txt")]
    Set {
        /// NAME, NAME=VALUE, or a JSON object of names and values
        #[arg(required_unless_present = "from")]
        name: Option<String>,
        #[arg(allow_hyphen_values = true)]
        value: Option<String>,
        /// Further pairs
        #[arg(value_name = "NAME=VALUE")]
        more: Vec<String>,
        /// Store every NAME=VALUE line of this file
        #[arg(long, value_name = "FILE", conflicts_with = "name")]
        from: Option<PathBuf>,
    },
    /// Print a stored value in full
    #[command(after_help = "Example:\n  rook env show AGENT_URL")]
    Show { name: String },
    /// Remove a stored value
    #[command(after_help = "Example:\n  rook env rm AGENT_TOKEN")]
    Rm { name: String },
}

impl Args {
    pub(crate) fn execute(self, app: &App) -> Result<CommandOutput> {
        let workspace = app.workspace()?;
        let home = &workspace.home;
        let root = &workspace.root;
        let ui = &app.ui;
        let missing = |name: &str| {
            Problem::new(format!("no value of {name} is stored for this workspace"))
                .remedy("`rook env list` shows those that are.")
        };
        match self.verb.unwrap_or(Verb::List) {
            Verb::List => {
                let names: Vec<_> =
                    home.values(root)?.into_keys().map(|name| (std::env::var_os(&name).is_some(), name)).collect();
                let row = |(overridden, name): &(bool, String)| {
                    [name.clone(), "********".into(), if *overridden { "the environment wins" } else { "" }.into()]
                };
                ui.table(["name", "value", ""], names.iter().map(row));
                let variables: Vec<_> =
                    names.iter().map(|(overridden, name)| json!({"name": name, "overridden": overridden})).collect();
                Ok(ui.output(&json!({"variables": variables})))
            }
            Verb::Set { name, value, more, from } => {
                let values = from.map_or_else(
                    || parse_assignments(app, name.unwrap_or_default(), value, &more),
                    |file| Variables::read(&file).map(Variables::into_values),
                )?;
                for (name, value) in &values {
                    home.set_value(root, name, Some(value))?;
                    let overridden = if std::env::var_os(name).is_some() {
                        "; the value in your environment wins over it"
                    } else {
                        ""
                    };
                    ui.say(&format!("{name} is stored{overridden}."));
                }
                Ok(ui.output(&json!({"stored": values.keys().collect::<Vec<_>>()})))
            }
            Verb::Show { name } => {
                let value = home.values(root)?.remove(&name).ok_or_else(|| missing(&name))?;
                if !ui.json {
                    ui.say(&value);
                }
                Ok(ui.output(&json!({"name": name, "value": value})))
            }
            Verb::Rm { name } => {
                if !home.set_value(root, &name, None)? {
                    return Err(missing(&name));
                }
                ui.say(&format!("{name} is removed."));
                Ok(ui.output(&json!({"removed": name})))
            }
        }
    }
}

/// Messages here never quote the arguments, since a misplaced one may be the secret.
fn parse_assignments(
    app: &App,
    first: String,
    second: Option<String>,
    more: &[String],
) -> Result<BTreeMap<String, String>> {
    let pair = |word: &str| word.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()));
    let misfit = || {
        Problem::new("a name is letters, digits and `_`, and has one value")
            .remedy("Write `rook env set NAME VALUE`, or NAME=VALUE.")
    };
    let values: BTreeMap<_, _> = match (pair(&first), second) {
        (_, None) if first.trim_start().starts_with('{') => {
            let object: BTreeMap<String, serde_json::Value> = serde_json::from_str(&first).map_err(|_| misfit())?;
            let plain = |value: &serde_json::Value| !(value.is_null() || value.is_array() || value.is_object());
            let text = |(name, value)| plain(&value).then(|| (name, rook_core::json::as_text(&value)));
            object.into_iter().map(text).collect::<Option<_>>().ok_or_else(misfit)?
        }
        (Some(_), second) => [&first]
            .into_iter()
            .chain(&second)
            .chain(more)
            .map(|word| pair(word))
            .collect::<Option<_>>()
            .ok_or_else(misfit)?,
        (None, _) if !more.is_empty() => return Err(misfit()),
        (None, Some(value)) => [(first, value)].into(),
        (None, None) if app.can_ask() => [(first.clone(), ask::secret(&format!("{first}:"))?)].into(),
        (None, None) if std::io::stdin().is_terminal() => return Err(misfit()),
        (None, None) => [(first, ask::piped()?.trim_end_matches(['\r', '\n']).to_owned())].into(),
    };
    let is_name = |name: &String| {
        name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    if !values.keys().all(is_name) {
        Err(misfit())
    } else if values.values().any(String::is_empty) {
        Err(Problem::new("the value is empty").remedy("Give it after the name, or on stdin."))
    } else {
        Ok(values)
    }
}
