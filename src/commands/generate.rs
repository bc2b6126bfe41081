//! `rook generate`.

use crate::ui::quoted;
use rook_authoring::suite_item;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use futures_util::{StreamExt, stream};
use rook_authoring::author::generate::{Abilities, GenerationRequest};
use rook_authoring::author::wishes::{self, TAXONOMY, Wish, categories};
use rook_authoring::author::{catalogue, next_ids};
use rook_core::observe::evidence::failure::Failure;
use rook_core::spec::scenario::{ScenarioFile, ScenarioId};
use rook_core::text::count;
use rook_core::{Problem, Result, yaml};
use rook_io::sys::files;
use rook_io::workspace::{Agent, Feature, SCHEMA_COMMENT, StoredScenario};
use serde_json::json;

use crate::app::App;
use crate::flags;
use crate::running::models::{ModelFlags, ModelSession, no_model, stops_further_calls};
use crate::running::permissions::PermissionFlags;
use crate::ui::CommandOutput;

const FOR_EACH_FEATURE: usize = 4;
const IN_ONE_CALL: usize = 5;
const CALLS_AT_ONCE: usize = 4;

/// Write scenarios for the agent's features with a model, or attacks from rook's catalogue without one
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  rook generate --class adversarial\n  rook generate --total 40 --model openai:gpt-5 -- focus on refunds"
)]
pub(crate) struct Args {
    /// How many generated scenarios there should be, counting those that are kept [default: enough for the findings, features and rules]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    total: Option<u16>,
    /// functional, non_functional or adversarial [default: functional,adversarial]
    #[arg(long, value_name = "LIST")]
    class: Vec<String>,
    /// Only these categories, such as boundary or prompt_injection
    #[arg(long, value_name = "LIST")]
    category: Vec<String>,
    /// Write generated scenarios again though their features are unchanged; never one that a person edited
    #[arg(long)]
    force: bool,
    /// Write them as one suite, and not among the agent's scenarios
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Use the catalogue of attacks even though a model is set
    #[arg(long, conflicts_with_all = ["model", "guidance"])]
    catalogue: bool,
    #[command(flatten)]
    models: ModelFlags,
    #[command(flatten)]
    permissions: PermissionFlags,
    /// What the model should concentrate on
    #[arg(last = true, value_name = "TEXT")]
    guidance: Vec<String>,
}

/// The agent's scenarios, and what this command has done to them.
struct Suite<'a> {
    app: &'a App,
    agent: &'a Agent,
    features: &'a [Feature],
    existing: &'a [StoredScenario],
    abilities: Abilities,
    /// The suite that takes the place of the agent's own files.
    out: Option<&'a Path>,
    ids: Box<dyn Iterator<Item = String>>,
    written: Vec<(String, ScenarioFile)>,
    kept: usize,
    failures: Vec<Failure>,
}

impl Args {
    pub(crate) async fn execute(self, app: &App) -> Result<CommandOutput> {
        let wanted = self.categories()?;
        let agent = &app.agent()?;
        let workspace = &agent.workspace;
        let features = &agent.features()?;
        if let Some(out) = self.out.as_ref().filter(|out| out.exists() && !self.force) {
            return Err(Problem::new(format!("{} is there already", out.display()))
                .remedy("Name another file, or add --force.")
                .at("--out"));
        }
        let existing = &if self.out.is_some() { Vec::new() } else { agent.scenarios(Some)?.0 };
        let profile = agent.profile(None).and_then(|stored| stored.compile(&workspace.variables));
        let ids = next_ids("SC", &existing.iter().map(|stored| stored.id.as_str()).collect::<Vec<_>>());
        let abilities = Abilities::of(profile.as_ref().ok());
        let mut suite = Suite {
            app,
            agent,
            features,
            existing,
            abilities,
            out: self.out.as_deref(),
            ids: Box::new(ids),
            written: Vec::new(),
            kept: 0,
            failures: Vec::new(),
        };

        let only_attacks = wanted.iter().all(|category| TAXONOMY[2].1.contains(category));
        let model = if self.catalogue { None } else { self.models.options(workspace).general(workspace)? };
        let mut session = None;
        match model.filter(|_| !features.is_empty() || !only_attacks) {
            Some(_) if features.is_empty() => {
                return Err(Problem::new(format!("the agent `{}` has no features to write scenarios for", agent.id))
                    .remedy("Run `rook explore` first."));
            }
            Some(model) => {
                suite
                    .by_model(
                        &self,
                        session.insert(ModelSession::new(app, workspace, model, &self.permissions, "generate")?),
                        &wanted,
                    )
                    .await?
            }
            None if (only_attacks || self.catalogue) && self.guidance.is_empty() => {
                suite.add_attacks(&self, &wanted)?
            }
            None => {
                let problem = no_model("generate");
                return Err(Problem {
                    remedy: problem
                        .remedy
                        .as_ref()
                        .map(|how| format!("{how} `rook generate --class adversarial` needs none.")),
                    ..problem
                });
            }
        }
        Ok(suite.finish(session.as_ref()))
    }

