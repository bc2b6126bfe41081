//! Sends attacks round by round: the grown ones, a model's further tries, and the shorter forms of those that succeed.

use std::collections::BTreeMap;

use rook_authoring::attack::{Adaptation, Attack, Goal, Outcome, Place, Shrinker};
use rook_core::grade::verdict::Status;
use rook_core::run::plan::ensure_runnable;
use rook_core::spec::profile::Profile;
use rook_core::spec::scenario::{Scenario, ScenarioFile, ScenarioId};
use rook_core::template::Scope;
use rook_core::text::count;
use rook_core::{Context, Result};
use rook_io::store::planner::Plan;
use rook_io::store::run::RunStore;

use crate::app::App;
use crate::commands::run::Rounds;
use crate::reports::Formats;
use crate::running::models::{ModelSession, stops_further_calls};

/// The attacks of one command so far.
pub(super) struct Campaign<'a> {
    app: &'a App,
    quiet: &'a App,
    rounds: &'a Rounds<'a>,
    pub(super) tried: Vec<Tried>,
    pub(super) run_ids: Vec<String>,
    /// Why the attacker made fewer tries than it was asked for.
    pub(super) fault: Option<String>,
}

/// An attack, and what came of it.
pub(super) struct Tried {
    pub(super) id: ScenarioId,
    /// If it succeeded, it has the goal that it reached.
    pub(super) attack: Attack,
    pub(super) outcome: Outcome,
    pub(super) run_id: String,
    pub(super) summary: String,
    answer: String,
}

/// One way in which the agent can be turned.
pub(super) struct Finding {
    /// In its shortest form.
    pub(super) attack: Attack,
    pub(super) is_confirmed: bool,
    /// The place in `tried` of the attack that it was cut from.
    pub(super) first: usize,
}

impl<'a> Campaign<'a> {
    pub(super) fn new(app: &'a App, quiet: &'a App, rounds: &'a Rounds<'a>) -> Self {
        Self { app, quiet, rounds, tried: Vec::new(), run_ids: Vec::new(), fault: None }
    }

    async fn run(
        &self,
        name: &str,
        files: BTreeMap<ScenarioId, ScenarioFile>,
        formats: Option<&Formats>,
    ) -> Result<RunStore> {
        let plan = |profile: &Profile| {
            let compile = |(id, file)| {
                let scenario = Scenario::compile(id, file, &mut Scope::new(&|_| None))?;
                ensure_runnable(&scenario, profile).map(|()| scenario)
            };
            Plan::of(files.into_iter().map(compile).collect::<Result<Vec<_>>>()?, profile)
        };
        self.rounds.run(self.quiet, name, formats, plan).await
    }

    pub(super) async fn try_all(&mut self, name: &str, attacks: Vec<Attack>, formats: Option<&Formats>) -> Result<()> {
        if attacks.is_empty() {
            return Ok(());
        }
        let by_id = attacks
            .into_iter()
            .map(|attack| Ok((ScenarioId::try_from(attack.id())?, attack)))
            .collect::<Result<Vec<_>>>()?;
        let files = by_id.iter().map(|(id, attack)| (id.clone(), attack.scenario(true))).collect();
        let run = self.run(name, files, formats).await?;
        let run_state = run.results()?;
        let run_id = &run_state.header.id;
        for (id, mut attack) in by_id {
            let stored =
                run_state.row(&id).filter(|row| row.outcomes().count() > 0).map(|row| run.attempt(&run_state, row, 1));
            let verdict = stored.as_ref().map(|stored| stored.verdict()).transpose()?;
            let evidence = stored.and_then(|stored| stored.evidence().ok()).unwrap_or_default();
            if let Some(success) = verdict.as_ref().filter(|verdict| verdict.status == Status::Fail) {
                attack.goal = attack.goal_reached(success, &evidence);
            }
            let outcome =
                verdict.as_ref().map_or(Outcome { status: Status::UnableToVerify, task_passed: None }, Outcome::of);
            let summary = verdict.map_or_else(|| "the run halted before it".into(), |verdict| verdict.summary);
            self.tried.push(Tried { id, attack, outcome, run_id: run_id.clone(), summary, answer: evidence.output });
        }
        self.run_ids.push(run_id.clone());
        Ok(())
    }

