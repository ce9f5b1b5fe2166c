//! `snowflake_partition()`: which partitions it creates, and what it refuses.

use harness::*;

pub fn create_table(db: &mut Db, name: &str) {
    db.run(&format!(
        "CREATE TABLE {name} (id bigint PRIMARY KEY DEFAULT snowflake_nextval()) PARTITION BY RANGE (id)"
    ));
}

/// The names of a table's partitions, in order.
pub fn names(db: &mut Db, table: &str) -> String {
    db.run(&format!(
        "SELECT string_agg(relname, ' ' ORDER BY relname) FROM pg_inherits JOIN pg_class ON oid = inhrelid
         WHERE inhparent = '{table}'::regclass"
    ))
}

/// A line for each partition: its name, and the UTC times of its bounds in the default layout.
fn periods(db: &mut Db, table: &str) -> String {
    db.run(&format!(
        r"SELECT format('%s %s %s', relname, snowflake_timestamp(bounds[1]::bigint, 'twitter')::timestamp,
                        snowflake_timestamp(bounds[2]::bigint, 'twitter')::timestamp)
          FROM pg_inherits JOIN pg_class ON oid = inhrelid,
               regexp_match(pg_get_expr(relpartbound, oid), '(\d+)\D+(\d+)') AS bounds
          WHERE inhparent = '{table}'::regclass ORDER BY bounds[1]::bigint"
    ))
    .replace(":00:00", "h")
}

pub fn add_by_hand(db: &mut Db, name: &str, from: &str, to: &str) {
    db.run(&format!(
        "CREATE TABLE {name} PARTITION OF t
         FOR VALUES FROM (snowflake_min_id('{from}')) TO (snowflake_min_id('{to}'))"
    ));
}

pub fn server_at(time: &str) -> Server {
    Server::frozen_at(time, FOLLOWS_JUMPS)
}

#[test]
fn periods_follow_the_calendar_of_the_time_zone() {
    let server = server_at("2040-02-28 13:30:00");
    let mut db = server.connect();
    let mut check = |now: &str, arguments: &str, expected: &[&str]| {
        server.freeze_clock(now);
        create_table(&mut db, "t");
        db.run(&format!(
            "SET TimeZone = 'Asia/Tokyo'; SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard;
             SELECT snowflake_partition('t', {arguments})"
        ));
        db.expect("SHOW TimeZone", "Asia/Tokyo");
        db.run("RESET ALL");
        assert_eq!(periods(&mut db, "t"), expected.join("\n"), "{arguments}");
        db.expect(&format!("SELECT snowflake_partition('t', {arguments})"), "");
        db.run("DROP TABLE t");
    };

    let now = "2040-02-28 13:30:00";
    let days =
        ["t_20400228 2040-02-28 00h 2040-02-29 00h", "t_20400229 2040-02-29 00h 2040-03-01 00h"];
    check(now, "'1 day', '1 day'", &days);
    check(now, "'24 hours', '24 hours'", &days);
    check(now, "'6 hours', '0'", &["t_20400228_12 2040-02-28 12h 2040-02-28 18h"]);
    // This interval compares as positive, but takes the date five days back.
    check(now, "'1 day', '-1 year +361 days'", &days[..1]);
    check(
        now,
        "'1 day', '0', time_zone => 'etc/gmt+5'",
        &["t_20400228 2040-02-28 05h 2040-02-29 05h"],
    );
    check(now, "'1 week', '0'", &["t_20400227 2040-02-27 00h 2040-03-05 00h"]);
    check(now, "'1 month', '0'", &["t_204002 2040-02-01 00h 2040-03-01 00h"]);
    check(now, "'3 months'", &["t_204001 2040-01-01 00h 2040-04-01 00h"]);
    check(now, "'1 year'", &["t_2040 2040-01-01 00h 2041-01-01 00h"]);
    check(
        now,
        "'100 years', '0', time_zone => 'utc'",
        &["t_2000 2010-11-04 02:42:54.657 2080-07-10 17:30:30.208"],
    );
    check(
        now,
        "'1 day', '0', time_zone => 'Pacific/Auckland'",
        &["t_20400229 2040-02-28 11h 2040-02-29 11h"],
    );
    check(
        now,
        "'1 hour', '0', time_zone => 'Asia/Kolkata'",
        &["t_20400228_19 2040-02-28 13:30:00 2040-02-28 14:30:00"],
    );

    // New York's clocks skip an hour on 11 March, and repeat one on 4 November.
    let zone = "time_zone => 'America/New_York'";
    let now = "2040-03-11 06:30:00";
    check(now, &format!("'1 day', '0', {zone}"), &["t_20400311 2040-03-11 05h 2040-03-12 04h"]);
    check(
        now,
        &format!("'1 hour', '1 hour', {zone}"),
        &[
            "t_20400311_01 2040-03-11 06h 2040-03-11 07h",
            "t_20400311_03 2040-03-11 07h 2040-03-11 08h",
        ],
    );
    check(
        "2040-11-04 05:30:00",
        &format!("'1 hour', '1 hour', {zone}"),
        &[
            "t_20401104_00 2040-11-04 04h 2040-11-04 06h",
            "t_20401104_01 2040-11-04 06h 2040-11-04 07h",
        ],
    );
}

