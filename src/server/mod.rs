//! This server, as the core needs it. Each module imports only from those listed before it.
//!
//! | Module | Job |
//! |---|---|
//! | [`files`] | the files in the data directory |
//! | [`segment`] | this backend's view of shared memory |
//! | [`host`] | the core's traits, for PostgreSQL |
//! | [`keeper`] | the worker that moves the file's horizon ahead of need |

pub mod files;
pub mod host;
pub mod keeper;
pub mod segment;
