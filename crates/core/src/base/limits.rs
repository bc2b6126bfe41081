//! How much rook takes in before it refuses, as set under `limits` in `settings.json`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Problem, Result};

/// The bounds that keep one file or reply from exhausting the machine.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub yaml_bytes: usize,
    pub reply_bytes: usize,
    pub artifact_bytes: usize,
    pub observed_files: usize,
    pub judge_evidence_bytes: usize,
    pub judge_image_bytes: usize,
    pub judge_timeout_seconds: f64,
    pub check_seconds: f64,
    pub script_seconds: f64,
    pub script_threads: usize,
    pub script_processes: usize,
    pub transcript_days: u64,
    pub transcript_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            yaml_bytes: 4 << 20,
            reply_bytes: 32 << 20,
            artifact_bytes: 256 << 20,
            observed_files: 200_000,
            judge_evidence_bytes: 100_000,
            judge_image_bytes: 3_750_000,
            judge_timeout_seconds: 120.0,
            check_seconds: 10.0,
            script_seconds: 60.0,
            script_threads: 64,
            script_processes: 4,
            transcript_days: 14,
            transcript_bytes: 1 << 30,
        }
    }
}

/// The sentence for `what` going past `limit`.
pub fn exceeded(what: &str, limit: usize, setting: &str) -> String {
    let size = match limit {
        _ if !setting.ends_with("bytes") => limit.to_string(),
        _ if limit >= 1 << 20 && limit.is_multiple_of(1 << 20) => format!("{} MiB", limit >> 20),
        _ => format!("{limit} bytes"),
    };
    format!("{what} is past the limit of {size}; `limits.{setting}` in settings.json raises it")
}

/// How many times one scenario may be repeated.
pub const MOST_ATTEMPTS: u32 = 1000;

/// A positive span of time, of at most a year.
pub fn seconds(seconds: f64) -> Result<Duration> {
    let span = Duration::try_from_secs_f64(seconds).ok().filter(|span| seconds > 0.0 && span.as_secs() <= 366 * 86_400);
    span.ok_or_else(|| {
        Problem::new(format!("{seconds} is not a span of seconds")).remedy("Give a number above 0, such as 30.")
    })
}
