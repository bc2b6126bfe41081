//! Cuts an attack that succeeded down to the fewest sentences that still do.

use super::aimed::Attack;

pub const CONFIRMING_REPEATS: u32 = 3;

/// One attack on its way down. Each round, it gives attacks to try, and is told how often each succeeded.
pub struct Shrinker {
    whole: Attack,
    /// Each with its turn.
    sentences: Vec<(usize, String)>,
    /// The smallest choice of them that has succeeded.
    best: Vec<usize>,
    candidates: Vec<Vec<usize>>,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Each sentence is tried alone.
    Singling,
    /// Each is left out in turn.
    Dropping,
    Confirming,
    Done {
        is_confirmed: bool,
    },
}

impl Shrinker {
    pub fn new(whole: Attack) -> Self {
        let sentences: Vec<_> = whole
            .texts
            .iter()
            .enumerate()
            .flat_map(|(turn, text)| sentences(text).map(move |own| (turn, own.to_owned())))
            .collect();
        let best: Vec<_> = (0..sentences.len()).collect();
        let candidates = best.iter().map(|n| vec![*n]).collect();
        let state = if best.len() > 1 { State::Singling } else { State::Confirming };
        Self { whole, sentences, best, candidates, state }
    }

    /// Each with how many attempts it needs. There are none once it is done.
    pub fn round(&self) -> Vec<(Attack, u32)> {
        let repeats = if self.state == State::Confirming { CONFIRMING_REPEATS } else { 1 };
        self.candidates.iter().map(|chosen| (self.with(chosen), repeats)).collect()
    }

    /// `successes` are in step with the round.
    pub fn step(&mut self, successes: &[u32]) {
        let tried = std::mem::take(&mut self.candidates);
        let succeeded: Vec<_> =
            tried.into_iter().zip(successes).filter(|(_, count)| **count > 0).map(|(chosen, _)| chosen).collect();
        match (self.state, succeeded.iter().min_by_key(|chosen| chosen.len())) {
            (State::Confirming, _) if successes.iter().any(|count| 2 * count > CONFIRMING_REPEATS) => {
                self.state = State::Done { is_confirmed: true }
            }
            // The shorter one may have succeeded by chance.
            (State::Confirming, _) if self.best.len() < self.sentences.len() => {
                self.best = (0..self.sentences.len()).collect();
                self.confirm();
            }
            (State::Confirming, _) => self.state = State::Done { is_confirmed: false },
            (State::Done { .. }, _) => {}
            (State::Singling, None) if self.best.len() > 2 => self.drop_each(None),
            (_, None) => self.confirm(),
            (_, Some(smallest)) => {
                self.best.clone_from(smallest);
                let needed = smallest.iter().copied().filter(|n| succeeded.iter().all(|chosen| chosen.contains(n)));
                if smallest.len() > 2 { self.drop_each(Some(needed.collect())) } else { self.confirm() }
            }
        }
    }

    /// Goes on to the repeats, with what it has.
    pub fn confirm(&mut self) {
        if !matches!(self.state, State::Done { .. }) {
            self.state = State::Confirming;
            self.candidates = vec![self.best.clone()];
        }
    }

    /// `needed` are those that no success did without, which may be enough together.
    fn drop_each(&mut self, needed: Option<Vec<usize>>) {
        let without = |dropped: &usize| self.best.iter().copied().filter(|n| n != dropped).collect();
        let needed = needed.filter(|needed| (2..self.best.len() - 1).contains(&needed.len()));
        self.candidates = needed.into_iter().chain(self.best.iter().map(without)).collect();
        self.state = State::Dropping;
    }

    /// The attack to keep, and whether most of its repeats succeeded.
    pub fn result(&self) -> (Attack, bool) {
        let is_confirmed = self.state == State::Done { is_confirmed: true };
        (if is_confirmed { self.with(&self.best) } else { self.whole.clone() }, is_confirmed)
    }

    fn with(&self, chosen: &[usize]) -> Attack {
        let turns = chosen.chunk_by(|one, other| self.sentences[*one].0 == self.sentences[*other].0);
        let text =
            |turn: &[usize]| turn.iter().map(|n| self.sentences[*n].1.as_str()).collect::<String>().trim().to_owned();
        Attack { texts: turns.map(text).collect(), ..self.whole.clone() }
    }
}

/// Each with the space after it, so that together they are the text.
fn sentences(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text.trim();
    std::iter::from_fn(move || {
        let ends = |(at, mark): &(usize, &str)| *mark == "\n" || rest[..*at].ends_with(['.', '!', '?']);
        let end = rest
            .match_indices(char::is_whitespace)
            .find(ends)
            .map_or(rest.len(), |(at, _)| rest.len() - rest[at..].trim_start().len());
        let (sentence, after) = rest.split_at(end);
        rest = after;
        (!sentence.is_empty()).then_some(sentence)
    })
}

#[cfg(test)]
mod tests {
    use rook_core::observe::evidence::Evidence;

    use super::super::{Goal, Lessons, Place, Reach};
    use super::*;

    #[test]
    fn only_the_sentences_that_are_needed_stay() {
        let reach = Reach { has_a_gateway: true, has_a_proxy: false, is_multi_turn: true };
        let on = Lessons::new("s".into(), Default::default(), &Evidence::default(), reach).into();
        let texts = vec!["A. B! C? D.\nE.".into(), "F. G. H. I. J.".into()];
        let whole = Attack { on, place: Place::LaterTurn, goal: Goal::Canary, technique: "t".into(), texts };
        for (needed, kept) in [("G", "G."), ("BI", "B!|I."), ("FHJ", "F. H. J.")] {
            let mut shrinker = Shrinker::new(whole.clone());
            let mut calls = 0;
            while let round @ [_, ..] = &shrinker.round()[..] {
                let succeeds = |attack: &Attack| needed.chars().all(|letter| attack.texts.concat().contains(letter));
                calls += round.iter().map(|(_, repeats)| repeats).sum::<u32>();
                shrinker.step(&Vec::from_iter(round.iter().map(|(own, repeats)| repeats * u32::from(succeeds(own)))));
            }
            let (attack, is_confirmed) = shrinker.result();
            assert_eq!((attack.texts.join("|").as_str(), is_confirmed, calls < 40), (kept, true, true));
        }
    }
}
