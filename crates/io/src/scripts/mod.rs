//! Calls users' functions in workers on their own `python3` and `node`.

mod checks;
mod pool;
mod worker;

pub use checks::script_checks;
pub use pool::Scripts;
pub(crate) use pool::{Invocation, Seat};

/// Refuses a script whose file is not in `folder`.
pub(crate) fn ensure_exists(
    script: &rook_core::spec::script::Script,
    folder: &std::path::Path,
) -> rook_core::Result<()> {
    if folder.join(&script.file).is_file() {
        crate::sys::files::note_read(&folder.join(&script.file));
        return Ok(());
    }
    Err(rook_core::Problem::new(format!("the script {} is not a file", script.file))
        .remedy("Give its path from the workspace's root, or in a suite from the suite's folder."))
}
