//! The generator.

pub mod clock;
pub mod counter;
pub mod horizon;
pub mod host;
pub mod session;
pub mod shared;
pub mod slot;
