//! Turns scenarios' files into a plan. All that can be refused is refused here, before the first request.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::{BufWriter, Write};

use rook_core::grade::check::Probe;
use rook_core::run::plan::{self, Selection};
use rook_core::run::record::{LabelPool, PlanEntry, Shard, Skipped, Snapshot};
use rook_core::spec::permission::Action;
use rook_core::spec::profile::{Profile, unset_variable};
use rook_core::spec::scenario::{Scenario, ScenarioId};
use rook_core::template::{Scope, Vars};
use rook_core::{Problem, Result, text};

use super::run::{Snapshots, SnapshotsWriter};
use crate::workspace::{Agent, Feature, ScenarioSet, StoredScenario};
use std::borrow::Cow;

/// Beyond so many scenarios, titles stay in the snapshots and out of memory.
const MOST_TITLES: usize = 50_000;
/// Each is held with its reason, and so many rows of a table can only have one mistake in common.
const MOST_UNRUNNABLE_ROWS: usize = 50_000;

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
    /// Those that the scenarios hold, by the names in their masks.
    pub credentials: Vec<(String, String)>,
    pub mcp_servers: BTreeSet<String>,
    pub judge: bool,
    pub stages_tools: bool,
    pub has_snapshots: bool,
    pub answers_pauses: bool,
    pub dashed_goal: Option<ScenarioId>,
    /// Where their recordings are, if the profile has a gateway.
    pub recording_folders: BTreeSet<String>,
}

/// The flags that shape a plan.
#[derive(Default)]
pub struct PlanOptions {
    pub selection: Selection,
    pub repeat: Option<u32>,
    pub shard: Option<Shard>,
    /// It is one of several plans, and the others may have all that is selected.
    pub may_be_empty: bool,
    pub updates_snapshots: bool,
}

struct Examined {
    id: ScenarioId,
    item: Option<ScenarioId>,
    /// Those of the selection that it has.
    labels: Vec<String>,
    disposition: Disposition,
}

enum Disposition {
    Planned(Box<(PlanEntry, String, RunNeeds)>),
    Unrunnable(Problem),
    Skipped(&'static str),
}

impl Plan {
    /// Reads, selects and checks the set's scenarios.
    pub fn make(set: &ScenarioSet, profile: &Profile, options: &PlanOptions) -> Result<Self> {
        let agent = &set.agent;
        let features = agent.features()?;
        let mut writer = SnapshotsWriter::scratch()?;
        let mut entries = Vec::new();
        let mut unrunnable = Vec::new();
        let mut skipped = Vec::new();
        let mut needs = RunNeeds::default();
        let mut labels = HashSet::new();
        let mut label_pool = LabelPool::default();
        // Each of the suites' items, and why it is left out if all of its rows are.
        let mut items = BTreeMap::new();
        let is_the_only_profile =
            set.profile_names()?.is_empty() && set.inline_profiles().any(|own| own.id == profile.id);
        let examine = |stored: StoredScenario| Examined {
            id: stored.id.clone(),
            item: stored.item.clone(),
            labels: options.selection.labels_of(&stored.file),
            disposition: Disposition::of(stored, agent, (profile, is_the_only_profile), options, &features),
        };
        let mut warnings = set.each(examine, |Examined { id, item, labels: own_labels, disposition }| {
            labels.extend(own_labels);
            let is_in_a_suite = item.is_some();
            if let Some(item) = item {
                let why = if let Disposition::Skipped(why) = disposition { Some(why) } else { None };
                items.entry(item).and_modify(|known: &mut Option<_>| *known = known.and(why)).or_insert(why);
            }
            match disposition {
                Disposition::Planned(planned) => {
                    let (entry, line, own) = *planned;
                    let title = if entries.len() < MOST_TITLES { entry.title } else { Box::default() };
                    entries.push(label_pool.share(PlanEntry { snapshot: writer.add(line), title, ..entry }));
                    needs.merge(own);
                }
                Disposition::Unrunnable(why) if is_in_a_suite && unrunnable.len() >= MOST_UNRUNNABLE_ROWS => {
                    return Err(Problem { message: format!("over 50,000 rows cannot run: {}", why.message), ..why });
                }
                Disposition::Unrunnable(why) => unrunnable.push((id, why)),
                Disposition::Skipped(why) => skipped.push((id, why)),
            }
            Ok(())
        })?;
        // A label with spaces was asked for both whole and word by word.
        let words: HashSet<_> = labels.iter().flat_map(|label| label.split(' ')).collect();
        let unknown: BTreeSet<_> = options
            .selection
            .labels()
            .filter(|label| !label.is_empty() && !label.contains(' ') && !words.contains(label.as_str()))
            .collect();
        let unknown = unknown.iter().map(|label| {
            Problem::new(format!("no scenario has the class, category or tag `{label}`"))
                .remedy("`rook scenarios list` shows those that there are.")
        });
        Problem::all(unknown.collect())?;
        let is_asked_for =
            |id: &ScenarioId| options.selection.only.as_ref().is_some_and(|only| only.contains(id.as_str()));
        let whole_items = items.iter().filter_map(|(id, why)| Some((id, (*why)?)));
        let left_out = skipped.iter().map(|(id, why)| (id, *why)).chain(whole_items);
        for (id, why) in left_out.filter(|(id, _)| is_asked_for(id)).collect::<BTreeMap<_, _>>() {
            warnings.push(Problem::new(format!("{id} was asked for, and is not run since it is {why}")));
        }
        entries.sort_unstable_by(|a, b| a.scenario_id.cmp(&b.scenario_id));
        unrunnable.sort_by(|(a, _), (b, _)| a.cmp(b));
        let mut whole = BufWriter::new(blake3::Hasher::new());
        for entry in &entries {
            let _ = writeln!(whole, "{} {} {}", entry.scenario_id, entry.definition, entry.attempts);
        }
        for (id, _) in &unrunnable {
            let _ = write!(whole, "{id}");
        }
        let _ = whole.flush();
        let revision = text::revision(whole.get_ref().finalize().as_bytes());
        let mut plan = Self { entries, snapshots: writer.finish()?, unrunnable, skipped, needs, warnings, revision };
        plan.ensure_selection(agent, &items.into_keys().collect::<Vec<_>>(), options)?;
        if let Some(shard) = options.shard {
            let mut positions = 0..;
            plan.entries.retain(|_| positions.next().is_some_and(|n| shard.takes(n)));
            plan.unrunnable.retain(|_| positions.next().is_some_and(|n| shard.takes(n)));
        }
        Ok(plan)
    }

