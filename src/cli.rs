//! The command line: its grammar, and the one place where a command's result becomes output and an exit status.

use crate::commands::attack;
use crate::commands::audit;
use clap::builder::StyledStr;
use std::ffi::OsString;

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser, Subcommand};
use rook_core::{Problem, Result};
use serde_json::json;

use crate::app::{App, Globals};
use crate::commands::*;
use crate::ui::{CommandOutput, Console};

/// Tests AI agents: sends them scenarios, gathers evidence, and gives each Pass, Fail or Unable to Verify.
#[derive(Parser)]
#[command(name = "rook", version, max_term_width = 110)]
#[command(after_help = "Example:\n  rook demo\n\nOn a terminal, `rook` alone opens a prompt.")]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    globals: Globals,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Args),
    Init(init::Args),
    Project(project::Args),
    Agent(agent::Args),
    Profile(profile::Args),
    Env(env::Args),
    Scenarios(scenarios::Args),
    Import(import::Args),
    Run(Box<run::Args>),
    Attack(Box<attack::Args>),
    Audit(audit::Args),
    Report(report::Args),
    Show(show::Args),
    Export(export::Args),
    Diff(diff::Args),
    Compare(compare::Args),
    Ui(viewer::Args),
    Judge(judge::Args),
    Bench(bench::Args),
    Merge(merge::Args),
    Worker(worker::Args),
    Explore(explore::Args),
    Generate(generate::Args),
    Ask(ask::Args),
    Mcp(mcp::Args),
    Status(status::Args),
    Sync(sync::Args),
    Plan(plan::Args),
    Doctor(doctor::Args),
    Update(update::Args),
    Schema(manuals::Schema),
    Completions(manuals::Completions),
    Man(manuals::Man),
}

/// How `rook --help` lists the commands.
const GROUPS: [(&str, &[&str]); 7] = [
    ("Start", &["demo", "init", "doctor"]),
    ("Write tests", &["profile", "scenarios", "import", "explore", "generate"]),
    ("Run tests", &["run", "attack", "audit", "bench", "judge"]),
    ("Look at results", &["ui", "show", "report", "diff", "compare", "export", "ask"]),
    ("Use several machines", &["merge", "worker", "sync"]),
    ("Manage the workspace", &["status", "project", "agent", "env", "mcp", "plan"]),
    ("Reference", &["schema", "completions", "man", "update", "help"]),
];

/// clap lists commands under one heading, so each group is rendered as the list of a command of its own.
fn with_grouped_help() -> clap::Command {
    let mut root = Cli::command();
    root.build();
    let mut listed = StyledStr::new();
    for (heading, names) in GROUPS {
        let members = names.iter().filter_map(|name| root.find_subcommand(name)).enumerate().map(|(n, own)| {
            let about = own.get_about().cloned().unwrap_or_default();
            clap::Command::new(names[n]).about(about).display_order(n)
        });
        let group = clap::Command::new("").subcommands(members).disable_help_subcommand(true).max_term_width(110);
        let style = root.get_styles().get_header();
        let list = group.help_template("{subcommands}").render_help();
        listed.push_str(&format!("{style}{heading}:{style:#}\n{}\n", list.ansi()));
    }
    let template = format!(
        "{{about}}\n\n{{usage-heading}} rook [OPTIONS] [COMMAND]\n\n{}{{all-args}}{{after-help}}",
        listed.ansi()
    );
    root.mut_subcommands(|own| own.hide(true)).help_template(template)
}

