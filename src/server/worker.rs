//! Starts the extension's two kinds of background worker. Their entry points are in `entry`.
//!
//! A worker loads the library that is installed now, which may be newer than its starter's. So the
//! entry points' names and arguments never change.

use pgrx::bgworkers::{BackgroundWorkerBuilder, DynamicBackgroundWorker};

use crate::sys::server;

fn builder(name: &str, function: &str) -> BackgroundWorkerBuilder {
    BackgroundWorkerBuilder::new(name).set_library(&server::own_library()).set_function(function)
}

/// `None` if no worker slot is free. The caller's latch is set when the worker ends.
pub fn start_witness(mailbox: u32) -> Option<DynamicBackgroundWorker> {
    let builder = builder("snowflake_id witness", "snowflake_id_witness").enable_shmem_access(None);
    let builder =
        builder.set_argument(Some(mailbox.into())).set_notify_pid(std::process::id() as i32);
    builder.load_dynamic().ok()
}

/// Does nothing if no worker slot is free.
pub fn start_keeper() {
    let _ =
        builder("snowflake_id keeper", "snowflake_id_keeper").enable_spi_access().load_dynamic();
}
