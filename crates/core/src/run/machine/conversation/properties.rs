//! What must hold for a conversation whatever order its events come in, and wherever its process is killed.

use std::time::Duration;

use proptest::prelude::*;

use super::{Conversation, ConversationPlan, Effect, Ending, Event, Output};
use crate::grade::judge::user::UserTurn;
use crate::observe::evidence::Answer;
use crate::observe::evidence::failure::FailureKind;
use crate::observe::reply::{ConversationContext, Reply, ReplyKind, Step};
use crate::run::record::{AttemptState, JournalEvent};
use crate::run::resume::Resumption;
use crate::spec::profile::{Polling, Retry};

fn plans() -> impl Strategy<Value = ConversationPlan> {
    let choices = (1..4_usize, 0..3_usize, 0..4_u32, any::<[bool; 3]>());
    choices.prop_map(|(turns, simulated, max_polls, [resets, opens, survives_restart])| ConversationPlan {
        messages: vec!["hello".into(); turns],
        capturing: None,
        approval: None,
        decisions: Vec::new(),
        max_turns: turns + simulated,
        timeout: Duration::from_secs(9),
        retry: Retry::default(),
        polling: (max_polls > 0)
            .then_some(Polling { interval: Duration::from_millis(1), max_attempts: Some(max_polls) }),
        resets,
        needs_baseline: opens,
        opens,
        needs_id: false,
        survives_restart,
    })
}

/// How the world answers an effect. A low `roll` is a failure.
fn answer(effect: &Effect, roll: u8, polls: bool) -> Option<Event> {
    use FailureKind::{Broken, Connect, Quota, ServerError, Status, Throttled, Timeout};
    let failures = [Connect, Throttled, Timeout, Broken, ServerError, Status, Connect, Quota];
    let failure = failures.get(usize::from(roll)).map(|kind| kind.because("no"));
    let (op, result) = match *effect {
        Effect::Reset { op } | Effect::Baseline { op } => {
            (op, failure.filter(|_| roll == 0).map_or(Ok(Output::Nothing), Err))
        }
        Effect::Wait { op, .. } => (op, Ok(Output::Nothing)),
        Effect::AskUser { op } => {
            let turn = UserTurn { message: (roll > 4).then(|| "yes".into()), done: roll > 20 };
            (op, Ok(Output::UserTurn(turn)))
        }
        Effect::Invoke { op, step, .. } | Effect::Poll { op, step, .. } => {
            let kind = match step {
                Step::Open => ReplyKind::Opened,
                Step::Invoke if polls => ReplyKind::Pending(Some("job".into())),
                Step::Poll if roll < 20 => ReplyKind::Pending(None),
                Step::Poll if roll < 24 => ReplyKind::Ready(None),
                _ => ReplyKind::Answered(Answer::default()),
            };
            let reply = Reply { conversation: ConversationContext::default(), kind };
            (op, failure.map_or(Ok(Output::Reply(reply)), Err))
        }
        Effect::Record(_) | Effect::Halt(_) | Effect::Collect(_) => return None,
    };
    Some(Event::Finished { op, result, took: Some(Duration::from_millis(5)) })
}

fn may_have_arrived(event: &Event) -> bool {
    !matches!(event, Event::Finished { result: Err(failure), .. } if failure.kind.never_arrived())
}

/// What outlives a process: its journal, and what the agent has received.
#[derive(Default)]
struct World {
    journal: AttemptState,
    arrived_turns: Vec<usize>,
}

