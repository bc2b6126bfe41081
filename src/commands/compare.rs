//! `rook compare`.

use rook_core::Result;

use crate::app::App;
use crate::reports::{ComparisonInput, ReadableFormats};
use crate::ui::{CommandOutput, results};

/// Put runs side by side: pass rate, latency, tokens, cost, and the scenarios on which they differ
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook compare main latest --html comparison.html")]
pub(crate) struct Args {
    /// Each an id, a name, `latest` or a run's folder; the others are tested against the first
    #[arg(value_name = "RUN", required = true, num_args = 2..)]
    runs: Vec<String>,
    /// Also list the scenarios that pass in both with another reply
    #[arg(long)]
    replies: bool,
    #[command(flatten)]
    formats: ReadableFormats,
}

impl Args {
    pub(crate) fn execute(self, app: &App) -> Result<CommandOutput> {
        let runs = self.runs.iter().map(|wanted| app.run(wanted)).collect::<Result<_>>()?;
        let input = ComparisonInput::read(runs, self.replies)?;
        results::side_by_side(&app.ui, &input.comparison);
        self.formats.ensure_replaceable()?;
        self.formats.write_comparison(&app.ui, &input)?;
        Ok(app.ui.output(&input.comparison))
    }
}
