//! The rules for joining shards: which sets of runs are one whole plan, and the header of their union.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::plan::RunHeader;
use crate::{Problem, Result};

/// A run that is offered for merging.
pub struct Candidate<'a> {
    /// As the user named it.
    pub name: &'a str,
    pub header: &'a RunHeader,
    pub is_live: bool,
}

/// Refuses anything but each shard of one plan, once.
pub fn ensure_whole(runs: &[Candidate]) -> Result<()> {
    let Some(first) = runs.iter().find(|run| run.header.shard.is_some()).or(runs.first()) else { return Ok(()) };
    let mut problems = Vec::new();
    let mut refuse = |fault: String, remedy: &str| problems.push(Problem::new(fault).remedy(remedy));
    let mut seen = HashMap::new();
    let mut from_other_plans = Vec::new();
    for Candidate { name, header, is_live } in runs {
        let Some(shard) = header.shard else {
            refuse(format!("{name} is not a shard"), "Merge the runs that `rook run --shard I/N` made.");
            continue;
        };
        if !same_plan(header, first.header) {
            from_other_plans.push(shard.index);
            let fault = format!("{name} is from another plan than {}", first.name);
            refuse(fault, "Run every shard from one commit, with the same flags.");
        } else if let Some(other) = seen.insert(shard.index, name) {
            let fault = format!("shard {}/{} is repeated: {other} and {name}", shard.index, shard.count);
            refuse(fault, "Give each shard once.");
        } else if *is_live {
            refuse(format!("{name} is still running"), "Wait for it to end.");
        }
    }
    let mut judged = runs.iter().filter(|run| run.header.judge.is_some());
    if let Some(one) = judged.next()
        && let Some(other) = judged.find(|other| other.header.panel.differs_from(&one.header.panel))
    {
        let fault = format!("{} and {} differ in their judges, votes or --judge-confidence", one.name, other.name);
        refuse(fault, "Run every shard with the same flags.");
    }
    let count = first.header.shard.map_or(0, |shard| shard.count);
    let missing = (1..=count).filter(|index| !seen.contains_key(index) && !from_other_plans.contains(index));
    let missing: Vec<_> = missing.take(100).map(|index| format!("{index}/{count}")).collect();
    if !missing.is_empty() {
        refuse(format!("missing shards: {}", missing.join(", ")), "Give every shard, even an empty one.");
    }
    Problem::all(problems)
}

fn same_plan(one: &RunHeader, other: &RunHeader) -> bool {
    one.shard.map(|shard| shard.count) == other.shard.map(|shard| shard.count)
        && one.pins.tree_hash == other.pins.tree_hash
        && one.agent_id == other.agent_id
        && one.min_passes == other.min_passes
        && one.recordings == other.recordings
}

/// The header of the run that these shards make together.
pub fn joined_header(shards: &[&RunHeader], name: String) -> RunHeader {
    let mut unrunnable: Vec<_> = shards.iter().flat_map(|header| header.unrunnable.clone()).collect();
    unrunnable.sort_by(|a, b| a.scenario_id.cmp(&b.scenario_id));
    let secrets: BTreeSet<_> = shards.iter().flat_map(|header| header.secrets.clone()).collect();
    let mut secret_tags = BTreeMap::<String, String>::new();
    for (name, tag) in shards.iter().flat_map(|header| &header.secret_tags) {
        secret_tags.entry(name.clone()).and_modify(|all| all.extend([" ", tag])).or_insert_with(|| tag.clone());
    }
    RunHeader {
        name,
        secret_tags,
        concurrency: shards.iter().map(|header| header.concurrency).sum(),
        test_mode: shards.iter().any(|header| header.test_mode),
        secrets: secrets.into_iter().collect(),
        judge: shards.iter().find_map(|header| header.judge.clone()),
        panel: shards
            .iter()
            .find(|header| header.judge.is_some())
            .map(|header| header.panel.clone())
            .unwrap_or_default(),
        folders: shards.iter().map(|header| header.folders).max().unwrap_or_default(),
        shard: None,
        queue_key: None,
        unrunnable,
        ..shards.first().copied().cloned().unwrap_or_default()
    }
}