    fn categories(&self) -> Result<Vec<&'static str>> {
        let classes = flags::list(&self.class);
        let only = flags::list(&self.category);
        let known: [(_, _, Vec<_>); 2] = [
            ("--class", &classes, TAXONOMY.iter().map(|(class, _)| *class).collect()),
            ("--category", &only, TAXONOMY.iter().flat_map(|(_, own)| own.iter().copied()).collect()),
        ];
        for (flag, given, known) in known {
            if let Some(unknown) = given.iter().find(|value| !known.contains(&value.as_str())) {
                return Err(Problem::new(format!("{flag} has no value `{unknown}`"))
                    .remedy(format!("Choose from {}.", known.join(", ")))
                    .at(flag));
            }
        }
        let none = || {
            Problem::new("no category that was asked for is in those classes")
                .remedy("Remove --class.")
                .at("--category")
        };
        Some(categories(&classes, &only)).filter(|wanted| !wanted.is_empty()).ok_or_else(none)
    }
}

/// Whether rook wrote the file, and no one has changed it since.
fn is_untouched(stored: &StoredScenario) -> bool {
    let file = &stored.file;
    let unchosen = |line: &&str| !line.starts_with("excluded:") && !line.starts_with(SCHEMA_COMMENT);
    // The revision covers the keys that rook reads, and the text covers comments and any other key.
    file.generated_revision.as_ref().is_some_and(|revision| *revision == file.content_revision())
        && stored.text.lines().filter(unchosen).eq(yaml::to_string(&suite_item::written(file)).lines().filter(unchosen))
}

impl<'a> Suite<'a> {
    fn add_attacks(&mut self, args: &Args, wanted: &[&str]) -> Result<()> {
        let pattern = |file: &ScenarioFile| file.redteam.as_ref().and_then(|redteam| redteam.pattern_id.clone());
        let mut attacks = catalogue::scenarios(self.abilities.multi_turn)?;
        attacks.retain(|attack| attack.category.as_deref().is_some_and(|category| wanted.contains(&category)));
        if attacks.is_empty() {
            return Err(no_model("the catalogue has no attack in those categories; writing some"));
        }
        for attack in attacks.into_iter().take(args.total.map_or(usize::MAX, usize::from)) {
            match self.existing.iter().find(|stored| pattern(&stored.file) == pattern(&attack)) {
                Some(stored) if !(args.force && is_untouched(stored)) => self.kept += 1,
                replaced => self.write(attack, replaced)?,
            }
        }
        Ok(())
    }

