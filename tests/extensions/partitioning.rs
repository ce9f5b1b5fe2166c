//! The manual's recipes for pg_cron and pg_partman.

use harness::manual::{blocks, example};
use harness::*;

const PAGE: &str = "docs/guides/partitioning.md";

#[test]
fn pg_cron_makes_the_partitions() {
    let mut server =
        Server::new("shared_preload_libraries = pg_cron\ncron.use_background_workers = on");
    let mut db = server.connect();
    db.run(
        "CREATE EXTENSION pg_cron;
         CREATE TABLE events (id bigint PRIMARY KEY DEFAULT snowflake_nextval()) PARTITION BY RANGE (id)",
    );
    db.run(&example(PAGE, "sql cron"));
    db.run("SELECT cron.alter_job(jobid, schedule => '@reboot') FROM cron.job");
    server.restart();
    let mut db = server.connect();
    wait_until("the job has run", || {
        db.run("SELECT count(*) FROM cron.job_run_details WHERE end_time IS NOT NULL") == "1"
    });
    db.expect("SELECT status FROM cron.job_run_details", "succeeded");
    db.run("INSERT INTO events DEFAULT VALUES");
}

#[test]
fn pg_partman_makes_a_partition_for_each_day() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run("CREATE SCHEMA partman; CREATE EXTENSION pg_partman SCHEMA partman");
    let version = db.run("SELECT extversion FROM pg_extension WHERE extname = 'pg_partman'");
    let kind = if version.starts_with("4.") { "'native'," } else { "'range'," };
    server.psql("postgres", &blocks(PAGE, "sql partman").concat().replace("'range',", kind));
    db.expect(
        "INSERT INTO clicks SELECT snowflake_min_id(now() + n * interval '24 hours', 'pgedge') FROM generate_series(0, 6) AS n;
         SELECT count(DISTINCT tableoid) FROM clicks WHERE tableoid <> 'clicks_default'::regclass",
        "7",
    );
}
