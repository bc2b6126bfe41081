//! What must hold for admission and grading whatever order events come in, late and repeated ones included.

use std::collections::HashMap;

use proptest::prelude::*;

use super::admission::{self, Admission, AdmissionLimits};
use super::grading::{self, Grading, GradingContext};
use crate::grade::check::GradingInput;
use crate::grade::judge::{Completion, PanelRules};
use crate::grade::verdict::Status;
use crate::observe::evidence::{Answer, Evidence, Turn};
use crate::run::halt::HaltLevel;
use crate::run::record::AttemptId;
use crate::secret::Masker;
use crate::spec::scenario::{Scenario, ScenarioFile};
use crate::template::Scope;

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn admission_keeps_its_slots_leases_and_halts(
        slots in 1..6_usize,
        attempt_ids in prop::collection::vec(prop::bool::weighted(0.3), 0..30),
        rolls in prop::collection::vec(0..200_usize, 400),
    ) {
        let mut machine = Admission::new(AdmissionLimits { slots, ..AdmissionLimits::default() });
        let queued = attempt_ids.iter().enumerate().map(|(scenario, exclusive)| admission::Event::Queued { attempt_id: AttemptId { scenario, attempt: 1 }, exclusive: *exclusive });
        let releases = rolls.iter().copied().chain(0..400).enumerate().map(|(n, roll)| match roll {
            199 if n < 40 => admission::Event::Halt(HaltLevel::Drain.because("asked")),
            _ => admission::Event::Released { slot: roll % 7, errored: Some(false), bytes: 0 },
        });
        let mut running = HashMap::new();
        let mut started = Vec::new();
        let mut halted = false;
        for event in queued.chain([admission::Event::Closed]).chain(releases) {
            if let admission::Event::Released { slot, .. } = event {
                running.remove(&slot);
            }
            for effect in machine.step(event) {
                let admission::Effect::Start { attempt_id, slot, .. } = effect else { halted = true; continue };
                prop_assert!(!halted && slot < slots && !started.contains(&attempt_id));
                prop_assert!(running.insert(slot, attempt_ids[attempt_id.scenario]).is_none());
                prop_assert!(running.len() == 1 || !running.values().any(|exclusive| *exclusive));
                started.push(attempt_id);
            }
        }
        prop_assert!(machine.is_finished());
        prop_assert!(halted || started.len() == attempt_ids.len());
    }

    #[test]
    fn grading_passes_only_on_a_quoted_pass(replies in prop::collection::vec((0..4_usize, 0..4_usize, 0..8_u8), 4), negate: bool) {
        let text = format!("goal: say hello\nacceptance_criteria: [{{statement: greets, negate: {negate}}}]");
        let file = ScenarioFile::parse("s.yaml", &text).unwrap().file;
        let scenario = Scenario::compile("s".to_owned().try_into().unwrap(), file, &mut Scope::new(&|_| None)).unwrap();
        let turn = Turn { user: "say hello".into(), answer: Answer { text: "Good  day".into(), ..Answer::default() }, latency_us: 1 };
        let observed = GradingInput { evidence: Evidence::of_turns(vec![turn], None, None), ..GradingInput::default() };
        let masker = Masker::default();
        let panel = PanelRules { judges: vec!["m".into()], votes: 1, needs_high_confidence: false, second_look: false, evidence_bytes: 999 };
        let mut machine = Grading::new(&scenario, &observed, GradingContext { run_id: "r", panel: Some(&panel), masker: &masker, lost_secret: None });
        prop_assert!(matches!(machine.step(grading::Event::Start), Some(grading::Effect::Ask { .. })), "the judge is asked");
        let mut verdicts = Vec::new();
        let mut once_failed = false;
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
                prop_assert_eq!(verdict.status == Status::Pass, status == usize::from(negate) && quote == 0 && fault > 1 && !once_failed);
                verdicts.push(verdict);
            }
            once_failed = status == usize::from(!negate) && fault > 1;
        }
        prop_assert_eq!(verdicts.len(), 1);
    }
}
