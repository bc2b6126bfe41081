//! Report files. To add a format: a module with a `write` function, and a flag and a line in [`Formats`].

pub(crate) mod audit;
mod csv;
pub(crate) mod html;
mod input;
mod junit;
mod markdown;
mod replacing;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rook_core::{Problem, Result};

use crate::ui::{Console, DIM};
pub(crate) use html::BenchPage;
pub(crate) use input::{ComparisonInput, ReadRun, ReportInput};
pub(crate) use replacing::ensure_replaceable;

#[derive(clap::Args, Clone)]
pub(crate) struct Formats {
    /// Write JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    pub for_people: ReadableFormats,
}

/// The formats that a comparison has too.
#[derive(clap::Args, Clone)]
pub(crate) struct ReadableFormats {
    /// Write Markdown, sized for a job summary or a pull-request comment
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Write one self-contained HTML page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write CSV, with one row for each attempt
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
}

type Writer<Input> = fn(&Input, &mut dyn Write) -> io::Result<()>;

impl Formats {
    pub(crate) fn list_every_scenario(&self) -> bool {
        self.junit.is_some() || self.for_people.html.is_some() || self.for_people.csv.is_some()
    }

    /// Whether `path` has the name of one of these files, or of one profile's.
    pub(crate) fn includes(&self, path: &Path) -> bool {
        let ReadableFormats { markdown, html, csv } = &self.for_people;
        let is_it = |own: &PathBuf| own.extension() == path.extension() && own.file_prefix() == path.file_prefix();
        [&self.junit, markdown, html, csv].into_iter().flatten().any(is_it)
    }

    /// The same files with `profile` in their names, as in `results.staging.xml`. A device keeps its name.
    pub(crate) fn for_profile(&self, profile: &str) -> Self {
        let own = |path: &PathBuf| match path.extension() {
            _ if path.exists() && !path.is_file() => path.clone(),
            Some(ending) => path.with_extension(format!("{profile}.{}", ending.to_string_lossy())),
            None => path.with_extension(profile),
        };
        let ReadableFormats { markdown, html, csv } = &self.for_people;
        let [junit, markdown, html, csv] = [&self.junit, markdown, html, csv].map(|path| path.as_ref().map(own));
        Self { junit, for_people: ReadableFormats { markdown, html, csv } }
    }

    pub(crate) fn ensure_replaceable(&self) -> Result<()> {
        let ReadableFormats { markdown, html, csv } = &self.for_people;
        let mut seen = std::collections::HashSet::new();
        let mut paths = [&self.junit, markdown, html, csv].into_iter().flatten();
        if let Some(path) = paths.find(|path| !seen.insert(*path) && (path.is_file() || !path.exists())) {
            return Err(Problem::new(format!("two reports would be written to {}", path.display()))
                .remedy("Give each its own name."));
        }
        self.junit.as_deref().map_or(Ok(()), ensure_replaceable)?;
        self.for_people.ensure_replaceable()
    }

    pub(crate) fn write(&self, ui: &Console, input: &ReportInput) -> Result<()> {
        let ReadableFormats { markdown, html, csv } = &self.for_people;
        write_each(
            ui,
            input,
            &[(&self.junit, junit::write), (markdown, markdown::write), (html, html::write), (csv, csv::write)],
        )
    }
}

impl ReadableFormats {
    pub(crate) fn ensure_replaceable(&self) -> Result<()> {
        [&self.markdown, &self.html, &self.csv].into_iter().flatten().try_for_each(|path| ensure_replaceable(path))
    }

    pub(crate) fn write_comparison(&self, ui: &Console, input: &ComparisonInput) -> Result<()> {
        let attempts: Writer<ComparisonInput> =
            |input, file| csv::write_runs(input.runs.iter().map(|own| (&own.run, &own.run_state)), file);
        write_each(
            ui,
            input,
            &[
                (&self.markdown, markdown::write_comparison),
                (&self.html, html::write_comparison),
                (&self.csv, attempts),
            ],
        )
    }
}

/// One file that cannot be written does not keep the others from being.
fn write_each<Input>(ui: &Console, input: &Input, formats: &[(&Option<PathBuf>, Writer<Input>)]) -> Result<()> {
    let write = |(path, writer): &(&Option<PathBuf>, Writer<Input>)| {
        let path = path.as_ref()?;
        let written = rook_io::sys::files::write_with(path, &|file| writer(input, file));
        written.map(|()| ui.styled(DIM, &format!("  wrote {}", path.display()))).err()
    };
    Problem::all(formats.iter().filter_map(write).collect())
}
