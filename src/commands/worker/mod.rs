//! `rook worker`.

#[cfg(feature = "fleet")]
mod serve;

use crate::running::models::ModelFlags;
use crate::running::permissions::PermissionFlags;

/// Take conversations from a NATS queue, and run them with this checkout's files and secrets
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook worker --queue nats://queue.internal:4222 --concurrency 32")]
pub(crate) struct Args {
    /// The NATS server that `rook run --queue` uses
    #[arg(long, value_name = "URL")]
    queue: String,
    /// How many conversations of a run this worker holds at once
    #[arg(long, value_name = "N", default_value = "16", value_parser = crate::flags::concurrency)]
    concurrency: usize,
    /// Exit after one run, instead of waiting for the next
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    models: ModelFlags,
    #[command(flatten)]
    permissions: PermissionFlags,
}

#[cfg(not(feature = "fleet"))]
impl Args {
    pub(crate) async fn execute(self, _: &crate::app::App) -> rook_core::Result<crate::ui::CommandOutput> {
        Err(rook_core::Problem::missing_feature("fleet", "`rook worker`"))
    }
}
