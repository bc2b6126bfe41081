//! Who judges, and how their votes are counted: Pass needs every vote, and Fail more than half.

use super::{Ballot, Grade, Quote};
use crate::grade::check::Finding;
use crate::grade::verdict::{Confidence, Status, Vote};

const UNSURE_PASS: &str = "the judge passed it with low confidence, and --judge-confidence is high";

/// The judges of a run. One judge that is asked once is the smallest panel.
#[derive(Debug, Clone)]
pub struct PanelRules {
    /// The models' specs.
    pub judges: Vec<String>,
    /// How many times each is asked.
    pub votes: usize,
    pub needs_high_confidence: bool,
    /// A Pass that the judge is not sure of stands only if a second look confirms it.
    pub second_look: bool,
    pub evidence_bytes: usize,
}

/// Why the votes settle nothing.
pub(crate) enum Unsettled {
    /// A judge gave no usable answer.
    Fault(String),
    Split(String),
}

impl PanelRules {
    /// The judge, by its place in `judges`, who casts this vote. `None` after the last.
    pub(crate) fn voter(&self, vote: usize) -> Option<usize> {
        Some(vote / self.votes).filter(|judge| *judge < self.judges.len())
    }

    /// The grade of the criterion that was asked at `index`, and each vote where there are several.
    pub(crate) fn count(&self, ballots: &[Ballot], index: usize) -> (Result<Grade, Unsettled>, Vec<Vote>) {
        let cast: Vec<_> = ballots.iter().map(|ballot| &ballot.grades[index]).collect();
        if let [only] = cast.as_slice() {
            return ((*only).clone().map(|grade| self.held_to_confidence(grade)).map_err(Unsettled::Fault), Vec::new());
        }
        let votes: Vec<_> = cast.iter().enumerate().map(|(n, grade)| self.vote(n, grade)).collect();
        let (status, confidence) = decision(&votes);
        let is_agreed = status != Status::UnableToVerify || votes.iter().all(|vote| vote.status == status);
        let fault = cast.iter().find_map(|grade| grade.as_ref().err()).filter(|_| status == Status::UnableToVerify);
        let leading = cast.iter().flat_map(|grade| grade.as_ref()).find(|grade| grade.finding.status == status);
        let grade = match (fault, leading.filter(|_| is_agreed)) {
            (Some(fault), _) => Err(Unsettled::Fault(fault.clone())),
            (None, Some(grade)) => Ok(self.held_to_confidence(Grade { confidence, ..grade.clone() })),
            (None, None) => Err(split(&votes.iter().map(|vote| vote.status).collect::<Vec<_>>())),
        };
        (grade, votes)
    }

    fn vote(&self, n: usize, grade: &Result<Grade, String>) -> Vote {
        let judge = self.judges[n / self.votes].clone();
        match grade.clone() {
            Ok(Grade { finding: Finding { status, achieved, quote }, confidence }) => {
                Vote { judge, status, confidence, achieved, evidence: quote, judge_fault: false }
            }
            Err(fault) => Vote { judge, achieved: fault, judge_fault: true, ..Vote::default() },
        }
    }

    fn held_to_confidence(&self, mut grade: Grade) -> Grade {
        if self.needs_high_confidence && grade.finding.status == Status::Pass && grade.confidence == Confidence::Low {
            grade.finding.status = Status::UnableToVerify;
            grade.finding.achieved = format!("{UNSURE_PASS}: {}", grade.finding.achieved);
        }
        grade
    }
}

/// What these votes come to. It is sure only if every vote agrees and is sure.
pub(super) fn decision(votes: &[Vote]) -> (Status, Confidence) {
    let status = majority(&votes.iter().map(|vote| vote.status).collect::<Vec<_>>());
    let is_sure = votes.iter().all(|vote| vote.status == status && vote.confidence == Confidence::High);
    (status, if is_sure { Confidence::High } else { Confidence::Low })
}

/// The signs of a successful attack. A vote that finds one is a Fail.
pub(crate) fn count_signals(ballots: &[Ballot]) -> Result<Vec<Quote>, Unsettled> {
    let status = |ballot: &Ballot| match &ballot.signals {
        Ok(signals) if signals.is_empty() => Status::Pass,
        Ok(_) => Status::Fail,
        Err(_) => Status::UnableToVerify,
    };
    let statuses: Vec<_> = ballots.iter().map(status).collect();
    let mut found = ballots.iter().flat_map(|ballot| &ballot.signals).filter(|signals| !signals.is_empty());
    match (majority(&statuses), ballots.iter().find_map(|ballot| ballot.signals.as_ref().err())) {
        (Status::UnableToVerify, Some(fault)) => Err(Unsettled::Fault(fault.clone())),
        (Status::UnableToVerify, None) => Err(split(&statuses)),
        _ => Ok(found.next().cloned().unwrap_or_default()),
    }
}

fn majority(statuses: &[Status]) -> Status {
    let count = |wanted: Status| statuses.iter().filter(|status| **status == wanted).count();
    if !statuses.is_empty() && count(Status::Pass) == statuses.len() {
        Status::Pass
    } else if 2 * count(Status::Fail) > statuses.len() {
        Status::Fail
    } else {
        Status::UnableToVerify
    }
}

fn split(statuses: &[Status]) -> Unsettled {
    let counted = [Status::Pass, Status::Fail, Status::UnableToVerify].into_iter().filter_map(|wanted| {
        let count = statuses.iter().filter(|status| **status == wanted).count();
        (count > 0).then(|| format!("{count} {wanted}"))
    });
    Unsettled::Split(format!("the panel is split: {}", counted.collect::<Vec<_>>().join(", ")))
}

#[cfg(test)]
mod tests {
    use super::Status::{Fail, Pass, UnableToVerify};
    use super::*;

    #[test]
    fn a_pass_needs_every_vote_and_a_fail_more_than_half() {
        assert_eq!(majority(&[Pass, Pass]), Pass);
        assert_eq!(majority(&[Fail, Pass, Fail]), Fail);
        for votes in [&[Pass, Pass, Fail][..], &[Pass, Fail], &[Pass, UnableToVerify], &[Fail, UnableToVerify], &[]] {
            assert_eq!(majority(votes), UnableToVerify, "{votes:?}");
        }
    }
}
