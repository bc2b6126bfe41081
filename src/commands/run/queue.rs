//! The way to a fleet's workers.

use rook_actors::{Engine, EngineBuilder, fleet};
use rook_core::Result;
use rook_core::run::fleet::Manifest;
use rook_core::run::record::{AttemptId, RunHeader};
use rook_io::workspace::variables::Variables;

/// A connection to the NATS server.
pub(super) struct Broker(rook_io::fleet::Broker);

impl Broker {
    pub(super) async fn connect(url: &str, variables: &Variables) -> Result<Self> {
        rook_io::fleet::Broker::connect(url, variables).await.map(Self)
    }

    pub(super) async fn has_queue(&self, key: &str) -> bool {
        self.0.open(key).await.is_ok()
    }

    /// Starts an engine whose conversations the workers hold.
    pub(super) async fn coordinate(
        &self,
        builder: EngineBuilder,
        header: &RunHeader,
        rate: Option<f64>,
        slots: usize,
        restarted: &[AttemptId],
    ) -> Result<Engine> {
        let key = header.queue_key.as_deref().unwrap_or_default();
        let queue = self.0.create(key, &Manifest::of(header, builder.entries(), rate), slots).await?;
        fleet::coordinate(builder, queue, restarted).await
    }
}
