//! Turns an agent's files into a plan. All that can be refused is refused here, before the first request.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use rook_core::check::Probe;
use rook_core::permission::Action;
use rook_core::plan::{self, Selection};
use rook_core::profile::{Profile, unset_variable};
use rook_core::record::{PlanEntry, Shard, Skipped, Snapshot};
use rook_core::scenario::{Scenario, ScenarioId};
use rook_core::template::Scope;
use rook_core::{Problem, Result, text};

use crate::run::{Snapshots, SnapshotsWriter};
use crate::workspace::{Agent, Feature, StoredScenario};

/// The scenarios that a run will take, frozen, with those that it will not and why.
pub struct Plan {
    pub entries: Vec<PlanEntry>,
    pub snapshots: Snapshots,
    pub unrunnable: Vec<(ScenarioId, Problem)>,
    pub skipped: Vec<(ScenarioId, &'static str)>,
    pub needs: RunNeeds,
    pub warnings: Vec<Problem>,
    /// Of every selected scenario, before sharding.
    pub revision: String,
}

/// What a set of scenarios asks of the run.
#[derive(Debug, Default, Clone)]
pub struct RunNeeds {
    pub actions: BTreeSet<Action>,
    pub variables: BTreeMap<String, Option<String>>,
    pub mcp_servers: BTreeSet<String>,
    pub judge: bool,
    pub dashed_goal: Option<ScenarioId>,
}

/// The flags that shape a plan.
#[derive(Default)]
pub struct PlanOptions {
    pub selection: Selection,
    pub repeat: Option<u32>,
    pub shard: Option<Shard>,
}

enum Disposition {
    Planned(Box<(PlanEntry, String, RunNeeds)>),
    Unrunnable(Problem),
    Skipped(&'static str),
}

impl Plan {
    /// Reads, selects and checks the agent's scenarios.
    pub fn make(agent: &Agent, profile: &Profile, options: &PlanOptions) -> Result<Self> {
        let features = agent.features()?;
        let mut writer = SnapshotsWriter::scratch()?;
        let mut entries = Vec::new();
        let mut unrunnable = Vec::new();
        let mut skipped = Vec::new();
        let mut needs = RunNeeds::default();
        let disposition = |stored: StoredScenario| {
            (
                stored.id.clone(),
                options.selection.labels_of(&stored.file),
                Disposition::of(stored, agent, profile, options, &features),
            )
        };
        let mut labels = HashSet::new();
        let mut warnings = agent.each_scenario(disposition, |(id, own_labels, disposition)| {
            labels.extend(own_labels);
            match disposition {
                Disposition::Planned(planned) => {
                    let (entry, line, own) = *planned;
                    entries.push(PlanEntry { snapshot: writer.add(&line), ..entry });
                    needs.merge(own);
                }
                Disposition::Unrunnable(why) => unrunnable.push((id, why)),
                Disposition::Skipped(why) => skipped.push((id, why)),
            }
        })?;
        // A label with spaces was asked for both whole and word by word.
        let words: HashSet<_> = labels.iter().flat_map(|label| label.split(' ')).collect();
        let unknown: BTreeSet<_> = options
            .selection
            .labels()
            .filter(|label| !label.is_empty() && !label.contains(' ') && !words.contains(label.as_str()))
            .collect();
        warnings.extend(
            unknown.iter().map(|label| Problem::new(format!("no scenario has the class, category or tag `{label}`"))),
        );
        let is_asked_for =
            |id: &ScenarioId| options.selection.only.as_ref().is_some_and(|only| only.contains(id.as_str()));
        for (id, why) in skipped.iter().filter(|(id, _)| is_asked_for(id)) {
            warnings.push(Problem::new(format!("{id} was asked for, and is not run since it is {why}")));
        }
        entries.sort_unstable_by(|a, b| a.scenario_id.cmp(&b.scenario_id));
        unrunnable.sort_by(|(a, _), (b, _)| a.cmp(b));
        let mut whole = blake3::Hasher::new();
        for entry in &entries {
            whole.update(format!("{} {} {}\n", entry.scenario_id, entry.definition, entry.attempts).as_bytes());
        }
        for (id, _) in &unrunnable {
            whole.update(id.as_str().as_bytes());
        }
        let revision = text::revision(whole.finalize().as_bytes());
        let mut plan = Self { entries, snapshots: writer.finish()?, unrunnable, skipped, needs, warnings, revision };
        plan.ensure_selection(agent, &options.selection)?;
        if let Some(shard) = options.shard {
            let mut positions = 0..;
            plan.entries.retain(|_| positions.next().is_some_and(|n| shard.takes(n)));
            plan.unrunnable.retain(|_| positions.next().is_some_and(|n| shard.takes(n)));
        }
        Ok(plan)
    }

