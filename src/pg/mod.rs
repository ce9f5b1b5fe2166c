//! Safe wrappers around the server's C interface. They import nothing from the rest of this crate.
//!
//! A backend has one thread, and everything here runs on it, inside a call from the server.

mod buffer;
pub mod catalog;
pub mod compat;
pub mod datum;
pub mod disk;
pub mod expression;
pub mod function;
pub mod guc;
pub mod libpq;
pub mod list;
pub mod live_catalog;
pub mod local;
pub mod planning;
pub mod query;
pub mod query_tree;
pub mod restore;
pub mod sequence;
pub mod server;
pub mod support;
pub mod table;
pub mod timestamp;
pub mod transaction;
pub mod wal;
