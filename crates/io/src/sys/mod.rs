//! The operating system: files, processes, ports and time.

pub mod clock;
pub(crate) mod deadline;
pub mod files;
pub(crate) mod listener;
pub(crate) mod mutex;
pub mod os;
pub(crate) mod parallel;
pub(crate) mod process;
