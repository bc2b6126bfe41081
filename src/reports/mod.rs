//! Report files. To add a format: a module with a `write` function, and a flag and a line in [`Formats`].

mod html;
mod input;
mod junit;
mod markdown;

use std::io::{self, Write};
use std::path::PathBuf;

use rook_core::{Problem, Result};

use crate::ui::{Console, DIM};
pub(crate) use html::bench_page;
pub(crate) use input::ReportInput;

#[derive(clap::Args, Clone)]
pub(crate) struct Formats {
    /// Write JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write Markdown, sized for a job summary or a pull-request comment
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Write one self-contained HTML page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

type Writer = fn(&ReportInput, &mut dyn Write) -> io::Result<()>;

impl Formats {
    pub(crate) fn list_every_scenario(&self) -> bool {
        self.junit.is_some() || self.html.is_some()
    }

    /// The same files with `profile` in their names, as in `results.staging.xml`. A device keeps its name.
    pub(crate) fn for_profile(&self, profile: &str) -> Self {
        let own = |path: &PathBuf| match path.extension() {
            _ if path.exists() && !path.is_file() => path.clone(),
            Some(ending) => path.with_extension(format!("{profile}.{}", ending.to_string_lossy())),
            None => path.with_extension(profile),
        };
        let [junit, markdown, html] = [&self.junit, &self.markdown, &self.html].map(|path| path.as_ref().map(own));
        Self { junit, markdown, html }
    }

    /// One that cannot be written does not keep the others from being.
    pub(crate) fn write(&self, ui: &Console, input: &ReportInput) -> Result<()> {
        let formats: [(_, Writer); 3] =
            [(&self.junit, junit::write), (&self.markdown, markdown::write), (&self.html, html::write)];
        let write = |(path, writer): (&Option<PathBuf>, Writer)| {
            let path = path.as_ref()?;
            rook_io::files::write_with(path, &|file| writer(input, file))
                .map(|()| ui.styled(DIM, &format!("  wrote {}", path.display())))
                .err()
        };
        Problem::all(formats.into_iter().filter_map(write).collect())
    }
}
