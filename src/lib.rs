//! snowflake_id: time-ordered 64-bit keys for PostgreSQL. See docs/architecture.md.
#![deny(unsafe_code, clippy::undocumented_unsafe_blocks)]

// Each of these imports only from those that are listed after it.
#[allow(unsafe_code)]
mod entry;

mod api;
mod keeper;
mod planner;

mod backend;

mod node;

mod host;

mod segment;
mod settings;
mod worker;

mod conninfo;
mod errors;
mod files;
mod time;

#[allow(unsafe_code)]
mod sys;

pgrx::pg_module_magic!(name, version);

// The install script. Every SQL object is declared by hand in these files, in this order.
pgrx::extension_sql_file!("../sql/schema.sql", bootstrap);
pgrx::extension_sql_file!("../sql/layout.sql");
pgrx::extension_sql_file!("../sql/generate.sql", requires = ["layout"]);
pgrx::extension_sql_file!("../sql/alias.sql", requires = ["generate"]);
pgrx::extension_sql_file!("../sql/read.sql", requires = ["generate"]);
pgrx::extension_sql_file!("../sql/formats.sql", requires = ["read"]);
pgrx::extension_sql_file!("../sql/operate.sql", requires = ["formats"]);
pgrx::extension_sql_file!("../sql/watermark.sql", requires = ["operate"]);
pgrx::extension_sql_file!("../sql/horizon.sql", requires = ["watermark"]);
pgrx::extension_sql_file!("../sql/seed.sql", requires = ["horizon"]);
pgrx::extension_sql_file!("../sql/registry.sql", requires = ["horizon"]);
pgrx::extension_sql_file!("../sql/citus.sql", requires = ["registry"]);
pgrx::extension_sql_file!("../sql/columns.sql", requires = ["citus"]);
pgrx::extension_sql_file!("../sql/refuse.sql", requires = ["columns"]);
pgrx::extension_sql_file!("../sql/names.sql", requires = ["refuse"]);
pgrx::extension_sql_file!("../sql/partition_calendar.sql", requires = ["names"]);
pgrx::extension_sql_file!("../sql/partition.sql", requires = ["partition_calendar"]);
pgrx::extension_sql_file!("../sql/health/probes.sql", requires = ["partition"]);
pgrx::extension_sql_file!("../sql/health/server.sql", requires = ["probes"]);
pgrx::extension_sql_file!("../sql/health/widths.sql", requires = ["server"]);
pgrx::extension_sql_file!("../sql/health/stored_ids.sql", requires = ["widths"]);
pgrx::extension_sql_file!("../sql/health/serials.sql", requires = ["stored_ids"]);
pgrx::extension_sql_file!("../sql/health/partitions.sql", requires = ["serials"]);
pgrx::extension_sql_file!("../sql/health/health.sql", requires = ["partitions"]);
pgrx::extension_sql_file!("../sql/monitor_privileges.sql", requires = ["health"]);
pgrx::extension_sql_file!("../sql/adopt/plan.sql", requires = ["health"]);
pgrx::extension_sql_file!("../sql/adopt/keys.sql", requires = ["plan"]);
pgrx::extension_sql_file!("../sql/adopt/definitions.sql", requires = ["keys"]);
pgrx::extension_sql_file!("../sql/adopt/dependents.sql", requires = ["definitions"]);
pgrx::extension_sql_file!("../sql/adopt/rebuild.sql", requires = ["dependents"]);
pgrx::extension_sql_file!("../sql/adopt/remade.sql", requires = ["rebuild"]);
pgrx::extension_sql_file!("../sql/adopt/online_names.sql", requires = ["remade"]);
pgrx::extension_sql_file!("../sql/adopt/shadows.sql", requires = ["online_names"]);
pgrx::extension_sql_file!("../sql/adopt/obstacles.sql", requires = ["shadows"]);
pgrx::extension_sql_file!("../sql/adopt/online_obstacles.sql", requires = ["obstacles"]);
pgrx::extension_sql_file!("../sql/adopt/room.sql", requires = ["online_obstacles"]);
pgrx::extension_sql_file!("../sql/adopt/citus_steps.sql", requires = ["room"]);
pgrx::extension_sql_file!("../sql/adopt/citus_tables.sql", requires = ["citus_steps"]);
pgrx::extension_sql_file!("../sql/adopt/cautions.sql", requires = ["citus_tables"]);
pgrx::extension_sql_file!("../sql/adopt/offline.sql", requires = ["cautions"]);
pgrx::extension_sql_file!("../sql/adopt/unadopt.sql", requires = ["offline"]);
pgrx::extension_sql_file!("../sql/adopt/brief_locks.sql", requires = ["unadopt"]);
pgrx::extension_sql_file!("../sql/adopt/backfill.sql", requires = ["brief_locks"]);
pgrx::extension_sql_file!("../sql/adopt/swap.sql", requires = ["backfill"]);
pgrx::extension_sql_file!("../sql/adopt/steps.sql", requires = ["swap"]);
pgrx::extension_sql_file!("../sql/adopt/online.sql", requires = ["steps"]);
pgrx::extension_sql_file!("../sql/privileges.sql", finalize);

/// What `cargo pgrx test` asks of the crate.
#[cfg(test)]
pub mod pg_test {
    pub fn setup(_options: Vec<&str>) {}

    pub fn postgresql_conf_options() -> Vec<&'static str> {
        vec!["snowflake_id.datacenter_id = 3", "snowflake_id.worker_id = 7"]
    }
}
