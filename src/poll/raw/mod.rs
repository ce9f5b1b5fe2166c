//! The unsafe code that only polling needs.

pub mod attachments;
pub mod call;
pub mod locks;
mod running_plan;
pub mod signal;
pub mod snapshot;
pub mod statement;
pub mod watch;
