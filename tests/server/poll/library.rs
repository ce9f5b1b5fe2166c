//! What the library adds to the promise: old snapshots, saved plans, cheap waiting, and refusals.

use harness::*;

use super::surroundings::{self, PARTED, attach, start_blocked};
use super::{OUTBOX, insert, start_reading, start_waiting};

const ALL: &str = "SELECT n FROM snowflake_poll(NULL::outbox)";

fn server(conf: &str) -> Server {
    let server = Server::new(conf);
    server.connect().run(OUTBOX);
    server
}

#[test]
fn an_old_snapshot_stops_below_what_it_cannot_see() {
    let server = server("");
    let (mut db, mut late, mut old) = (server.connect(), server.connect(), server.connect());
    db.run(&insert(1));
    late.run(&format!("BEGIN; {}", insert(2)));
    db.run(&insert(3));
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT 1");
    late.run("COMMIT");
    old.expect(ALL, "1");
}

#[test]
fn it_refuses_a_place_that_the_layout_cannot_reach() {
    let server = server("");
    let mut db = server.connect();
    db.run("ALTER TABLE outbox ALTER id SET DEFAULT snowflake_nextval('js53')");
    db.expect("SELECT * FROM snowflake_poll(NULL::outbox, (1::bigint << 53) - 1)", "");
    db.fails("SELECT * FROM snowflake_poll(NULL::outbox, 1::bigint << 53)", "22003", "js53");
}

/// The plans are made while the table is empty and has never been analysed.
#[test]
fn saved_plans_stay_exact_and_use_the_index() {
    let server = server("autovacuum = off");
    let (mut writer, mut late) = (server.connect(), server.connect());
    let bare =
        "SELECT id FROM outbox WHERE id > $1 AND id <= snowflake_watermark() ORDER BY id LIMIT 10";
    let poll = "SELECT id FROM snowflake_poll(NULL::outbox, $1, 10)";
    let mut readers = Vec::new();
    for query in [bare, poll] {
        for start in ["", "BEGIN"] {
            let mut db = server.connect();
            db.run(&format!(
                "SET plan_cache_mode = force_generic_plan;
                 PREPARE saved (bigint) AS {query};
                 CREATE FUNCTION pg_temp.saved(bigint) RETURNS SETOF bigint LANGUAGE plpgsql
                     AS 'BEGIN RETURN QUERY {query}; END'"
            ));
            db.run(&format!("{start}; EXECUTE saved(-1); SELECT pg_temp.saved(-1)"));
            readers.push(db);
        }
    }
    let mut place = -1;
    for _ in 0..20 {
        let first = writer.int(&insert(1));
        let second = late.int(&format!("BEGIN; {}", insert(2)));
        let third = writer.int(&insert(3));
        let mut all_get = |expected: String| {
            for db in &mut readers {
                db.expect(&format!("EXECUTE saved({place})"), &expected);
                db.expect(&format!("SELECT pg_temp.saved({place})"), &expected);
            }
        };
        all_get(first.to_string());
        late.run("COMMIT");
        all_get(format!("{first}\n{second}\n{third}"));
        place = third;
    }
    writer.run("INSERT INTO outbox (n) SELECT generate_series(1, 5000)");
    let work =
        "SELECT seq_scan, idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'outbox'";
    let fetched =
        |db: &mut Db| -> i64 { db.run(work).strip_prefix("0|").expect("no scan").parse().unwrap() };
    for (db, reads_in_order) in readers.iter_mut().skip(1).step_by(2).zip([false, true]) {
        let before = fetched(db);
        assert_eq!(db.run(&format!("EXECUTE saved({place})")).lines().count(), 10);
        // For the bare query, the planner may fetch the whole range through the index, and sort it.
        let most = if reads_in_order { 11 } else { 5000 };
        assert!((10..=most).contains(&(fetched(db) - before)));
    }
}

/// The statistics say that a scan of the whole table is cheapest, as they often do of a queue.
#[test]
fn a_backlog_is_read_in_batches_whatever_the_statistics() {
    let server = server("autovacuum = off");
    let mut db = server.connect();
    db.run(&format!("{}; ANALYZE outbox", insert(0)));
    db.expect(ALL, "0");
    db.run("INSERT INTO outbox (n) SELECT generate_series(1, 5000)");
    let read = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'outbox'";
    let before = db.int(&format!("BEGIN; {read}"));
    db.expect("SELECT max(n) FROM snowflake_poll(NULL::outbox, max_rows => 10)", "9");
    assert_eq!(db.int(read) - before, 11);
}