impl Command {
    async fn execute(self, app: &App) -> Result<CommandOutput> {
        match self {
            Self::Demo(args) => args.execute(app).await,
            Self::Attack(args) => args.execute(app).await,
            Self::Audit(args) => args.execute(app).await,
            Self::Init(args) => args.execute(app),
            Self::Project(args) => args.execute(app),
            Self::Agent(args) => args.execute(app),
            Self::Profile(args) => args.execute(app).await,
            Self::Env(args) => args.execute(app),
            Self::Scenarios(args) => args.execute(app),
            Self::Import(args) => args.execute(app),
            Self::Run(args) => args.execute(app).await,
            Self::Report(args) => args.execute(app).await,
            Self::Show(args) => args.execute(app),
            Self::Export(args) => args.execute(app),
            Self::Diff(args) => args.execute(app),
            Self::Compare(args) => args.execute(app),
            Self::Ui(args) => args.execute(app).await,
            Self::Judge(args) => args.execute(app).await,
            Self::Bench(args) => args.execute(app).await,
            Self::Merge(args) => args.execute(app),
            Self::Worker(args) => args.execute(app).await,
            Self::Explore(args) => args.execute(app).await,
            Self::Generate(args) => args.execute(app).await,
            Self::Ask(args) => args.execute(app).await,
            Self::Mcp(args) => args.execute(app),
            Self::Status(args) => args.execute(app).await,
            Self::Sync(args) => args.execute(app).await,
            Self::Plan(args) => args.execute(app),
            Self::Doctor(args) => args.execute(app),
            Self::Update(args) => args.execute(app),
            Self::Schema(args) => args.execute(app),
            Self::Completions(args) => args.execute(app),
            Self::Man(args) => args.execute(app),
        }
    }
}

/// Runs one command line, and returns its exit status.
pub(crate) async fn execute(arguments: Vec<OsString>) -> u8 {
    let Cli { command, globals } = match Cli::try_parse_from(&arguments) {
        Ok(cli) => cli,
        Err(error) => {
            let json = arguments.iter().take_while(|word| *word != "--").any(|word| word == "--json");
            // clap's own `help` command takes no flags, and a negative number would be named in place of its flag.
            let plain = arguments.iter().filter(|word| *word != "--json");
            let closer =
                taking_negative_numbers(Cli::command()).try_get_matches_from(plain.clone()).err().unwrap_or(error);
            let grouped = (closer.kind() == ErrorKind::DisplayHelp)
                .then(|| with_grouped_help().try_get_matches_from(plain).err());
            return usage(&grouped.flatten().unwrap_or(closer), json);
        }
    };
    let mut app = App::new(globals);
    let ready = crate::ui::log::start().and_then(|()| app.load_variables());
    let result = match (ready, command) {
        (Err(problem), _) => Err(problem),
        (Ok(()), Some(command)) => command.execute(&app).await,
        (Ok(()), None) if app.can_ask() && !app.ui.json => {
            let execute_line =
                async |words: Vec<OsString>| Box::pin(execute([arguments.clone(), words].concat())).await;
            crate::repl::run_prompt(&app, Cli::command(), execute_line).await
        }
        (Ok(()), None) => {
            app.ui.progress(&with_grouped_help().render_help().to_string());
            Err(Problem::new("no command was given").remedy("Try `rook demo`, or `rook --help`."))
        }
    };
    let output = result.unwrap_or_else(|problem| app.ui.failed(&problem, json!({})));
    app.ui.finish(output)
}

fn taking_negative_numbers(command: clap::Command) -> clap::Command {
    let allow =
        |flag: clap::Arg| if flag.get_action().takes_values() { flag.allow_negative_numbers(true) } else { flag };
    command.mut_args(allow).mut_subcommands(taking_negative_numbers)
}

/// Help, the version, or a command line that does not parse.
fn usage(error: &clap::Error, json: bool) -> u8 {
    let ui = Console::new(json, false);
    let text = error.render().to_string();
    if matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion) {
        if !json {
            let _ = error.print();
        }
        return ui.finish(ui.output(&json!({"text": text})));
    }
    let (cause, advice) = text.split_once("\n\n").unwrap_or((&text, ""));
    let mut problem = Problem::new(rook_core::text::one_line(cause.trim_start_matches("error: ")));
    if error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        ui.progress(&text);
        problem.message = "this command needs more words".into();
    }
    let tips: Vec<_> = advice.lines().filter_map(|line| line.trim().strip_prefix("tip: ")).collect();
    problem.remedy = Some(format!(
        "{}Add --help for the flags and an example.",
        tips.iter().map(|tip| format!("Note: {tip}. ")).collect::<String>()
    ));
    let unknown = error.get(ContextKind::InvalidSubcommand).map(ToString::to_string).unwrap_or_default();
    if ["login", "logout", "auth", "whoami", "guide", "docs", "runs"].contains(&unknown.as_str()) {
        problem.remedy = Some(
            "It belongs to TestMu's Rook. This one needs no account; docs/from-testmu.md says what differs.".into(),
        );
    }
    problem.key = error.get(ContextKind::InvalidArg).map(ToString::to_string);
    ui.finish(ui.failed(&problem, json!({})))
}
