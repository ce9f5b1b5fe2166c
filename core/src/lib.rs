//! The generator and everything that reads its IDs, in plain Rust.
#![forbid(unsafe_code)]

pub mod codec;
pub mod error;
pub mod generator;
pub mod layout;
pub mod node;
pub mod record;
mod sync;
pub mod time;
