//! Generating IDs and reading them: this backend, the segment, the horizons and the keeper.

pub mod backend;
pub mod files;
mod formats;
pub mod generate;
pub mod horizon;
pub mod host;
pub mod keeper;
mod layout;
mod operate;
#[allow(unsafe_code)]
pub mod raw;
mod read;
pub mod segment;
#[cfg(any(test, feature = "pg_test"))]
mod tests;