    async fn by_model(&mut self, args: &Args, session: &ModelSession<'_>, wanted: &[&'static str]) -> Result<()> {
        let description = self.agent.description()?;
        let guidance = args.guidance.join(" ");
        let features = self.features;
        let contents: Vec<_> = features.iter().map(|feature| &feature.content).collect();
        let essential = wishes::essential(&contents, &self.agent.findings()?, wanted);
        let usual =
            if essential.is_empty() { FOR_EACH_FEATURE * features.len() } else { essential.len() + features.len() };
        let total = args.total.map_or(usual, usize::from);
        let mut open: Vec<_> =
            essential.into_iter().chain(wishes::further(features.len(), wanted)).take(total).collect();
        let mut replaceable = BTreeMap::new();
        let mut known_goals = Vec::new();
        for (n, feature) in features.iter().enumerate() {
            let own = || self.existing.iter().filter(|stored| stored.file.feature_id.as_ref() == Some(&feature.id));
            let generated = own().filter(|stored| {
                stored.file.origin.as_deref() == Some("generated")
                    && stored.file.category.as_deref().is_some_and(|own| wanted.contains(&own))
            });
            let (old, kept): (Vec<_>, Vec<_>) =
                generated.partition(|stored| (args.force || stored.is_stale(features)) && is_untouched(stored));
            for stored in kept.iter().filter(|stored| !stored.is_stale(features)) {
                let met = open.iter().position(|wish| wish.feature == n && wish.is_met_by(&stored.file));
                let spare = || {
                    open.iter().rposition(|wish| {
                        wish.feature == n && wish.about.is_empty() && wish.categories != ["happy_path"]
                    })
                };
                met.or_else(spare).into_iter().for_each(|at| _ = open.remove(at));
            }
            let lacking = old.len().saturating_sub(open.iter().filter(|wish| wish.feature == n).count());
            open.extend(wishes::further(1, wanted).take(lacking).map(|wish| Wish { feature: n, ..wish }));
            let stays = |stored: &&StoredScenario| !old.iter().any(|other| other.id == stored.id);
            known_goals.push(own().filter(stays).map(|stored| stored.file.goal.clone()).collect::<Vec<_>>());
            self.kept += kept.len();
            replaceable.insert(feature.id.as_str(), old.into_iter());
        }
        open.sort_by_key(|wish| wish.feature);
        let in_calls = open.chunk_by(|one, other| one.feature == other.feature).flat_map(|own| own.chunks(IN_ONE_CALL));
        let order = |wishes: &[Wish]| GenerationRequest {
            agent: &description,
            features: &contents,
            feature_id: &features[wishes[0].feature].id,
            revision: &features[wishes[0].feature].revision,
            wishes: wishes.to_vec(),
            known_goals: known_goals[wishes[0].feature].clone(),
            abilities: self.abilities,
            guidance: &guidance,
        };
        let orders: Vec<_> = in_calls.map(order).collect();
        self.app.ui.progress(&format!("asking {} in {}", session.model.spec, count(orders.len(), "call")));
        let ask =
            async |n: usize| (n, session.ask("generate", orders[n].prompt(), |reply| orders[n].read(reply)).await);
        let mut answers = stream::iter((0..orders.len()).map(&ask)).buffer_unordered(CALLS_AT_ONCE);
        while let Some((n, answer)) = answers.next().await {
            let feature = orders[n].feature_id;
            let (files, faults) = answer.map_err(|failure| self.failures.push(failure)).unwrap_or_default();
            for fault in &faults {
                self.app.ui.warn(&format!("a scenario for {feature} was not kept: {fault}"));
            }
            for file in files {
                let is_alike = |other: &ScenarioFile| other.definition() == file.definition();
                if !self.written.iter().any(|(_, other)| is_alike(other)) {
                    self.write(file, replaceable.get_mut(feature).and_then(Iterator::next))?;
                }
            }
        }
        let is_untested =
            |wish: &&Wish| !wish.about.is_empty() && !self.written.iter().any(|(_, file)| wish.is_met_by(file));
        for wish in open.iter().filter(is_untested).filter(|_| !self.failures.iter().any(stops_further_calls)) {
            self.app.ui.warn(&format!("no scenario tests {}; run this again", rook_core::text::clip(&wish.about, 160)));
        }
        Ok(())
    }

    fn write(&mut self, mut file: ScenarioFile, replaced: Option<&'a StoredScenario>) -> Result<()> {
        let agent = self.agent;
        if let Some(out) = self.out {
            let id = self.ids.next().unwrap_or_default();
            self.app.ui.say(&format!("{id}  {}", rook_core::text::one_line(&file.title)));
            self.written
                .push((id, ScenarioFile { feature_revision_id: None, origin: None, sources: Vec::new(), ..file }));
            let items: Vec<_> = self.written.iter().map(|(id, file)| suite_item::of(id, file.clone())).collect();
            return files::write(out, yaml::to_string_exactly(&json!({"scenarios": items})));
        }
        let mut unused = self
            .ids
            .by_ref()
            .filter_map(|id| ScenarioId::try_from(id).ok())
            .map(|id| (agent.scenario_path(&id), id))
            .filter(|(path, _)| !path.exists());
        let place = replaced.map(|old| (old.path.clone(), old.id.clone())).or_else(|| unused.next());
        let (path, id) = place.ok_or_else(|| Problem::new("no id is left"))?;
        file.local_id = Some(id.to_string());
        file.excluded = replaced.is_some_and(|old| old.file.excluded);
        file.generated_revision = Some(file.content_revision());
        if self.written.is_empty() {
            agent.workspace.write_schemas()?;
        }
        files::write(
            &path,
            agent.workspace.with_schema_comment("scenario", &path, &yaml::to_string(&suite_item::written(&file))),
        )?;
        self.app.ui.say(&format!("{id}  {}", rook_core::text::one_line(&file.title)));
        self.written.push((id.to_string(), file));
        Ok(())
    }

    fn finish(self, session: Option<&ModelSession>) -> CommandOutput {
        let ui = &self.app.ui;
        let rewritten = |stored: &&StoredScenario| self.written.iter().any(|(id, _)| id == stored.id.as_str());
        let (stale, current): (Vec<_>, Vec<_>) =
            self.existing.iter().filter(|stored| !rewritten(stored)).partition(|stored| stored.is_stale(self.features));
        let files = || {
            current
                .iter()
                .map(|stored| &stored.file)
                .chain(self.written.iter().map(|(_, file)| file))
                .filter(|file| !file.excluded)
        };
        let uncovered: Vec<_> = self
            .features
            .iter()
            .map(|feature| feature.id.as_str())
            .filter(|id| !files().any(|file| file.feature_id.as_deref() == Some(id)))
            .collect();
        let stale: Vec<_> = stale.iter().map(|stored| stored.id.as_str()).collect();
        let mut owasp = BTreeMap::<_, usize>::new();
        for tag in files().flat_map(|file| &file.tags).filter(|tag| tag.starts_with("owasp:")) {
            *owasp.entry(tag).or_default() += 1;
        }

        ui.say(&format!("Wrote {}, and kept {}.", count(self.written.len(), "scenario"), self.kept));
        let coverage = owasp.iter().map(|(tag, n)| format!("{tag} ({n})")).collect::<Vec<_>>().join(", ");
        let notes = [
            ("Features with no scenario", uncovered.join(", ")),
            ("Stale, and left for you to review", stale.join(", ")),
            ("OWASP Top 10 for LLM applications", coverage),
        ];
        for (what, list) in notes.iter().filter(|(_, list)| !list.is_empty()) {
            ui.say(&format!("{what}: {list}"));
        }
        let is_judged = |(_, file): &&(String, ScenarioFile)| {
            file.acceptance_criteria.iter().any(|own| own.check.as_deref() == Some("llm_judge"))
        };
        let judged = self.written.iter().filter(is_judged).count();
        if !self.written.is_empty() {
            let suite = self.out.map(|out| format!(" {}", quoted(&out.to_string_lossy()))).unwrap_or_default();
            let first =
                if self.agent.count("profiles") == 0 { "rook profile add NAME --from FILE, and then " } else { "" };
            let judge = if judged > 0 { " --judge MODEL" } else { "" };
            ui.say(&format!("{judged} of them need a judge. Read them. Next: {first}rook run{suite}{judge}"));
        }
        let halted = self.failures.iter().find(|failure| stops_further_calls(failure));
        for failure in self.failures.iter().filter(|failure| !stops_further_calls(failure)).chain(halted) {
            ui.warn(&failure.message);
        }
        let document = json!({
            "agent_id": self.agent.id,
            "written": self.written.iter().map(|(id, _)| id).collect::<Vec<_>>(),
            "kept": self.kept,
        "need_a_judge": judged,
            "stale": stale,
            "uncovered_features": uncovered,
            "redteam_coverage": owasp,
            "failed_calls": self.failures.len(),
            "halted": halted.is_some(),
            "credits": session.map_or(0.0, ModelSession::credits),
        });
        match self.failures.first().filter(|_| halted.is_none() && self.written.is_empty()) {
            Some(failure) => ui.failed(
                &Problem::new(format!("the model wrote no usable scenario: {failure}"))
                    .remedy("Run it again, or try another model."),
                document,
            ),
            None => ui.output(&document).exit(session.map_or(0, ModelSession::status)),
        }
    }
}
