//! What must hold for the machines whatever order events come in, late and repeated ones included.

use std::collections::HashMap;
use std::time::Duration;

use proptest::prelude::*;

use super::admission::{self, Admission, AdmissionLimits, HaltLevel, Job};
use super::conversation::{Conversation, ConversationPlan, Effect, Ending, Event};
use super::grading::{self, Grading, GradingContext};
use crate::check::GradingInput;
use crate::evidence::{Answer, Evidence, Turn};
use crate::failure::FailureKind;
use crate::judge::{Completion, user::UserTurn};
use crate::profile::{ConversationContext, Polling, Reply, ReplyKind, Retry, Step};
use crate::scenario::{Scenario, ScenarioFile};
use crate::secret::Masker;
use crate::template::Scope;
use crate::verdict::Status;

fn reply_to(effect: &Effect, roll: u8, polls: bool) -> Option<Event> {
    use FailureKind::{Broken, Connect, Quota, ServerError, Status, Throttled, Timeout};
    let failure = [Connect, Throttled, Timeout, Broken, ServerError, Status, Connect, Quota]
        .get(usize::from(roll))
        .map(|kind| kind.because("no"));
    Some(match *effect {
        Effect::Reset { op } | Effect::Prepare { op } => {
            Event::Done { op, result: failure.filter(|_| roll == 0).map_or(Ok(()), Err) }
        }
        Effect::AskUser { op } => Event::UserReplied {
            op,
            result: Ok(UserTurn { message: (roll > 4).then(|| "yes".into()), done: roll > 20 }),
        },
        Effect::Call { op, step, .. } => {
            let kind = match step {
                Step::Open => ReplyKind::Opened,
                Step::Invoke if polls => ReplyKind::Pending(Some("job".into())),
                Step::Poll if roll < 20 => ReplyKind::Pending(None),
                Step::Poll if roll < 24 => ReplyKind::Ready(None),
                _ => ReplyKind::Answered(Answer::default()),
            };
            let result = failure.map_or(Ok(Reply { conversation: ConversationContext::default(), kind }), Err);
            Event::Replied { op, result, took: Duration::from_millis(5) }
        }
        _ => return None,
    })
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn admission_keeps_its_slots_leases_and_halts(
        slots in 1..6_usize,
        jobs in prop::collection::vec(prop::bool::weighted(0.3), 0..30),
        rolls in prop::collection::vec(0..200_usize, 400),
    ) {
        let mut machine = Admission::new(AdmissionLimits { slots, ..AdmissionLimits::default() });
        let queued = jobs.iter().enumerate().map(|(scenario, exclusive)| admission::Event::Queued { job: Job { scenario, attempt: 1 }, exclusive: *exclusive });
        let releases = rolls.iter().copied().chain(0..400).enumerate().map(|(n, roll)| match roll {
            199 if n < 40 => admission::Event::Halt(HaltLevel::Drain.because("asked")),
            _ => admission::Event::Released { slot: roll % 7, errored: Some(false), bytes: 0 },
        });
let mut running = HashMap::new(); let mut started = Vec::new(); let mut halted = false;
        for event in queued.chain([admission::Event::Closed]).chain(releases) {
            if let admission::Event::Released { slot, .. } = event {
                running.remove(&slot);
            }
            for effect in machine.step(event) {
                let admission::Effect::Start { job, slot, .. } = effect else { halted = true; continue };
                prop_assert!(!halted && slot < slots && !started.contains(&job));
                prop_assert!(running.insert(slot, jobs[job.scenario]).is_none());
                prop_assert!(running.len() == 1 || !running.values().any(|exclusive| *exclusive));
                started.push(job);
            }
        }
        prop_assert!(machine.is_finished());
        prop_assert!(halted || started.len() == jobs.len());
    }

    #[test]
    fn a_conversation_ends_once_and_never_resends(
        (turns, simulated, max_polls) in (1..4_usize, 0..3_usize, 0..4_u32),
        (resets, opens) in any::<(bool, bool)>(),
        rolls in prop::collection::vec((0..32_u8, 0..40_usize), 200),
    ) {
        let polling = (max_polls > 0).then_some(Polling { interval: Duration::from_millis(1), max_attempts: max_polls });
        let plan = ConversationPlan {
            messages: vec!["hello".into(); turns], max_turns: turns + simulated, timeout: Duration::from_secs(9),
            retry: Retry::default(), polling, resets, prepares: opens, opens, needs_id: false, survives_restart: true,
        };
        let mut machine = Conversation::new(plan, "session".into(), None);
let mut due = Some(Event::Start); let mut past = Vec::<Event>::new();
let mut endings = Vec::new(); let mut cancelled = false; let mut polls = 0; let mut arrived = 0; let mut invoking = false;
        for (tick, (roll, mischief)) in rolls.into_iter().enumerate() {
            let event = match mischief {
                0 => { cancelled = true; Event::Cancel }
                1..10 if !past.is_empty() => past[mischief % past.len()].clone(),
                _ => {
                    let Some(event) = due.take() else { continue };
                    if invoking && !matches!(&event, Event::Replied { result: Err(failure), .. } if failure.kind.never_arrived()) {
                        arrived = machine.turn_number();
                    }
                    past.push(event.clone());
                    event
                }
            };
            for effect in machine.step(Duration::from_millis(tick as u64 * 10), event) {
                match &effect {
                    Effect::Collect(ending) => endings.push(ending.clone()),
                    Effect::Call { step, .. } => {
                        prop_assert!(!cancelled && endings.is_empty());
                        prop_assert!(*step != Step::Invoke || machine.turn_number() > arrived);
                        polls = match step { Step::Invoke => 0, Step::Poll => polls + 1, _ => polls };
                        prop_assert!(polls <= max_polls);
                    }
                    _ => {}
                }
                if let Some(event) = reply_to(&effect, roll, polling.is_some()) {
                    invoking = matches!(effect, Effect::Call { step: Step::Invoke, .. });
                    due = Some(event);
                }
            }
        }
        prop_assert_eq!(endings.len(), 1);
        prop_assert!(endings[0] != Ending::Finished || (turns..=turns + simulated).contains(&machine.turns.len()));
    }

    #[test]
    fn grading_passes_only_on_a_quoted_pass(replies in prop::collection::vec((0..4_usize, 0..4_usize, 0..8_u8), 4), negate: bool) {
        let text = format!("goal: say hello\nacceptance_criteria: [{{statement: greets, negate: {negate}}}]");
        let file = ScenarioFile::parse("s.yaml", &text).unwrap().file;
        let scenario = Scenario::compile("s".to_owned().try_into().unwrap(), file, &mut Scope::new(&|_| None)).unwrap();
        let turn = Turn { user: "say hello".into(), answer: Answer { text: "Good  day".into(), ..Answer::default() }, latency_us: 1 };
        let observed = GradingInput { evidence: Evidence::of_turns(vec![turn], None, None), ..GradingInput::default() };
        let masker = Masker::default();
        let mut machine = Grading::new(&scenario, &observed, GradingContext { run_id: "r", judge_evidence_bytes: Some(999), masker: &masker, lost_secret: None });
        prop_assert!(matches!(machine.step(grading::Event::Start), Some(grading::Effect::Ask(_))));
        let mut verdicts = Vec::new();
        for (n, (status, quote, fault)) in replies.into_iter().enumerate() {
            let item = serde_json::json!({
                "id": "C1",
                "evidence": (["Good day", "say hello", "", "Hello"][quote]),
                "status": (["PASS", "Fail", "not pass", "Unable to Verify"][status]),
            });
            let reply = Completion { text: format!(r#"{{"criteria":[{item}]}}"#), cut_off: (fault == 1).then(|| "length".into()), tokens: 1 };
            prop_assert!(machine.step(grading::Event::Start).is_none());
            if let Some(grading::Effect::Conclude(verdict)) = machine.step(grading::Event::Judged(if fault == 0 { Err("down".into()) } else { Ok(reply) })) {
                prop_assert!(n < 2);
                prop_assert_eq!(verdict.status == Status::Pass, status == usize::from(negate) && quote == 0 && fault > 1);
                verdicts.push(verdict);
            }
        }
        prop_assert_eq!(verdicts.len(), 1);
    }
}
