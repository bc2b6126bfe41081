//! Questions for the person at the terminal. Callers ask only where `App::can_ask`.

use std::io::Read;

use inquire::{Confirm, InquireError, Password, Select, Text};
use rook_core::{Context, Problem, Result, text};

use crate::app::App;

fn unanswered(error: InquireError) -> Problem {
    Problem::new(format!("no answer was given: {error}")).remedy("Flags and --yes take the place of every question.")
}

/// Headless, the flags that were given are the confirmation.
pub(crate) fn confirm(app: &App, question: &str) -> Result<bool> {
    if app.can_ask() {
        Confirm::new(&text::printable(question)).with_default(true).prompt().map_err(unanswered)
    } else {
        Ok(true)
    }
}

pub(crate) fn line(question: &str) -> Result<String> {
    Text::new(question).prompt().map(|answer| answer.trim().to_owned()).map_err(unanswered)
}

pub(crate) fn secret(question: &str) -> Result<String> {
    Password::new(question).without_confirmation().prompt().map_err(unanswered)
}

pub(crate) fn choose(question: &str, options: &[&'static str]) -> Result<&'static str> {
    Select::new(&text::printable(question), options.to_vec()).prompt().map_err(unanswered)
}

/// A pasted command, which ends with a line that leaves nothing open, or else with two empty ones.
pub(crate) fn pasted() -> Result<String> {
    let mut whole = String::new();
    for line in std::io::stdin().lines() {
        let line = line.context(|| "cannot read the terminal")?;
        whole.extend([&line, "\n"]);
        let is_whole =
            whole.ends_with("\n\n\n") || (!line.trim_end().ends_with(['\\', '^']) && shlex::split(&whole).is_some());
        if is_whole && !whole.trim().is_empty() {
            break;
        }
    }
    Ok(whole)
}

pub(crate) fn piped() -> Result<String> {
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes).context(|| "cannot read stdin")?;
    rook_io::sys::files::decode(&bytes, &"stdin")
}
