//! What the agent's server prints: its end for a message, and a masked copy for the run.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use rook_core::secret::Masker;
use rook_core::text;
use tokio::time::Instant;

/// Past this, only the end is added, when the server stops.
const FILE_BYTES: usize = 8 << 20;
const UNWRITTEN_BYTES: usize = 1 << 20;
const TAIL_LINES: usize = 15;
/// A server may print a token as it gives it out, a moment before rook has it and can mask it.
const DELAY: Duration = Duration::from_secs(1);

/// The lines so far.
pub(crate) struct ServerLog {
    masker: Arc<Masker>,
    /// The lines that later ones pushed out, while the start of the log still had room for them.
    overflow: String,
    unwritten: VecDeque<(Instant, String)>,
    unwritten_bytes: usize,
    omitted: usize,
    tail: VecDeque<String>,
    file: Option<File>,
    file_bytes: usize,
}

impl ServerLog {
    pub(crate) fn new(masker: Arc<Masker>) -> Self {
        let (unwritten, tail) = Default::default();
        Self {
            masker,
            overflow: String::new(),
            unwritten,
            unwritten_bytes: 0,
            omitted: 0,
            tail,
            file: None,
            file_bytes: 0,
        }
    }

    pub(crate) fn keep_in(&mut self, file: File) {
        self.file = Some(file);
    }

    pub(crate) fn add(&mut self, line: String) {
        if self.tail.len() == TAIL_LINES {
            self.tail.pop_front();
        }
        self.tail.push_back(text::clip(line.trim_end(), 300));
        self.unwritten_bytes += line.len();
        self.unwritten.push_back((Instant::now(), line));
        while self.unwritten_bytes > UNWRITTEN_BYTES
            && let Some(line) = self.take_line()
        {
            if self.file_bytes + self.overflow.len() < FILE_BYTES {
                self.overflow += &line;
            } else {
                self.omitted += 1;
            }
        }
    }

    /// Writes the lines that have waited long enough, or at the end all of them.
    pub(crate) fn write(&mut self, is_the_end: bool) {
        if self.file.is_none() || (self.file_bytes > FILE_BYTES && !is_the_end) {
            return;
        }
        let mut due = std::mem::take(&mut self.overflow);
        if let omitted @ 1.. = std::mem::take(&mut self.omitted) {
            due += &format!("[rook left out {}]\n", text::count(omitted, "line"));
        }
        while self.unwritten.front().is_some_and(|(at, _)| is_the_end || at.elapsed() >= DELAY) {
            due.extend(self.take_line());
        }
        self.file_bytes += due.len();
        if let Some(Err(error)) = self.file.as_mut().map(|file| file.write_all(self.masker.text(&due).as_bytes())) {
            tracing::warn!(%error, "cannot write the server's log");
        }
    }

    fn take_line(&mut self) -> Option<String> {
        let (_, line) = self.unwritten.pop_front()?;
        self.unwritten_bytes -= line.len();
        Some(line)
    }

    /// `what` happened to the server, and then the end of its log.
    pub(crate) fn after(&self, what: &str) -> String {
        let tail: String = self.tail.iter().map(|line| format!("\n  | {line}")).collect();
        let tail = if tail.is_empty() { "\nIt printed nothing.".into() } else { format!("\nIts log ends:{tail}") };
        self.masker.text(&format!("the server {what}.{tail}")).into_owned()
    }
}