#[test]
fn it_catches_up_and_follows_a_lead() {
    let server = server_at("2040-01-10 12:00:00");
    let mut db = server.connect();
    create_table(&mut db, "t");
    let maintain =
        |rest: &str| format!("SELECT snowflake_partition('t', '1 day', '1 day', {rest})");

    let planned = db.run(&maintain("dry_run => true"));
    assert_eq!(names(&mut db, "t"), "");
    db.expect(&maintain("NULL"), &planned);

    server.freeze_clock("2040-02-01 00:00:00");
    db.run(&maintain("NULL"));
    db.run("INSERT INTO t DEFAULT VALUES");
    assert_eq!(names(&mut db, "t"), "t_20400110 t_20400111 t_20400201 t_20400202");

    db.run("SELECT snowflake_advance(snowflake_min_id('2040-02-03 12:00'))");
    db.run("DROP TABLE t_20400110, t_20400111");
    db.run(&maintain("'0'"));
    assert_eq!(names(&mut db, "t"), "t_20400201 t_20400202 t_20400203 t_20400204");
    db.expect("INSERT INTO t DEFAULT VALUES RETURNING tableoid::regclass", "t_20400203");
}

#[test]
fn since_creates_the_missing_partitions_of_the_past() {
    let server = server_at("2040-01-10 12:00:00");
    let mut db = server.connect();
    create_table(&mut db, "t");
    add_by_hand(&mut db, "seventh", "2040-01-07", "2040-01-08");
    let call = |rest: &str| format!("SELECT snowflake_partition('t', '1 day', '0', {rest})");

    db.run(&call("since => 'infinity'"));
    assert_eq!(names(&mut db, "t"), "seventh t_20400110");
    db.run(&call("since => '2040-01-06 23:00'"));
    assert_eq!(names(&mut db, "t"), "seventh t_20400106 t_20400108 t_20400109 t_20400110");
    db.expect(
        "INSERT INTO t VALUES (snowflake_backdate('t', '2040-01-09 08:00')) RETURNING tableoid::regclass",
        "t_20400109",
    );

    // It creates nothing that the next call would drop.
    let keeping = call("since => '2040-01-01', keep => '5 days'");
    db.run(&keeping);
    assert!(names(&mut db, "t").starts_with("seventh t_20400105 t_20400106 "));
    db.expect(&keeping, "");
}

