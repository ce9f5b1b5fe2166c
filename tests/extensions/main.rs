//! Tests that need other extensions in the server.

mod partitioning;
mod plpgsql_check;
