//! Asks a model why each cluster did not pass, and keeps each answer as it comes.

use futures_util::{StreamExt, stream};
use rook_authoring::author::explain::ClusterEvidence;
use rook_core::Result;
use rook_core::run::record::RunState;
use rook_core::run::record::Snapshot;
use rook_core::run::report::Cluster;
use rook_core::text::count;
use rook_core::yaml;
use rook_io::store::run::RunStore;
use rook_io::workspace::Feature;

use super::models::{ModelSession, stops_further_calls};
use crate::app::App;

const MEMBERS_SHOWN: usize = 3;
const MOST_CLUSTERS: usize = 50;

pub(crate) async fn explain(app: &App, session: &ModelSession<'_>, run: &RunStore, run_state: &RunState) -> Result<()> {
    let report = run.report(run_state);
    let mut causes = run.root_causes();
    let header = &run_state.header;
    let features =
        app.agent_of_run(&header.agent_id, &header.suites).and_then(|agent| agent.features()).unwrap_or_default();
    let open: Vec<_> = report.clusters.iter().filter(|cluster| cluster.root_cause.is_none()).collect();
    if open.len() > MOST_CLUSTERS {
        app.ui.warn(&format!(
            "{MOST_CLUSTERS} of {} are explained now; `rook report --rca` goes on",
            count(open.len(), "cluster")
        ));
    }
    let explain = async |cluster: &'_ Cluster| {
        let cases = cases(run, run_state, cluster, &features);
        (cluster.id.clone(), cluster.key(), session.ask("root cause", cases.prompt(), |reply| cases.read(reply)).await)
    };
    let mut answers = stream::iter(open.into_iter().take(MOST_CLUSTERS).map(&explain)).buffer_unordered(4);
    while let Some((id, key, answer)) = answers.next().await {
        match answer {
            Ok(found) => {
                causes.insert(key, found);
                run.save_root_causes(&causes)?;
                app.ui.progress(&format!("explained {id}"));
            }
            Err(failure) => {
                app.ui.warn(&format!("{id} has no root cause: {failure}"));
                if stops_further_calls(&failure) {
                    break;
                }
            }
        }
    }
    Ok(())
}

fn cases(run: &RunStore, run_state: &RunState, cluster: &Cluster, features: &[Feature]) -> ClusterEvidence {
    let frozen = run.snapshots().ok();
    let member = |id: &String| {
        let row = run_state.row(&id.clone().try_into().ok()?)?;
        let (_, attempt, _) = run_state.result(row)?;
        let stored = run.attempt(run_state, row, attempt);
        let line = frozen.as_ref().and_then(|frozen| frozen.line(&row.entry).ok()).unwrap_or_default();
        let file = serde_json::from_str::<Snapshot>(&line).map(|own| own.scenario).unwrap_or_default();
        let feature = features
            .iter()
            .find(|own| Some(&own.id) == file.feature_id.as_ref())
            .map(|own| yaml::to_string(&own.content));
        let purpose = format!("{}\n{}", file.why, feature.unwrap_or_default());
        Some((stored.evidence().ok()?, stored.verdict().ok()?, purpose.trim().to_owned()))
    };
    ClusterEvidence::new(
        &cluster.scenarios.iter().filter_map(|own| member(&own.scenario_id)).take(MEMBERS_SHOWN).collect::<Vec<_>>(),
    )
}
