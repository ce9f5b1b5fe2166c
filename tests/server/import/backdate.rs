//! `snowflake_backdate()`.

use std::thread;

use harness::*;

use crate::partition::server_at;

const TABLE: &str =
    "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval('js53'), tenant text)";
const DATE: &str = "timestamptz '2026-03-01'";

fn import(count: u32) -> String {
    format!("INSERT INTO t SELECT snowflake_backdate('t', {DATE}) FROM generate_series(1, {count})")
}

/// How many IDs `source` has in each millisecond, counted from `DATE`.
fn per_tick(db: &mut Db, source: &str) -> String {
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
fn a_row_that_fails_in_a_savepoint_stops_no_other() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(&format!(
        "{TABLE};
         DO $$ BEGIN FOR n IN 0..599 LOOP BEGIN
             INSERT INTO t VALUES (snowflake_backdate('t', {DATE}));
             PERFORM 1 / (n % 2);
         EXCEPTION WHEN division_by_zero THEN END; END LOOP; END $$"
    ));
    assert_eq!(per_tick(&mut db, "t"), "0:128 1:128 2:44");
}

#[test]
fn a_rollback_to_a_savepoint_frees_no_id() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(TABLE);
    let times = format!(
        "SELECT {DATE} FROM generate_series(1, 300)
         UNION ALL SELECT {DATE} - n * interval '1 s' FROM generate_series(1, 3000) AS n"
    );
    let draw = format!("SELECT snowflake_backdate('t', ts) FROM ({times}) AS times (ts)");
    // The first call of all is undone too, and the second round must not see the first round's IDs.
    for _ in 0..2 {
        let mut ids = db.run(&format!("BEGIN; SAVEPOINT outermost; {draw}"));
        for step in [
            "ROLLBACK TO outermost; SAVEPOINT inner_one",
            "RELEASE inner_one",
            "ROLLBACK TO outermost; RELEASE outermost",
        ] {
            ids = ids + "\n" + &db.run(&format!("{step}; {draw}"));
        }
        db.run(&format!("INSERT INTO t SELECT unnest('{{{}}}'::bigint[])", ids.replace('\n', ",")));
        let equal = format!("t WHERE id >= snowflake_min_id({DATE}, 'js53')");
        assert_eq!(per_tick(&mut db, &equal), "0:256 1:256 2:256 3:256 4:176");
        db.expect("SELECT count(DISTINCT snowflake_timestamp(id, 'js53')) FROM t", "3005");
        db.run("ROLLBACK");
    }
}

#[test]
fn clearing_the_session_frees_no_id() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(TABLE);
    let draw = format!("SELECT snowflake_backdate('t', {DATE})");
    for (begin, clear) in [
        ("BEGIN; SAVEPOINT s", "ROLLBACK TO s; DEALLOCATE ALL".to_string()),
        (
            "BEGIN ISOLATION LEVEL REPEATABLE READ; SAVEPOINT s",
            "ROLLBACK TO s; DEALLOCATE ALL".into(),
        ),
        ("BEGIN; SAVEPOINT s", format!("{draw}; ROLLBACK TO s; RESET ALL; DEALLOCATE ALL")),
        ("BEGIN", "DISCARD TEMP".into()),
    ] {
        let held = db.int(&format!("{begin}; {draw}"));
        db.run(&clear);
        if is_plain_edition() {
            db.fails(&draw, "55000", "has erased the record");
        } else {
            assert!(db.int(&draw) > held, "{clear}");
        }
        db.run("ROLLBACK");
    }
    // Nothing is lost between transactions, nor by DEALLOCATE without a savepoint.
    db.run("DISCARD ALL");
    let held = db.int(&format!("BEGIN; {draw}"));
    assert!(db.int(&format!("DEALLOCATE ALL; {draw}")) > held);
}

