//! The workspace's runs by their keys, with what has been read of them kept until they change.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use rook_core::{Problem, Result};
use rook_io::lock;
use rook_io::store::run::{RunStamp, RunStore};
use rook_io::sys::files;
use rook_io::workspace::{Agent, Workspace};
use serde_json::Value;

use crate::reports::ReadRun;

/// A large run takes tens of megabytes once it is read.
const RUNS_KEPT: usize = 3;

pub(super) struct Library {
    pub workspace: Workspace,
    only_agent: Option<String>,
    read: Mutex<VecDeque<(String, RunStamp, Arc<ReadRun>)>>,
    answers: Mutex<HashMap<String, Answer>>,
    /// Held while the labels are rewritten.
    pub labelling: Mutex<()>,
}

struct Answer {
    question: Value,
    stamps: Vec<RunStamp>,
    value: Value,
}

/// `AGENT/RUN`.
pub(super) fn key_of(agent: &Agent, run: &RunStore) -> String {
    format!("{}/{}", agent.id, files::name(&run.dir))
}

impl Library {
    pub(super) fn new(workspace: Workspace, only_agent: Option<String>) -> Self {
        Self { workspace, only_agent, read: Mutex::default(), answers: Mutex::default(), labelling: Mutex::default() }
    }

    pub(super) fn agents(&self) -> Result<Vec<Agent>> {
        let mut agents = self.workspace.agents(&self.workspace.project()?);
        agents.retain(|agent| self.only_agent.as_ref().is_none_or(|only| *only == agent.id));
        Ok(agents)
    }

    pub(super) fn read(&self, key: &str) -> Result<Arc<ReadRun>> {
        let of_agent = |agent: &Agent| agent.runs().into_iter().find(|run| key_of(agent, run) == key);
        let run = self.agents()?.iter().find_map(of_agent);
        let run = run.ok_or_else(|| Problem::new(format!("this workspace has no run {key}")))?;
        let stamp = run.stamp();
        // Held while it reads, so that two requests for one run read it once.
        let mut kept = lock(&self.read);
        if let Some((.., read)) = kept.iter().find(|(own, then, _)| own == key && *then == stamp) {
            return Ok(read.clone());
        }
        kept.retain(|(own, ..)| own != key);
        kept.truncate(RUNS_KEPT - 1);
        let read = Arc::new(ReadRun::of(run)?);
        kept.push_front((key.to_owned(), stamp, read.clone()));
        Ok(read)
    }

    /// What `make` last gave under this name, unless the question or one of `runs` has changed since.
    pub(super) fn remembered(
        &self,
        name: &str,
        question: &Value,
        runs: &[&RunStore],
        make: impl FnOnce() -> Value,
    ) -> Value {
        let stamps: Vec<_> = runs.iter().map(|run| run.stamp()).collect();
        let is_current = |known: &&Answer| known.stamps == stamps && known.question == *question;
        if let Some(known) = lock(&self.answers).get(name).filter(is_current) {
            return known.value.clone();
        }
        let value = make();
        lock(&self.answers)
            .insert(name.to_owned(), Answer { question: question.clone(), stamps, value: value.clone() });
        value
    }
}
