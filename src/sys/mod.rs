//! Safe wrappers around the server's C interface. They import nothing from the rest of this crate.
//!
//! A backend has one thread, and everything here runs on it, inside a call from the server.

mod buffer;
pub mod call;
pub mod catalog;
pub mod citus;
pub mod clock;
mod compat;
pub mod datum;
pub mod disk;
pub mod expression;
pub mod function;
pub mod guc;
pub mod horizon;
pub mod libpq;
mod list;
pub mod live_catalog;
pub mod local;
pub mod lock;
pub mod planning;
pub mod probe;
pub mod query;
pub mod query_tree;
pub mod reload;
pub mod restore;
mod running_plan;
pub mod sequence;
pub mod server;
pub mod shmem;
pub mod signal;
pub mod snapshot;
pub mod statement;
pub mod support;
pub mod table;
pub mod timestamp;
pub mod transaction;
pub mod wait;
pub mod wal;
