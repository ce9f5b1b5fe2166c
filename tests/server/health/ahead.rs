//! Findings that warn of a failure to come, and turn into errors when it does.

use harness::*;

use super::{HEALTH, NUMBERED};

const INSERT: &str = "INSERT INTO t DEFAULT VALUES";

#[test]
fn partitions_that_end() {
    let server = Server::frozen_at("2030-01-01 12:00:00", &format!("{NUMBERED}\n{FOLLOWS_JUMPS}"));
    let mut db = server.connect();
    db.run("CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval()) PARTITION BY RANGE (id)");
    db.fails(INSERT, "23514", "no partition");
    db.run("SELECT snowflake_partition('t', '1 day')");
    db.expect(HEALTH, "");

    server.freeze_clock("2030-01-06 12:00:00");
    db.expect(
        "SELECT code, problem FROM snowflake_health()",
        "partitions_ending|public.t has no partition for the IDs from 2030-01-09 00:00:00+00 on",
    );
    server.freeze_clock("2030-01-09 00:00:00");
    db.fails(INSERT, "23514", "no partition");
    db.expect(HEALTH, "error|partitions_ended|public.t");

    db.run("CREATE TABLE rest PARTITION OF t DEFAULT");
    db.expect(HEALTH, "warning|partitions_ending|public.t");
    db.run(INSERT);
    db.expect(
        HEALTH,
        "warning|default_partition_rows|public.rest\nwarning|partitions_ending|public.t",
    );
    db.expect(&format!("DELETE FROM t; SELECT snowflake_partition('t', '1 day'); {HEALTH}"), "");

    // It goes by the next ID, which may lead the clock.
    db.run("DROP TABLE rest; SELECT snowflake_advance(snowflake_min_id('2030-02-01'))");
    db.fails(INSERT, "23514", "no partition");
}

#[test]
fn partitions_at_a_lower_level_count_where_new_ids_can_reach_them() {
    let server = Server::frozen_at("2030-01-01 12:00:00", NUMBERED);
    let mut db = server.connect();
    db.run(
        "CREATE TABLE t (tenant int, id bigint DEFAULT snowflake_nextval()) PARTITION BY LIST (tenant);
         CREATE TABLE others PARTITION OF t DEFAULT; INSERT INTO t VALUES (9);
         CREATE TABLE one PARTITION OF t FOR VALUES IN (1) PARTITION BY RANGE (id);
         CREATE TABLE past PARTITION OF one FOR VALUES FROM (0) TO (snowflake_min_id('2030-01-01')) PARTITION BY RANGE (id);
         CREATE TABLE present PARTITION OF one FOR VALUES FROM (snowflake_min_id('2030-01-01')) TO (MAXVALUE)
             PARTITION BY RANGE (id);
         CREATE TABLE by_day (day date, id bigint DEFAULT snowflake_nextval()) PARTITION BY RANGE (day);
         CREATE TABLE old_day PARTITION OF by_day FOR VALUES FROM ('2020-01-01') TO ('2020-01-02') PARTITION BY RANGE (id)",
    );
    db.expect(HEALTH, "error|partitions_ended|public.present");
    db.expect(&format!("SELECT snowflake_partition('present', '1 day'); {HEALTH}"), "");
}