    fn ensure_selection(&self, agent: &Agent, items: &[ScenarioId], options: &PlanOptions) -> Result<()> {
        let ids = || {
            let others = self.unrunnable.iter().map(|(id, _)| id).chain(self.skipped.iter().map(|(id, _)| id));
            items
                .iter()
                .chain(self.entries.iter().map(|entry| &entry.scenario_id))
                .chain(others)
                .map(ScenarioId::as_str)
        };
        if let Some(only) = &options.selection.only {
            let mut unknown: BTreeSet<_> = only.iter().map(String::as_str).collect();
            for id in ids() {
                unknown.remove(id);
            }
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
                .remedy("Name a suite with `rook run FILE`, or add some with `rook scenarios add`, `rook scenarios import` or `rook generate`.")),
            (0, skipped) if !options.may_be_empty => {
                Err(Problem::new(format!("the selection matches none of the {}", text::count(skipped, "scenario")))
                    .remedy("`rook scenarios list` shows their ids, classes and whether they are excluded."))
            }
            _ => Ok(()),
        }
    }

    pub fn unrunnable(&self) -> Vec<Skipped> {
        self.unrunnable.iter().map(|(id, why)| Skipped { scenario_id: id.to_string(), why: why.sentence() }).collect()
    }

    /// The `vars` of its first scenario.
    pub fn first_vars(&self) -> Option<Vars> {
        let line = self.snapshots.line(self.entries.first()?).ok()?;
        let snapshot: Snapshot = rook_core::secret::Masker::default().restore_json(&line).ok()?;
        Some(snapshot.scenario.vars)
    }

    /// A plan of scenarios that have no files.
    pub fn of(scenarios: impl IntoIterator<Item = Scenario>, profile: &Profile) -> Result<Self> {
        let mut writer = SnapshotsWriter::scratch()?;
        let mut needs = RunNeeds::default();
        let entry = |scenario: Scenario| {
            needs.merge(RunNeeds::of(&scenario, Scope::new(&|_| None)));
            let (entry, line) = freeze(scenario, String::new(), profile);
            PlanEntry { snapshot: writer.add(line), ..entry }
        };
        let entries = scenarios.into_iter().map(entry).collect();
        Ok(Self {
            entries,
            snapshots: writer.finish()?,
            unrunnable: Vec::new(),
            skipped: Vec::new(),
            needs,
            warnings: Vec::new(),
            revision: String::new(),
        })
    }
}

impl Disposition {
    fn of(
        stored: StoredScenario,
        agent: &Agent,
        (profile, is_the_only_profile): (&Profile, bool),
        options: &PlanOptions,
        features: &[Feature],
    ) -> Self {
        let by_id = || Selection { only: options.selection.only.clone(), ..Selection::default() };
        let selection = if stored.has_labels { Cow::Borrowed(&options.selection) } else { Cow::Owned(by_id()) };
        if let Some(why) = selection.reason_to_skip(&stored.names(), &stored.file) {
            return Self::Skipped(why);
        }
        if stored.not_for.contains(&profile.id) {
            return Self::Skipped("for other profiles");
        }
        let lookup = |name: &str| agent.workspace.variables.get(name);
        let mut scope = Scope::new(&lookup);
        let mut scenario = match stored.compile(agent, Some(profile), &mut scope) {
            Ok(scenario) => scenario,
            Err(why) => return Self::Unrunnable(why),
        };
        if profile.gateway.is_some() {
            scenario.file.expanded.source.clone_from(&stored.shown);
            scenario.file.expanded.profile = if is_the_only_profile { String::new() } else { profile.id.clone() };
        }
        scenario.file.expanded.updates_snapshots = options.updates_snapshots && scenario.file.has_snapshots();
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
            credentials: file.credentials(&scenario.id),
            mcp_servers: scenario.probes().filter_map(server).collect(),
            stages_tools: scenario.tools.is_some(),
            has_snapshots: file.has_snapshots(),
            answers_pauses: file.answers_pauses(),
            judge: scenario.needs_a_judge(),
            recording_folders: (!file.expanded.source.is_empty())
                .then(|| file.recordings_folder())
                .into_iter()
                .collect(),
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
        self.credentials.extend(other.credentials);
        self.mcp_servers.extend(other.mcp_servers);
        self.recording_folders.extend(other.recording_folders);
        self.judge |= other.judge;
        self.stages_tools |= other.stages_tools;
        self.has_snapshots |= other.has_snapshots;
        self.answers_pauses |= other.answers_pauses;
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
