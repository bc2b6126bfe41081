//! What is done around an attempt's turns: the reset before them, and its working folder, proxy and uploads.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::run::record::wire::Purpose;
use rook_core::spec::profile::ResetBy;
use tokio_util::sync::CancellationToken;

use super::requests::AgentHttp;
use super::transport;
use crate::sys::files;
use crate::sys::process::{self, OrphanPolicy};
use crate::{Attempt, Deadline, Target, lock, mcp};

/// Runs the profile's reset, if it has one.
pub async fn reset(target: &Target, attempt: &Attempt, cancel: &CancellationToken) -> Result<(), Failure> {
    let Some(reset) = &target.profile.reset else { return Ok(()) };
    // The profile's timeout is for a turn; a reset may well take longer than a quick agent does.
    let deadline = Deadline::new("it", target.profile.timeout.max(Duration::from_secs(120)), cancel);
    let bindings = &attempt.bindings;
    let limit = target.limits().reply_bytes;
    make_workdir(target, attempt).await?;
    match &reset.by {
        ResetBy::Request(request) => {
            let request = request.render(bindings, target.profile.main_request())?;
            let http = AgentHttp { target, attempt };
            let reset = deadline.run(async { http.send(Purpose::Reset, &request, limit).await?.text().await }).await;
            attempt.take_idle_time();
            reset.map(drop)
        }
        ResetBy::Command(command) => {
            let mut line = command.render(bindings);
            line.env = target.environment(line.env, &bindings.model_url);
            let (exit, stdout) = process::output(line, target.root(), &deadline, limit, OrphanPolicy::Kept).await?;
            exit.ensure(&[0], &stdout)
        }
    }
}

async fn make_workdir(target: &Target, attempt: &Attempt) -> Result<(), Failure> {
    let workdir = PathBuf::from(&attempt.bindings.workdir);
    if attempt.bindings.workdir.is_empty() || workdir.is_dir() {
        return Ok(());
    }
    let from = target.profile.observe.workdir_from.as_ref().map(|from| target.root().join(from));
    let make = move || from.map_or_else(|| std::fs::create_dir_all(&workdir), |from| files::copy_tree(&from, &workdir));
    let made = tokio::task::spawn_blocking(make).await.unwrap_or_else(|panic| Err(panic.into()));
    made.map_err(|error| FailureKind::Setup.because(format!("cannot make the working folder: {error}")))
}

/// Makes the working folder, starts the recording proxy, and uploads attachments.
pub async fn prepare(target: &Target, attempt: &Attempt, cancel: &CancellationToken) -> Result<(), Failure> {
    make_workdir(target, attempt).await?;
    if target.profile.observe.proxies_mcp {
        let proxy = mcp::Proxy::start(
            &target.mcp,
            Path::new(&attempt.bindings.mcp_config),
            attempt.stage.clone(),
            attempt.witness.clone(),
        );
        lock(&attempt.resources).proxy =
            Some(proxy.map_err(|error| FailureKind::Setup.because(format!("cannot start the MCP proxy: {error}")))?);
    }
    let uploading = transport::upload_attachments(target, attempt);
    let links = Deadline::new("it", target.profile.timeout, cancel)
        .run(uploading)
        .await
        .map_err(|f| f.during("uploading an attachment"))?;
    lock(&attempt.resources).links = links;
    // A wait to sign in here is no part of the first turn.
    attempt.take_idle_time();
    Ok(())
}

pub async fn remove_workdir(target: &Target, attempt: &Attempt) {
    if let Some(own) = target.scratch(&attempt.bindings.session) {
        // Whatever stays goes with the target's temporary folder.
        let _ = tokio::fs::remove_dir_all(own).await;
    }
}
