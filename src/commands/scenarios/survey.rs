//! `rook scenarios list` and `check`: every scenario, held against a profile.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use rook_core::spec::profile::Profile;
use rook_core::spec::scenario::{Scenario, ScenarioId, lint};
use rook_core::template::Scope;
use rook_core::text::{clip, count, one_line};
use rook_core::{Problem, Result};
use rook_io::lock;
use rook_io::workspace::{Agent, ScenarioSet, StoredScenario};
use serde::Serialize;
use serde_json::json;

use crate::app::App;
use crate::running::profiles;
use crate::ui::CommandOutput;
use rook_core::secret::Masker;

#[derive(Serialize)]
struct Listing<'a> {
    agent_id: &'a str,
    profile_id: Option<String>,
    total: usize,
    runnable: usize,
    scenarios: Vec<ScenarioRow>,
}

#[derive(Serialize)]
struct ScenarioRow {
    scenario_id: ScenarioId,
    title: String,
    feature_id: Option<String>,
    class: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    category: Option<String>,
    state: &'static str,
    excluded: bool,
    /// The reason.
    unrunnable: Option<String>,
    multi_turn: bool,
    criteria: usize,
}

/// Scenarios can be surveyed before there is a profile.
fn profiles(app: &App, set: &ScenarioSet, asked: Option<&str>) -> Result<Vec<Profile>> {
    let agent = &set.agent;
    let compile = |name: Option<&str>| set.profile(name).and_then(|stored| profiles::compile(app, agent, &stored));
    let names = if asked.is_none() { set.profile_names()? } else { Vec::new() };
    if !names.is_empty() {
        return names.iter().map(|name| compile(Some(name))).collect();
    }
    match compile(asked) {
        Err(problem) if asked.is_none() && !set.names_a_profile() => {
            if agent.count("profiles") > 0 {
                app.ui.warning(&problem);
            }
            Ok(Vec::new())
        }
        compiled => Ok(vec![compiled?]),
    }
}

/// The scenario as each profile that it is sent through would run it, or the first reason that one cannot.
fn held_against<'a>(
    stored: &StoredScenario,
    agent: &Agent,
    profiles: &'a [Profile],
) -> Result<Vec<(Scenario, Option<&'a Profile>)>> {
    let mut own: Vec<_> = profiles.iter().filter(|profile| !stored.not_for.contains(&profile.id)).map(Some).collect();
    if own.is_empty() {
        own.push(None);
    }
    let lookup = |name: &str| agent.workspace.variables.get(name);
    own.into_iter().map(|profile| Ok((stored.compile(agent, profile, &mut Scope::new(&lookup))?, profile))).collect()
}

pub(super) fn list(app: &App, set: &ScenarioSet, asked: Option<&str>) -> Result<CommandOutput> {
    let agent = &set.agent;
    let profiles = profiles(app, set, asked)?;
    let features = agent.features()?;
    let listed = |stored: StoredScenario| {
        if asked.is_some_and(|id| stored.not_for.iter().any(|other| other == id)) {
            return None;
        }
        let why = held_against(&stored, agent, &profiles).err();
        let stale = stored.is_stale(&features);
        let file = stored.file;
        let goal = Masker::new(file.credentials(&stored.id)).text(&file.goal).into_owned();
        let states = [(file.excluded, "excluded"), (why.is_some(), "unrunnable"), (stale, "stale")];
        Some(ScenarioRow {
            scenario_id: stored.id,
            title: if file.title.is_empty() { clip(&one_line(&goal), 120) } else { file.title.clone() },
            class: file.class().to_owned(),
            state: states.into_iter().find_map(|(holds, state)| holds.then_some(state)).unwrap_or("ready"),
            excluded: file.excluded,
            unrunnable: why.map(|why| why.sentence()),
            multi_turn: file.is_multi_turn(),
            criteria: file.acceptance_criteria.len(),
            feature_id: file.feature_id,
            category: file.category,
        })
    };
    let (scenarios, warnings) = set.scenarios(listed)?;
    for warning in &warnings {
        app.ui.warning(warning);
    }
    let runnable = scenarios.iter().filter(|item| !item.excluded && item.unrunnable.is_none()).count();
    if !app.ui.json {
        let row = |item: &ScenarioRow| {
            [item.scenario_id.to_string(), item.state.into(), item.class.clone(), clip(&item.title, 80)]
        };
        app.ui.table(["id", "state", "class", "title"], scenarios.iter().map(row));
        let hint = if scenarios.iter().any(|item| item.state == "unrunnable") {
            "; `rook scenarios check` says why some cannot"
        } else {
            ""
        };
        app.ui.say(&format!("{runnable} of {} can run{hint}", count(scenarios.len(), "scenario")));
    }
    Ok(app.ui.output(&Listing {
        agent_id: &agent.id,
        profile_id: profiles.first().map(|profile| profile.id.clone()),
        total: scenarios.len(),
        runnable,
        scenarios,
    }))
}