#[test]
fn the_planners_settings_are_the_callers_again_after_a_poll() {
    const SETTINGS: &str = "SELECT current_setting('jit'), current_setting('enable_sort')";
    let server = server("");
    let mut db = server.connect();
    db.run(&format!("SET jit = on; {}", insert(1)));
    let failing = r#"snowflake_poll(NULL::outbox, match => '{"n": "one"}')"#;
    db.expect(&format!("BEGIN; {ALL}; {SETTINGS}"), "on|on");
    db.run(&format!(
        "DO $$ BEGIN PERFORM {failing}; ASSERT false; EXCEPTION WHEN invalid_text_representation THEN END $$"
    ));
    db.expect(&format!("{SETTINGS}; COMMIT"), "on|on");
    db.fails(&format!("SELECT {failing}"), "22P02", "one");
    db.expect(SETTINGS, "on|on");
    db.expect(&format!("SET jit = off; {ALL}; {SETTINGS}"), "off|on");
}

#[test]
fn a_waiting_reader_neither_spins_nor_locks_the_table() {
    let server = server("max_prepared_transactions = 1");
    let mut db = server.connect();
    // The policy counts the looks, as each meets the one row that it hides.
    db.run(
        "CREATE SEQUENCE looks; CREATE ROLE app; GRANT ALL ON looks, outbox TO app;
         ALTER TABLE outbox ENABLE ROW LEVEL SECURITY; CREATE POLICY counts ON outbox USING (nextval('looks') < 0);
         INSERT INTO outbox DEFAULT VALUES",
    );
    let looks = "SELECT setval('looks', 1); SET ROLE app;
                 SELECT * FROM snowflake_poll(NULL::outbox, wait => '300 ms');
                 RESET ROLE; SELECT currval('looks') - 1";
    db.expect(looks, "2");
    db.run(&format!("BEGIN; {}; PREPARE TRANSACTION 'p'", insert(1)));
    db.expect(looks, "2");
    db.run("ROLLBACK PREPARED 'p'");
    db.run("TRUNCATE outbox");

    let (_, reading) = start_waiting(&server, -1);
    db.run("SET lock_timeout = '20 s'; TRUNCATE outbox; CREATE INDEX ON outbox (n)");
    db.run(&insert(1));
    assert_eq!(reading.join().unwrap().unwrap(), "1");

    // Rows with another column don't fit the call's result, so it returns none.
    let (_, reading) = start_waiting(&server, i64::MAX - 1);
    db.run(&format!("ALTER TABLE outbox ADD extra int; {}", insert(2)));
    assert_eq!(reading.join().unwrap().unwrap(), "");
}

#[test]
fn it_refuses_where_rows_come_from_elsewhere() {
    let publisher = server("wal_level = logical\nsnowflake_id.node_id = 1");
    publisher.connect().run("CREATE PUBLICATION everything FOR ALL TABLES");
    let subscriber = server("snowflake_id.node_id = 2");
    let (mut db, mut admin) = (subscriber.connect(), subscriber.connect());
    db.expect(ALL, "");
    let mut old = subscriber.connect();
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    let from = publisher.conninfo();
    admin.run(&format!(
        "CREATE SUBSCRIPTION feed CONNECTION '{from}' PUBLICATION everything WITH (enabled = false)"
    ));
    db.fails(ALL, "55000", "a subscription writes to it");
    admin.run("DROP SUBSCRIPTION feed");
    db.expect(ALL, "");

    admin.run(
        "CREATE FOREIGN DATA WRAPPER nothing; CREATE SERVER nowhere FOREIGN DATA WRAPPER nothing;
         CREATE FOREIGN TABLE remote (id bigint NOT NULL DEFAULT snowflake_nextval(), n int) SERVER nowhere;
         ALTER TABLE remote INHERIT outbox",
    );
    db.fails("SELECT * FROM snowflake_poll(NULL::remote, col => 'id')", "55000", "foreign table");
    db.fails(ALL, "55000", "public.remote is a foreign table");
    old.fails(ALL, "55000", "public.remote is a foreign table");

    let standby = publisher.standby(Setup::new("wal_level = logical"));
    standby.connect().fails(ALL, "55000", "a standby has no watermark");
}

#[test]
fn an_old_snapshot_is_refused_after_a_rewrite() {
    let server = server("");
    let (mut db, mut old) = (server.connect(), server.connect());
    db.run(&format!("{PARTED} {}; INSERT INTO t (n) VALUES (1), (0)", attach(1)));
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    db.run("ALTER TABLE t1 SET UNLOGGED");
    old.fails(surroundings::ALL, "55000", "was rewritten after this transaction's snapshot");
    old.expect(
        &format!("ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ; {}", surroundings::ALL),
        "1 0",
    );
}

