//! Which files a report may replace.

use std::io::Read;
use std::path::Path;

use rook_core::{Problem, Result};
use rook_io::sys::files;

/// The endings of suites, tables and scripts.
const OF_TESTS: [&str; 16] = [
    "yaml", "yml", "json", "jsonl", "ndjson", "tsv", "xlsx", "xlsm", "xls", "ods", "py", "js", "mjs", "cjs", "ts", "sh",
];

/// Refuses a file that this command has read, or that holds something other than an earlier report.
pub(crate) fn ensure_replaceable(path: &Path) -> Result<()> {
    if !path.is_file() {
        return Ok(());
    }
    let mut start = Vec::new();
    // A file that cannot be read is taken as empty. Writing it will say what is wrong.
    let _ = std::fs::File::open(path).and_then(|file| file.take(1 << 16).read_to_end(&mut start));
    let start = start.trim_ascii();
    let holds = |mark: &str| start.windows(mark.len()).any(|own| own == mark.as_bytes());
    let is_a_report = ["run_id,profile_id,", "## rook:"].iter().any(|own| start.starts_with(own.as_bytes()))
        || (start.starts_with(b"<") && (holds("<testsuite") || holds("<title>rook")));
    let name = files::name(path).to_lowercase();
    // A CI job's summary has no ending, and other steps write to it too.
    let ending = name.rsplit_once('.').map(|(_, ending)| ending);
    let is_someone_s =
        ending.is_some_and(|ending| OF_TESTS.contains(&ending) || start.iter().any(|byte| b" \r\n=".contains(byte)));
    let why = if files::was_read(path) {
        "this command reads it"
    } else if !start.is_empty() && !is_a_report && is_someone_s {
        "it is not an earlier report"
    } else {
        return Ok(());
    };
    Err(Problem::new(format!("a report would replace {}, and {why}", path.display()))
        .remedy("Give the report another name, or remove that file first."))
}
