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
fn a_domain_that_is_dropped_meanwhile_hides_no_other_finding() {
    let server = Server::new(NUMBERED);
    let mut db = server.connect();
    db.run(
        "CREATE SCHEMA s; CREATE DOMAIN s.key AS bigint; CREATE DOMAIN s.small AS int; CREATE SEQUENCE s.q;
         CREATE TABLE s.t (id s.key PRIMARY KEY DEFAULT snowflake_nextval(), n s.small DEFAULT nextval('s.q')::s.small)
             PARTITION BY RANGE (id);
         CREATE TABLE s.every PARTITION OF s.t FOR VALUES FROM (0) TO (MAXVALUE);
         CREATE TABLE t (id bigint DEFAULT snowflake_nextval(), n smallint GENERATED ALWAYS AS IDENTITY (START 32000))
             PARTITION BY RANGE (id)",
    );
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    server.connect().run("DROP SCHEMA s CASCADE");
    db.expect(
        HEALTH,
        "error|partitions_ended|public.t\nnotice|not_checked|s.every.id\nnotice|not_checked|s.t\n\
         notice|not_checked|s.t.n\nwarning|serial_ending|public.t.n",
    );
}

#[test]
fn a_locked_catalog_is_not_waited_for_once_for_each_table() {
    let server = Server::new(NUMBERED);
    let (mut db, mut other) = (server.connect(), server.connect());
    other.run(
        "CREATE TABLE a (id bigint PRIMARY KEY DEFAULT snowflake_nextval());
         CREATE TABLE b (id bigint PRIMARY KEY DEFAULT snowflake_nextval() REFERENCES a)",
    );
    // Opening a table that has a foreign key reads this catalog.
    other.run("BEGIN; LOCK pg_trigger");
    db.expect(HEALTH, "warning|check_incomplete|");
}

#[test]
fn it_does_not_fail_on_a_catalog_that_any_query_would_wait_for() {
    let server = Server::new(NUMBERED);
    let (mut db, mut other) = (server.connect(), server.connect());
    db.run("PREPARE health AS SELECT FROM snowflake_health(); EXPLAIN EXECUTE health");
    other.run("BEGIN; LOCK pg_operator");
    std::thread::scope(|scope| {
        scope.spawn(|| other.run("SELECT pg_sleep(2); COMMIT"));
        db.run("EXECUTE health");
    });
}

#[test]
fn it_calls_no_function_that_a_user_has_named_like_one_of_the_extension() {
    let server = Server::new(NUMBERED);
    let mut db = server.connect();
    db.run("GRANT CREATE ON SCHEMA public TO PUBLIC");
    let mut owner = server.connect_as("owner");
    // A literal fits these types better than it fits the extension's own.
    for name in ["timestamp", "decode", "min_id", "max_id", "advance"] {
        for argument in ["integer", "text"] {
            owner.run(&format!(
                "CREATE FUNCTION snowflake_{name}({argument}, snowflake_layout) RETURNS bigint
                 LANGUAGE plpgsql AS 'BEGIN RAISE WARNING ''ran''; RETURN 1; END'"
            ));
        }
    }
    owner.run(TABLES);
    owner.run("INSERT INTO t VALUES (8123456789012345678)");
    db.expect(
        HEALTH,
        &format!(
            "{NARROW}\nerror|id_above_counter|public.rest.id\nwarning|default_partition_rows|public.rest"
        ),
    );
    owner.run("CREATE TABLE old (id serial PRIMARY KEY); INSERT INTO old DEFAULT VALUES");
    db.run("SELECT snowflake_adopt('old'), snowflake_partition('t', '1 day', keep => '9 days')");
    assert!(!db.notices().contains("ran"));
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
    db.run("RESET ROLE; CREATE SCHEMA closed; ALTER TABLE rest SET SCHEMA closed");
    watcher.expect(shows_id, "f");
    db.run("ALTER TABLE closed.rest SET SCHEMA public");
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

#[test]
fn it_gives_up_on_a_large_uncommitted_load_and_takes_no_predicate_lock() {
    let server = Server::new(NUMBERED);
    let (mut db, mut loader) = (server.connect(), server.connect());
    db.run(TABLES);
    db.expect(&format!("BEGIN ISOLATION LEVEL SERIALIZABLE; {HEALTH}"), NARROW);
    db.expect("SELECT relation::regclass FROM pg_locks WHERE mode = 'SIReadLock'", "");
    db.run("COMMIT");

    loader.run(
        "BEGIN; INSERT INTO t SELECT n::bigint << 42, 0 FROM generate_series(100, 100100) AS n",
    );
    db.expect(HEALTH, &format!("{NARROW}\n{REST}"));
}
