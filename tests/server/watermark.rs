//! Polling with the watermark misses no row.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use harness::*;

const CONF: &str = "max_prepared_transactions = 10\nsnowflake_id.worker_id = 20";
const INSERT: &str = "INSERT INTO outbox DEFAULT VALUES RETURNING id";
const WATERMARK: &str = "SELECT snowflake_watermark()";

fn server() -> Server {
    let server = Server::with_clock(CONF);
    server
        .connect()
        .run("CREATE TABLE outbox (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), n int)");
    server
}

#[track_caller]
fn passes(db: &mut Db, id: i64) {
    wait_until("the watermark passes", || db.int(WATERMARK) >= id);
}

/// Asserts that the watermark stays below `id`, by no more than a second.
#[track_caller]
fn held_at(db: &mut Db, id: i64) {
    sleep_ms(5);
    let watermark = db.int(WATERMARK);
    assert!((id - (1000 << 22)..id).contains(&watermark), "{watermark} is not just below {id}");
}

/// One transaction, which takes a random time and draws in a random way.
fn write(db: &mut Db, rng: &mut fastrand::Rng, name: usize) {
    db.run(&format!("BEGIN; SET LOCAL snowflake_id.cache_size = {}", [1, 100][rng.usize(..2)]));
    for _ in 0..rng.u8(1..3) {
        match rng.u8(..5) {
            0 => drop(db.copy("outbox (n)", 5).unwrap()),
            1 => drop(db.run("INSERT INTO outbox SELECT snowflake_series(5)")),
            2 => drop(db.run(&format!("SAVEPOINT s; {INSERT}; RELEASE s"))),
            3 => drop(db.run(&format!("SAVEPOINT s; {INSERT}; ROLLBACK TO s"))),
            _ => drop(db.run("INSERT INTO outbox (n) SELECT generate_series(1, 5)")),
        }
        sleep_ms(rng.u64(..40) >> rng.u8(..6));
    }
    match rng.u8(..6) {
        0 => db.run("ROLLBACK"),
        1 => {
            db.run(&format!("PREPARE TRANSACTION '{name}'"));
            sleep_ms(rng.u64(..20));
            db.run(&format!("COMMIT PREPARED '{name}'"))
        }
        _ => db.run("COMMIT"),
    };
}

#[test]
fn a_poller_sees_every_row_once() {
    let (mut server, done) = (server(), AtomicBool::new(false));
    let (mut poller, mut seen) = (server.connect(), vec![-1]);
    let mut poll = |round: usize| {
        let level = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"][round % 3];
        // The pause lets transactions commit between the snapshot and the call.
        let rows = poller.run(&format!(
            "BEGIN ISOLATION LEVEL {level}, READ ONLY;
             SELECT id FROM outbox
             WHERE id > {} AND id <= (SELECT snowflake_watermark() FROM pg_sleep(0.005)) ORDER BY id;
             COMMIT",
            seen[seen.len() - 1]
        ));
        seen.extend(rows.lines().map(|id| id.parse::<i64>().unwrap()));
        seen.len()
    };
    thread::scope(|scope| {
        for name in 0..6 {
            let (mut db, mut rng, done) =
                (server.connect(), fastrand::Rng::with_seed(name as u64), &done);
            scope.spawn(move || {
                while !done.load(SeqCst) {
                    write(&mut db, &mut rng, name);
                }
            });
        }
        for round in 0..300 {
            match round {
                100 => server.configure(&CONF.replace("20", "3")),
                200 => server.set_clock(-HOUR),
                _ => {}
            }
            poll(round);
        }
        done.store(true, SeqCst);
    });
    poll(0);
    let stored = server.connect().run("SELECT id FROM outbox ORDER BY id");
    let stored: Vec<i64> = stored.lines().map(|id| id.parse().unwrap()).collect();
    assert!(
        stored.len() > 500 && seen[1..] == stored,
        "saw {} of {} rows",
        seen.len() - 1,
        stored.len()
    );
}

