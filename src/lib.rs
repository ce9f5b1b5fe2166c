//! snowflake_id: time-ordered 64-bit keys for PostgreSQL. See docs/internals/architecture.md.
#![deny(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod catalog;
#[allow(unsafe_code)]
mod entry;
mod errors;
mod health;
mod import;
mod key;
mod node;
mod own;
#[allow(unsafe_code)]
mod pg;
mod planner;
mod poll;
mod settings;
mod time;

pgrx::pg_module_magic!(name, version);

// Every SQL object is declared by hand under sql/, from which build.rs makes this.
include!(concat!(env!("OUT_DIR"), "/install.rs"));

/// What `cargo pgrx test` asks of the crate.
#[cfg(test)]
pub mod pg_test {
    pub fn setup(_options: Vec<&str>) {}

    pub fn postgresql_conf_options() -> Vec<&'static str> {
        vec!["snowflake_id.datacenter_id = 3", "snowflake_id.worker_id = 7"]
    }
}
