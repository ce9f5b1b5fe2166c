//! The generator and everything that reads its IDs, in plain Rust.
//!
//! Nothing here knows PostgreSQL: clocks, locks and storage come in through [`host::Host`], and
//! atomics through `crate::atomic`, which the model checks replace. Times are Unix milliseconds
//! unless a name says otherwise.
#![forbid(unsafe_code)]

pub mod cipher;
pub mod clock;
pub mod counter;
pub mod error;
pub mod formats;
pub mod horizon;
pub mod host;
pub mod layout;
pub mod node;
pub mod presets;
pub mod record;
pub mod session;
pub mod shared;
pub mod slot;
pub mod spec;