pub(super) fn check(app: &App, set: &ScenarioSet, asked: Option<&str>) -> Result<CommandOutput> {
    let agent = &set.agent;
    let profiles = profiles(app, set, asked)?;
    let features = agent.features()?;
    let said = Mutex::new(HashSet::new());
    let total = AtomicUsize::new(0);
    let examine = |stored: StoredScenario| {
        total.fetch_add(1, Ordering::Relaxed);
        let mut error = None;
        let mut warnings = Vec::new();
        match held_against(&stored, agent, &profiles) {
            Ok(each) => warnings.extend(each.iter().flat_map(|(scenario, profile)| lint(scenario, *profile))),
            // Its author has already said that it is not to run.
            Err(why) if stored.file.excluded || stored.file.executable == Some(false) => warnings.push(why),
            Err(why) => error = Some(why),
        }
        if stored.is_stale(&features) {
            let problem = Problem::new(format!(
                "it is stale: {} has changed since it was written",
                stored.file.feature_id.as_deref().unwrap_or_default()
            ));
            warnings.push(
                problem.remedy("Review it and update the pin, or run `rook generate`.").at("feature_revision_id"),
            );
        }
        // What is doubtful in an item is so in each of its rows.
        let is_new = |warning: &Problem| {
            stored.item.as_ref().is_none_or(|item| lock(&said).insert((item.clone(), warning.message.clone())))
        };
        let warnings: Vec<_> = warnings.into_iter().filter(is_new).map(|warning| stored.locate(warning)).collect();
        (error.is_some() || !warnings.is_empty()).then_some((stored.id, error, warnings))
    };
    let (found, unknown_keys) = set.scenarios(examine)?;
    let total = total.into_inner();
    let own = found.iter().flat_map(|(id, _, warnings)| warnings.iter().map(move |warning| (Some(id), warning)));
    let warnings: Vec<_> = unknown_keys.iter().map(|warning| (None, warning)).chain(own).collect();
    let errors: Vec<_> = found.iter().filter_map(|(id, error, _)| Some((Some(id), error.as_ref()?))).collect();
    for (_, warning) in &warnings {
        app.ui.warning(warning);
    }
    for (_, error) in &errors {
        app.ui.error(error);
    }
    let item = |(id, problem): &(Option<&ScenarioId>, &Problem)| {
        let (path, line) = problem.place.as_ref().map(|place| (&place.path, place.line)).unzip();
        json!({"scenario_id": id, "path": path, "line": line, "message": problem.message, "remedy": problem.remedy})
    };
    let document = json!({"total": total, "errors": errors.iter().map(item).collect::<Vec<_>>(), "warnings": warnings.iter().map(item).collect::<Vec<_>>()});
    app.ui.say(&format!(
        "{} checked: {}, {}",
        count(total, "scenario"),
        count(errors.len(), "error"),
        count(warnings.len(), "warning")
    ));
    Ok(match errors.len() {
        0 => app.ui.output(&document),
        n => app.ui.failed(&Problem::new(format!("{} cannot run", count(n, "scenario"))), document),
    })
}
