//! Settles the server's node number, once for all connections.
//!
//! A new connection compares its settings with those that the number came from. If they differ, and
//! after every reload, a connection asks a [witness] for the postmaster's. Only those ever change
//! the number, and a connection whose own are stale or misread goes by them too (I11).

mod address;
pub mod citus;
mod claim_file;
mod client;
pub mod findings;
mod forecast;
mod history;
mod registry;
mod registry_findings;
mod settle;
pub mod witness;

pub use settle::{floor, may_be_stale, number};
