//! The server's node number: [`settle`] finds it once for all connections, and [`usable`] decides
//! whether a database may generate with it.

pub mod address;
pub mod citus;
mod client;
mod conninfo;
pub mod last_node;
pub mod peer;
pub mod postmaster;
pub mod registry;
pub mod settings;
pub mod settle;
pub mod usable;

pub use settle::{floor, number};
