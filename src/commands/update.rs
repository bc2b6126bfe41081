//! `rook update`.

use std::path::Path;

use rook_core::{Context, Result};
use serde_json::{Value, json};

use crate::app::App;
use crate::ui::{CommandOutput, quoted};

/// Say how this copy was installed, and how to update it; nothing is downloaded
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook update")]
pub(crate) struct Args {
    /// `auto` is accepted, and changes nothing
    #[arg(value_parser = ["auto"])]
    mode: Option<String>,
}

impl Args {
    pub(crate) fn execute(self, app: &App) -> Result<CommandOutput> {
        let program = std::env::current_exe().context(|| "cannot find this program's own file")?;
        let (method, command) = by_cargo(&program)
            .or_else(|| by_package(&program))
            .or_else(|| from_checkout(&program))
            .unwrap_or_else(|| {
                (
                    "archive",
                    format!(
                        "tar -xzf rook-VERSION-TARGET.tar.gz && install rook-VERSION-TARGET/rook {}",
                        quoted(&program.to_string_lossy())
                    ),
                )
            });
        app.ui.say(&match self.mode {
            Some(_) => "`update auto` changes nothing: rook never updates itself.".to_owned(),
            None => {
                format!("This is rook {}, installed by {method}. To update it:\n  {command}", env!("CARGO_PKG_VERSION"))
            }
        });
        Ok(app.ui.output(
            &json!({"pinned": false, "version": env!("CARGO_PKG_VERSION"), "method": method, "command": command}),
        ))
    }
}

/// Cargo keeps the source of each program beside the folder that it installs into.
fn by_cargo(program: &Path) -> Option<(&'static str, String)> {
    let root = program.parent()?.parent()?;
    let record: Value = serde_json::from_slice(&std::fs::read(root.join(".crates2.json")).ok()?).ok()?;
    let source = record["installs"]
        .as_object()?
        .keys()
        .find(|key| key.starts_with("rook "))?
        .split_once('(')?
        .1
        .trim_end_matches(')');
    let from = match source.split_once('+')? {
        ("git", url) => format!("--git {} rook", quoted(url.split(['?', '#']).next()?)),
        ("path", url) => {
            format!("--path {}", quoted(&url::Url::parse(url).ok()?.to_file_path().ok()?.to_string_lossy()))
        }
        _ => return None,
    };
    Some(("cargo", format!("cargo install --locked --force --root {} {from}", quoted(&root.to_string_lossy()))))
}

/// A wheel puts the program among its environment's scripts, and npm keeps it in its package.
fn by_package(program: &Path) -> Option<(&'static str, String)> {
    if program.ancestors().any(|folder| folder.ends_with("node_modules")) {
        return Some(("npm", "npm install --save-dev RELEASE_URL/rook-agent-tests-VERSION.tgz".into()));
    }
    let libraries = std::fs::read_dir(program.parent()?.parent()?.join("lib")).ok()?;
    let is_from_a_wheel =
        libraries.flatten().any(|python| python.path().join("site-packages/pytest_rook.py").is_file());
    is_from_a_wheel.then(|| ("pip", "pip install --upgrade rook_agent_tests-VERSION-py3-none-PLATFORM.whl".into()))
}

fn from_checkout(program: &Path) -> Option<(&'static str, String)> {
    let checkout = program
        .ancestors()
        .find(|folder| folder.ends_with("target"))?
        .parent()
        .filter(|folder| folder.join("Cargo.toml").is_file())?;
    Some((
        "checkout",
        format!("cd {} && git pull && cargo build --release --locked", quoted(&checkout.to_string_lossy())),
    ))
}
