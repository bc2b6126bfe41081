//! Runs a program in a group of its own, and leaves nothing of it behind.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use bytes::BytesMut;
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::spec::profile::CommandLine;
use rook_core::text;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio_util::sync::CancellationToken;

use super::os::ProcessGroup;
use crate::Deadline;
use crate::http::body;
use crate::http::body::Chunks;

/// Between TERM and KILL.
const GRACE: Duration = Duration::from_secs(1);
/// How long after an exit to wait for pipes that a stray grandchild may hold open.
const LAST_OUTPUT: Duration = Duration::from_millis(100);

/// A running program, which is killed with its group if this is dropped.
pub(crate) struct Process {
    child: Child,
    group: ProcessGroup,
    stdin: Option<String>,
    stderr: Chunks,
    gone: CancellationToken,
    orphans: OrphanPolicy,
}

/// What happens to the processes that a program leaves running when it exits.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OrphanPolicy {
    Killed,
    /// Until rook exits.
    Kept,
}

/// How a program ended.
pub(crate) struct Exit {
    /// `None` if a signal ended it.
    pub(crate) code: Option<i32>,
    pub(crate) stderr: String,
}

/// Starts `line` with its output piped, and its input too if `piped_stdin`.
pub(crate) fn spawn(line: &CommandLine, root: &Path, piped_stdin: bool) -> Result<(Child, ProcessGroup), Failure> {
    let (program, arguments) =
        line.argv.split_first().ok_or_else(|| FailureKind::Setup.because("the command is empty"))?;
    let folder = root.join(line.cwd.as_deref().unwrap_or_default());
    let mut command = Command::new(program);
    command.args(arguments).current_dir(&folder).envs(line.env.iter().map(|(name, value)| (name, value)));
    command
        .stdin(if piped_stdin { Stdio::piped() } else { Stdio::null() })
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    tracing::debug!(%program, folder = %folder.display(), "starting a process");
    ProcessGroup::spawn(&mut command).map_err(|error| {
        let why = if folder.is_dir() {
            error.to_string()
        } else {
            format!("its `cwd`, {}, is not a folder", folder.display())
        };
        FailureKind::Setup.because(format!("cannot start `{program}`: {why}"))
    })
}

impl Process {
    /// The process, and its stdout.
    pub(crate) fn start(
        line: CommandLine,
        root: &Path,
        limit: usize,
        orphans: OrphanPolicy,
    ) -> Result<(Self, Chunks), Failure> {
        let (mut child, group) = spawn(&line, root, line.stdin.is_some())?;
        let gone = CancellationToken::new();
        let stdout = pipe(child.stdout.take(), &gone, limit);
        let stderr = pipe(child.stderr.take(), &gone, limit);
        Ok((Self { child, group, stdin: line.stdin, stderr, gone, orphans }, stdout))
    }

    /// Waits for the exit while `reading` takes stdout. Both pipes drain together, or a full one would block it.
    pub(crate) async fn finish<T>(
        mut self,
        deadline: &Deadline,
        reading: impl Future<Output = Result<T, Failure>>,
    ) -> Result<(Exit, T), Failure> {
        let input = self.child.stdin.take().zip(self.stdin.take());
        let exiting = async {
            let feeding = async {
                if let Some((mut pipe, text)) = input {
                    // A program need not read its input.
                    let _ = pipe.write_all(text.as_bytes()).await;
                }
                std::future::pending().await
            };
            let status = tokio::select! { status = self.child.wait() => status, never = feeding => never };
            if self.orphans == OrphanPolicy::Kept {
                self.group.leave_running()
            } else {
                self.group.kill()
            }
            self.gone.cancel();
            status.map_err(|error| FailureKind::Broken.because(format!("cannot wait for the program: {error}")))
        };
        match deadline.run(async { tokio::try_join!(exiting, body::bytes(&mut self.stderr), reading) }).await {
            Ok((status, stderr, read)) => {
                Ok((Exit { code: status.code(), stderr: String::from_utf8_lossy(&stderr).into_owned() }, read))
            }
            Err(failure) => {
                self.group.terminate();
                let _ = tokio::time::timeout(GRACE, self.child.wait()).await;
                self.group.kill();
                Err(failure)
            }
        }
    }
}

/// Runs `line` to its end, and gives its stdout.
pub(crate) async fn output(
    line: CommandLine,
    root: &Path,
    deadline: &Deadline,
    limit: usize,
    orphans: OrphanPolicy,
) -> Result<(Exit, Vec<u8>), Failure> {
    let (process, mut stdout) = Process::start(line, root, limit, orphans)?;
    process.finish(deadline, body::bytes(&mut stdout)).await
}

impl Exit {
    pub(crate) fn ensure(&self, ok_codes: &[i32], stdout: &[u8]) -> Result<(), Failure> {
        if self.code.is_some_and(|code| ok_codes.contains(&code)) {
            return Ok(());
        }
        let how = self.code.map_or_else(|| "was ended by a signal".into(), |code| format!("exited with status {code}"));
        let said =
            Some(text::tail(self.stderr.trim(), 600)).filter(|said| !said.is_empty()).map(|said| format!(": {said}"));
        let failure = FailureKind::Exit.because(format!("the command {how}{}", said.unwrap_or_default()));
        Err(Failure { exit_code: self.code, ..failure }
            .with_partial(String::from_utf8_lossy(stdout).trim_end().to_owned()))
    }
}

fn pipe(reader: Option<impl AsyncRead + Unpin + Send + 'static>, gone: &CancellationToken, limit: usize) -> Chunks {
    let chunks = futures_util::stream::unfold((reader, gone.clone()), async |(reader, gone)| {
        let mut reader = reader?;
        let mut chunk = BytesMut::with_capacity(8192);
        let abandoned = async {
            gone.cancelled().await;
            tokio::time::sleep(LAST_OUTPUT).await;
        };
        let read = tokio::select! { biased; read = reader.read_buf(&mut chunk) => read, () = abandoned => Ok(0) };
        match read {
            Ok(0) => None,
            Ok(_) => Some((Ok(chunk.freeze()), (Some(reader), gone))),
            Err(error) => {
                Some((Err(FailureKind::Broken.because(format!("cannot read its output: {error}"))), (None, gone)))
            }
        }
    });
    body::capped(futures_util::StreamExt::fuse(chunks), limit)
}
