//! Stands for `queue.rs` in a build without the fleet.

use rook_actors::{Engine, EngineBuilder};
use rook_core::run::record::{AttemptId, RunHeader};
use rook_core::{Problem, Result};
use rook_io::workspace::variables::Variables;

/// It has no values, since there is no way to connect.
pub(super) enum Broker {}

impl Broker {
    pub(super) async fn connect(_: &str, _: &Variables) -> Result<Self> {
        Err(Problem::missing_feature("fleet", "--queue").at("--queue"))
    }

    pub(super) async fn has_queue(&self, _: &str) -> bool {
        match *self {}
    }

    pub(super) async fn coordinate(
        &self,
        _: EngineBuilder,
        _: &RunHeader,
        _: Option<f64>,
        _: usize,
        _: &[AttemptId],
    ) -> Result<Engine> {
        match *self {}
    }
}
