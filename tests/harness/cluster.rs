//! Three writable servers that take their numbers from a registry and merge into one table.

use std::thread;

use crate::{HOUR, Server, Setup, wait_until};

const TABLE: &str =
    "CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), n int)";
const BATCHES: i64 = 40;
const BATCH: i64 = 500;

pub struct Outcome {
    /// Node number and rows, as the merged table has them.
    pub rows_per_node: Vec<(i64, i64)>,
    pub written: i64,
    /// Rows that did not arrive, plus errors in applying them.
    pub conflicts: i64,
}

fn write_concurrently(writers: &[Server]) -> i64 {
    thread::scope(|scope| {
        for mut db in writers.iter().map(Server::connect) {
            scope.spawn(move || {
                for _ in 0..BATCHES {
                    db.run(&format!("INSERT INTO orders (n) SELECT generate_series(1, {BATCH})"));
                }
            });
        }
    });
    writers.len() as i64 * BATCHES * BATCH
}

fn subscribe(hub: &Server, name: &str, writer: &Server) {
    hub.connect().run(&format!(
        "CREATE SUBSCRIPTION {name} CONNECTION '{}' PUBLICATION orders WITH (copy_data = false)",
        writer.conninfo()
    ));
}

/// Waits until every row has arrived or some have failed to, and counts the conflicts.
fn merge(hub: &Server, written: i64) -> i64 {
    let mut db = hub.connect();
    let (mut missing, mut errors) = (0, 0);
    wait_until("the rows are merged", || {
        missing = written - db.int("SELECT count(*) FROM orders");
        errors = hub.log().matches("duplicate key").count() as i64;
        missing == 0 || errors > 0
    });
    missing + errors
}

/// Runs the whole story, and tells `say` of each step.
pub fn run(say: impl Fn(&str)) -> Outcome {
    say("Starting the hub, which is the registry and holds the merged table.");
    let hub = Server::new("max_logical_replication_workers = 8\nmax_worker_processes = 12");
    hub.connect().run(TABLE);
    let conf = format!(
        "wal_level = logical\nsnowflake_id.node_source = registry\nsnowflake_id.registry = '{}'",
        hub.conninfo()
    );

    say("Starting three writers from one configuration. The second's clock is an hour slow.");
    let setups = [Setup::new(&conf), Setup::new(&conf).clock(-HOUR), Setup::new(&conf)];
    let mut writers = Vec::from(setups.map(Setup::start));
    for (i, writer) in writers.iter().enumerate() {
        writer.connect().run(&format!("{TABLE}; CREATE PUBLICATION orders FOR TABLE orders"));
        subscribe(&hub, &format!("writer_{i}"), writer);
        let node = writer.connect().run("SELECT snowflake_node_id()");
        say(&format!("  writer {} is node {node}", i + 1));
    }
    let standby = writers[2].standby(Setup::new(&conf));

    say("All three write at once.");
    let mut written = write_concurrently(&writers);
    merge(&hub, written);
    standby.catch_up(&writers[2]);

    say("Killing the third with kill -9, and promoting its standby.");
    writers[2].kill();
    standby.promote();
    writers[2] = standby;
    for action in ["DISABLE", "SET (slot_name = NONE)"] {
        hub.connect().run(&format!("ALTER SUBSCRIPTION writer_2 {action}"));
    }
    hub.connect().run("DROP SUBSCRIPTION writer_2");
    subscribe(&hub, "promoted", &writers[2]);
    say(&format!("  it is node {}", writers[2].connect().run("SELECT snowflake_node_id()")));

    say("All three write at once, again.");
    written += write_concurrently(&writers);
    let conflicts = merge(&hub, written);
    let sql =
        "SELECT node_id::bigint, count(*) FROM orders, snowflake_decode(id) GROUP BY 1 ORDER BY 1";
    let rows = hub.connect().client.query(sql, &[]).unwrap();
    Outcome {
        rows_per_node: rows.iter().map(|r| (r.get(0), r.get(1))).collect(),
        written,
        conflicts,
    }
}
