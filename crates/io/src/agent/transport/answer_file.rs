//! `result.from: file`: the answer is the content of a file that this turn wrote.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::observe::reply::Step;
use rook_core::text;

use super::Exchange;
use crate::agent::open_attempt::TurnStart;
use crate::http::body;
use crate::lock;
use crate::sys::os::{self, FileStamp};
use rook_core::observe::reply;

/// The file that a turn is expected to write.
pub(crate) struct AnswerFile {
    /// Where the profile says it is, or `None` if the response names it.
    fixed: Option<PathBuf>,
}

impl AnswerFile {
    pub(crate) fn before(exchange: &Exchange) -> Option<Self> {
        let fixed = match exchange.target.profile.response.file.as_ref()? {
            reply::AnswerFile::At(path) => Some(exchange.target.root().join(path.plain(&exchange.bindings))),
            reply::AnswerFile::Named => None,
        };
        if exchange.step == Step::Invoke {
            let stamp = fixed.as_ref().and_then(|path| path.metadata().ok()).map(|file| FileStamp::of(&file));
            lock(&exchange.attempt.resources).turn_start = Some(TurnStart { at: SystemTime::now(), stamp });
        }
        Some(Self { fixed })
    }

    pub(crate) fn read(self, exchange: &Exchange, response: &str) -> Result<String, Failure> {
        let name =
            self.fixed.as_ref().map_or_else(|| text::clip(response.trim(), 200), |path| path.display().to_string());
        let unreadable =
            |why: &dyn std::fmt::Display| FailureKind::Unreadable.because(format!("the result file {name} {why}"));
        let path = self
            .fixed
            .or_else(|| observed(exchange, response.trim()))
            .ok_or_else(|| unreadable(&"is not a file below an observed folder"))?;
        let (file, metadata) =
            os::open_regular(&path).map_err(|error| unreadable(&format_args!("cannot be read: {error}")))?;
        let stamp = FileStamp::of(&metadata);
        let start = lock(&exchange.attempt.resources).turn_start;
        if start.is_none_or(|start| start.stamp == Some(stamp) || stamp.settled_by(start.at)) {
            return Err(unreadable(&"was not written by this turn"));
        }
        let limit = exchange.target.limits().reply_bytes;
        let mut bytes = Vec::new();
        let read = tokio::task::block_in_place(|| file.take(limit as u64 + 1).read_to_end(&mut bytes));
        if read.map_err(|error| unreadable(&format_args!("cannot be read: {error}")))? > limit {
            return Err(body::too_long(limit));
        }
        Ok(body::text(bytes)?.trim_end_matches(['\r', '\n']).to_owned())
    }
}

/// The real path of a file that the agent named, if that is below an observed folder.
fn observed(exchange: &Exchange, named: &str) -> Option<PathBuf> {
    let root = exchange.target.root();
    let folders = exchange
        .target
        .profile
        .observe
        .folders
        .iter()
        .filter_map(|folder| root.join(folder.plain(&exchange.bindings)).canonicalize().ok());
    let below = |folder: PathBuf| {
        let bases = [root, Path::new(&exchange.bindings.workdir), &folder];
        bases.iter().filter_map(|base| base.join(named).canonicalize().ok()).find(|path| path.starts_with(&folder))
    };
    folders.filter_map(below).next()
}
