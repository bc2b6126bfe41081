//! Calls the agent once, to verify a profile (`test`) or to find how to read its response (`fix`, `add`).

use rook_actors::{EngineBuilder, Interrupts, Progress};
use rook_authoring::onboard::{AnswerLocation, for_raw_probe, propose};
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::observe::evidence::{Call, Evidence};
use rook_core::run::record::AttemptId;
use rook_core::run::resume::Work;
use rook_core::spec::profile::Profile;
use rook_core::spec::scenario::{Scenario, ScenarioFile};
use rook_core::template::{Scope, Vars};
use rook_core::{Problem, Result, text, yaml};
use rook_io::agent::transport;
use rook_io::store::planner::Plan;
use rook_io::workspace::{Agent, ScenarioSet, StoredProfile};
use serde_json::{Value, json};

use crate::app::App;
use crate::running::permissions::PermissionFlags;
use crate::running::profiles;
use crate::ui::{CommandOutput, DIM, GOOD, ask};

pub(super) const HARMLESS_GOAL: &str = "Hello. This is a connection test: reply briefly, and take no action.";
/// Stands for the scenario's id and the run's.
pub(super) const NAME: &str = "probe";

#[derive(clap::Args)]
pub(super) struct ProbeFlags {
    /// The message that the agent is called with; one that needs a tool shows how calls are read
    #[arg(long, visible_alias = "probe", value_name = "TEXT", default_value = HARMLESS_GOAL, hide_default_value = true)]
    goal: String,
    #[command(flatten)]
    vars: VarFlags,
    #[command(flatten)]
    permissions: PermissionFlags,
}

#[derive(clap::Args)]
pub(super) struct VarFlags {
    /// A value for the profile's {{vars.NAME}} [default: a scenario's]
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = crate::flags::named_value)]
    given: Vec<(String, String)>,
}

impl VarFlags {
    /// Those that were given, over those of the first scenario that has all the others which `profile` sends.
    pub(super) fn for_profile(&self, agent: &Agent, profile: &Profile) -> Result<Vars> {
        let over = |mut vars: Vars| {
            vars.extend(self.given.iter().map(|(name, value)| (name.clone(), value.as_str().into())));
            profile.ensure_vars(&vars).map(|()| vars)
        };
        over(Vars::new()).or_else(|problem| {
            let mut first = None;
            ScenarioSet::of(agent)?.each(
                |stored| over(stored.file.vars).ok(),
                |found| {
                    first = first.take().or(found);
                    Ok(())
                },
            )?;
            first.ok_or_else(|| Problem::new(problem.message).remedy("Give it with --var NAME=VALUE."))
        })
    }
}

/// Call the agent once, and mark the profile verified if an answer comes
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook profile test staging")]
pub(super) struct Test {
    id: Option<String>,
    #[command(flatten)]
    probe: ProbeFlags,
}

/// Call the agent once, and mend the paths that its response is read with
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook profile fix staging --yes")]
pub(super) struct Fix {
    id: Option<String>,
    /// Where the answer is in the response, in place of rook's guess
    #[arg(long, value_name = "JSONPATH")]
    answer_path: Option<String>,
    #[command(flatten)]
    probe: ProbeFlags,
}

impl Test {
    pub(crate) async fn execute(self, app: &App, agent: &Agent) -> Result<CommandOutput> {
        let mut stored = agent.profile(self.id.as_deref())?;
        let evidence = self.probe.answer(app, agent, &stored).await?;
        verify(app, &mut stored)?;
        let calls = evidence.calls.filter(|_| evidence.calls_gap.is_none());
        let calls = calls.map(|calls| {
            calls.into_iter().map(|call| json!({"name": call.name, "arguments": call.arguments})).collect::<Vec<_>>()
        });
        Ok(app
            .ui
            .output(&json!({"profile_id": stored.id, "verified": true, "answer": evidence.output, "calls": calls})))
    }
}

impl Fix {
    pub(crate) async fn execute(self, app: &App, agent: &Agent) -> Result<CommandOutput> {
        let stored = agent.profile(self.id.as_deref())?;
        let (mut mended, changes, answer) = self.probe.infer(app, agent, &stored, self.answer_path.as_deref()).await?;
        if !ask::confirm(app, "Is that the agent's answer?")? {
            return Err(Problem::new("the profile is unchanged").remedy("Name the answer with --answer-path."));
        }
        mended.save().and_then(|()| verify(app, &mut mended))?;
        Ok(app.ui.output(&json!({"profile_id": mended.id, "verified": true, "changes": changes, "answer": answer})))
    }
}

pub(super) fn verify(app: &App, stored: &mut StoredProfile) -> Result<()> {
    if !stored.file.is_verified() {
        stored.set("verified", &true.into()).and_then(|()| stored.save())?;
    }
    app.ui.styled(GOOD, &format!("The profile `{}` is verified.", stored.id));
    Ok(())
}

