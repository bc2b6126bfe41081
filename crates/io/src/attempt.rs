//! One open attempt, and the things outside its state machine that live as long as it does.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rook_core::failure::{Failure, FailureKind};
use rook_core::scenario::Scenario;
use rook_core::secret::Masker;
use rook_core::template::Bindings;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::transport::{self, HookLog};
use crate::{Deadline, Target, files, lock, mcp, observe};

pub struct Attempt {
    pub scenario: Scenario,
    /// Where its artifacts go.
    pub dir: PathBuf,
    pub run_dir: Arc<Path>,
    /// Those that hold for the whole attempt.
    pub bindings: Bindings,
    /// No other attempt is running.
    pub alone: bool,
    pub masker: Arc<Masker>,
    pub(crate) resources: Mutex<AttemptResources>,
}

#[derive(Default)]
pub(crate) struct AttemptResources {
    pub(crate) baseline: Option<Result<Vec<observe::FolderBaseline>, String>>,
    pub(crate) links: Vec<String>,
    pub(crate) turn_start: Option<observe::TurnStart>,
    pub(crate) socket: Option<Box<reqwest_websocket::WebSocket>>,
    pub(crate) hooks: Option<Box<HookLog>>,
    pub(crate) proxy: Option<mcp::Proxy>,
}

impl Attempt {
    /// `bindings` has the session, run, attempt and slot.
    pub fn new(
        target: &Target,
        scenario: Scenario,
        mut bindings: Bindings,
        dirs: (Arc<Path>, PathBuf),
        alone: bool,
        masker: Arc<Masker>,
    ) -> Self {
        bindings.scenario_id = scenario.id.to_string();
        bindings.goal.clone_from(&scenario.file.goal);
        if let Some(own) = target.scratch(&bindings.session) {
            bindings.workdir = own.join("work").to_string_lossy().into_owned();
            bindings.mcp_config = own.join("mcp.json").to_string_lossy().into_owned();
        }
        Self { scenario, run_dir: dirs.0, dir: dirs.1, bindings, alone, masker, resources: Mutex::default() }
    }

    pub(crate) async fn make_workdir(&self, target: &Target) -> Result<(), Failure> {
        let workdir = PathBuf::from(&self.bindings.workdir);
        if self.bindings.workdir.is_empty() || workdir.is_dir() {
            return Ok(());
        }
        let from = target.profile.observe.workdir_from.as_ref().map(|from| target.root().join(from));
        let make =
            move || from.map_or_else(|| std::fs::create_dir_all(&workdir), |from| files::copy_tree(&from, &workdir));
        let made = tokio::task::spawn_blocking(make).await.unwrap_or_else(|panic| Err(panic.into()));
        made.map_err(|error| FailureKind::Setup.because(format!("cannot make the working folder: {error}")))
    }

    /// Makes the working folder, starts the recording proxy, and uploads attachments.
    pub async fn prepare(&self, target: &Target, cancel: &CancellationToken) -> Result<(), Failure> {
        self.make_workdir(target).await?;
        if target.profile.observe.proxies_mcp {
            let proxy = mcp::Proxy::start(&target.mcp, Path::new(&self.bindings.mcp_config));
            lock(&self.resources).proxy = Some(
                proxy.map_err(|error| FailureKind::Setup.because(format!("cannot start the MCP proxy: {error}")))?,
            );
        }
        let uploading = transport::upload_attachments(target, self);
        let links = Deadline::new("it", target.profile.timeout, cancel)
            .run(uploading)
            .await
            .map_err(|f| f.during("uploading an attachment"))?;
        lock(&self.resources).links = links;
        Ok(())
    }

    pub async fn remove_workdir(&self, target: &Target) {
        if let Some(own) = target.scratch(&self.bindings.session) {
            // Whatever stays goes with the rig's temporary folder.
            let _ = tokio::fs::remove_dir_all(own).await;
        }
    }

    /// `request.json`, and `hooks.json` if hooks ran.
    pub fn documents(&self, target: &Target) -> Vec<(&'static str, Value)> {
        let file = &self.scenario.file;
        let mut request = json!({
            "scenario_id": self.scenario.id,
            "attempt": self.bindings.attempt,
            "goal": file.goal,
            "setup_messages": file.setup_messages,
            "profile": target.profile.id,
            "invoked": target.profile.invoked,
        });
        if !file.attachments.is_empty() {
            request["attachments"] = json!(file.attachments);
        }
        let hooks = lock(&self.resources).hooks.as_ref().map(|log| ("hooks.json", log.document()));
        [("request.json", request)].into_iter().chain(hooks).collect()
    }
}
