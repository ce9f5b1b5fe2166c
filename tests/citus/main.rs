//! `make test-citus`: the extension on real Citus clusters. See docs/operate/citus.md.

mod adopt;
mod health;
mod inserts;
mod lifecycle;
mod refusal;

use harness::Db;

/// `events` is distributed by tenant, and colocated with `source`, which has 40,000 rows.
const TABLES: &str = "
    CREATE TABLE source (tenant int);
    SELECT create_distributed_table('source', 'tenant');
    INSERT INTO source SELECT n % 100 FROM generate_series(1, 40000) AS n;
    CREATE TABLE events (tenant int, id bigint DEFAULT snowflake_nextval(), PRIMARY KEY (tenant, id));
    SELECT create_distributed_table('events', 'tenant')";

/// Citus runs this on the workers, which evaluate the default.
const FILL: &str = "INSERT INTO events (tenant) SELECT tenant FROM source";

/// Words of the error of a member without a number.
const NO_NUMBER: &str = "which each node of a Citus cluster needs";

/// Runs each of some statements in a transaction of its own.
#[track_caller]
fn run_each(db: &mut Db, script: &str) {
    for statement in script.split(';') {
        db.run(statement);
    }
}

#[track_caller]
fn assert_distinct_events(db: &mut Db, rows: u64) {
    db.expect("SELECT count(*), count(DISTINCT id) FROM events", &format!("{rows}|{rows}"));
}

/// The node numbers in the IDs of `events`.
fn nodes_in_events(db: &mut Db) -> String {
    db.run("SELECT DISTINCT (id >> 12) & 1023 FROM events ORDER BY 1").replace('\n', " ")
}
