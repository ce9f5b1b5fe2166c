//! Safe wrappers around the server's C interface, which any extension could use. They know nothing
//! of IDs, and import nothing from the rest of this crate.
//!
//! A backend has one thread, and everything here runs on it, inside a call from the server.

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
pub mod per_query;
pub mod planning;
pub mod query;
pub mod query_tree;
pub mod sequence;
pub mod server;
pub mod support;
pub mod table;
pub mod table_hook;
pub mod timestamp;
pub mod transaction;
pub mod wal;
pub mod watch;
