//! Which ID `snowflake_backdate()` returns, and how much work that takes.

use harness::*;

use crate::partition::server_at;

pub const TABLE: &str =
    "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval('js53'), tenant text)";
pub const DATE: &str = "timestamptz '2026-03-01'";

pub fn import(count: u32) -> String {
    format!("INSERT INTO t SELECT snowflake_backdate('t', {DATE}) FROM generate_series(1, {count})")
}

/// How many IDs `source` has in each millisecond, counted from `DATE`.
pub fn per_tick(db: &mut Db, source: &str) -> String {
    db.run(&format!(
        "SELECT string_agg(format('%s:%s', ms, count), ' ' ORDER BY ms)
         FROM (SELECT (extract(epoch FROM snowflake_timestamp(id, 'js53') - {DATE}) * 1000)::int AS ms,
                      count(DISTINCT id) FROM {source} GROUP BY 1) AS ticks"
    ))
}

#[test]
fn each_id_is_in_the_first_tick_that_has_room() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(&format!(
        "{TABLE}; INSERT INTO t SELECT snowflake_make({DATE}, 0, n, 'js53') FROM unnest('{{0,2,255}}'::int[]) AS n"
    ));
    db.run(&import(300));
    assert_eq!(per_tick(&mut db, "t"), "0:256 1:47");
    db.run(&import(500));
    assert_eq!(per_tick(&mut db, "t"), "0:256 1:256 2:256 3:35");

    // IDs that are not stored count too, in whatever order their times come, and across statements.
    db.run("TRUNCATE t; CREATE TABLE got (id bigint, n serial); BEGIN");
    for _ in 0..2 {
        db.run(&format!(
            "INSERT INTO got SELECT snowflake_backdate('t', {DATE} + n % 3 * interval '1.5 ms')
             FROM generate_series(1, 450) AS n"
        ));
    }
    db.run("COMMIT");
    assert_eq!(per_tick(&mut db, "got"), "0:256 1:256 2:88 3:256 4:44");

    db.run(&format!(
        "TRUNCATE got; INSERT INTO got SELECT snowflake_backdate('t', {DATE}) FROM generate_series(1, 600)"
    ));
    db.holds("array_agg(n ORDER BY id) = array_agg(n ORDER BY n) FROM got");
    db.holds("snowflake_backdate('t', NULL) IS NULL");
}

#[test]
fn it_fills_partitions_that_were_just_created() {
    let server = server_at("2026-03-05 12:00:00");
    let mut db = server.connect();
    db.run(&format!("{TABLE} PARTITION BY RANGE (id)"));
    db.run(&format!(
        "BEGIN; SELECT snowflake_partition('t', '1 day', since => {DATE}); {}; COMMIT",
        import(300)
    ));
    assert_eq!(per_tick(&mut db, "t_20260301"), "0:256 1:44");

    // A partition that is new to this connection holds nothing back.
    server.connect().run("SELECT snowflake_partition('t', '1 day', '9 days')");
    db.run(&import(1));
}

#[test]
fn the_children_of_one_parent_share_no_id() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(&format!("{TABLE}; CREATE TABLE a () INHERITS (t); CREATE TABLE b () INHERITS (a)"));
    for table in ["t", "b", "a"] {
        db.run(&format!("INSERT INTO {table} VALUES (snowflake_backdate('{table}', {DATE}))"));
    }
    assert_eq!(per_tick(&mut db, "t"), "0:3");
    db.run("CREATE TABLE other (LIKE t); ALTER TABLE b INHERIT other");
    db.fails(&format!("SELECT snowflake_backdate('b', {DATE})"), "55000", "from several tables");
}

#[test]
fn the_work_grows_linearly() {
    let server = Server::new("track_functions = all");
    let mut db = server.connect();
    db.run(TABLE);
    // With 256 IDs to a tick, equal times fill many ticks, and so do times that crowd each other.
    for time in ["interval '0'", "n * interval '1 us'", "n * 7919 % 6000 * interval '1 s'"] {
        let import = format!(
            "INSERT INTO t SELECT snowflake_backdate('t', {DATE} + {time}) FROM generate_series(1, 6000) AS n"
        );
        // The second import finds the first one's rows in its way.
        db.run(&format!("TRUNCATE t; {import}"));
        let work = server.connect().int(&format!(
            "BEGIN; {import};
             SELECT pg_stat_get_xact_function_calls('snowflake_id.last_backdated'::regproc)
                    + pg_stat_get_xact_tuples_returned('t_pkey'::regclass)"
        ));
        assert!(work < 6000 * 6, "{time}: {work}");
    }
}

#[test]
fn many_transactions_with_one_time_read_no_full_tick_again() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(&format!("{TABLE}; {}", import(6000)));
    let read = "SELECT pg_stat_get_xact_tuples_returned('t_pkey'::regclass)";
    let before = db.int(&format!("BEGIN; {read}"));
    let work = db.int(&format!("{}; {read}", import(1))) - before;
    assert!(work < 3 * 256, "{work}");
    db.run(&format!("COMMIT; DELETE FROM t; {}", import(1)));
    assert_eq!(per_tick(&mut db, "t"), "0:1");
}