#[test]
fn only_this_databases_drawing_transactions_hold_it_back() {
    let server = server();
    let (mut reader, mut writer) = (server.connect_as("app"), server.connect());
    let (mut other, mut idle) = (server.add_database("other"), server.connect());
    other.run("BEGIN; CREATE TABLE t AS SELECT snowflake_nextval()");
    idle.run("BEGIN; INSERT INTO outbox VALUES (1)");
    server.set_clock(60.0);
    let id = writer.int(&format!("BEGIN; {INSERT}"));
    server.set_clock(120.0);
    held_at(&mut reader, id);

    reader.fails("SELECT snowflake_watermark_holders()", "42501", "");
    server.connect().run("GRANT pg_monitor TO app");
    let pid = writer.run("SELECT pg_backend_pid()");
    reader.expect(
        &format!("SELECT database, pid = {pid}, gid, oldest_id_time = snowflake_timestamp({id}) FROM snowflake_watermark_holders()"),
        "other|f||f\npostgres|t||t",
    );
    server.connect().run(&format!("SELECT pg_terminate_backend({pid}, 60000)"));
    reader.holds("snowflake_timestamp(snowflake_watermark()) BETWEEN now() - interval '1 s' AND clock_timestamp()");
    reader
        .holds("snowflake_timestamp(snowflake_watermark('js53'), 'js53') > now() - interval '1 s'");
}

#[test]
fn an_old_snapshot_keeps_its_own_watermark() {
    let server = server();
    let (mut reader, mut writer) = (server.connect(), server.connect());
    let visible = writer.int(INSERT);
    server.set_clock(60.0);
    let first = writer.int(&format!("BEGIN; {INSERT}"));
    let exported = reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_export_snapshot()");
    // Many more commits than the log has entries.
    writer.run("COMMIT");
    writer.run("DO $$ BEGIN FOR n IN 1..5000 LOOP INSERT INTO outbox DEFAULT VALUES; COMMIT; END LOOP; END $$");
    let mut importer = server.connect();
    importer.run(&format!(
        "BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '{exported}'"
    ));
    for db in [&mut reader, &mut importer] {
        held_at(db, first);
        assert!(db.int(WATERMARK) >= visible);
        db.run("COMMIT");
        passes(db, writer.int("SELECT max(id) FROM outbox"));
    }
}

#[test]
fn it_is_the_same_throughout_a_statement_and_uses_the_index() {
    let server = server();
    let mut db = server.connect();
    db.run("CREATE FUNCTION nested() RETURNS bigint LANGUAGE sql AS 'SELECT pg_sleep(0.002); SELECT snowflake_watermark()'");
    db.expect(
        "SELECT count(DISTINCT a) + count(DISTINCT b), bool_and(a = b)
         FROM (SELECT snowflake_watermark(), nested(), snowflake_watermark() FROM generate_series(1, 20)) AS s (a, n, b)",
        "2|t",
    );
    db.run(
        "DO $$ DECLARE first bigint := snowflake_watermark(); BEGIN
             PERFORM pg_sleep(0.01);
             ASSERT snowflake_watermark() > first AND (SELECT snowflake_watermark() > first);
         END $$",
    );
    let first = db.int("BEGIN; DECLARE c CURSOR FOR SELECT snowflake_watermark() FROM generate_series(1, 2); FETCH c");
    assert!(db.int("SELECT pg_sleep(0.01); SELECT snowflake_watermark()") > first);
    assert!(db.int(WATERMARK) > first);
    assert_eq!(db.int("FETCH c"), first);
    let plan = db.run("SET enable_seqscan = off; EXPLAIN SELECT * FROM outbox WHERE id > 5 AND id <= snowflake_watermark() ORDER BY id");
    assert!(plan.contains("Index Cond: ((id > 5) AND (id <= snowflake_watermark("), "{plan}");
}

