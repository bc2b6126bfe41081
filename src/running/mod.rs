//! What the commands that drive the engine share: grants, secrets, models, progress, and a run's ending.

pub(crate) mod consent;
pub(crate) mod ending;
pub(crate) mod models;
pub(crate) mod root_cause;
pub(crate) mod secrets;
pub(crate) mod target;
pub(crate) mod watch;