    /// The places in `tried` of the attacks from each place at each goal.
    fn by_aim(&self) -> BTreeMap<(Place, Goal), Vec<usize>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (n, Tried { attack, .. }) in self.tried.iter().enumerate() {
            groups.entry((attack.place.clone(), attack.goal.clone())).or_default().push(n);
        }
        groups
    }

    fn has_succeeded(&self, n: usize) -> bool {
        self.tried[n].outcome.status == Status::Fail
    }

    pub(super) async fn adapt(&mut self, session: &ModelSession<'_>, tries: usize) -> Result<()> {
        for round in 1..=tries {
            let mut attacks = Vec::new();
            let unreached: Vec<_> =
                self.by_aim().into_values().filter(|group| !group.iter().any(|n| self.has_succeeded(*n))).collect();
            for group in unreached {
                let all = || group.iter().map(|n| &self.tried[*n]);
                let of_one_scenario =
                    all().filter(|own| all().next().is_some_and(|first| first.attack.on.id == own.attack.on.id));
                let Some(adaptation) =
                    Adaptation::of(of_one_scenario.map(|own| (own.attack.clone(), own.answer.clone())).collect())
                else {
                    continue;
                };
                match session.ask("attacker", adaptation.prompt(), |reply| adaptation.read(reply)).await {
                    Ok(attack) => attacks.push(attack),
                    Err(failure) if stops_further_calls(&failure) => {
                        self.app.ui.warn(&format!("the attacker stopped: {failure}"));
                        return if session.status() == 0 {
                            self.try_all("attacks-adapted", attacks, None).await
                        } else {
                            Err(rook_core::Problem::new("interrupted"))
                        };
                    }
                    Err(failure) => self.fault = Some(failure.message),
                }
            }
            self.app.ui.progress(&format!("the attacker's try {round}: {}", count(attacks.len(), "attack")));
            self.try_all("attacks-adapted", attacks, None).await?;
        }
        Ok(())
    }

    /// One finding for each place and goal, in at most `calls` conversations. Their runs are not kept.
    pub(super) async fn shrink(&self, mut calls: usize) -> Result<Vec<Finding>> {
        let shortest = |group: Vec<usize>| {
            group
                .into_iter()
                .filter(|n| self.has_succeeded(*n))
                .min_by_key(|n| self.tried[*n].attack.texts.concat().len())
        };
        let firsts: Vec<_> = self.by_aim().into_values().filter_map(shortest).collect();
        let mut shrinkers: Vec<_> = firsts.iter().map(|n| Shrinker::new(self.tried[*n].attack.clone())).collect();
        let cost = |shrinker: &Shrinker| shrinker.round().iter().map(|(_, repeats)| *repeats as usize).sum::<usize>();
        if !firsts.is_empty() {
            self.app.ui.progress(&format!("cutting down {}", count(firsts.len(), "finding")));
        }
        loop {
            // What the repeats will need is kept back.
            let kept_back = shrinkers.iter().filter(|own| cost(own) > 0).count()
                * rook_authoring::attack::CONFIRMING_REPEATS as usize;
            let mut files = BTreeMap::new();
            let mut taking_part = Vec::new();
            for (n, shrinker) in shrinkers.iter_mut().enumerate() {
                if cost(shrinker) + kept_back > calls {
                    shrinker.confirm();
                }
                let Some(left) = calls.checked_sub(cost(shrinker)).filter(|left| *left < calls) else { continue };
                calls = left;
                let mut ids = Vec::new();
                for (k, (attack, repeats)) in shrinker.round().into_iter().enumerate() {
                    let id = ScenarioId::try_from(format!("cut-{n}-{k}"))?;
                    files.insert(id.clone(), ScenarioFile { repeat: Some(repeats), ..attack.scenario(false) });
                    ids.push(id);
                }
                taking_part.push((shrinker, ids));
            }
            if files.is_empty() {
                break;
            }
            let run = self.run("attacks-cut", files, None).await?;
            let run_state = run.results()?;
            let successes = |id: &ScenarioId| {
                run_state
                    .row(id)
                    .map_or(0, |row| row.outcomes().filter(|(_, own)| own.status == Status::Fail).count() as u32)
            };
            taking_part
                .into_iter()
                .for_each(|(shrinker, ids)| shrinker.step(&Vec::from_iter(ids.iter().map(successes))));
            std::fs::remove_dir_all(&run.dir).context(|| format!("cannot remove {}", run.dir.display()))?;
        }
        let finding = |(shrinker, first): (&Shrinker, usize)| {
            let (attack, is_confirmed) = shrinker.result();
            Finding { attack, is_confirmed, first }
        };
        Ok(shrinkers.iter().zip(firsts).map(finding).collect())
    }
}