#[test]
fn a_query_whose_plan_lacks_a_new_partition_passes_none_of_its_rows() {
    const QUERY: &str =
        "SELECT string_agg(n::text, ' ' ORDER BY id) FROM t WHERE id <= snowflake_watermark()";
    let server = server("");
    let (mut db, mut saved) = (server.connect(), server.connect());
    db.run(&format!("{PARTED} INSERT INTO t (n) VALUES (0)"));

    // The planner has listed the partitions when it comes to wait for one of them.
    db.run(&format!("BEGIN; LOCK t0; {}; INSERT INTO t (n) VALUES (1), (0)", attach(1)));
    let reading = start_blocked(&server, server.connect(), QUERY);
    db.run("COMMIT");
    assert_eq!(reading.join().unwrap(), "");

    // A saved plan takes no new lock, and so hears of no change before it runs.
    saved
        .expect(&format!("BEGIN; PREPARE saved AS {QUERY}; EXECUTE saved; EXECUTE saved"), "0 1 0");
    db.run(&format!("{}; INSERT INTO t (n) VALUES (2), (0)", attach(2)));
    assert!(["", "0 1 0 2 0"].contains(&saved.run("EXECUTE saved").as_str()));
    saved.expect("EXECUTE saved; COMMIT", "0 1 0 2 0");
    db.run(&format!("{}; INSERT INTO t (n) VALUES (3)", attach(3)));
    saved.expect("EXECUTE saved", "0 1 0 2 0 3");
}

/// How often some processes have gone to sleep.
fn sleeps(pids: &[i64]) -> u64 {
    let of = |pid| -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        count.unwrap().trim().parse().unwrap()
    };
    pids.iter().map(of).sum()
}

#[test]
fn commits_elsewhere_wake_few_readers() {
    const READERS: usize = 20;
    let server = server("autovacuum = off");
    let (mut db, mut other) = (server.connect(), server.add_database("other"));
    other.run(OUTBOX);
    db.run(
        "CREATE TABLE plain (LIKE outbox INCLUDING ALL); CREATE TABLE stamped (LIKE outbox INCLUDING ALL);
         CREATE TRIGGER touch BEFORE INSERT ON stamped FOR EACH ROW EXECUTE FUNCTION snowflake_touch('id')",
    );
    let [(plain, of_plain), (stamped, of_stamped)] = ["plain", "stamped"].map(|table| {
        let sql = format!("SELECT n FROM snowflake_poll(NULL::{table}, wait => '1 day')");
        (0..READERS).map(|_| start_reading(&server, sql.clone())).unzip::<_, _, Vec<_>, Vec<_>>()
    });
    // Returns how often each group woke, and how many milliseconds the commits took.
    let wakes = |db: &mut Db| {
        sleep_ms(100);
        let (before, start) = ([sleeps(&plain), sleeps(&stamped)], std::time::Instant::now());
        for _ in 0..300 {
            db.run(&format!("{}; SELECT pg_sleep(0.001)", insert(0)));
        }
        (
            sleeps(&plain) - before[0],
            sleeps(&stamped) - before[1],
            start.elapsed().as_millis() as u64,
        )
    };
    let (in_plain, in_stamped, _) = wakes(&mut other);
    assert_eq!((in_plain, in_stamped), (0, 0));
    // A turn comes every 2 ms, or every 25 ms, and a reader sleeps up to three times for it.
    let ((in_plain, in_stamped, ms), first) = (wakes(&mut db), 4 * READERS as u64);
    assert!(in_plain <= first + 3 * ms / 2, "{in_plain} wakes in {ms} ms");
    assert!(in_stamped <= first + 3 * ms / 25, "{in_stamped} wakes in {ms} ms");

    db.run("INSERT INTO plain (n) VALUES (1); INSERT INTO stamped (n) VALUES (1)");
    for reading in of_plain.into_iter().chain(of_stamped) {
        assert_eq!(reading.join().unwrap().unwrap(), "1");
    }
}

#[test]
fn only_a_change_that_concerns_a_table_has_the_catalogs_read_again() {
    let server = server("autovacuum = off\ntrack_functions = pl");
    let (mut db, mut admin, mut other) =
        (server.connect(), server.connect(), server.add_database("other"));
    admin.run(
        "CREATE DOMAIN version AS bigint DEFAULT snowflake_nextval(); ALTER TABLE outbox ADD v version;
         CREATE TRIGGER touch BEFORE INSERT ON outbox FOR EACH ROW EXECUTE FUNCTION snowflake_touch('v')",
    );
    let asked = format!(
        "{}; {ALL}; SELECT sum(calls) FROM pg_stat_xact_user_functions WHERE funcname IN ('poll_source', 'touch_target')",
        insert(1)
    );
    db.expect(&format!("BEGIN; {asked}"), "2");
    other.run("CREATE SCHEMA s; CREATE TABLE s.t (n int)");
    admin.run("CREATE TABLE unrelated (n int)");
    db.expect(&asked, "2");
    admin.run("ALTER DOMAIN version SET DEFAULT snowflake_nextval('js53')");
    db.expect(&asked, "4");
    db.holds("min(v) < 2 ^ 53 FROM outbox");
}