#[test]
fn a_narrow_serial_near_its_end() {
    let server = Server::new(NUMBERED);
    let mut db = server.connect();
    db.run("CREATE DOMAIN small AS int");
    for (column, near, last) in [
        ("serial", 1_700_000_000, i32::MAX),
        ("smallserial", 30_000, 32_767),
        ("int GENERATED ALWAYS AS IDENTITY", 1_700_000_000, i32::MAX),
        ("int GENERATED ALWAYS AS IDENTITY (INCREMENT -1)", -1_700_000_000, i32::MIN),
        ("bigserial; ALTER TABLE t ALTER id TYPE small", 1_700_000_000, i32::MAX),
        ("serial; ALTER TABLE t ALTER id TYPE bigint", 1_700_000_000, i32::MAX),
    ] {
        db.run(&format!("CREATE TABLE t (big bigserial); ALTER TABLE t ADD id {column}"));
        db.expect(&format!("SELECT setval('t_big_seq', 2147483647); {HEALTH}"), "");
        for next in [near, last] {
            db.run(&format!("ALTER SEQUENCE t_id_seq RESTART {next}"));
            db.expect(HEALTH, "warning|serial_ending|public.t.id");
        }
        db.run(INSERT);
        assert!(db.try_text(INSERT).is_err());
        db.expect(HEALTH, "error|serial_ended|public.t.id");
        db.run("DROP TABLE t");
    }
}

#[test]
fn a_watermark_that_is_held_back() {
    let server = Server::with_clock(&format!("{NUMBERED}\nmax_prepared_transactions = 1"));
    let (mut db, mut open, mut elsewhere) =
        (server.connect(), server.connect(), server.add_database("other"));
    db.run("CREATE TABLE t (id bigint DEFAULT snowflake_nextval())");
    db.run(&format!("BEGIN; {INSERT}; PREPARE TRANSACTION 'p'"));
    let pid = open.int(&format!("BEGIN; {INSERT}; SELECT pg_backend_pid()"));
    db.expect(HEALTH, "");
    server.set_clock(301.0);
    db.expect(
        HEALTH,
        &format!(
            "warning|watermark_held|prepared transaction 'p'\nwarning|watermark_held|process {pid}"
        ),
    );
    elsewhere.expect(HEALTH, "");
    open.run("COMMIT");
    db.run("COMMIT PREPARED 'p'");
    db.expect(HEALTH, "");
}

#[test]
fn partitions_by_a_reference_to_the_key_or_by_further_columns() {
    let server = Server::new(NUMBERED);
    let mut db = server.connect();
    db.run(
        "CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_nextval()); INSERT INTO orders DEFAULT VALUES;
         CREATE TABLE lines (order_id bigint REFERENCES orders) PARTITION BY RANGE (order_id);
         CREATE TABLE old_lines PARTITION OF lines FOR VALUES FROM (0) TO (1000);
         CREATE TABLE t (id bigint DEFAULT snowflake_nextval(), tag text DEFAULT 'a') PARTITION BY RANGE (id, tag);
         CREATE TABLE old PARTITION OF t FOR VALUES FROM (MINVALUE, MINVALUE) TO (1000, 'a (b), c')",
    );
    db.fails("INSERT INTO lines TABLE orders", "23514", "no partition");
    db.fails(INSERT, "23514", "no partition");
    db.expect(HEALTH, "error|partitions_ended|public.lines\nerror|partitions_ended|public.t");
    db.run(
        "CREATE TABLE new_lines PARTITION OF lines FOR VALUES FROM (1000) TO (MAXVALUE);
         CREATE TABLE new PARTITION OF t FOR VALUES FROM (1000, 'a (b), c') TO (9e18, MAXVALUE)",
    );
    db.expect(&format!("INSERT INTO lines TABLE orders; {INSERT}; {HEALTH}"), "");
}

#[test]
fn bounds_and_defaults_are_read_where_a_backslash_escapes() {
    let server = Server::new(NUMBERED);
    let mut db = server.connect();
    // From PostgreSQL 19 on, no backslash does.
    if db.int("SHOW server_version_num") < 190_000 {
        db.run("SET standard_conforming_strings = off");
    }
    db.run(
        "CREATE TABLE t (id bigint DEFAULT snowflake_nextval(), n serial) PARTITION BY RANGE (id);
         SELECT snowflake_partition('t', '1 day'), setval('t_n_seq', 2000000000)",
    );
    db.expect("SELECT snowflake_partition('t', '1 day', ahead => '5 days')", "");
    db.expect(HEALTH, "warning|serial_ending|public.t.n");
}