#[test]
fn a_prepared_transaction_holds_it_through_a_crash_and_a_promotion() {
    let mut server = server();
    let id = server.connect().int(&format!("BEGIN; {INSERT}; PREPARE TRANSACTION 'p'"));
    server.set_clock(60.0);
    held_at(&mut server.connect(), id);
    let standby = server.standby(Setup::new(CONF));
    standby.connect().fails(WATERMARK, "55000", "a standby has no watermark");
    standby.promote();

    server.kill();
    server.start();
    let (mut db, mut reader) = (server.connect(), server.connect());
    held_at(&mut db, id);
    db.expect("SELECT pid, gid FROM snowflake_watermark_holders()", "|p");
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    server.connect().run("COMMIT PREPARED 'p'");
    assert!(reader.int(WATERMARK) < id);
    passes(&mut db, id);

    // Here it commits before anything has loaded the library.
    let mut reader = standby.connect();
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    standby.connect().run("COMMIT PREPARED 'p'");
    assert!(reader.int(WATERMARK) < id);
    passes(&mut standby.connect(), id);
}

#[test]
fn later_ids_are_above_it_after_a_failover_into_the_past() {
    let server = server();
    let standby = server.standby(Setup::new(CONF).clock(-HOUR));
    let watermark = server.connect().int(&format!("BEGIN READ ONLY; {WATERMARK}"));
    standby.catch_up(&server);
    standby.promote();
    assert!(standby.connect().nextval() > watermark);
}

/// The writer commits after the outer query has its snapshot, and before the wrapper gets its own.
#[test]
fn a_volatile_wrapper_gets_the_watermark_of_the_query_that_calls_it() {
    let server = server();
    let (mut writer, mut db) = (server.connect(), server.connect());
    db.run(
        "CREATE FUNCTION gate() RETURNS void LANGUAGE sql AS 'SELECT pg_advisory_xact_lock_shared(1)';
         CREATE FUNCTION in_sql() RETURNS bigint LANGUAGE sql AS 'SELECT gate(); SELECT snowflake_watermark()';
         CREATE FUNCTION returned() RETURNS bigint LANGUAGE plpgsql AS 'BEGIN PERFORM gate(); RETURN snowflake_watermark(); END';
         CREATE FUNCTION in_a_loop() RETURNS bigint LANGUAGE plpgsql AS $$ DECLARE id bigint; BEGIN
             PERFORM gate(); FOR id IN SELECT returned() LOOP RETURN id; END LOOP; END $$;
         CREATE FUNCTION stable_reader() RETURNS bigint LANGUAGE plpgsql STABLE AS $$
             DECLARE bound bigint := returned(); BEGIN RETURN (SELECT max(id) FROM outbox WHERE id <= bound); END $$;
         CREATE FUNCTION volatile_reader() RETURNS bigint LANGUAGE plpgsql AS
             'BEGIN RETURN (SELECT max(id) FROM outbox WHERE id <= in_sql()); END'",
    );
    for query in [
        "SELECT max(id) FROM outbox WHERE id <= in_sql()",
        "SELECT max(id) FROM outbox WHERE id <= (SELECT returned())",
        "SELECT max(id) FROM outbox, in_a_loop() AS bound WHERE id <= bound",
        "WITH seen AS (UPDATE outbox SET n = 1 WHERE id <= returned() RETURNING id) SELECT max(id) FROM seen",
        "SELECT stable_reader()",
        "SELECT volatile_reader()",
    ] {
        let early = db.int(INSERT);
        writer.run(&format!("BEGIN; SELECT pg_advisory_xact_lock(1); {INSERT}"));
        db.run(INSERT);
        let mut reader = server.connect();
        let reading = thread::spawn(move || reader.int(query));
        wait_until("the wrapper waits", || {
            db.int("SELECT count(*) FROM pg_locks WHERE NOT granted") == 1
        });
        writer.run("COMMIT");
        assert_eq!(reading.join().unwrap(), early, "{query}");
    }
    db.expect(
        "SELECT count(DISTINCT returned()) FROM outbox WHERE pg_sleep(0.001 + id * 0) IS NOT NULL",
        "1",
    );
}

