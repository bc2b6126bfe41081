//! A run from its plan to its report: the state machines, the record, and what is made from the record.

pub mod fleet;
pub mod halt;
pub mod machine;
pub mod order;
pub mod plan;
pub mod record;
pub mod report;
pub mod resume;
pub mod sync;
