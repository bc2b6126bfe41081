//! The `rook` program. What it offers is its command line, its JSON and its files; it has no Rust API.

mod app;
mod cli;
mod commands;
mod flags;
mod repl;
mod reports;
mod running;
mod ui;
mod viewer;

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use rook_io::mcp;
use rook_io::sys::os;

/// Results are made on one thread and freed on another, which costs the system's allocator a fifth of a run's CPU.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    if arguments.get(1).is_some_and(|mode| mode == os::WATCHDOG) {
        os::watchdog();
        return ExitCode::SUCCESS;
    }
    let runtime = match tokio::runtime::Runtime::new() {
        Ok(runtime) => runtime,
        Err(error) => {
            ui::Console::default().error(&rook_core::Problem::new(format!("cannot start: {error}")));
            return ExitCode::FAILURE;
        }
    };
    let status = runtime.block_on(async {
        match arguments.as_slice() {
            [_, mode, socket, server] if mode == mcp::BRIDGE => {
                u8::from(mcp::bridge(&socket.to_string_lossy(), &server.to_string_lossy()).await.is_err())
            }
            _ => cli::execute(arguments).await,
        }
    });
    // Dropping the tasks removes their temporary folders. A read of stdin never ends, so it is not waited for.
    runtime.shutdown_timeout(Duration::from_millis(500));
    status.into()
}
