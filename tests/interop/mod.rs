//! Tests against servers and data that others wrote. `.ci/run` installs them, and runs these with `--ignored`.

mod approvals;
mod attack;
mod browser;
mod corpus;
mod fleet;
mod frameworks;
mod gateway;
mod promptfoo;
mod release;
mod scripts;
mod servers;
mod traces;

use std::net::TcpStream;
use std::os::unix::process::CommandExt;

use rustix::process::{Pid, Signal};

use crate::support::*;

fn beside(file: &str) -> String {
    format!("{}/tests/interop/{file}", env!("CARGO_MANIFEST_DIR"))
}

/// A third-party server on loopback, with every process that it starts.
struct Service {
    running: Running,
    port: u16,
}

impl Service {
    /// `script` finds its port in `$PORT`.
    fn start(space: &Space, script: &str) -> Self {
        Self::on(free_port(), space, script)
    }

    fn on(port: u16, space: &Space, script: &str) -> Self {
        let mut command = space.command("sh");
        command.args(["-c", script]).env("PORT", port.to_string()).process_group(0);
        let mut service = Self { running: space.start(command), port };
        wait_until("the server listened", || {
            assert!(!service.running.has_ended(), "{script}\n{}", service.running.stderr());
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        service
    }

    fn url(&self, scheme: &str) -> String {
        format!("{scheme}://127.0.0.1:{}", self.port)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = rustix::process::kill_process_group(Pid::from_child(&self.running.child), Signal::KILL);
    }
}