    fn ensure_selection(&self, agent: &Agent, selection: &Selection) -> Result<()> {
        let ids = || {
            let others = self.unrunnable.iter().map(|(id, _)| id).chain(self.skipped.iter().map(|(id, _)| id));
            self.entries.iter().map(|entry| &entry.scenario_id).chain(others).map(ScenarioId::as_str)
        };
        if let Some(only) = &selection.only {
            let known: HashSet<_> = ids().collect();
            let unknown: BTreeSet<_> = only.iter().map(String::as_str).filter(|id| !known.contains(id)).collect();
            if let Some(first) = unknown.first() {
                let nearest =
                    text::nearest(first, ids()).map(|(id, _)| format!("The nearest is {id}; ")).unwrap_or_default();
                return Err(Problem::new(format!("no scenario has the id {}", Vec::from_iter(unknown).join(", ")))
                    .remedy(format!("{nearest}`rook scenarios list` shows them all."))
                    .at("--only"));
            }
        }
        match (self.entries.len() + self.unrunnable.len(), self.skipped.len()) {
            (0, 0) => Err(Problem::new(format!("the agent `{}` has no scenarios", agent.id))
                .remedy("Add some with `rook scenarios add`, `rook scenarios import` or `rook generate`.")),
            (0, skipped) => {
                Err(Problem::new(format!("the selection matches none of the {}", text::count(skipped, "scenario")))
                    .remedy("`rook scenarios list` shows their ids, classes and whether they are excluded."))
            }
            _ => Ok(()),
        }
    }

    pub fn unrunnable(&self) -> Vec<Skipped> {
        self.unrunnable.iter().map(|(id, why)| Skipped { scenario_id: id.to_string(), why: why.sentence() }).collect()
    }

    /// A plan of scenarios that have no files.
    pub fn of(scenarios: impl IntoIterator<Item = Scenario>, profile: &Profile) -> Result<Self> {
        let mut writer = SnapshotsWriter::scratch()?;
        let entry = |scenario: Scenario| {
            let (entry, line) = freeze(scenario, String::new(), profile);
            PlanEntry { snapshot: writer.add(&line), ..entry }
        };
        let entries = scenarios.into_iter().map(entry).collect();
        Ok(Self {
            entries,
            snapshots: writer.finish()?,
            unrunnable: Vec::new(),
            skipped: Vec::new(),
            needs: RunNeeds::default(),
            warnings: Vec::new(),
            revision: String::new(),
        })
    }
}

impl Disposition {
    fn of(
        stored: StoredScenario,
        agent: &Agent,
        profile: &Profile,
        options: &PlanOptions,
        features: &[Feature],
    ) -> Self {
        if let Some(why) = options.selection.reason_to_skip(&stored.id, &stored.file) {
            return Self::Skipped(why);
        }
        let lookup = |name: &str| agent.workspace.variables.get(name);
        let mut scope = Scope::new(&lookup);
        let scenario = match stored.compile(agent, Some(profile), &mut scope) {
            Ok(scenario) => scenario,
            Err(why) => return Self::Unrunnable(why),
        };
        let needs = RunNeeds::of(&scenario, scope);
        let stale = stored.is_stale(features);
        let (entry, line) = freeze(scenario, stored.text, profile);
        Self::Planned(Box::new((
            PlanEntry { attempts: options.repeat.unwrap_or(entry.attempts), stale, ..entry },
            line,
            needs,
        )))
    }
}

/// A scenario's entry in a plan, and its snapshot's line.
fn freeze(scenario: Scenario, source: String, profile: &Profile) -> (PlanEntry, String) {
    let entry = PlanEntry {
        exclusive: plan::needs_lease(&scenario, profile),
        ..PlanEntry::of(scenario.id.clone(), &scenario.file)
    };
    (entry, Snapshot { source, scenario: scenario.file }.to_line())
}

impl RunNeeds {
    /// `scope` is the one that `scenario` was compiled in.
    pub fn of(scenario: &Scenario, scope: Scope) -> Self {
        let file = &scenario.file;
        let server = |(_, probe): (_, &Probe)| {
            if let Probe::Mcp { call, .. } = probe { Some(call.server.clone()) } else { None }
        };
        Self {
            actions: scenario.actions().into_iter().collect(),
            variables: scope.variables.into_iter().collect(),
            mcp_servers: scenario.probes().filter_map(server).collect(),
            judge: scenario.criteria.iter().any(|criterion| criterion.needs_model())
                || !file.success_signals().is_empty(),
            dashed_goal: file
                .setup_messages
                .iter()
                .chain([&file.goal])
                .any(|text| text.starts_with('-'))
                .then(|| scenario.id.clone()),
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.actions.extend(other.actions);
        self.variables.extend(other.variables);
        self.mcp_servers.extend(other.mcp_servers);
        self.judge |= other.judge;
        self.dashed_goal = self.dashed_goal.take().or(other.dashed_goal);
    }

    pub(crate) fn ensure_variables(&self) -> Result<()> {
        Problem::all(
            self.variables
                .iter()
                .filter(|(_, value)| value.is_none())
                .map(|(name, _)| unset_variable(name, None))
                .collect(),
        )
    }
}
