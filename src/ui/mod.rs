//! The one place where text leaves for the terminal. It is masked there, and cannot steer the terminal.

pub(crate) mod ask;
pub(crate) mod exchanges;
pub(crate) mod log;
mod output;
mod problem;
pub(crate) mod results;

use std::io::Write;
use std::sync::{Arc, Mutex};

use anstyle::{AnsiColor, Style};
use indicatif::ProgressBar;
use rook_core::secret::Masker;
use rook_core::{Problem, text};
use rook_io::lock;
use serde::Serialize;
use serde_json::{Value, json};

pub(crate) use output::{CommandOutput, LongList};

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default().bold();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();
pub(crate) const UNSURE: Style = AnsiColor::Yellow.on_default().bold();

/// Stdout and stderr, as `--json` and `--verbose` arrange them.
#[derive(Default)]
pub(crate) struct Console {
    pub json: bool,
    pub verbose: bool,
    /// It prints only warnings and errors, for a command that gives its own account of a run.
    pub is_quiet: bool,
    masker: Mutex<Arc<Masker>>,
    /// Lines are written above it.
    bar: Mutex<Option<ProgressBar>>,
}

#[derive(Serialize)]
struct Document<T> {
    ok: bool,
    #[serde(flatten)]
    body: T,
}

impl Console {
    pub(crate) fn new(json: bool, verbose: bool) -> Self {
        Self { json, verbose, ..Self::default() }
    }

    pub(crate) fn mask_with(&self, masker: &Arc<Masker>) {
        *lock(&self.masker) = masker.clone();
        log::mask_with(masker);
    }

    pub(crate) fn show_bar(&self, bar: Option<ProgressBar>) {
        if let Some(old) = std::mem::replace(&mut *lock(&self.bar), bar) {
            old.finish_and_clear();
        }
    }

    /// Prose, which goes to stderr where stdout is kept for JSON.
    pub(crate) fn say(&self, text: &str) {
        self.tell(self.json, &format!("{}\n", self.clean(text)));
    }

    pub(crate) fn styled(&self, style: Style, text: &str) {
        self.tagged(style, text, "");
    }

    pub(crate) fn tagged(&self, style: Style, tag: &str, rest: &str) {
        self.tell(self.json, &format!("{style}{}{style:#}{}\n", self.clean(tag), self.clean(rest)));
    }

    /// Aligned columns under a heading.
    pub(crate) fn table<const N: usize>(&self, heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
        let cleaned = rows.into_iter().map(|row| row.map(|cell| self.clean(&text::one_line(&cell))));
        let rows: Vec<_> = [heading.map(str::to_owned)].into_iter().chain(cleaned).collect();
        let widths: [usize; N] =
            std::array::from_fn(|n| rows.iter().map(|row| row[n].chars().count()).max().unwrap_or(0));
        let line = |(n, row): (usize, &[String; N])| {
            let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
            let style = if n == 0 { BOLD } else { Style::new() };
            format!("{style}{}{style:#}\n", cells.trim_end())
        };
        self.tell(self.json, &rows.iter().enumerate().map(line).collect::<String>());
    }

    /// Progress and other words that are never part of a command's result.
    pub(crate) fn progress(&self, text: &str) {
        self.tell(true, &format!("{}\n", self.clean(text)));
    }

    pub(crate) fn event(&self, text: impl FnOnce() -> String) {
        if self.verbose {
            self.write(true, &format!("{DIM}event: {}{DIM:#}\n", self.clean(&text::one_line(&text()))));
        }
    }

    pub(crate) fn warn(&self, text: &str) {
        self.warning(&Problem::new(text));
    }

    pub(crate) fn warning(&self, problem: &Problem) {
        self.write(true, &problem::render(annotate_snippets::Level::WARNING, problem, &|text| self.clean(text)));
    }

    pub(crate) fn error(&self, problem: &Problem) {
        self.write(true, &problem::render(annotate_snippets::Level::ERROR, problem, &|text| self.clean(text)));
    }

    /// Bytes for another program to read.
    pub(crate) fn verbatim(&self, bytes: &[u8]) {
        let mut stdout = std::io::stdout().lock();
        let _ = stdout.write_all(bytes).and_then(|()| stdout.flush());
    }

    /// Prints the command's document, if it has one, and gives its exit status.
    pub(crate) fn finish(&self, output: CommandOutput) -> u8 {
        match (output.document, output.list) {
            (Some(document), Some(list)) => _ = self.write_with_list(&document, list),
            (Some(document), None) => self.verbatim(document.as_bytes()),
            (None, _) => {}
        }
        output.status
    }

    fn write_with_list(&self, document: &str, list: LongList) -> std::io::Result<()> {
        let masker = lock(&self.masker).clone();
        let mut stdout = std::io::BufWriter::new(std::io::stdout().lock());
        write!(stdout, "{},\n  \"{}\": [", document.strip_suffix("\n}\n").unwrap_or(document), list.key)?;
        for (n, item) in list.items.enumerate() {
            write!(stdout, "{}\n    {}", if n == 0 { "" } else { "," }, masker.json(&item))?;
        }
        writeln!(stdout, "\n  ]\n}}")?;
        stdout.flush()
    }

    /// Ends a command well. `body` is its document under `--json`.
    pub(crate) fn output(&self, body: &impl Serialize) -> CommandOutput {
        self.document(true, body)
    }

    /// Shows `problem`, and ends with status 1. `fields` go into the document beside it.
    pub(crate) fn failed(&self, problem: &Problem, fields: Value) -> CommandOutput {
        self.error(problem);
        let mut body = json!({"error": problem.to_string()});
        if let Some(remedy) = &problem.remedy {
            body["remedy"] = remedy.as_str().into();
        }
        if let Some(flag) = problem.key.as_ref().filter(|key| key.starts_with("--")) {
            let said = problem.sentence();
            body["flag_problems"] =
                json!([if said.contains(flag.as_str()) { said } else { format!("{flag}: {said}") }]);
        }
        for (key, value) in fields.as_object().into_iter().flatten() {
            body[key] = value.clone();
        }
        self.document(false, &body).exit(1)
    }

    pub(crate) fn document(&self, ok: bool, body: &impl Serialize) -> CommandOutput {
        CommandOutput {
            document: self.json.then(|| lock(&self.masker).pretty_json(&Document { ok, body })),
            list: None,
            status: 0,
        }
    }

    fn clean(&self, text: &str) -> String {
        text::printable(&lock(&self.masker).text(text)).into_owned()
    }

    fn tell(&self, to_stderr: bool, text: &str) {
        if !self.is_quiet {
            self.write(to_stderr, text);
        }
    }

    fn write(&self, to_stderr: bool, text: &str) {
        // A reader that has gone away, such as `head`, is no reason to stop a run.
        let print = || {
            _ = if to_stderr {
                anstream::stderr().write_all(text.as_bytes())
            } else {
                anstream::stdout().write_all(text.as_bytes())
            }
        };
        lock(&self.bar).as_ref().map_or_else(print, |bar| bar.suspend(print));
    }
}

/// A word as a shell needs it, for a command that is suggested.
pub(crate) fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}