fn show_calls(app: &App, calls: Option<&[Call]>, gap: Option<&str>) {
    for call in calls.into_iter().flatten() {
        app.ui.tagged(DIM, "call    ", &text::clip(&format!("{} {}", call.name, call.arguments), 400));
    }
    match (calls, gap) {
        (_, Some(gap)) => app.ui.warn(&format!("calls may have been missed: {gap}")),
        (None, _) => {
            app.ui.tagged(DIM, "calls   ", "not observed; `rook profile fix --probe TEXT` looks for them in that reply")
        }
        (Some([]), _) => {
            app.ui.tagged(DIM, "calls   ", "none; a --probe that needs a tool shows whether they are read")
        }
        _ => {}
    }
}

impl ProbeFlags {
    /// The agent's answer and calls, as the profile reads them. They are shown too.
    pub(super) async fn answer(&self, app: &App, agent: &Agent, stored: &StoredProfile) -> Result<Evidence> {
        let evidence = self.call(app, agent, stored, profiles::compile(app, agent, stored)?).await?;
        if evidence.output.trim().is_empty() && evidence.calls.as_ref().is_none_or(Vec::is_empty) {
            return Err(Problem::new("the answer is blank")
                .remedy(format!("Check `result`, or run `rook profile fix {}`.", stored.id)));
        }
        app.ui.tagged(DIM, "answer  ", &text::clip(&text::one_line(&evidence.output), 400));
        show_calls(app, evidence.calls.as_deref(), evidence.calls_gap.as_deref().or(evidence.trace_gap.as_deref()));
        Ok(evidence)
    }

    /// The profile with the keys that the response calls for, those keys, and the answer that they give.
    pub(super) async fn infer(
        &self,
        app: &App,
        agent: &Agent,
        stored: &StoredProfile,
        answer_path: Option<&str>,
    ) -> Result<(StoredProfile, Value, String)> {
        let document = stored.document();
        let readable = matches!(stored.file.kind(), "http" | "command")
            && document["response"]["kind"] != "websocket"
            && !matches!(document["result"]["from"].as_str(), Some("file" | "stderr" | "script"));
        let keyed = document["conversation"]["kind"] == "flag";
        if !readable {
            return Err(Problem::new("only an answer in an HTTP response or on stdout can be found this way")
                .remedy("Edit it, and run `rook profile test`."));
        }
        let mut raw = for_raw_probe(&document);
        raw.as_object_mut().filter(|_| keyed).map(|keys| keys.shift_remove("conversation"));
        let raw = StoredProfile::parse(stored.path.clone(), stored.shown.clone(), yaml::to_string_exactly(&raw))?;
        let evidence = self.call(app, agent, &raw, profiles::compile(app, agent, &raw)?).await?;
        let is_the_agents = |failure: &Failure| failure.kind == FailureKind::Agent;
        let read = async |stored: &StoredProfile| {
            let profile = stored.compile(&agent.workspace.variables);
            let profile = profile.map_err(|problem| FailureKind::Setup.because(problem.message))?;
            match transport::replay(&profile, &evidence.raw_response).await.map(|reply| reply.kind) {
                Ok(rook_core::observe::reply::ReplyKind::Answered(answer))
                    if !answer.text.trim().is_empty() || answer.calls.as_ref().is_some_and(|all| !all.is_empty()) =>
                {
                    Ok(answer)
                }
                Ok(_) => Err(FailureKind::Unreadable.because("the response holds no answer")),
                Err(failure) => Err(failure),
            }
        };
        // Rules that still read the response may hold what no one response can show.
        let has_paths = !(document["result"]["path"].is_null() && document["response"]["delta_path"].is_null());
        let known = match answer_path {
            Some(path) => AnswerLocation::At(path),
            None if has_paths && read(stored).await.is_ok() => AnswerLocation::AsWritten,
            None => AnswerLocation::AsInAPreset,
        };
        let with_keys_for = |location| {
            let keys = propose(&document, &evidence.raw_response, (&self.goal, &evidence.execution), location)?;
            let mut proposed = stored.clone();
            keys.iter().try_for_each(|(key, value)| proposed.set(key, value))?;
            Ok::<_, Problem>((proposed, keys))
        };
        let mut proposal = with_keys_for(known)?;
        // A server may only resemble a preset's.
        if matches!(known, AnswerLocation::AsInAPreset)
            && read(&proposal.0).await.is_err_and(|why| !is_the_agents(&why))
        {
            proposal = with_keys_for(AnswerLocation::Unknown)?;
        }
        let (mut mended, mut keys) = proposal;
        let is_a_guess = |(key, value): &(&str, Value)| {
            *key == "conversation" && value["kind"] == "field" && document["conversation"]["kind"] != "field"
        };
        if keys.iter().any(is_a_guess)
            && read(&mended).await.is_ok()
            && !self.keeps_its_thread(app, agent, &mended).await
        {
            app.ui.warn("the agent gave a conversation id, but began another when it was sent back, so the profile does not send it");
            for (key, _) in keys.extract_if(.., |(key, _)| ["conversation", "invoke"].contains(key)) {
                mended.set(key, &document[key])?;
            }
        }
        let changes: serde_json::Map<_, _> = keys.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        let advice = |failure: Failure| match is_the_agents(&failure) {
            true => {
                Problem::new(failure.message).remedy(format!("Mend that, and run `rook profile fix {}`.", stored.id))
            }
            false => Problem::new(failure.message).remedy("Name the answer with --answer-path."),
        };
        let answer = read(&mended).await.map_err(advice)?;
        for (key, value) in &changes {
            app.ui.tagged(DIM, &format!("{key:13}"), &text::clip(&value.to_string(), 400));
        }
        app.ui.tagged(DIM, &format!("{:13}", "answer"), &text::clip(&text::one_line(&answer.text), 400));
        show_calls(app, answer.calls.as_deref(), answer.calls_gap.as_deref());
        Ok((mended, changes.into(), answer.text))
    }

