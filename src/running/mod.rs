//! What the commands that drive the engine share: grants, secrets, models, progress, and a run's report.

pub(crate) mod follow;
pub(crate) mod importing;
pub(crate) mod journal;
pub(crate) mod models;
pub(crate) mod permissions;
pub(crate) mod profiles;
pub(crate) mod reporter;
pub(crate) mod root_cause;
pub(crate) mod secrets;
pub(crate) mod selection;
pub(crate) mod source_folder;
