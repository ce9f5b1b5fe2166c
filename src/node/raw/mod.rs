//! The unsafe code that only the node number needs.

pub mod citus;
