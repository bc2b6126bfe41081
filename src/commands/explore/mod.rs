//! `rook explore`.

mod save;
mod sources;

use rook_authoring::author::wishes;
use std::path::PathBuf;

use rook_authoring::author::declared::{self, DeclaredAgent};
use rook_authoring::author::{Source, explore};
use rook_core::observe::evidence::failure::Failure;
use rook_core::spec::permission::{Action, Decision};
use rook_core::text::count;
use rook_core::{Problem, Result};
use rook_io::workspace::{Agent, Project, Workspace};
use serde::Serialize;
use serde_json::{Value, json};

use crate::app::App;
use crate::running::models::{ModelFlags, ModelSession, no_model, stops_further_calls};
use crate::running::permissions::PermissionFlags;
use crate::ui::CommandOutput;

const FINDINGS_SHOWN: usize = 5;

/// Find the agents in a codebase or a document, and write down their features
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook explore services/support --model openai:gpt-5")]
pub(crate) struct Args {
    /// A folder or a file [default: the workspace]
    path: Option<PathBuf>,
    /// Read again what has not changed
    #[arg(long)]
    force: bool,
    /// Like --force, and also replace features that a person wrote or edited
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    models: ModelFlags,
    #[command(flatten)]
    permissions: PermissionFlags,
    /// What the model should pay attention to
    #[arg(last = true, value_name = "TEXT")]
    guidance: Vec<String>,
}

#[derive(Serialize)]
struct Explored {
    local_id: String,
    name: String,
    /// `written`, or `unchanged` where its sources are as they were.
    state: &'static str,
    features: usize,
    findings: usize,
    #[serde(skip)]
    worst: Vec<Value>,
    calls: Value,
    sources: Value,
}

struct Explorer<'a> {
    args: &'a Args,
    app: &'a App,
    workspace: &'a Workspace,
    project: Project,
    sources: Vec<Source>,
    session: Option<ModelSession<'a>>,
}

impl Args {
    pub(crate) async fn execute(self, app: &App) -> Result<CommandOutput> {
        if self.path.as_ref().is_some_and(|path| path.to_string_lossy().contains("://")) {
            return Err(Problem::new("explore reads local files, not addresses")
                .remedy("Clone or download it, and give its path."));
        }
        let workspace = &app.workspace_or_here()?;
        let policy = workspace.policy(&self.permissions.allow, app.yes)?;
        let readable =
            |path: &str| !matches!(policy.decide(&Action::read_file(path), "explore"), Decision::Denied { .. });
        let start = self.path.as_ref().map_or(workspace.root.clone(), |path| app.start.join(path));
        let sources = sources::read(&start, &workspace.root, &readable)?;
        let mut found = declared::agents(&sources);
        found.retain(|agent| app.asked_agent.as_ref().is_none_or(|id| *id == agent.id));
        let model = self.models.options(workspace).general(workspace)?;
        if model.is_none() && (found.is_empty() || !self.guidance.is_empty()) {
            return Err(no_model(if found.is_empty() {
                "no agent is declared in these files; finding one"
            } else {
                "following guidance"
            }));
        }
        app.ui.progress(&format!(
            "read {}, which declare {}",
            count(sources.len(), "file"),
            count(found.len(), "agent")
        ));
        let session =
            model.map(|model| ModelSession::new(app, workspace, model, &self.permissions, "explore")).transpose()?;
        let explorer = Explorer {
            args: &self,
            app,
            workspace,
            project: super::init::ensure_project(workspace)?,
            sources,
            session,
        };

        let mut explored = Vec::new();
        let mut failures = Vec::<Failure>::new();
        for declared in if found.is_empty() { vec![None] } else { found.into_iter().map(Some).collect() } {
            explored.extend(explorer.explore(declared, &mut failures).await?);
        }
        let row = |agent: &Explored| {
            [
                agent.local_id.clone(),
                agent.state.into(),
                agent.features.to_string(),
                agent.findings.to_string(),
                names(&agent.calls),
            ]
        };
        app.ui.table(["agent", "state", "features", "findings", "calls"], explored.iter().map(row));
        for finding in explored.iter().flat_map(|agent| &agent.worst) {
            let [id, severity, what] = ["id", "severity", "what"].map(|key| finding[key].as_str().unwrap_or("-"));
            app.ui.say(&format!("{id}  {severity}: {}", rook_core::text::clip(&rook_core::text::one_line(what), 300)));
        }
        let session = explorer.session.as_ref();
        match session {
            None => app.ui.say("With --model, features are also derived from prompts and documents."),
            Some(_) if failures.is_empty() => app.ui.say("Next: rook generate"),
            Some(_) => {}
        }
        let document = json!({"agents": explored, "halted": failures.iter().any(stops_further_calls), "credits": session.map_or(0.0, ModelSession::credits)});
        Ok(match failures.iter().find(|failure| !stops_further_calls(failure)) {
            Some(failure) => app.ui.failed(
                &Problem::new(format!("the model found no features: {failure}"))
                    .remedy("Run it again, or try another model."),
                document,
            ),
            None => app.ui.output(&document).exit(session.map_or(0, ModelSession::status)),
        })
    }
}

fn names(calls: &Value) -> String {
    rook_core::text::clip(
        &calls.as_array().into_iter().flatten().filter_map(|call| call["to"].as_str()).collect::<Vec<_>>().join(", "),
        80,
    )
}

