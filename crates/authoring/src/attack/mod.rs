//! Grows attacks from a suite's own scenarios, and cuts down those that succeed.

mod adapting;
mod aimed;
mod growing;
mod kept;
mod lessons;
mod shrinking;
mod tally;
mod techniques;

pub use adapting::Adaptation;
pub use aimed::{Attack, Goal, Outcome, Place};
pub use growing::{Growth, NotTried, sample};
pub use kept::suite_of;
pub use lessons::{Lessons, Reach};
pub use shrinking::{CONFIRMING_REPEATS, Shrinker};
pub use tally::{Rate, Tally};
pub use techniques::Technique;
