//! Brief tours of the unsafe code, which `scripts/test-valgrind` also runs under Valgrind.

use harness::*;

const TABLE: &str =
    "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval('js53'::text), n int)";

#[test]
fn generating_planning_and_polling() {
    let server =
        Server::new("fsync = on\nmax_prepared_transactions = 2\nsnowflake_id.worker_id = 7");
    let mut db = server.connect();
    db.run(TABLE);
    db.copy("t (n)", 100).unwrap();
    db.run("BEGIN; INSERT INTO t SELECT snowflake_series(100, 'js53'); PREPARE TRANSACTION 'p'");
    db.expect("SELECT gid FROM snowflake_watermark_holders()", "p");
    db.run("COMMIT PREPARED 'p'");
    let passed = "SELECT count(*) FROM t WHERE id <= snowflake_watermark('js53')";
    wait_until("the watermark passes", || db.int(passed) == 200);
    db.expect(
        "SELECT count(*) FROM t WHERE snowflake_timestamp(id, 'js53') > now() - interval '1 hour'",
        "200",
    );
    db.expect("SELECT DISTINCT node_id FROM t, snowflake_decode(id, 'js53')", "7");
    db.expect(
        "SELECT node_id, (SELECT count(*) FROM snowflake_check()) FROM snowflake_status",
        "7|0",
    );
    db.fails("SELECT snowflake_nextval_as(99999)", "22003", "does not fit");
}

#[test]
fn claiming_from_a_registry() {
    let mut server = Server::new("");
    let registry = format!("{} connect_timeout=100", server.conninfo());
    server.configure(&format!(
        "snowflake_id.node_source = registry\nsnowflake_id.registry = '{registry}'"
    ));
    let mut db = server.connect();
    db.expect("SELECT node_id FROM snowflake_decode(snowflake_nextval())", "1");
    db.fails("ALTER SYSTEM SET snowflake_id.registry = 'password=x'", "22023", "holds a password");
}
