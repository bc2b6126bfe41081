//! Renders the pages' templates, which are built into the program.

use std::io::{self, Write};

use minijinja::{Environment, UndefinedBehavior};
use serde::Serialize;

macro_rules! sources {
    ($($name:literal),*) => { [$(($name, include_str!($name))),*] };
}

/// The ending `.html` is what turns escaping on.
const SOURCES: [(&str, &str); 18] = sources!(
    "templates/head.html",
    "templates/report-start.html",
    "templates/report-row.html",
    "templates/report-end.html",
    "templates/bench.html",
    "templates/audit.html",
    "templates/table.html",
    "templates/parts.html",
    "templates/viewer.html",
    "page.css",
    "scripts/elements.js",
    "scripts/charts.js",
    "scripts/attempt.js",
    "scripts/list.js",
    "scripts/page.js",
    "scripts/saved.js",
    "scripts/overview.js",
    "scripts/viewer.js"
);

/// The templates, with the style sheet and scripts as globals such as `page_css`.
pub(crate) struct Templates(Environment<'static>);

impl Templates {
    pub(crate) fn new() -> io::Result<Self> {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_keep_trailing_newline(true);
        environment.set_trim_blocks(true);
        for (name, source) in SOURCES {
            if name.ends_with(".html") {
                environment.add_template(name, source).map_err(io::Error::other)?;
            } else {
                environment.add_global(
                    name.trim_start_matches("scripts/").replace('.', "_"),
                    minijinja::Value::from_safe_string(source.into()),
                );
            }
        }
        Ok(Self(environment))
    }

    pub(crate) fn render(&self, name: &str, values: impl Serialize, to: &mut dyn Write) -> io::Result<()> {
        let template = self.0.get_template(&format!("templates/{name}.html")).map_err(io::Error::other)?;
        let page = template.render(values).map_err(io::Error::other)?;
        to.write_all(page.as_bytes())
    }
}