#[test]
fn it_warns_once_of_a_column_without_an_index() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run("CREATE TABLE t (id bigint DEFAULT snowflake_id('js53'), tenant int DEFAULT 1, PRIMARY KEY (tenant, id))");
    for statement in
        ["BEGIN", &import(200), &import(100), "COMMIT; CREATE INDEX ON t (id)", &import(1)]
    {
        db.run(statement);
    }
    assert_eq!(
        db.notices(),
        "no index of public.t starts with column id, so each backdated ID may read the whole table"
    );
    assert_eq!(per_tick(&mut db, "t"), "0:256 1:45");
}

#[test]
fn it_finds_the_key_and_refuses_what_it_cannot_date() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(&format!(
        r#"{TABLE};
           CREATE DOMAIN key AS bigint DEFAULT snowflake_id();
           CREATE TABLE "A b" (tenant int, "Id" key, version bigint DEFAULT snowflake_nextval('js53'),
                               t bigint REFERENCES t, PRIMARY KEY (tenant, "Id")) PARTITION BY LIST (tenant);
           CREATE TABLE one PARTITION OF "A b" FOR VALUES IN (1);
           CREATE TABLE two PARTITION OF "A b" FOR VALUES IN (2);
           CREATE TABLE keyless (a key, b key); CREATE TABLE serial (id bigserial PRIMARY KEY);
           INSERT INTO one VALUES (1, snowflake_backdate('"A b"', {DATE}))"#
    ));
    db.holds(&format!(
        "snowflake_backdate('two', {DATE}) = snowflake_make({DATE}, 0, 1, 'twitter')"
    ));
    db.holds(&format!(
        "snowflake_backdate('two', {DATE}, 'version') = snowflake_min_id({DATE}, 'js53')"
    ));
    db.holds("snowflake_timestamp(snowflake_backdate('t', '2026-01-01 01:00Z'), 'js53') = '2026-01-01 01:00Z'");
    for (arguments, state, words) in [
        ("'t', now() + interval '1 minute'", "22023", "is in the future"),
        ("'t', 'infinity'", "22023", "is in the future"),
        ("'t', '2025-12-31'", "22003", "outside layout \"js53\""),
        ("'t', '2026-01-01 00:59Z'", "22003", "start at 2026-01-01 01:00"),
        ("'t', '-infinity'", "22003", "outside layout"),
        ("NULL, now()", "22023", "must not be null"),
        ("'t', now(), 'nope'", "42703", "has no column"),
        ("'one', now(), 't'", "55000", "does not tell its layout"),
        ("'keyless', now()", "55000", "2 columns"),
        ("'serial', now()", "55000", "snowflake_adopt"),
    ] {
        db.fails(&format!("SELECT snowflake_backdate({arguments})"), state, words);
    }
}

#[test]
fn ids_have_the_node_number_and_the_layout_of_the_default() {
    let server = Server::new(if is_plain_edition() { "" } else { "snowflake_id.node_id = 5" });
    let mut db = server.connect();
    // Each layout comes with the IDs that a tick has for one node.
    let mut layouts = vec![
        ("twitter", 4096),
        ("js53", 256),
        ("discord", 4096),
        ("instagram", 1024),
        ("time=45 worker=4 sequence=0 epoch=2020-01-01", 1),
        ("time=44 worker=3 sequence=7 epoch=2021-01-01", 128),
        ("time=41 sequence=5 worker=2 datacenter=3 epoch=2022-01-01", 32),
        ("time=40 worker=7 sequence=16 epoch=2023-01-01", 65536),
    ];
    if is_plain_edition() {
        db.run("SELECT snowflake_set_node_id(5)");
    } else {
        layouts.push(("sonyflake", 256));
        db.run(
            "CREATE TABLE shard (id bigint PRIMARY KEY DEFAULT snowflake_nextval_as(7, 'js53'))",
        );
        db.holds(&format!(
            "snowflake_backdate('shard', {DATE}) = snowflake_make({DATE}, 7, 0, 'js53')"
        ));
    }
    for (layout, in_tick) in layouts {
        // Another node's row is in nobody's way.
        db.run(&format!(
            "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval('{layout}'));
             INSERT INTO t VALUES (snowflake_make({DATE}, 4, 0, '{layout}'))"
        ));
        db.run(&import(200));
        db.run(&import(200));
        db.expect(
            &format!(
                "SELECT count(*), count(DISTINCT generated_at), min(generated_at) = {DATE}
                 FROM t, snowflake_decode(id, '{layout}') WHERE node_id = 5"
            ),
            &format!("400|{}|t", 400_u32.div_ceil(in_tick)),
        );
        db.run("DROP TABLE t");
    }
}
