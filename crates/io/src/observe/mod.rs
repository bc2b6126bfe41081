//! Evidence of what the agent did: changes to files, artifacts, proxied calls, and probes of the target's state.

mod artifacts;
mod calls;
mod folders;
mod images;
mod probes;
mod tree;

pub(crate) use artifacts::store_hook_state;
pub use artifacts::{fetch_links, mask_in_place};
pub use calls::{take_calls, take_traces};
pub use folders::{after, before};
pub use images::{images_for_the_judge, note_attached_images};
pub use probes::{command_checks, probe_target};
pub use tree::Tree;
pub(crate) use tree::{FolderBaseline, TreeCache};
