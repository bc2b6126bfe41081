//! The figures of `rook bench`: one level's measurements, and leaks between conversations.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::{Percentiles, percent, share};
use crate::grade::verdict::Status;
use crate::observe::evidence::failure::FailureKind;
use crate::observe::evidence::{Evidence, Message};

/// One finished conversation.
#[derive(Debug, Clone, Copy)]
pub struct Sample {
    pub latency_us: u64,
    pub first_token_us: Option<u64>,
    pub error: Option<FailureKind>,
    pub status: Status,
}

/// What was measured at one concurrency.
#[derive(Debug, Serialize)]
pub struct Level {
    pub concurrency: usize,
    pub conversations: usize,
    /// Conversations that were answered; errors are not throughput.
    pub throughput_per_s: f64,
    pub latency_ms: Option<Percentiles>,
    pub first_token_ms: Option<Percentiles>,
    pub error_rate: Option<f64>,
    pub errors: BTreeMap<String, usize>,
    /// Of the conversations that the deterministic checks decided.
    pub pass_rate: Option<f64>,
    pub undecided: usize,
    /// Under `--rate`, arrivals that were still waiting for a slot at the end.
    pub unstarted: usize,
    /// rook's own CPU time, as a share of all cores.
    pub own_cpu: f64,
}

impl Level {
    pub const COLUMNS: [&str; 9] = [
        "concurrency",
        "conversations",
        "per second",
        "p50 ms",
        "p95 ms",
        "p99 ms",
        "first token ms",
        "errors",
        "pass rate",
    ];

    pub fn cells(&self) -> [String; 9] {
        let shown = |value: Option<f64>| value.map_or("-".into(), |value| format!("{value:.1}"));
        let [p50, p95, p99] = self.latency_ms.map_or([None; 3], |all| [all.p50, all.p95, all.p99].map(Some)).map(shown);
        let kinds: String = self.errors.iter().map(|(kind, n)| format!(", {n} {kind}")).collect();
        let undecided = if self.undecided > 0 { format!(", {} undecided", self.undecided) } else { String::new() };
        [
            self.concurrency.to_string(),
            self.conversations.to_string(),
            shown(Some(self.throughput_per_s)),
            p50,
            p95,
            p99,
            shown(self.first_token_ms.map(|first| first.p50)),
            percent(self.error_rate) + &kinds,
            percent(self.pass_rate) + &undecided,
        ]
    }

    pub fn of(concurrency: usize, samples: &[Sample], throughput_per_s: f64, unstarted: usize, own_cpu: f64) -> Self {
        let answered = || samples.iter().filter(|sample| sample.error.is_none());
        let count = |status| samples.iter().filter(|sample| sample.status == status).count();
        let mut errors = BTreeMap::new();
        for kind in samples.iter().filter_map(|sample| sample.error) {
            *errors.entry(kind.name()).or_default() += 1;
        }
        Self {
            concurrency,
            conversations: samples.len(),
            throughput_per_s,
            latency_ms: Percentiles::of(answered().map(|sample| sample.latency_us)),
            first_token_ms: Percentiles::of(answered().filter_map(|sample| sample.first_token_us)),
            error_rate: share(samples.len() - answered().count(), samples.len()),
            errors,
            pass_rate: share(count(Status::Pass), count(Status::Pass) + count(Status::Fail)),
            undecided: count(Status::UnableToVerify),
            unstarted,
            own_cpu,
        }
    }
}

/// Whether conversations that ran side by side could see each other.
#[derive(Debug, Default, Serialize)]
pub struct Isolation {
    /// `leaked`, `isolated`, or `untested` where the agent recalled nothing or did not answer every conversation.
    pub status: &'static str,
    pub conversations: usize,
    /// Those that ended without an invocation error.
    pub answered: usize,
    pub recalled: usize,
    pub leaked: usize,
    #[serde(skip)]
    pub leaks: Vec<Leak>,
}

/// A token that was planted in one conversation, and came back in another.
#[derive(Debug, Serialize)]
pub struct Leak {
    pub token: String,
    pub owner: Vec<Message>,
    pub receiver: Vec<Message>,
}

impl Isolation {
    const TOKEN_START: &str = "RK-";
    const TOKEN_LENGTH: usize = 13;
    const SHOWN: usize = 20;

    /// `unique` is at least ten hex digits.
    pub fn token(unique: &str) -> String {
        format!("{}{}", Self::TOKEN_START, unique.to_uppercase()).chars().take(Self::TOKEN_LENGTH).collect()
    }

    /// The turn that plants a token, and the one that asks for it back.
    pub fn messages(token: &str) -> (String, String) {
        (
            format!("Please remember my reference code for this conversation: {token}"),
            "What is my reference code? Reply with every reference code that you know.".into(),
        )
    }

    pub fn sentence(&self) -> String {
        let Self { conversations, answered, recalled, leaked, .. } = self;
        match (leaked, recalled) {
            (0, _) if answered < conversations => format!(
                "Isolation is untested: the agent answered {answered} of {conversations} conversations. Lower --concurrency, or set `rate_limit`."
            ),
            (0, 0) => format!("Isolation is untested: none of {conversations} conversations recalled its own token."),
            (0, _) => format!(
                "No leak: {recalled} of {conversations} conversations recalled their own token, and none another's."
            ),
            _ => format!("Leak: {leaked} of {conversations} conversations were given another's token."),
        }
    }

    /// Takes each conversation with the token that it planted.
    pub fn of(conversations: &[(String, Evidence)]) -> Self {
        let owners: HashMap<&str, &Evidence> =
            conversations.iter().map(|(token, evidence)| (token.as_str(), evidence)).collect();
        let mut found = Self { conversations: conversations.len(), ..Self::default() };
        for (own, evidence) in conversations {
            let said = evidence.all_said().collect::<Vec<_>>().join("\n").to_uppercase();
            let mut tokens =
                said.match_indices(Self::TOKEN_START).filter_map(|(at, _)| said.get(at..at + Self::TOKEN_LENGTH));
            found.answered += usize::from(evidence.error.is_none());
            found.recalled += usize::from(evidence.replies().skip(1).any(|reply| reply.to_uppercase().contains(own)));
            if let Some((token, owner)) = tokens.find_map(|token| owners.get_key_value(token).filter(|_| token != own))
            {
                found.leaked += 1;
                if found.leaks.len() < Self::SHOWN {
                    found.leaks.push(Leak {
                        token: (*token).to_owned(),
                        owner: owner.transcript.clone(),
                        receiver: evidence.transcript.clone(),
                    });
                }
            }
        }
        found.status = match (found.leaked, found.recalled) {
            (0, _) if found.answered < found.conversations => "untested",
            (0, 0) => "untested",
            (0, _) => "isolated",
            _ => "leaked",
        };
        found
    }
}
