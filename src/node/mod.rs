//! Settles the server's node number, once for all connections.
//!
//! Each connection compares its settings with those that the number came from, when it starts and
//! after each reload. If they differ, it asks a [witness] for the postmaster's. Only those ever
//! change the number, and a connection whose own are stale or misread goes by them too (I11).

mod address;
mod client;
pub mod findings;
mod history;
mod registry;
mod settle;
pub mod witness;

pub use settle::{floor, number};
