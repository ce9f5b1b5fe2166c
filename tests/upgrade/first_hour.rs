//! What an earlier release computed from the times of IDs, where that is now null.

use harness::*;

use crate::{released, upgrade};

fn repair(server: &Server, database: &str) {
    server.psql(database, &manual::example("CHANGELOG.md", "sql first hour"));
}

/// Each table has the IDs 1 to 3, and one that was generated.
const STORED: &str = "
    CREATE FUNCTION id_time(id bigint) RETURNS timestamptz IMMUTABLE LANGUAGE plpgsql
    AS 'BEGIN RETURN public.snowflake_timestamp(id); END';
    CREATE TABLE t (
        id bigint PRIMARY KEY DEFAULT snowflake_nextval(),
        at timestamptz NOT NULL GENERATED ALWAYS AS (snowflake_timestamp(id)) STORED,
        CONSTRAINT sane CHECK (snowflake_during(id, '2000-01-01Z', '2080-01-01Z')));
    CREATE TABLE \"Loose\" (id bigint, at timestamptz GENERATED ALWAYS AS ((snowflake_decode(id)).generated_at) STORED);
    CREATE INDEX by_time ON t (snowflake_timestamp(id));
    CREATE INDEX wrapped ON t (id_time(id));
    CREATE INDEX unaffected ON t (at, snowflake_to_base62(id));
    CREATE TABLE p (id bigint) PARTITION BY RANGE (snowflake_timestamp(id));
    CREATE TABLE early PARTITION OF p FOR VALUES FROM (MINVALUE) TO ('2020-01-01Z');
    CREATE TABLE late PARTITION OF p FOR VALUES FROM ('2020-01-01Z') TO (MAXVALUE);
    INSERT INTO t (id) VALUES (1), (2), (3), (DEFAULT);
    INSERT INTO p SELECT id FROM t; INSERT INTO \"Loose\" SELECT id FROM t;
    CREATE VIEW v AS SELECT id, snowflake_timestamp(id) AS at FROM t;
    CREATE MATERIALIZED VIEW m AS TABLE v";

fn assert_repaired(db: &mut Db) {
    db.run("SET enable_seqscan = off; SET jit = off");
    for (table, time) in [
        ("t", "at"),
        ("\"Loose\"", "at"),
        ("m", "at"),
        ("t", "snowflake_timestamp(id)"),
        ("t", "id_time(id)"),
        ("p", "snowflake_timestamp(id)"),
    ] {
        db.expect(&format!("SELECT count(*) FROM {table} WHERE {time} < '2020-01-01'"), "0");
        db.expect(&format!("SELECT sum(id) FROM {table} WHERE {time} IS NULL"), "6");
        db.expect(&format!("SELECT count(*) FROM {table}"), "4");
    }
    db.expect("SELECT count(*) FROM early", "0");
}

#[test]
fn the_update_names_what_stores_a_time_and_the_step_repairs_it() {
    let (_turn, mut server) = released("0.2.0", "");
    server.connect().run(STORED);
    let old_dump = server.dump("postgres");

    upgrade(&mut server);
    let mut db = server.connect();
    db.run(&manual::example("CHANGELOG.md", "sql update"));
    let notices = db.notices();
    let named: Vec<_> = notices
        .lines()
        .filter_map(|line| Some(line.split_once(" depends on the times")?.0))
        .collect();
    assert_eq!(
        named,
        [
            "the partition key of public.p",
            "generated column public.t.at",
            "generated column public.\"Loose\".at",
            "constraint sane on TABLE public.t",
            "index public.by_time",
            "index public.wrapped",
            "materialized view public.m",
        ]
    );
    db.expect("SELECT count(*) FROM t WHERE at < '2020-01-01'", "3");
    for _ in 0..2 {
        repair(&server, "postgres");
        assert_repaired(&mut db);
    }

    // The old dump has these rows where a null time does not fit. A new one needs no repair.
    server.connect().run("CREATE DATABASE from_old");
    let step = |name| server.psql("from_old", &manual::example("CHANGELOG.md", name));
    step("sql old dump before");
    server.psql("from_old", &old_dump);
    step("sql old dump after");
    let mut restored = server.connect_to("from_old");
    restored.fails("INSERT INTO p VALUES (4)", "23514", "no partition");
    repair(&server, "from_old");
    assert_repaired(&mut restored);
    assert_repaired(&mut server.restore("from_new", &server.dump("postgres")));
}
