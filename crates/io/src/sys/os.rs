//! All that depends on the operating system. Linux is tested; the rest is plain Unix.

use std::collections::HashSet;
use std::fs::{File, Metadata, Permissions};
use std::io::{self, BufRead, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, SystemTime};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Resource, Rlimit, Signal};
use tokio::signal::unix::{SignalKind, signal};

pub(crate) use std::os::unix::fs::symlink;
pub(crate) use tokio::net::{UnixListener as LocalListener, UnixStream as LocalStream};

/// The hidden argument that makes the program a watchdog.
pub const WATCHDOG: &str = "__watchdog";

/// A child's process group, which is killed when this is dropped or when rook dies.
pub(crate) struct ProcessGroup(Option<Pid>);

static WATCHED: LazyLock<Option<Mutex<ChildStdin>>> = LazyLock::new(|| {
    let mut command = Command::new(std::env::current_exe().ok()?);
    command.arg(WATCHDOG).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    command.spawn().ok()?.stdin.map(Mutex::new)
});

impl ProcessGroup {
    /// Starts `command` as the leader of a new group. No `pre_exec`: it would rule out the much faster `posix_spawn`.
    pub(crate) fn spawn(command: &mut tokio::process::Command) -> io::Result<(tokio::process::Child, Self)> {
        LazyLock::force(&WATCHED);
        let child = command.process_group(0).spawn()?;
        let group = Self(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
        group.tell_watchdog('+');
        Ok((child, group))
    }

    pub(crate) fn terminate(&self) {
        // A group that has already gone is the outcome wanted.
        let _ = self.0.map(|group| rustix::process::kill_process_group(group, Signal::TERM));
    }

    pub(crate) fn kill(&mut self) {
        let _ = self.0.map(|group| rustix::process::kill_process_group(group, Signal::KILL));
        self.tell_watchdog('-');
        self.0 = None;
    }

    /// Leaves the group's other members, such as a server that a reset started, running until rook exits.
    pub(crate) fn leave_running(&mut self) {
        self.0 = self.0.filter(|group| rustix::process::test_kill_process_group(*group).is_err());
        self.tell_watchdog('-');
        self.0 = None;
    }

    fn tell_watchdog(&self, sign: char) {
        if let Some((watchdog, group)) = WATCHED.as_ref().zip(self.0) {
            let _ = crate::lock(watchdog).write_all(format!("{sign}{}\n", group.as_raw_nonzero()).as_bytes());
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Keeps a list of process groups from stdin, and kills them when rook's end of the pipe closes.
pub fn watchdog() {
    let mut groups = HashSet::new();
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        match line.parse::<i32>() {
            Ok(group @ 2..) => groups.insert(group),
            Ok(gone) => groups.remove(&gone.saturating_neg()),
            Err(_) => false,
        };
    }
    for group in groups.into_iter().filter_map(Pid::from_raw) {
        let _ = rustix::process::kill_process_group(group, Signal::KILL);
    }
}

/// The signals that stop a run.
pub struct Signals([tokio::signal::unix::Signal; 3]);

impl Signals {
    pub fn listen() -> io::Result<Self> {
        // With a handler in place, a write past the file-size limit fails like any other, and rook lives to say so.
        let too_large = signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?;
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, too_large]))
    }

    /// The next signal's name, and the exit status that it calls for.
    pub async fn next(&mut self) -> (&'static str, u8) {
        let [interrupt, terminate, _] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => ("SIGINT", 130),
            _ = terminate.recv() => ("SIGTERM", 143),
        }
    }
}

/// How far the open-file limit can be raised, if it is bounded.
pub fn most_open_files() -> Option<u64> {
    rustix::process::getrlimit(Resource::Nofile).maximum
}

/// Raises the open-file limit towards `wanted`, and returns the limit then in force.
pub fn allow_open_files(wanted: u64) -> u64 {
    let limit = rustix::process::getrlimit(Resource::Nofile);
    let raised = limit.maximum.map_or(wanted, |most| most.min(wanted));
    if limit.current.is_some_and(|current| current < raised) {
        let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: Some(raised), ..limit });
    }
    let current = rustix::process::getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    // Each growth of the descriptor table stalls every thread, which would show as the agent's latency.
    if wanted > 128 {
        let _ = rustix::io::fcntl_dupfd_cloexec(io::stderr(), i32::try_from(wanted.min(current) - 1).unwrap_or(0));
    }
    current
}

/// Opens a regular file, without following a link or waiting on a FIFO that has taken its place.
pub(crate) fn open_regular(path: &Path) -> io::Result<(File, Metadata)> {
    let file = File::from(rustix::fs::open(
        path,
        OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC,
        Mode::empty(),
    )?);
    let metadata = file.metadata()?;
    if metadata.is_file() { Ok((file, metadata)) } else { Err(io::Error::other("not a regular file")) }
}

/// What changes whenever a file is written. A program can set the modification time, but not the change time.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct FileStamp {
    inode: u64,
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl FileStamp {
    pub(crate) fn of(file: &Metadata) -> Self {
        Self {
            inode: file.ino(),
            size: file.size(),
            modified: (file.mtime(), file.mtime_nsec()),
            changed: (file.ctime(), file.ctime_nsec()),
        }
    }

    /// Whether the file last changed so long before `moment` that a later write must get another stamp.
    pub(crate) fn settled_by(self, moment: SystemTime) -> bool {
        let tick = if self.changed.1 == 0 { Duration::from_secs(2) } else { Duration::from_millis(25) };
        let changed = Duration::new(self.changed.0.unsigned_abs(), self.changed.1 as u32);
        moment.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|moment| changed + tick < moment)
    }
}

/// Puts everything written to `file`'s file system on disk.
pub fn sync_file_system(file: &File) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(file)?;
    #[cfg(not(target_os = "linux"))]
    {
        rustix::fs::sync();
        file.sync_all()?;
    }
    Ok(())
}

pub(crate) fn read_at(file: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    file.read_exact_at(&mut bytes, offset).map(|()| bytes)
}

pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub(crate) fn permissions(mode: u32) -> Permissions {
    Permissions::from_mode(mode)
}

pub(crate) fn mode(file: &Metadata) -> u32 {
    file.mode() & 0o777
}

/// The CPU time that this process has used.
pub fn cpu_time() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

pub fn kernel_release() -> String {
    rustix::system::uname().release().to_string_lossy().into_owned()
}
