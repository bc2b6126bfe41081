//! Where MCP servers are declared: in home for one workspace or for all, in the workspace, and in `.mcp.json`.

use std::path::PathBuf;

use rook_core::spec::mcp::{Origin, Server};
use rook_core::{Problem, Result};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::sys::files;
use crate::workspace::{Workspace, settings};

/// Every server that is declared, and the files that could not be read.
#[derive(Default, Serialize)]
pub struct Registry {
    pub errors: Vec<String>,
    pub servers: Vec<Server>,
}

fn file(workspace: &Workspace, origin: Origin) -> PathBuf {
    match origin {
        Origin::Local => workspace.home.dir.join("settings.json"),
        Origin::Project => workspace.dir().join("mcp.json"),
        Origin::User => workspace.home.dir.join("mcp.json"),
        Origin::Discovered => workspace.root.join(".mcp.json"),
    }
}

impl Registry {
    pub fn read(workspace: &Workspace) -> Self {
        let user_choices = workspace.user_choices();
        let mut registry = Self::default();
        for origin in [Origin::Local, Origin::Project, Origin::User, Origin::Discovered] {
            let path = file(workspace, origin);
            let declared = match origin {
                Origin::Local => Ok(user_choices.mcp_servers.clone()),
                _ => settings::document(&path)
                    .map(|document| document["mcpServers"].as_object().cloned().unwrap_or_default()),
            };
            let source = files::relative(&path, &workspace.root);
            let declared = declared.map_err(|problem| registry.errors.push(problem.to_string())).unwrap_or_default();
            registry.servers.extend(
                declared.iter().map(|(name, written)| Server::new(name, origin, &source, written, &user_choices.mcp)),
            );
        }
        rook_core::spec::mcp::resolve(&mut registry.servers);
        registry
    }
}

/// Changes the servers of one scope.
pub fn change_servers<T: Default>(
    workspace: &Workspace,
    origin: Origin,
    change: impl FnOnce(&mut Map<String, Value>) -> T,
) -> Result<T> {
    let apply = |document: &mut Value| {
        settings::section(document, &["mcpServers"]).as_object_mut().map(change).unwrap_or_default()
    };
    match origin {
        Origin::Local => workspace.home.update_workspace(&workspace.root, apply),
        Origin::User => workspace.home.update("mcp.json", apply),
        Origin::Project => {
            let path = file(workspace, origin);
            let mut document = settings::document(&path)?;
            let result = apply(&mut document);
            files::write(&path, files::pretty(&document)).map(|()| result)
        }
        Origin::Discovered => Err(Problem::new(".mcp.json belongs to the agent, and rook never writes it")
            .remedy("Edit it by hand, or disable the server.")),
    }
}