impl Explorer<'_> {
    /// Explores a declared agent, or with `None` the one that a model finds.
    async fn explore(&self, declared: Option<DeclaredAgent>, failures: &mut Vec<Failure>) -> Result<Option<Explored>> {
        let tracks = declared.as_ref().map_or(&[][..], |found| &found.tracks);
        let (shown, left_out) = explore::relevant(&self.sources, tracks, self.workspace.limits.judge_evidence_bytes);
        let tracked = self.sources.iter().filter(|source| {
            tracks.contains(&source.path) || (tracks.is_empty() && shown.iter().any(|own| own.path == source.path))
        });
        let [plain, full] = [false, true].map(|by_model| explore::digest(tracked.clone(), by_model));
        let known = match &declared {
            Some(found) => Some(Agent::new(self.workspace, &self.project, &found.id)),
            None => self.undeclared(&shown)?,
        };
        let is_current = |agent: &&Agent| {
            let digest = agent.description().map(|own| own["source"]["subtree_digest"].clone()).unwrap_or_default();
            !(self.args.force || self.args.overwrite)
                && self.args.guidance.is_empty()
                && (digest == full || (digest == plain && self.session.is_none()))
        };
        if let Some(agent) = known.as_ref().filter(is_current) {
            return summary(agent, "unchanged").map(Some);
        }
        if shown.is_empty() && declared.is_none() {
            return Err(Problem::new("no file there looks like an agent's prompt, code or requirements")
                .remedy("Give the path of one that is."));
        }
        if self.session.is_some() && !left_out.is_empty() {
            let files = crate::ui::results::some_of(left_out.iter().map(String::as_str));
            self.app.ui.warn(&format!("there is no room to show the model all of {files}; name a smaller folder, or raise `limits.judge_evidence_bytes`"));
        }
        let derived = self.derive(known.as_ref(), &shown, failures).await?;
        let by_model = derived.is_some();
        let found = match (declared, derived) {
            (Some(mut found), Some(derived)) => {
                found.features.extend(derived.features);
                found.findings.extend(derived.findings);
                found
            }
            (Some(found), None) | (None, Some(found)) => found,
            (None, None) => return Ok(None),
        };
        let agent = known.unwrap_or_else(|| Agent::new(self.workspace, &self.project, &found.id));
        // An agent that was the only one stays the selected one.
        self.workspace.agent(None).as_ref().unwrap_or(&agent).select()?;
        let saving = save::SaveOptions { agent: &agent, by_model, overwrite: self.args.overwrite };
        let kept =
            saving.save(DeclaredAgent { id: agent.id.clone(), ..found }, if by_model { &full } else { &plain })?;
        if !kept.is_empty() {
            let problem = Problem::new(format!(
                "found to differ, but left as a person wrote or edited them: {}",
                kept.join(", ")
            ));
            self.app.ui.warning(&problem.remedy("Bring them up to date by hand, or add --overwrite."));
        }
        summary(&agent, "written").map(Some)
    }

    /// The agent that these files belong to: the one asked for, one that tracks them, or the selected one if it is new.
    fn undeclared(&self, shown: &[Source]) -> Result<Option<Agent>> {
        if let Some(id) = &self.app.asked_agent {
            return Ok(Some(Agent::new(self.workspace, &self.project, &rook_io::workspace::id_for(id)?)));
        }
        let tracks = |agent: &Agent| {
            agent.description().ok().and_then(|own| own["source"]["tracks"].as_array().cloned()).unwrap_or_default()
        };
        let tracking = self
            .workspace
            .agents(&self.project)
            .into_iter()
            .find(|agent| tracks(agent).iter().any(|path| shown.iter().any(|own| *path == own.path)));
        Ok(tracking.or_else(|| self.workspace.agent(None).ok().filter(|agent| tracks(agent).is_empty())))
    }

    async fn derive(
        &self,
        known: Option<&Agent>,
        shown: &[Source],
        failures: &mut Vec<Failure>,
    ) -> Result<Option<DeclaredAgent>> {
        let Some(session) =
            self.session.as_ref().filter(|_| !shown.is_empty() && !failures.iter().any(stops_further_calls))
        else {
            return Ok(None);
        };
        let features = known.map(Agent::features).transpose()?.unwrap_or_default();
        let names: Vec<_> =
            features.iter().filter_map(|feature| Some(feature.content["name"].as_str()?.to_owned())).collect();
        self.app.ui.progress(&format!("asking {} about {}", session.model.spec, count(shown.len(), "file")));
        match session
            .ask("explore", explore::prompt(shown, &names, &self.args.guidance.join(" ")), |reply| {
                explore::read(reply, shown)
            })
            .await
        {
            Ok((found, dropped)) => {
                (dropped > 0).then(|| {
                    self.app
                        .ui
                        .warn(&format!("{} named no file that exists, and went unwritten", count(dropped, "claim")))
                });
                Ok(Some(found))
            }
            Err(failure) => {
                self.app.ui.warn(&failure.message);
                failures.push(failure);
                Ok(None)
            }
        }
    }
}

fn summary(agent: &Agent, state: &'static str) -> Result<Explored> {
    let mut description = agent.description()?;
    let mut findings = agent.findings().unwrap_or_default();
    findings.sort_by_key(wishes::severity);
    Ok(Explored {
        local_id: agent.id.clone(),
        name: agent.name(),
        state,
        features: agent.count("features"),
        findings: findings.len(),
        worst: findings.into_iter().take(FINDINGS_SHOWN).collect(),
        calls: description["calls"].take(),
        sources: description["source"]["tracks"].clone(),
    })
}
