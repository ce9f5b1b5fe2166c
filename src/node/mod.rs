//! The server's node number: [`settle`] finds it once for all connections, and [`usable`] decides
//! whether a database may generate with it.

pub mod address;
pub mod citus;
mod client;
mod conninfo;
mod functions;
pub mod last_node;
pub mod peer;
pub mod postmaster;
#[allow(unsafe_code)]
pub mod raw;
pub mod registry;
pub mod reload;
pub mod settings;
pub mod settle;
pub mod usable;

pub use settle::{floor, number};
