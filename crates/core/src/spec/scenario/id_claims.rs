//! Gives each row of a table its id, and notices an id that two scenarios have.

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;

use super::id::ScenarioId;
use super::row::Row;
use crate::{Problem, Result, text};

/// The ids so far, in lower case: ids name folders, and some file systems ignore case.
#[derive(Default)]
pub struct IdClaims {
    /// Only hashes, since there may be a million.
    taken: HashSet<u64>,
    /// Where each id that is not a row's is defined.
    places: HashMap<u64, String>,
    /// How many rows have been the same as an earlier one, by that one's id.
    repeats: HashMap<u64, usize>,
}

impl IdClaims {
    /// Claims the id of a scenario's file or of a suite's item, which `place` names.
    pub fn claim(&mut self, id: &ScenarioId, place: String) -> Result<()> {
        let key = self.key(id);
        if self.taken.insert(key) {
            self.places.insert(key, place);
            return Ok(());
        }
        let other = self.places.get(&key).map_or("a row of a table", String::as_str);
        Err(Problem::new(format!("{other} and {place} both have the id `{id}`"))
            .remedy("Give each scenario its own `local_id`, or in a suite its own `id`."))
    }

    /// The id of a row of `item`. It does not depend on the row's place, so a baseline outlives new rows.
    pub fn claim_row(&mut self, item: &ScenarioId, row: &Row) -> Result<ScenarioId> {
        let with_key = |key: &str| ScenarioId::try_from(format!("{item}-{key}"));
        let id = match row.own_key() {
            // A key such as `2026/17` cannot name a folder.
            Some(key) => with_key(&key).or_else(|_| {
                let stem: String = text::slug(&key).chars().take(40).collect();
                with_key(&format!("{stem}-{}", &text::revision(&key)[7..13]))
            })?,
            None => {
                let hash = row.hash();
                let first = with_key(&hash)?;
                let key = self.key(&first);
                if self.taken.insert(key) {
                    return Ok(first);
                }
                let repeats = self.repeats.entry(key).or_insert(1);
                *repeats += 1;
                with_key(&format!("{hash}-{repeats}"))?
            }
        };
        let key = self.key(&id);
        if self.taken.insert(key) {
            return Ok(id);
        }
        let other = self.places.get(&key).map_or("an earlier row", String::as_str);
        Err(Problem::new(format!("{other} has the id `{id}` too"))
            .remedy("Give each row its own `id`, or rename that column if it is only data."))
    }

    fn key(&self, id: &ScenarioId) -> u64 {
        self.taken.hasher().hash_one(id.as_str().to_lowercase())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(rows: &[&str]) -> Vec<Result<String>> {
        let item = ScenarioId::try_from("t".to_owned()).expect("a valid id");
        let mut claims = IdClaims::default();
        let id = |row: &&str| claims.claim_row(&item, &Row::of_json(1, row)?).map(|id| id.to_string());
        rows.iter().map(id).collect()
    }

    #[test]
    fn a_rows_id_depends_on_its_cells_alone() {
        let before = ids(&[r#"{"a": 1, "b": "x"}"#]);
        let after = ids(&[r#"{"a": 2}"#, r#"{"b": "x", "a": "1", "c": ""}"#, r#"{"a": 1, "b": "x"}"#]);
        let first = before[0].as_ref().expect("an id");
        assert_eq!(after[1].as_ref().ok(), Some(first));
        assert_eq!(after[2].as_ref().ok(), Some(&format!("{first}-2")));
    }

    #[test]
    fn own_keys_are_made_safe_and_cannot_repeat() {
        let found = ids(&[r#"{"id": "../a"}"#, r#"{"id": "/a"}"#, r#"{"ID": "b"}"#, r#"{"id": "B"}"#]);
        assert!(found[..2].iter().all(|id| id.as_ref().is_ok_and(|id| id.starts_with("t-a-"))));
        assert_eq!(found[2].as_deref().ok(), Some("t-b"));
        assert!(found[3].is_err());
    }
}
