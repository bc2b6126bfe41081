//! Which files a report may replace.

use std::io::Read;
use std::path::Path;

use rook_core::{Problem, Result};
use rook_io::sys::files;

/// The endings of suites, tables and scripts. No report has one, apart from CSV.
const OF_TESTS: [&str; 16] = [
    "yaml", "yml", "json", "jsonl", "ndjson", "tsv", "xlsx", "xlsm", "xls", "ods", "py", "js", "mjs", "cjs", "ts", "sh",
];

/// Refuses a file that this command has read, or that may hold tests.
pub(crate) fn ensure_replaceable(path: &Path) -> Result<()> {
    if !path.is_file() {
        return Ok(());
    }
    let mut start = Vec::new();
    // A file that cannot be read is taken as empty. Writing it will say what is wrong.
    let _ = std::fs::File::open(path).and_then(|file| file.take(1 << 16).read_to_end(&mut start));
    let start = start.trim_ascii();
    let is_a_report = [&b"run_id,profile_id,"[..], b"<?xml", b"<!"].iter().any(|own| start.starts_with(own));
    let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let has_rows = ending == "csv" && start.iter().any(|byte| b"\r\n".contains(byte));
    let why = if files::was_read(path) {
        "this command reads it"
    } else if !start.is_empty() && !is_a_report && (has_rows || OF_TESTS.contains(&ending.as_str())) {
        "it may hold tests"
    } else {
        return Ok(());
    };
    Err(Problem::new(format!("a report would replace {}, and {why}", path.display()))
        .remedy("Give the report another name, or remove that file first."))
}