#[test]
fn a_new_partition_shows_no_more_than_its_table() {
    let server = server_at("2040-01-10 12:00:00");
    let mut admin = server.connect();
    let [mut owner, mut app] = ["owner", "app"].map(|role| server.connect_as(role));
    admin.run("GRANT CREATE ON SCHEMA public TO owner");
    owner.run("ALTER DEFAULT PRIVILEGES GRANT SELECT, DELETE ON TABLES TO app");
    owner.run("ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT UPDATE ON TABLES TO PUBLIC");
    for table in ["secured", "closed", "late"] {
        create_table(&mut owner, table);
    }
    owner.run(
        "ALTER TABLE secured ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
         CREATE POLICY even ON secured USING (id % 2 = 0) WITH CHECK (true);
         REVOKE SELECT, UPDATE ON closed FROM app, PUBLIC;
         SELECT snowflake_partition(tbl, '1 day', '0') FROM unnest('{secured,closed,late}'::regclass[]) AS tbl;
         INSERT INTO secured SELECT FROM generate_series(1, 4);
         INSERT INTO late DEFAULT VALUES",
    );
    for db in [&mut owner, &mut app] {
        db.expect("SELECT count(*) FROM secured", "2");
        db.expect("SELECT count(*) FROM secured_20400110", "0");
    }
    app.fails("TABLE closed_20400110", "42501", "permission denied");
    app.fails("UPDATE closed_20400110 SET id = 1", "42501", "permission denied");
    app.run("DELETE FROM closed_20400110");

    // The health check names a partition that is older than the row security.
    let open = "FROM snowflake_health() WHERE code = 'partition_open'";
    admin.expect(&format!("SELECT object {open}"), "");
    owner.run("ALTER TABLE late ENABLE ROW LEVEL SECURITY");
    app.expect("SELECT count(*) FROM late_20400110", "1");
    admin.expect(&format!("SELECT object {open}"), "public.late_20400110");
    owner.run(&admin.run(&format!("SELECT split_part(hint, 'Run: ', 2) {open}")));
    app.expect("SELECT count(*) FROM late_20400110", "0");
    admin.expect(&format!("SELECT object {open}"), "");
}

#[test]
fn a_column_that_references_a_key_has_its_layout() {
    let server = server_at("2040-01-10 12:00:00");
    let mut db = server.connect();
    db.run(
        "CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_nextval('js53'));
         CREATE TABLE lines (order_id bigint REFERENCES orders) PARTITION BY RANGE (order_id);
         SELECT snowflake_partition('lines', '1 day');
         INSERT INTO orders DEFAULT VALUES",
    );
    db.expect("INSERT INTO lines TABLE orders RETURNING tableoid::regclass", "lines_20400110");
}

#[test]
fn new_partitions_have_the_replica_identity_of_their_table() {
    let server = server_at("2040-01-10 12:00:00");
    let mut db = server.connect();
    for (identity, expected) in [
        ("USING INDEX by_code", "i|code, id"),
        ("USING INDEX t_pkey", "i|id"),
        ("NOTHING", "n|"),
        ("DEFAULT", "d|"),
    ] {
        db.run(&format!(
            "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), code int NOT NULL)
             PARTITION BY RANGE (id);
             CREATE UNIQUE INDEX by_code ON t (code, id);
             ALTER TABLE t REPLICA IDENTITY {identity}"
        ));
        let planned = db.run("SELECT snowflake_partition('t', '1 day', '0', dry_run => true)");
        db.run(&format!("{planned} SELECT snowflake_partition('t', '1 day', '1 day')"));
        db.expect(
            r"SELECT relreplident, substring(pg_get_indexdef(indexrelid) FROM '\((.*)\)')
              FROM pg_class LEFT JOIN pg_index ON indrelid = oid AND indisreplident
              WHERE relname IN ('t_20400110', 't_20400111')",
            &[expected; 2].join("\n"),
        );
        db.run("DROP TABLE t");
    }
}

