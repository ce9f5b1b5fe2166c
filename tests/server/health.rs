//! What snowflake_health() reports. `Db::fails` also holds it to every failed insert in the suite.

mod ahead;
mod defaults;
mod server;
mod tables;
mod unobtrusive;

const NUMBERED: &str = "snowflake_id.worker_id = 1";
const HEALTH: &str = "SELECT severity, code, object FROM snowflake_health() ORDER BY 1, 2, 3";
