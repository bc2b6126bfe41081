//! Calls a scenario's `script` checks, and keeps their results with its evidence.

use std::path::Path;
use std::time::Duration;

use rook_core::limits::Limits;
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::observe::evidence::{Evidence, ProbeResult};
use rook_core::spec::scenario::Scenario;
use tokio_util::sync::CancellationToken;

use super::pool::{Invocation, Scripts};
use crate::Deadline;

/// Calls those that `evidence` has no result for. It fails only if the run is cancelled.
pub async fn script_checks(
    scripts: &Scripts,
    root: &Path,
    limits: &Limits,
    scenario: &Scenario,
    evidence: &mut Evidence,
    cancel: &CancellationToken,
) -> Result<(), Failure> {
    let folder = root.join(&scenario.file.expanded.folder);
    let usual = Duration::try_from_secs_f64(limits.script_seconds).unwrap_or_default();
    let deadline = Deadline::new("it", scenario.timeout.unwrap_or(usual), cancel);
    for (key, script, inputs) in scenario.script_checks(evidence) {
        if evidence.probes.contains_key(key) {
            continue;
        }
        let mut results = Vec::new();
        for input in &inputs {
            let invocation = Invocation {
                script,
                folder: &folder,
                text: &input.reply,
                context: &input.context,
                unknown: input.unknown.keys().map(String::as_str).collect(),
                deadline: &deadline,
            };
            let called = scripts.call(invocation, &mut None).await;
            evidence.printed += &called.printed;
            match called.result {
                Err(failure) if failure.kind == FailureKind::Cancelled => return Err(failure),
                result => results.push(input.result(result)),
            }
        }
        evidence.probes.insert(key.to_owned(), ProbeResult::Returned { results });
    }
    Ok(())
}
