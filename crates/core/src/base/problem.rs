//! The error that users read: where, what, and what to do.

use std::fmt;

/// The result of anything that can go wrong in a way that the user can mend.
pub type Result<T, E = Problem> = std::result::Result<T, E>;

/// An error or warning as the user reads it.
#[derive(Debug, Clone, Default, thiserror::Error)]
pub struct Problem {
    pub message: String,
    pub remedy: Option<String>,
    /// The dotted key at fault, until [`Problem::in_file`] turns it into a place.
    pub key: Option<String>,
    pub place: Option<Box<SourceLocation>>,
    /// Further problems found in the same pass, so that one run names every bad file.
    pub others: Vec<Problem>,
}

/// A position in a file, with the line to show.
#[derive(Debug, Clone)]
pub struct SourceLocation {
    pub path: String,
    pub line: usize,
    pub column: usize,
    pub source_line: String,
}

impl Problem {
    pub fn missing_feature(feature: &str, what: &str) -> Self {
        Self::new(format!("{what} needs the cargo feature `{feature}`, and this rook was built without it"))
            .remedy(format!("Install a released build, or build with `--features {feature}`."))
    }

    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub fn remedy(mut self, remedy: impl Into<String>) -> Self {
        self.remedy = Some(remedy.into());
        self
    }

    /// Names the key at fault. Outer callers prefix the keys of inner ones.
    pub fn at(mut self, key: impl fmt::Display) -> Self {
        self.key = Some(match self.key {
            Some(inner) => format!("{key}.{inner}"),
            None => key.to_string(),
        });
        self
    }

    pub(crate) fn on_line(mut self, path: &str, text: &str, line: usize, column: usize) -> Self {
        let source_line = crate::text::clip(text.lines().nth(line.saturating_sub(1)).unwrap_or_default(), 240);
        self.place = Some(Box::new(SourceLocation { path: path.to_owned(), line, column, source_line }));
        self
    }

    /// Fails with all of `problems`, if there are any.
    pub fn all(problems: Vec<Problem>) -> Result<()> {
        let mut problems = problems.into_iter();
        let Some(mut first) = problems.next() else { return Ok(()) };
        first.others.extend(problems);
        Err(first)
    }

    /// The message with its remedy, for a field that holds one sentence.
    pub fn sentence(&self) -> String {
        match &self.remedy {
            Some(remedy) => format!("{self}. {remedy}"),
            None => self.to_string(),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = &self.place {
            write!(f, "{}:{}:{}: ", place.path, place.line, place.column)?;
        }
        f.write_str(&self.message)?;
        self.others.iter().try_for_each(|other| write!(f, "\n{other}"))
    }
}

/// Turns a library's error into a [`Problem`] that says what was being done.
pub trait Context<T> {
    fn context<M: fmt::Display>(self, doing: impl FnOnce() -> M) -> Result<T>;
}

impl<T, E: fmt::Display> Context<T> for Result<T, E> {
    fn context<M: fmt::Display>(self, doing: impl FnOnce() -> M) -> Result<T> {
        self.map_err(|error| Problem::new(format!("{}: {error}", doing())))
    }
}

/// Refuses a stored format that a later rook wrote.
pub fn known_version(what: &str, found: u64, known: u64) -> Result<()> {
    if found <= known {
        return Ok(());
    }
    Err(Problem::new(format!("{what} has format version {found}, and this rook reads up to version {known}"))
        .remedy("Update rook; `rook update` gives the command."))
}
