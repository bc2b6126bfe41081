//! `rook generate`.

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream};
use rook_authoring::author::generate::{GenerationRequest, TAXONOMY, categories};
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
    /// How many generated scenarios there should be, counting those that are kept [default: 4 a feature]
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
    multi_turn: bool,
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
        let (existing, _) = &agent.scenarios(Some)?;
        let profile = agent.profile(None).and_then(|stored| stored.compile(&workspace.variables));
        let ids = next_ids("SC", &existing.iter().map(|stored| stored.id.as_str()).collect::<Vec<_>>());
        let multi_turn = profile.is_ok_and(|profile| profile.conversation.multi_turn) || agent.count("profiles") == 0;
        let mut suite = Suite {
            app,
            agent,
            features,
            existing,
            multi_turn,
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
        && stored.text.lines().filter(unchosen).eq(yaml::to_string(file).lines().filter(unchosen))
}

impl<'a> Suite<'a> {
    fn add_attacks(&mut self, args: &Args, wanted: &[&str]) -> Result<()> {
        let pattern = |file: &ScenarioFile| file.redteam.as_ref().and_then(|redteam| redteam.pattern_id.clone());
        let mut attacks = catalogue::scenarios(self.multi_turn)?;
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
        let total = args.total.map_or(FOR_EACH_FEATURE * features.len(), usize::from);
        let mut orders = Vec::new();
        let mut replaceable = BTreeMap::new();
        let mut turn = wanted.iter().copied().cycle();
        for (n, feature) in features.iter().enumerate() {
            let own = || self.existing.iter().filter(|stored| stored.file.feature_id.as_ref() == Some(&feature.id));
            let generated = own().filter(|stored| {
                stored.file.origin.as_deref() == Some("generated")
                    && stored.file.category.as_deref().is_some_and(|own| wanted.contains(&own))
            });
            let (old, kept): (Vec<_>, Vec<_>) =
                generated.partition(|stored| (args.force || stored.is_stale(features)) && is_untouched(stored));
            let share = (total + features.len() - 1 - n) / features.len();
            let current = kept.iter().filter(|stored| !stored.is_stale(features)).count();
            let known_goals: Vec<_> = own()
                .filter(|stored| !old.iter().any(|other| other.id == stored.id))
                .map(|stored| stored.file.goal.clone())
                .collect();
            let missing: Vec<_> = turn.by_ref().take(share.max(current + old.len())).skip(current).collect();
            orders.extend(missing.chunks(IN_ONE_CALL).map(|categories| GenerationRequest {
                agent: &description,
                feature: &feature.content,
                feature_id: &feature.id,
                revision: &feature.revision,
                categories: categories.to_vec(),
                known_goals: known_goals.clone(),
                multi_turn: self.multi_turn,
                guidance: &guidance,
            }));
            self.kept += kept.len();
            replaceable.insert(feature.id.as_str(), old.into_iter());
        }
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
                if !self.written.iter().any(|(_, other)| other.goal == file.goal && other.feature_id == file.feature_id)
                {
                    self.write(file, replaceable.get_mut(feature).and_then(Iterator::next))?;
                }
            }
        }
        Ok(())
    }

    fn write(&mut self, mut file: ScenarioFile, replaced: Option<&'a StoredScenario>) -> Result<()> {
        let agent = self.agent;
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
        files::write(&path, agent.workspace.with_schema_comment("scenario", &path, &yaml::to_string(&file)))?;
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
        let halted = self.failures.iter().find(|failure| stops_further_calls(failure));
        for failure in self.failures.iter().filter(|failure| !stops_further_calls(failure)).chain(halted) {
            ui.warn(&failure.message);
        }
        let document = json!({
            "agent_id": self.agent.id,
            "written": self.written.iter().map(|(id, _)| id).collect::<Vec<_>>(),
            "kept": self.kept,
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
