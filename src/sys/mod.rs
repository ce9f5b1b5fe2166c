//! All `unsafe` code: safe wrappers around the server's C interface.
//!
//! A backend has one thread, and everything here runs on it, inside a call from the server.

pub mod clock;
mod compat;
pub mod datum;
pub mod guc;
pub mod libpq;
pub mod local;
pub mod lock;
pub mod planner;
pub mod sequence;
pub mod server;
pub mod shmem;
pub mod wait;