#[test]
fn new_partitions_are_like_their_parent() {
    let mut server = Setup::new("allow_in_place_tablespaces = on").clock(0.0).init();
    server.freeze_clock("2040-01-10 12:00:00");
    server.start();
    let (mut db, mut owner) = (server.connect(), server.connect_as("owner"));
    db.run("CREATE TABLESPACE space OWNER owner LOCATION ''");
    db.run(
        r#"CREATE SCHEMA "Ext"; CREATE EXTENSION snowflake_id SCHEMA "Ext"; GRANT USAGE ON SCHEMA "Ext" TO owner;
           CREATE SCHEMA "a b" AUTHORIZATION owner; SET search_path = ''"#,
    );
    owner.run(
        r#"SET search_path = "a b", "Ext";
           CREATE DOMAIN key AS bigint DEFAULT snowflake_nextval('sonyflake');
           CREATE TABLE "T""%s" (gone int, "Id" key PRIMARY KEY, n int NOT NULL DEFAULT 2 CHECK (n > 0),
                                 twice int GENERATED ALWAYS AS (2 * n) STORED)
           PARTITION BY RANGE ("Id") TABLESPACE space;
           ALTER TABLE "T""%s" DROP COLUMN gone, REPLICA IDENTITY FULL"#,
    );
    db.run(r#"SELECT "Ext".snowflake_partition('"a b"."T""%s"', '1 day', '0')"#);
    owner.expect(r#"INSERT INTO "T""%s" DEFAULT VALUES RETURNING twice"#, "4");
    owner.expect(
        r#"SELECT relowner::regrole, spcname, relhasindex, relchecks, relreplident,
                  pg_get_expr(relpartbound, 0) LIKE format('%%(%L)', snowflake_min_id('2040-01-11', 'sonyflake'))
           FROM pg_class JOIN pg_tablespace AS t ON t.oid = reltablespace WHERE relname = 'T"%s_20400110'"#,
        "owner|space|t|1|f|t",
    );

    // Two names of 63 bytes that differ only in the last.
    for table in ["a", "b"].map(|last| "é".repeat(31) + last) {
        create_table(&mut owner, &table);
        owner.run(&format!("SELECT snowflake_partition('{table}', '1 hour', '0')"));
        let name = names(&mut owner, &table);
        assert!(name.starts_with("ééé") && name.ends_with("_20400110_12"), "{name}");
    }
}

#[test]
fn it_refuses_what_it_cannot_do_and_loses_nothing() {
    let server = server_at("2040-01-10 12:00:00");
    let mut db = server.connect();
    create_table(&mut db, "t");
    db.run(
        "CREATE TABLE plain (id bigint DEFAULT snowflake_nextval());
         CREATE TABLE hashed (LIKE t INCLUDING DEFAULTS) PARTITION BY HASH (id);
         CREATE TABLE pair (LIKE t INCLUDING DEFAULTS, n int) PARTITION BY RANGE (id, n);
         CREATE TABLE serial (id bigserial) PARTITION BY RANGE (id);
         CREATE TABLE negated (id bigint DEFAULT -snowflake_nextval()) PARTITION BY RANGE (id)",
    );
    for (arguments, state, words) in [
        ("NULL, '1 day'", "22023", "must not be null"),
        ("'t', '1 day', NULL", "22023", "must not be null"),
        ("'t', '0'", "22023", "step of 00:00:00 does not follow"),
        ("'t', '-1 day'", "22023", "does not follow"),
        ("'t', '30 minutes'", "22023", "does not follow"),
        ("'t', '5 hours'", "22023", "does not follow"),
        ("'t', '1 month 1 day'", "22023", "does not follow"),
        ("'t', '1 day', '-1 day'", "22023", "ahead is -1 days"),
        ("'t', '1 day', keep => '30 days ago'", "22023", "keep is -30 days"),
        ("'t', '1 day', keep => '90'", "22023", "keep is 00:01:30"),
        ("'t', '1 day', keep => '3650'", "22023", "a number without a unit as seconds"),
        ("'t', '1 month', keep => '12m'", "22023", "keep is 00:12:00"),
        ("'t', '1 month', keep => '84m'", "22023", "meant '84 months'"),
        ("'t', '1 month', keep => '1y6m'", "22023", "meant '18 months'"),
        ("'t', '1 month', keep => '3600'", "22023", "or '3600 days'"),
        ("'t', '1 month', ahead => '3m'", "22023", "meant '3 months'"),
        ("'t', '1 day', ahead => '14'", "22023", "meant '14 days'"),
        ("'t', '1 week', keep => '36 hours'", "22023", "keep must be whole days"),
        ("'t', '1 hour', keep => '1y6m'", "22023", "meant '18 months'"),
        ("'t', '1 hour', keep => '6m'", "22023", "meant '6 months'"),
        ("'t', '1 hour', ahead => '7'", "22023", "meant '7 days'"),
        ("'t', '12 hours', keep => '3m'", "22023", "keep must be whole hours"),
        ("'t', '12 hours', keep => '90m'", "22023", "meant '90 months'"),
        ("'t', '6 hours', ahead => '3m'", "22023", "ahead must be whole hours"),
        ("'t', '1 hour', since => '-infinity'", "54000", "more than 100000 steps"),
        ("'t', '1 day', since => '2030-01-01'", "54000", "one call creates at most 1000"),
        ("'t', '1m'", "22023", "meant '1 month'"),
        ("'t', '1 day', time_zone => 'Mars'", "22023", "'Mars' is not known"),
        ("'t', '1 day', time_zone => '+08:00'", "22023", "east or west"),
        ("'t', '1 day', time_zone => 'UTC-5'", "22023", "east or west"),
        ("'t', '1 day', time_zone => 'CET+1'", "22023", "east or west"),
        ("'t', '1 day', time_zone => 'Asia/Shanghai+8'", "22023", "east or west"),
        ("'t', '1 hour', '1000000 years'", "54000", "more than 100000 steps"),
        ("'t', '1 hour', '1000 hours'", "54000", "1001 are missing"),
        ("'plain', '1 day'", "42809", "not a partitioned table"),
        ("'hashed', '1 day'", "42809", "partitioned by HASH (id)"),
        ("'pair', '1 day'", "42809", "partitioned by RANGE (id, n)"),
        ("'serial', '1 day'", "55000", "which layout"),
        ("'negated', '1 day'", "55000", "which layout"),
    ] {
        db.fails(&format!("SELECT snowflake_partition({arguments})"), state, words);
    }
    let call = "SELECT snowflake_partition('t', '1 day', '3 days', keep => '1 day')";
    server.connect_as("other").fails(call, "42501", "role other does not own it");

    // This partition has expired, and must outlive every refusal.
    add_by_hand(&mut db, "old", "2040-01-01", "2040-01-09");
    add_by_hand(&mut db, "recent", "2040-01-09", "2040-01-10");
    add_by_hand(&mut db, "morning", "2040-01-11", "2040-01-11 12:00");
    let error = db.fails(call, "42P17", "public.morning overlaps the period from 2040-01-11");
    let bounds = error.hint().unwrap().split_once("partition ").unwrap().1.trim_end_matches('.');
    db.run(&format!("CREATE TABLE afternoon PARTITION OF t {bounds}"));

    db.run("CREATE TABLE t_20400112 ()");
    db.fails(call, "42P07", "the name t_20400112");
    db.run("DROP TABLE t_20400112");

    db.run(
        "CREATE TABLE rest PARTITION OF t DEFAULT;
         INSERT INTO t VALUES (1), (snowflake_min_id('2040-01-13'))",
    );
    db.fails(call, "23514", "default partition public.rest holds rows");
    assert_eq!(names(&mut db, "t"), "afternoon morning old recent rest");
    db.run(
        &manual::example("docs/guides/partitioning.md", "sql default")
            .replace("events_default", "rest")
            .replace("events", "t"),
    );
    db.expect("SELECT tableoid::regclass FROM t ORDER BY id", "rest\nt_20400113");
    db.expect(call, "DROP TABLE public.old;");
}
