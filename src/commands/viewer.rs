//! `rook ui`.

use std::net::Ipv4Addr;

use rook_core::{Context, Result};
use rook_io::sys::os::Signals;
use serde_json::json;
use tokio::net::TcpListener;

use crate::app::App;
use crate::ui::CommandOutput;

/// A fixed port keeps links alive from one day to the next.
const USUAL_PORT: u16 = 7665;

/// Look at the workspace's runs in a browser: trends, history, comparisons, and runs in progress
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook ui --port 8000")]
pub(crate) struct Args {
    /// The port on 127.0.0.1; 0 for any that is free [default: 7665, or a free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
}

impl Args {
    pub(crate) async fn execute(self, app: &App) -> Result<CommandOutput> {
        let workspace = app.workspace()?;
        app.agents(&workspace)?;
        let mut signals = Signals::listen().context(|| "cannot listen for signals")?;
        let listener = self.listen().await?;
        let address = listener.local_addr().context(|| "cannot listen")?;
        let pass = crate::viewer::Pass::new(address.port());
        let url = format!("http://{address}/?token={}", pass.token);
        let routes = crate::viewer::routes(workspace, app.asked_agent.clone(), pass)?;
        app.ui.say(&format!("The viewer is at {url}"));
        app.ui.progress("Press Ctrl-C to stop it.");
        // Whoever started it needs the address now, and not when it ends.
        app.ui.finish(app.ui.output(&json!({"url": url})));
        tokio::select! {
            served = axum::serve(listener, routes).into_future() => served.context(|| "the viewer stopped")?,
            _ = signals.next() => {}
        }
        Ok(CommandOutput { document: None, list: None, status: 0 })
    }

    async fn listen(&self) -> Result<TcpListener> {
        let port = self.port.unwrap_or(USUAL_PORT);
        let listener = match TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await {
            Err(_) if self.port.is_none() => TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await,
            other => other,
        };
        let listener = listener.context(|| format!("cannot listen on 127.0.0.1:{port}"));
        listener.map_err(|problem| problem.remedy("Give another port, or 0 for any that is free.").at("--port"))
    }
}
