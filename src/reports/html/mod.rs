//! The HTML pages. Each is a template in `templates/`, so whatever goes into one is escaped.

mod bench;
mod report;
mod templates;

pub(crate) use bench::bench_page;
pub(super) use report::write;