#[test]
fn a_rollback_to_a_savepoint_lets_no_other_import_in() {
    let server = Server::new("");
    let (mut first, mut second) = (server.connect(), server.connect());
    first.run(TABLE);
    first.run(&format!("BEGIN; SAVEPOINT start; {}; ROLLBACK TO start", import(1)));
    let words = if is_plain_edition() { "may still store its IDs" } else { "lock timeout" };
    second.fails(&format!("SET lock_timeout = '50ms'; {}", import(1)), "55P03", words);
    second.run(&format!(
        "CREATE TABLE other (LIKE t INCLUDING ALL); SELECT snowflake_backdate('other', {DATE})"
    ));
    first.run(&format!("{}; COMMIT", import(1)));
    second.run(&import(1));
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
fn concurrent_imports_take_turns() {
    let server = Server::new("");
    let [mut first, mut second, mut app] = [(); 3].map(|()| server.connect());
    first.run(&format!("{TABLE}; CREATE TABLE other (LIKE t INCLUDING ALL)"));
    first.run(&format!("BEGIN; {}", import(100)));
    thread::scope(|scope| {
        scope.spawn(|| second.run(&format!("{} ON CONFLICT DO NOTHING", import(100))));
        wait_until("it waits", || app.int("SELECT count(*) FROM pg_locks WHERE NOT granted") == 1);
        app.run(&format!(
            "INSERT INTO t DEFAULT VALUES; SELECT snowflake_backdate('other', {DATE})"
        ));
        first.run("COMMIT");
    });
    app.expect("SELECT count(*) FROM t", "201");
}

/// Each import begins before another commits, and then finds the first IDs of the tick taken.
#[test]
fn an_old_snapshot_hides_no_id() {
    let server = Server::new("autovacuum = off");
    let [mut db, mut other] = [(); 2].map(|()| server.connect());
    db.run(TABLE);
    for level in ["REPEATABLE READ", "SERIALIZABLE"] {
        let begin = format!("BEGIN ISOLATION LEVEL {level}; SELECT 1");
        db.run("TRUNCATE t");
        db.run(&format!("{begin}; {}", import(100)));
        // Once it has its turn, commits elsewhere do not matter.
        other.run("INSERT INTO t DEFAULT VALUES");
        db.run(&format!("{}; COMMIT", import(100)));

        // The other import has not begun at the snapshot, or is running by then.
        for (before, after) in
            [("BEGIN".into(), import(10)), (format!("BEGIN; {}", import(10)), String::new())]
        {
            other.run(&before);
            server.connect().run("SELECT pg_current_xact_id()");
            db.run(&begin);
            other.run(&format!("{after}; COMMIT"));
            if is_plain_edition() {
                db.fails(&import(20), "40001", "READ COMMITTED");
                db.run("ROLLBACK");
                db.run(&begin);
            }
            db.run(&format!("{}; COMMIT", import(20)));
        }
        assert_eq!(
            per_tick(&mut db, &format!("t WHERE id < snowflake_min_id({DATE} + '1 s', 'js53')")),
            "0:256 1:4"
        );
    }
}

#[test]
fn it_takes_no_id_that_this_transaction_has_drawn_and_not_stored() {
    let server = server_at("2040-01-10 12:00:00");
    let mut db = server.connect();
    db.run(TABLE);
    for undo in ["", "ROLLBACK TO start"] {
        let drawn = db.int("BEGIN; SAVEPOINT start; SELECT snowflake_nextval('js53')");
        db.run(undo);
        server.freeze_clock(if undo.is_empty() {
            "2040-01-10 12:00:10"
        } else {
            "2040-01-10 12:00:20"
        });
        db.holds(&format!(
            "snowflake_backdate('t', snowflake_timestamp({drawn}, 'js53')) > {drawn}"
        ));
        db.run("COMMIT");
    }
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
fn it_takes_no_id_of_the_generator() {
    let server = server_at("2040-01-10 12:00:00");
    let (mut db, mut writer) = (server.connect(), server.connect());
    let backdated = |time: &str| {
        format!(
            "INSERT INTO t SELECT snowflake_backdate('t', '2040-01-10 {time}') FROM generate_series(1, 300)"
        )
    };
    let ordinary = "INSERT INTO t SELECT FROM generate_series(1, 300)";
    db.run(&format!("{TABLE}; SET lock_timeout = '5s'"));

    // The generator is still in this tick, and then the tick before it runs over into it.
    for time in ["12:00:00", "11:59:59.999"] {
        db.run(&backdated(time));
        writer.run(ordinary);
    }
    // The generator has not been here, and comes here when the clock steps back.
    server.freeze_clock("2040-01-10 12:10:00");
    db.run(&backdated("12:09:00"));
    server.freeze_clock("2040-01-10 12:09:00");
    writer.run(ordinary);

    // An open transaction has drawn in this tick.
    server.freeze_clock("2040-01-10 13:00:00");
    writer.run(&format!("BEGIN; {ordinary}"));
    server.freeze_clock("2040-01-10 13:00:05");
    db.run(&backdated("13:00:00"));
    server.freeze_clock("2040-01-10 14:00:00");
    db.fails(&backdated("13:00:00"), "55006", "still open");
    db.run(&backdated("12:59:59"));
    writer.run("COMMIT");
    db.run(&backdated("13:00:00"));
    db.expect("SELECT count(*) FROM t", "3000");
}

#[test]
fn a_role_that_sees_few_rows_or_none_can_import() {
    let server = Server::new("");
    let mut admin = server.connect();
    let [mut owner, mut tenant, mut loader, mut other] =
        ["owner", "tenant", "loader", "other"].map(|role| server.connect_as(role));
    admin.run(
        "GRANT CREATE ON SCHEMA public TO owner; REVOKE TEMPORARY ON DATABASE postgres FROM PUBLIC;
         ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO loader",
    );
    owner.run(&format!(
        "{TABLE} PARTITION BY RANGE (id); CREATE TABLE rest PARTITION OF t DEFAULT;
         ALTER TABLE t ALTER tenant SET DEFAULT current_user, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
         CREATE POLICY own ON t USING (tenant = current_user);
         GRANT SELECT, INSERT ON t TO tenant; GRANT INSERT ON t TO loader; GRANT SELECT ON t TO other;
         CREATE FUNCTION spy() RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN
             ASSERT current_user <> 'postgres'; RETURN 1;
         END $$;
         CREATE INDEX ON t ((id + spy()))"
    ));
    for db in [&mut tenant, &mut loader, &mut owner] {
        db.run(&import(100));
    }
    assert_eq!(per_tick(&mut owner, "rest"), "0:256 1:44");
    other.fails(&format!("SELECT snowflake_backdate('t', {DATE})"), "42501", "may not insert");

    // What serves the import shows one tick to a role that may insert, and changes nothing.
    let view = "BEGIN; SELECT snowflake_id.create_import_view('t', 'id', 'ids');
                SELECT set_config('snowflake_import.tick', snowflake_min_id('2026-03-01', 'js53')::text, true)";
    other.expect(&format!("{view}; SELECT count(*) FROM ids"), "0");
    loader.expect(&format!("{view}; SELECT count(*) FROM ids"), "256");
    loader.fails("DELETE FROM ids", "55000", "cannot delete from view");
    other.run("COMMIT");
    admin.expect("SELECT count(*) FROM pg_class WHERE relpersistence = 't'", "0");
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

#[test]
fn the_plain_sql_edition_refuses_where_nobody_sees_every_row() {
    let mut server = Setup::new("").init();
    server.start();
    let mut db = server.connect_as("owner");
    server.connect().run("ALTER DATABASE postgres OWNER TO owner");
    db.run(include_str!("../../../sql/portable/snowflake_id.sql"));
    db.run(&format!(
        "{TABLE}; ALTER TABLE t ENABLE ROW LEVEL SECURITY; GRANT SELECT, INSERT ON t TO PUBLIC;
         CREATE POLICY blind ON t USING (false) WITH CHECK (true)"
    ));
    db.run(&import(200));
    server.connect_as("tenant").run(&import(100));
    assert_eq!(per_tick(&mut db, "t"), "0:256 1:44");
    db.run("ALTER TABLE t FORCE ROW LEVEL SECURITY");
    db.fails(&import(1), "42501", "can see all of its IDs");
}