    /// Whether a second turn goes to the conversation that the first began.
    async fn keeps_its_thread(&self, app: &App, agent: &Agent, stored: &StoredProfile) -> bool {
        let Ok(profile) = stored.compile(&agent.workspace.variables) else { return false };
        let turns = self.converse(app, agent, stored, profile, vec![HARMLESS_GOAL.into(); 2]).await;
        turns.is_ok_and(|turns| {
            turns.conversation.zip(turns.raw_responses.first()).is_some_and(|(id, first)| {
                [Value::from(id.as_str()).to_string(), format!(":{id}"), format!(": {id}")]
                    .iter()
                    .any(|written| first.contains(written))
            })
        })
    }

    async fn call(&self, app: &App, agent: &Agent, stored: &StoredProfile, profile: Profile) -> Result<Evidence> {
        self.converse(app, agent, stored, profile, vec![self.goal.clone()]).await
    }

    /// One conversation on the engine, with nothing recorded and no reset.
    async fn converse(
        &self,
        app: &App,
        agent: &Agent,
        stored: &StoredProfile,
        mut profile: Profile,
        mut setup_messages: Vec<String>,
    ) -> Result<Evidence> {
        let how_often = if setup_messages.len() == 1 { "once" } else { "twice, to try its conversation id" };
        let goal = setup_messages.pop().unwrap_or_default();
        profile.reset = None;
        let vars = self.vars.for_profile(agent, &profile)?;
        let file = ScenarioFile { goal, setup_messages, forbidden: vec![NAME.into()], vars, ..ScenarioFile::default() };
        let plan =
            Plan::of([Scenario::compile(NAME.to_owned().try_into()?, file, &mut Scope::new(&|_| None))?], &profile)?;
        let (target, masker) = profiles::connect(app, agent, stored, profile, &plan.needs)?;
        self.permissions.require(app, &agent.workspace, &target.actions, "run")?;
        profiles::start(app, &target, &masker, None).await?;
        app.ui.progress(&format!("calling {} {how_often}", target.profile.invoked));
        let mut interrupts = Interrupts::new(None)?;
        let builder = EngineBuilder::unrecorded(&agent.workspace, NAME, plan.entries, plan.snapshots, masker)?;
        let mut engine = builder.target(target.clone(), None).give_evidence().start().await?;
        engine.submit(vec![Work::Converse(AttemptId { scenario: 0, attempt: 1 }, None)]);
        engine.close();
        let mut result = Err("the engine stopped".to_owned());
        loop {
            tokio::select! {
                halt = interrupts.next() => engine.halt(halt),
                progress = engine.next() => match progress {
                    Progress::Finished(finished) => match finished.evidence.map(|evidence| *evidence) {
                        Some(Evidence { error: Some(error), .. }) => result = Err(error),
                        Some(evidence) => result = Ok(evidence),
                        None => {}
                    },
                    Progress::Halted(halt) => result = Err(halt.reason),
                    Progress::Ended => break,
                    _ => {}
                },
            }
        }
        profiles::stop(app, &target, result.as_ref().err().map(String::as_str)).await;
        let id = &stored.id;
        result.map_err(|why| {
            Problem::new(format!("the agent gave no answer: {why}")).remedy(format!(
                "Mend that, and run `rook profile test {id}`; `rook profile fix {id}` mends a wrong path."
            ))
        })
    }
}