#[test]
fn a_function_can_wait_in_a_loop_for_it_to_pass_a_row() {
    let server = server();
    let mut db = server.connect();
    db.run(
        "CREATE FUNCTION next_row(after bigint) RETURNS SETOF bigint LANGUAGE plpgsql AS $$ BEGIN
             LOOP
                 RETURN QUERY SELECT id FROM outbox WHERE id > after AND id <= snowflake_watermark();
                 EXIT WHEN FOUND;
                 PERFORM pg_sleep(0.01);
             END LOOP;
         END $$",
    );
    let mut last = -1;
    for call in [
        "SELECT next_row($1)",
        "SELECT * FROM next_row($1)",
        "SELECT max(n) FROM next_row($1) AS n",
    ] {
        let (mut reader, call) = (server.connect(), call.replace("$1", &last.to_string()));
        let reading =
            thread::spawn(move || reader.int(&format!("SET statement_timeout = '60 s'; {call}")));
        wait_until("it sleeps", || {
            db.int("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == 1
        });
        last = db.int(INSERT);
        assert_eq!(reading.join().unwrap(), last);
    }
}

#[test]
fn it_passes_commits_that_end_together_when_a_synchronous_standby_returns() {
    const TOGETHER: i64 = 300;
    let conf = format!("{CONF}\nmax_connections = 320");
    let mut server = Server::new(&conf);
    let (mut db, mut bystander) = (server.connect(), server.connect());
    db.run("CREATE TABLE outbox (id bigint PRIMARY KEY DEFAULT snowflake_nextval())");
    // The log then fills, and is merged, near the end of the group.
    db.run("DO $$ BEGIN FOR n IN 1..490 LOOP INSERT INTO outbox DEFAULT VALUES; COMMIT; END LOOP; END $$");
    server.configure(&format!("{conf}\nsynchronous_standby_names = 'away'"));
    // The checkpointer passes the setting on to the other processes, before it starts on a checkpoint.
    db.run("CHECKPOINT");
    let commit = |n| {
        if n == TOGETHER / 2 {
            bystander.run("BEGIN; SELECT pg_current_xact_id()");
        }
        let mut writer = server.connect();
        thread::spawn(move || writer.int(INSERT))
    };
    let writers: Vec<_> = (0..TOGETHER).map(commit).collect();
    let waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    wait_until("all wait for the standby", || db.int(waiting) == TOGETHER);
    let passed = "SELECT count(*) FROM outbox WHERE id <= snowflake_watermark()";
    assert_eq!(db.int(passed), 490);
    server.configure(&conf);
    writers.into_iter().for_each(|writer| assert!(writer.join().unwrap() > 0));
    assert_eq!(db.int(passed), 490 + TOGETHER);
}

/// The clock stands still, so every ID is in one tick.
#[test]
fn it_passes_a_row_as_soon_as_that_commits() {
    let server = Server::frozen_at("2031-01-01 00:00:00", CONF);
    let (mut db, mut later) = (server.connect(), server.connect());
    for layout in ["twitter", "sonyflake", "js53"] {
        db.run(&format!("CREATE TABLE {layout} (id bigint DEFAULT snowflake_nextval('{layout}'))"));
        let insert = format!("INSERT INTO {layout} DEFAULT VALUES RETURNING id");
        let watermark = format!("SELECT snowflake_watermark('{layout}')");
        let first = db.int(&insert);
        for _ in 0..20 {
            let (committed, open) = (db.int(&insert), later.int(&format!("BEGIN; {insert}")));
            assert_eq!(db.int(&watermark), committed);
            later.run("COMMIT");
            assert_eq!(db.int(&watermark), open);
        }
        let passed = db.int(&watermark);
        db.holds(&format!(
            "snowflake_timestamp({passed}, '{layout}') = snowflake_timestamp({first}, '{layout}')"
        ));
        // In the same tick, a lower node number would give a lower ID.
        let other = db.int(&format!(
            "INSERT INTO {layout} VALUES (snowflake_nextval_as(1, '{layout}')) RETURNING id"
        ));
        assert!(other > passed && db.int(&watermark) >= other);
        db.run(&format!("DROP TABLE {layout}"));
    }
}
