//! COPY keeps its batched inserts, and the swap that allows it reaches nothing else.

use harness::*;

const ROWS: u64 = 3000;

/// Copies into `t`, and tells whether rows went in batches: the WAL is then far smaller.
fn batched(db: &mut Db, default: &str) -> bool {
    db.run(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (id bigint DEFAULT {default}, n int)"));
    let before = db.run("SELECT pg_current_wal_insert_lsn()");
    // Half by the extended query protocol, and half by the simple one.
    db.copy("t (n)", ROWS / 2).unwrap();
    db.run(&format!("COPY t (n) FROM PROGRAM 'seq {}'", ROWS / 2));
    let bytes = db.int(&format!("SELECT pg_current_wal_insert_lsn() - '{before}'")) as u64;
    all_distinct(db, "t", ROWS);
    bytes < ROWS * 45
}

#[track_caller]
fn all_distinct(db: &mut Db, table: &str, rows: u64) {
    db.expect(
        &format!("SELECT count(DISTINCT id), count(*) FROM {table}"),
        &format!("{rows}|{rows}"),
    );
}

#[test]
fn every_generator_is_batched() {
    let server = Server::new("autovacuum = off");
    let mut db = server.connect();
    for default in crate::CALLS {
        assert!(batched(&mut db, default), "{default}");
    }
    assert!(batched(&mut db, "snowflake_nextval_as(5)"));
    assert!(batched(&mut db, "snowflake_from_uuid(snowflake_to_uuid(snowflake_nextval()))"));
    assert!(!batched(&mut db, "snowflake_nextval() + floor(random())::int"));
}

#[test]
fn add_column_gives_every_row_its_own_id() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run("CREATE TABLE t AS SELECT generate_series(1, 100) AS n");
    db.run("ALTER TABLE t ADD id bigint DEFAULT snowflake_nextval()");
    all_distinct(&mut db, "t", 100);
}

#[test]
fn code_that_runs_inside_copy_is_not_swapped() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(
        "CREATE TABLE t (id bigint DEFAULT snowflake_nextval(), n int);
         CREATE TABLE audit (id bigint DEFAULT snowflake_nextval());
         CREATE TABLE by_trigger AS SELECT generate_series(1, 100) AS n;
         CREATE TABLE by_query AS TABLE by_trigger;
         CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             INSERT INTO audit DEFAULT VALUES;
             INSERT INTO audit SELECT snowflake_nextval() FROM generate_series(1, 2);
             RETURN NEW;
         END $$;
         CREATE FUNCTION alter_inside() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             ALTER TABLE by_trigger ADD IF NOT EXISTS id bigint DEFAULT snowflake_nextval();
             RETURN NULL;
         END $$;
         CREATE FUNCTION alter_in_query() RETURNS void LANGUAGE sql
             AS 'ALTER TABLE by_query ADD id bigint DEFAULT snowflake_nextval()';
         CREATE TRIGGER b BEFORE INSERT ON t FOR ROW EXECUTE FUNCTION audit();
         CREATE TRIGGER a AFTER INSERT ON t FOR ROW EXECUTE FUNCTION audit();
         CREATE TRIGGER s BEFORE INSERT ON t FOR STATEMENT EXECUTE FUNCTION alter_inside()",
    );
    db.copy("t (n)", 100).unwrap();
    db.run("COPY (SELECT alter_in_query()) TO PROGRAM 'cat >/dev/null'");
    // The triggers' plans were made inside COPY, and are used again outside it.
    db.run("INSERT INTO t (n) SELECT generate_series(1, 100)");
    for (table, rows) in [("t", 200), ("audit", 1200), ("by_trigger", 100), ("by_query", 100)] {
        all_distinct(&mut db, table, rows);
    }
    let plan = server.psql(
        "postgres",
        "SET debug_print_plan = on; COPY (SELECT snowflake_nextval()) TO STDOUT;
         SELECT 'snowflake_nextval()'::regprocedure::oid",
    );
    assert!(server.log().contains(&format!(":funcid {} ", plan.lines().last().unwrap())));
}

#[test]
fn cached_plans_draw_anew() {
    let server = Server::new("plan_cache_mode = force_generic_plan");
    let mut db = server.connect();
    db.run("CREATE TABLE t (id bigint DEFAULT snowflake_nextval(), n int)");
    db.run("PREPARE p (int) AS INSERT INTO t (n) SELECT generate_series(1, $1)");
    for _ in 0..3 {
        db.copy("t (n)", 10).unwrap();
        db.run("EXECUTE p (10)");
    }
    all_distinct(&mut db, "t", 60);
    assert!(db.run("EXPLAIN VERBOSE EXECUTE p (1)").contains("snowflake_nextval()"));
}

#[test]
fn a_wrapper_that_uses_the_id_twice_gets_one_id() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(
        "CREATE FUNCTION twice(id bigint) RETURNS bigint[] LANGUAGE sql IMMUTABLE RETURN ARRAY[id, id];
         CREATE TABLE t (ids bigint[] DEFAULT twice(snowflake_nextval()), n int)",
    );
    db.copy("t (n)", 100).unwrap();
    db.run("SET cpu_operator_cost = 0");
    db.copy("t (n)", 100).unwrap();
    db.expect("SELECT count(DISTINCT ids) FROM t WHERE ids[1] = ids[2]", "200");
}

#[test]
fn rows_reach_their_partitions() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(
        "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), n int) PARTITION BY HASH (id);
         CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
         CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1)",
    );
    db.copy("t (n)", ROWS).unwrap();
    all_distinct(&mut db, "t", ROWS);
    db.holds("bool_and(satisfies_hash_partition('t'::regclass, 2, (tableoid = 't1'::regclass)::int, id)) FROM t");
    db.holds("array_agg(n ORDER BY id) = array_agg(n ORDER BY n) FROM t");
}

#[test]
fn copy_needs_the_right_to_execute() {
    let server = Server::new("");
    let (mut admin, mut app) = (server.connect(), server.connect_as("app"));
    admin.run(
        "CREATE TABLE t (id bigint DEFAULT snowflake_nextval(), n int);
         CREATE TABLE shard (id bigint DEFAULT snowflake_nextval_as(4), n int);
         GRANT INSERT ON t, shard TO app; GRANT pg_read_server_files TO app",
    );
    app.copy("t (n)", 10).unwrap();
    admin.run("REVOKE EXECUTE ON FUNCTION snowflake_nextval() FROM PUBLIC");
    for table in ["t", "shard"] {
        app.fails(
            &format!("COPY {table} (n) FROM '{}'", server.write("rows", "1\n").display()),
            "42501",
            "for function snowflake_nextval",
        );
    }
}

#[test]
fn sql_gets_no_id_from_the_twin() {
    let server = Server::new("");
    let mut db = server.connect();
    for first in ["", "'js53', ", "5, 'js53', "] {
        let call = |last: &str| format!("SELECT snowflake_id.copy_twin({first}{last})");
        db.fails(&call("0"), "42883", "does not exist");
        // A null gives null, where the server's version lets it be passed at all.
        for last in ["'0'", "NULL", "NULL::internal"] {
            match db.try_text(&call(last)) {
                Ok(result) => assert_eq!((result.as_str(), &last[..4]), ("", "NULL")),
                Err(error) => {
                    let message = error.as_db_error().unwrap().message();
                    let expected = ["of type internal", "to internal", "does not exist"];
                    assert!(expected.iter().any(|words| message.contains(words)), "{message}");
                }
            }
        }
    }
    db.expect("SELECT ids_issued FROM snowflake_status", "0");
}
