//! `rook` alone on a terminal: a prompt whose lines go through the same parser and code as a command line.

use std::ffi::OsString;

use reedline::{
    ColumnarMenu, Completer, CompletionResult, DefaultPrompt, DefaultPromptSegment, Emacs, FileBackedHistory, History,
    HistoryItem, KeyCode, KeyModifiers, MenuBuilder, Reedline, ReedlineEvent, ReedlineMenu, Signal, Span, Suggestion,
    default_emacs_keybindings,
};
use rook_core::{Context, Result};
use rook_io::workspace::home::Home;
use serde_json::json;

use crate::app::App;
use crate::ui::CommandOutput;

const REMEMBERED: usize = 500;
/// A line with one of these can hold a secret, so it is not kept on disk.
const SENSITIVE: [&str; 5] = ["set", "add", "--queue", "--judge", "--model"];

/// `execute` runs a line's words, with the global flags that the program was started with.
pub(crate) async fn run_prompt(
    app: &App,
    grammar: clap::Command,
    execute: impl AsyncFn(Vec<OsString>) -> u8,
) -> Result<CommandOutput> {
    let file = Home::open()?.dir.join("history");
    let mut kept: Vec<_> = std::fs::read_to_string(&file).unwrap_or_default().lines().map(str::to_owned).collect();
    let mut editor = editor(&kept, grammar)?;
    let prompt = DefaultPrompt::new(DefaultPromptSegment::Basic("rook".into()), DefaultPromptSegment::Empty);
    app.ui.say("Type a command, such as /profile add or /run. Tab completes, /help lists, /exit leaves.");
    loop {
        let line = match editor.read_line(&prompt).context(|| "cannot read the terminal")? {
            Signal::Success(line) => line,
            Signal::CtrlD => break,
            _ => continue,
        };
        let typed = line.trim().trim_start_matches('/').trim_start_matches("rook ");
        // An apostrophe in a question is no quote.
        let question =
            typed.strip_prefix("ask ").filter(|rest| !rest.starts_with(['\'', '"', '-']) && !rest.contains(" --"));
        let Some(words) = question.map(|rest| vec!["ask".into(), rest.into()]).or_else(|| shlex::split(typed)) else {
            app.ui.warn("a quote is not closed");
            continue;
        };
        match words.first().map(String::as_str) {
            None => continue,
            Some("exit" | "quit") => break,
            Some("clear") => drop(editor.clear_screen()),
            // Flags alone would open a second prompt.
            Some(first) if first.starts_with('-') && !["--help", "--version"].contains(&first) => {
                app.ui.warn("put the command before its flags")
            }
            Some(_) => drop(execute(words.iter().map(OsString::from).collect()).await),
        }
        if !words.iter().any(|word| SENSITIVE.contains(&word.split('=').next().unwrap_or_default())) {
            kept.push(line);
            // The prompt works as well without a history.
            let _ = rook_io::sys::files::write_private(&file, kept[kept.len().saturating_sub(REMEMBERED)..].join("\n"));
        }
    }
    Ok(app.ui.output(&json!({})))
}

fn editor(earlier: &[String], grammar: clap::Command) -> Result<Reedline> {
    let mut history = FileBackedHistory::new(REMEMBERED).context(|| "cannot keep a history")?;
    for line in earlier {
        drop(history.save(HistoryItem::from_command_line(line)));
    }
    let mut keys = default_emacs_keybindings();
    keys.add_binding(
        KeyModifiers::NONE,
        KeyCode::Tab,
        ReedlineEvent::UntilFound(vec![ReedlineEvent::Menu("words".into()), ReedlineEvent::MenuNext]),
    );
    Ok(Reedline::create()
        .with_history(Box::new(history))
        .with_completer(Box::new(Grammar(grammar)))
        .with_menu(ReedlineMenu::EngineCompleter(Box::new(ColumnarMenu::default().with_name("words"))))
        .with_edit_mode(Box::new(Emacs::new(keys)))
        .with_quick_completions(true)
        .with_ansi_colors(std::env::var_os("NO_COLOR").is_none()))
}

struct Grammar(clap::Command);

impl Completer for Grammar {
    fn complete(&mut self, line: &str, position: usize) -> CompletionResult {
        let typed = line[..position].trim_start_matches('/');
        let (before, word) = typed.rsplit_once(' ').unwrap_or(("", typed));
        let command =
            before.split_whitespace().fold(&self.0, |command, word| command.find_subcommand(word).unwrap_or(command));
        let flags = command
            .get_arguments()
            .chain(self.0.get_arguments())
            .filter_map(|flag| Some(format!("--{}", flag.get_long()?)));
        let names: indexmap::IndexSet<_> =
            command.get_subcommands().map(|own| own.get_name().to_owned()).chain(flags).collect();
        let suggest = |value| Suggestion {
            value,
            span: Span::new(position - word.len(), position),
            append_whitespace: true,
            ..Suggestion::default()
        };
        CompletionResult::fresh(
            names.into_iter().filter(|name| name.starts_with(word)).map(suggest).collect::<Vec<_>>(),
        )
    }
}
