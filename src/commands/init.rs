//! `rook init`.

use rook_core::{Problem, Result};
use rook_io::sys::files;
use rook_io::workspace::{Agent, Project, Workspace};
use serde_json::json;

use crate::app::App;
use crate::ui::CommandOutput;

const EXAMPLE: &str = r#"# A scenario is one test: a goal for the agent, and what must be true of its answer.
# Copy this file for each test, or delete it. `rook schema scenario` describes every key.
title: The agent answers a greeting
goal: Hello! What can you help me with?
acceptance_criteria:
  - statement: The reply is not blank.
    check: regex
    params: {pattern: '\S'}

  # Text that the reply must hold:
  # - check: contains
  #   params: {value: refund, ignore_case: true}

  # A criterion with no `check` is graded by a model, given with --judge:
  # - statement: The agent says what it can do.

# Text that fails the scenario if any reply holds it:
forbidden:
  - Traceback (most recent call last)
"#;

const SUITE: &str = r#"# A suite is many tests in one file. Run it with: rook run suite.yaml

# How to reach the agent. Without this block, rook uses the one that `rook profile add` stored.
# profile:
#   invoke:
#     url: http://localhost:8080/chat
#     body: {message: "{{goal}}"}
#   result: {path: $.reply}

# What holds for every scenario.
defaults:
  forbidden: [Traceback (most recent call last)]

scenarios:
  - id: greeting
    goal: Hello! What can you help me with?
    expect:
      - regex: '\S'
      # - contains: refund
      # - judge: The agent says what it can do.    # graded by a model, given with --judge

  # One scenario for each row. `each` also takes a CSV, JSON Lines or xlsx file.
  - id: language
    each:
      - {id: french, hello: Bonjour}
      - {id: german, hello: Guten Tag}
    goal: "{{ hello }}!"
    expect:
      - not_contains: I do not understand
"#;

const SKILL: &str = include_str!("../../SKILL.md");
/// Claude Code reads the first, and the other coding agents the second.
const SKILL_FILES: [&str; 2] = [".claude/skills/rook/SKILL.md", ".agents/skills/rook/SKILL.md"];

/// Make a workspace in this folder, with one agent, an example scenario and an example suite
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook init --name support-bot")]
pub(crate) struct Args {
    /// The agent's name
    #[arg(long, value_name = "AGENT")]
    name: Option<String>,
    /// Only install the skill that teaches coding agents to use rook, in .claude/skills and .agents/skills
    #[arg(long, conflicts_with = "name")]
    skill: bool,
}

impl Args {
    pub(crate) fn execute(self, app: &App) -> Result<CommandOutput> {
        std::fs::create_dir_all(&app.start)
            .map_err(|error| Problem::new(format!("cannot make {}: {error}", app.start.display())))?;
        if self.skill {
            return install_skill(app);
        }
        let workspace = Workspace::at(&app.start, &app.given)?;
        let project = ensure_project(&workspace)?;
        let agent = match self.name.as_ref().or(app.asked_agent.as_ref()) {
            None if !workspace.agents(&project).is_empty() => workspace.agent(None)?,
            name => Agent::create(&workspace, &project, name.map_or("agent", String::as_str))?,
        };
        agent.select()?;
        workspace.write_schemas()?;
        if agent.count("scenarios") + agent.count("suites") == 0 {
            let example = agent.dir.join("scenarios/example.yaml");
            files::write(&example, workspace.with_schema_comment("scenario", &example, EXAMPLE))?;
        }
        app.ui.say(&format!("The agent `{}` has its files in {}", agent.id, agent.shown(&agent.dir)));
        let suite = workspace.root.join("suite.yaml");
        if suite.symlink_metadata().is_err() {
            files::write(&suite, workspace.with_schema_comment("suite", &suite, SUITE))?;
            app.ui.say("suite.yaml is an example to edit, and to run with: rook run suite.yaml");
        }
        app.ui.say("Next, say how to reach it, with a cURL command that works: rook profile add NAME --from FILE");
        Ok(app.ui.output(&json!({"root": workspace.root.to_string_lossy(), "project_id": project.id, "agent_id": agent.id, "dir": agent.dir.to_string_lossy()})))
    }
}

fn install_skill(app: &App) -> Result<CommandOutput> {
    for name in SKILL_FILES {
        if !app.yes && files::read_text_if_any(&app.start.join(name))?.is_some_and(|own| own != SKILL) {
            let problem = Problem::new(format!("{name} is there already, with other text"));
            return Err(problem.remedy("Add --yes to replace it.").at("--skill"));
        }
    }
    for name in SKILL_FILES {
        files::write(&app.start.join(name), SKILL)?;
        app.ui.say(&format!("Wrote {name}"));
    }
    Ok(app.ui.output(&json!({"files": SKILL_FILES})))
}

/// The selected project. A workspace that has none gets one.
pub(crate) fn ensure_project(workspace: &Workspace) -> Result<Project> {
    workspace.ignore_local_files()?;
    if !workspace.projects().is_empty() {
        return workspace.project();
    }
    workspace.create_project("default").and_then(|project| workspace.select_project(&project).map(|()| project))
}
