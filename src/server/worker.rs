//! Starts the extension's background worker. Its entry point is in `entry`.
//!
//! A worker loads the library that is installed now, which may be newer than its starter's. So the
//! entry points' names and arguments never change.

use pgrx::bgworkers::BackgroundWorkerBuilder;

use crate::sys::server;

fn builder(name: &str, function: &str) -> BackgroundWorkerBuilder {
    BackgroundWorkerBuilder::new(name).set_library(&server::own_library()).set_function(function)
}

/// Does nothing if no worker slot is free.
pub fn start_keeper() {
    let _ =
        builder("snowflake_id keeper", "snowflake_id_keeper").enable_spi_access().load_dynamic();
}