impl World {
    /// Drives `machine` for as many steps as there are `rolls`. Gives its ending, unless it is killed before one.
    fn drive(&mut self, machine: &mut Conversation, rolls: &[u8], polls: bool) -> Option<Ending> {
        let mut due = Some(Event::Start);
        for roll in rolls {
            for effect in machine.step(Duration::ZERO, due.take()?) {
                due = answer(&effect, *roll, polls).or(due);
                match effect {
                    Effect::Record(event) => self.journal.apply(event),
                    Effect::Collect(ending) => return Some(ending),
                    Effect::Invoke { step: Step::Invoke, .. } => {
                        // The Invoker writes this line before the request leaves.
                        let conversation = machine.context.clone();
                        self.journal.apply(JournalEvent::Sending { message: "hello".into(), conversation });
                        if due.as_ref().is_some_and(may_have_arrived) {
                            self.arrived_turns.push(machine.turn_number());
                        }
                    }
                    _ => {}
                }
            }
        }
        None
    }
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn a_conversation_ends_once_and_never_resends(
        plan in plans(),
        rolls in prop::collection::vec((0..32_u8, 0..40_usize), 200),
    ) {
        let mut machine = Conversation::new(plan.clone(), "session".into(), None);
        let mut due = Some(Event::Start);
        let mut past = Vec::<Event>::new();
        let mut endings = Vec::new();
        let mut cancelled = false;
        let mut polls = 0;
        let mut last_arrived_turn = 0;
        let mut invoking = false;
        for (tick, (roll, mischief)) in rolls.into_iter().enumerate() {
            let event = match mischief {
                0 => {
                    cancelled = true;
                    Event::Cancel
                }
                1..10 if !past.is_empty() => past[mischief % past.len()].clone(),
                _ => {
                    let Some(event) = due.take() else { continue };
                    if invoking && may_have_arrived(&event) {
                        last_arrived_turn = machine.turn_number();
                    }
                    past.push(event.clone());
                    event
                }
            };
            for effect in machine.step(Duration::from_millis(tick as u64 * 10), event) {
                match &effect {
                    Effect::Collect(ending) => endings.push(ending.clone()),
                    Effect::Invoke { step, .. } | Effect::Poll { step, .. } => {
                        prop_assert!(!cancelled && endings.is_empty());
                        prop_assert!(*step != Step::Invoke || machine.turn_number() > last_arrived_turn);
                        polls = match step { Step::Invoke => 0, Step::Poll => polls + 1, _ => polls };
                        prop_assert!(polls <= plan.polling.and_then(|polling| polling.max_attempts).unwrap_or(0));
                    }
                    _ => {}
                }
                if let Some(event) = answer(&effect, roll, plan.polling.is_some()) {
                    invoking = matches!(effect, Effect::Invoke { step: Step::Invoke, .. });
                    due = Some(event);
                }
            }
        }
        prop_assert_eq!(endings.len(), 1);
        let allowed_turns = plan.messages.len()..=plan.max_turns;
        prop_assert!(endings[0] != Ending::Finished || allowed_turns.contains(&machine.turns.len()));
    }

    #[test]
    fn a_kill_at_any_step_loses_no_turn_and_sends_none_twice(
        plan in plans(),
        before in prop::collection::vec(0..40_u8, 100),
        after in prop::collection::vec(0..40_u8, 100),
    ) {
        let polls = plan.polling.is_some();
        for steps in 0..before.len() {
            let mut world = World::default();
            let mut killed = Conversation::new(plan.clone(), "first".into(), None);
            let had_ended = world.drive(&mut killed, &before[..steps], polls).is_some();

            let resumption = Resumption::of(&world.journal, false, plan.survives_restart);
            let checkpoint = match world.journal.clone() {
                AttemptState::Open(checkpoint) => Some(*checkpoint),
                _ => None,
            };
            let mut resumed = Conversation::new(plan.clone(), "second".into(), checkpoint);
            let ending = world.drive(&mut resumed, &after, polls);

            prop_assert!(ending.is_some());
            prop_assert!(resumed.turns.starts_with(&killed.turns));
            prop_assert!(world.arrived_turns.is_sorted_by(|a, b| a < b), "{:?}", world.arrived_turns);
            prop_assert!(resumption != Resumption::CutOff || matches!(ending, Some(Ending::Failed(_))));
            prop_assert!(ending != Some(Ending::Finished) || resumed.turns.len() == world.arrived_turns.len());
            if had_ended {
                break;
            }
        }
    }
}
