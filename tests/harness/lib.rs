//! Throwaway PostgreSQL servers for the tests, the demos and the benchmark.
//!
//! `SNOWFLAKE_BINDIR` names the programs of a server that has the extension; the scripts set it.
//! Everything here panics on failure.

pub mod citus;
mod clock;
pub mod cluster;
mod crash;
mod daemon;
mod db;
mod disk;
mod initdb;
mod load;
pub mod manual;
mod process;
mod replication;
mod seen;
mod server;
pub mod shim;

pub use crash::kill_children;
pub use daemon::{Daemon, free_port, http};
pub use db::Db;
pub use disk::Disk;
pub use load::{Load, assert_ascending, assert_distinct};
pub use process::{TIED, bindir, output, program, signal};
pub use seen::{CALLS, Seen};
pub use server::{Server, Setup, is_plain_edition};

use std::time::{Duration, Instant};

pub const HOUR: f64 = 3600.0;
pub const DAY: f64 = 24.0 * HOUR;

/// The setting for a test in which more than a week passes while the server runs.
pub const FOLLOWS_JUMPS: &str = "snowflake_id.max_clock_jump = 0";

pub fn sleep_ms(ms: u64) {
    std::thread::sleep(Duration::from_millis(ms));
}

/// Polls until `done`, for at most two minutes.
#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        sleep_ms(10);
    }
}

/// Compares two listings in any order, and shows only the lines that differ.
#[track_caller]
pub fn assert_same_lines(got: &str, expected: &str) {
    let only = |a: &str, b: &str| -> Vec<String> {
        a.lines().filter(|line| !b.lines().any(|other| other == *line)).map(String::from).collect()
    };
    assert_eq!((only(got, expected), only(expected, got)), (vec![], vec![]), "(extra, missing)");
    assert_eq!(got.lines().count(), expected.lines().count());
}
