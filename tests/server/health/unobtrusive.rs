//! The check neither waits nor fails, keeps nothing, and gives nothing away.

use harness::*;

use super::{HEALTH, NUMBERED};

const TABLES: &str = "
    CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), n serial) PARTITION BY RANGE (id);
    CREATE TABLE rest PARTITION OF t DEFAULT;
    CREATE TABLE narrow (id int DEFAULT snowflake_nextval())";
const NARROW: &str = "error|column_too_narrow|public.narrow.id";
const REST: &str = "notice|not_checked|public.rest\nnotice|not_checked|public.rest.id";

#[test]
fn what_is_locked_is_reported_as_not_checked() {
    let server = Server::new(NUMBERED);
    let (mut db, mut other) = (server.connect(), server.connect());
    db.run(TABLES);
    for (statement, found) in [
        ("LOCK t, narrow", REST),
        ("REINDEX INDEX rest_pkey", "notice|not_checked|public.rest.id"),
        ("DROP TABLE t", &format!("{REST}\nnotice|not_checked|public.t.n")),
    ] {
        other.run(&format!("BEGIN; {statement}"));
        db.expect(HEALTH, &format!("{NARROW}\n{found}"));
        other.run("ROLLBACK");
    }
    for statement in ["LOCK pg_sequence", "ALTER SEQUENCE snowflake_id.horizon CACHE 1"] {
        let mut new = server.connect();
        other.run(&format!("BEGIN; {statement}"));
        new.expect(
            "SELECT DISTINCT code FROM snowflake_health() ORDER BY 1",
            "check_incomplete\ncolumn_too_narrow",
        );
        other.run("ROLLBACK");
    }
}

#[test]
fn what_is_dropped_meanwhile_is_reported_as_not_checked() {
    let server = Server::new(NUMBERED);
    let mut db = server.connect();
    db.run(TABLES);
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    server.connect().run("DROP TABLE t");
    db.expect(HEALTH, &format!("{NARROW}\n{REST}\nnotice|not_checked|public.t.n"));
}

#[test]
fn it_does_not_wait_behind_a_disk_that_hangs() {
    let mut server = Server::new(&format!("{NUMBERED}\nfsync = on"));
    server.shim_disk();
    let (mut db, mut writer) = (server.connect(), server.connect());
    server.disk().fail(true);
    writer.fails("SELECT snowflake_nextval()", "58030", "Input/output error");
    server.disk().hold(true);
    let before = server.disk().callers().len();
    std::thread::scope(|scope| {
        scope.spawn(|| writer.try_text("SELECT snowflake_nextval()"));
        wait_until("the writer is at the disk", || server.disk().callers().len() > before);
        let found = db.try_text(&format!("SET statement_timeout = '30s'; {HEALTH}"));
        server.disk().hold(false);
        assert_eq!(found.unwrap(), "warning|check_incomplete|");
    });
}

#[test]
fn pg_monitor_gets_every_finding_but_no_id_and_runs_no_code_of_a_user() {
    let server = Server::new(NUMBERED);
    let mut db = server.connect();
    db.run("CREATE ROLE watcher LOGIN IN ROLE pg_monitor; GRANT CREATE ON SCHEMA public TO PUBLIC");
    let mut owner = server.connect_as("owner");
    owner.run(
        "CREATE FUNCTION trap() RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RAISE WARNING ''ran''; RETURN 1; END';
         CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval() CHECK (id > trap())) PARTITION BY RANGE (id);
         CREATE TABLE rest PARTITION OF t DEFAULT;
         CREATE INDEX ON rest ((id + trap())) WHERE id > trap();
         INSERT INTO t VALUES (8123456789012345678)",
    );
    let expected =
        "error|id_above_counter|public.rest.id\nwarning|default_partition_rows|public.rest";
    let shows_id = "SELECT bool_or(concat(problem, hint) ~ '81234|2072') FROM snowflake_check()";
    let mut watcher = server.connect_as("watcher");
    for (reader, shown) in [(&mut db, "t"), (&mut watcher, "f")] {
        reader.expect(HEALTH, expected);
        reader.expect(shows_id, shown);
        assert_eq!(reader.notices(), "");
    }
    db.expect(&format!("SET ROLE watcher; {shows_id}"), "f");
    owner.run("GRANT SELECT (id) ON rest TO watcher");
    watcher.expect(shows_id, "t");
    owner.run("ALTER TABLE rest ENABLE ROW LEVEL SECURITY");
    watcher.expect(shows_id, "f");

    watcher.fails(
        "SELECT snowflake_id.greatest_key_above('rest', 'rest_pkey', 0)",
        "42501",
        "superuser",
    );
    owner.fails(HEALTH, "42501", "snowflake_health");
}

#[test]
fn its_work_is_linear_in_the_tables_and_it_keeps_no_lock_on_them() {
    let server = Server::new(&format!("{NUMBERED}\nautovacuum = off"));
    let mut db = server.connect();
    let mut work_with = |tables: std::ops::Range<u32>| {
        for n in tables {
            db.run(&format!(
                "CREATE TABLE t{n} (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), n serial) PARTITION BY RANGE (id);
                 CREATE TABLE t{n}_all PARTITION OF t{n} FOR VALUES FROM (0) TO (MAXVALUE)"
            ));
        }
        let mut db = server.connect();
        let rows_read = "SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_sys_tables";
        let before = db.int(&format!("BEGIN; {rows_read}"));
        db.expect(HEALTH, "");
        db.holds("count(*) = 0 FROM pg_locks WHERE relation::regclass::text ~ '^t\\d'");
        db.int(rows_read) - before
    };
    let (few, many) = (work_with(0..100), work_with(100..400));
    assert!(many < 5 * few, "{few} catalog rows for 100 tables, and {many} for 400");
}
