//! `make bench-citus`: inserts into a Citus cluster, against `bigserial`. See docs/operate/citus.md.

#[allow(dead_code, reason = "the main benchmark uses the rest")]
mod measure;

use std::time::Instant;

use harness::citus::Citus;
use harness::{Db, Server, output};

use measure::{heading, interleave, seconds};

const CONF: &str = "fsync = on\nshared_buffers = 512MB\nmax_wal_size = 4GB\nwal_keep_size = 0\n\
                    wal_level = replica\nautovacuum = off\ncitus.shard_count = 32";
const KEYS: [&str; 2] = ["bigserial", "bigint DEFAULT snowflake_nextval()"];
const ROWS: u64 = 400_000;
const ROUNDS: usize = 11;

fn create_table(db: &mut Db, key: &str) {
    db.run("DROP TABLE IF EXISTS t");
    db.run(&format!("CREATE TABLE t (tenant int, id {key}, PRIMARY KEY (tenant, id))"));
    db.run("SELECT create_distributed_table('t', 'tenant', colocate_with => 'source')");
    db.run("SELECT run_command_on_all_nodes('CHECKPOINT')");
}

fn insert_select(db: &mut Db) -> f64 {
    ROWS as f64 / seconds(db, "INSERT INTO t (tenant) SELECT tenant FROM source")
}

fn copy(db: &mut Db) -> f64 {
    let start = Instant::now();
    db.copy("t (tenant)", ROWS).expect("the copy");
    ROWS as f64 / start.elapsed().as_secs_f64()
}

fn single_rows(server: &Server) -> f64 {
    let script = "\\set tenant random(1, 1000)\nINSERT INTO t (tenant) VALUES (:tenant)";
    let script = server.write("insert.sql", script);
    let options = ["-n", "-Mprepared", "-c8", "-T2", "-f"];
    let report = output(server.tool("pgbench").args(options).arg(script));
    let rate = report.split("tps = ").nth(1).and_then(|rest| rest.split(' ').next()?.parse().ok());
    rate.expect("pgbench's rate")
}

/// Prints a row of the table. `load` fills `t`, and returns its rows a second.
fn compare(db: &mut Db, name: &str, load: impl Fn(&mut Db) -> f64) {
    let runs = interleave(&KEYS, ROUNDS, |key| {
        create_table(db, key);
        let rate = load(db);
        db.holds("count(*) > 0 AND count(*) = count(DISTINCT id) FROM t");
        [rate]
    });
    let ([serial], [snowflake]) = (runs[0].medians(), runs[1].medians());
    let [low, ratio, high] = runs[1].against(&runs[0]);
    println!("| {name} | {serial:.0} | {snowflake:.0} | {ratio:.2}× ({low:.2} to {high:.2}) |");
}

fn main() {
    let cluster = Citus::numbered(CONF);
    let mut db = cluster.connect();
    println!("{}", db.run("SELECT version() || chr(10) || citus_version()"));
    db.run("CREATE TABLE source (tenant int)");
    db.run("SELECT create_distributed_table('source', 'tenant')");
    db.run(&format!("INSERT INTO source SELECT n % 1000 FROM generate_series(1, {ROWS}) AS n"));

    heading("Rows a second", "Load | `bigserial` | snowflake_id | Ratio (quartiles)");
    compare(&mut db, "`INSERT ... SELECT` from a colocated table", insert_select);
    compare(&mut db, "`COPY` to the coordinator", copy);
    compare(&mut db, "Single rows to the coordinator", |_| single_rows(&cluster.nodes[0]));
    compare(&mut db, "Single rows to a worker", |_| single_rows(&cluster.nodes[1]));
}
