//! The unsafe code that only polling needs.

pub mod call;
mod running_plan;
pub mod signal;
pub mod snapshot;
pub mod statement;
