//! Turns evidence into a verdict, by checks and by a judge.

pub mod check;
pub mod judge;
pub mod verdict;
