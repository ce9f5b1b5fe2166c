//! `snowflake_partition()` among other transactions.

use std::thread;

use harness::*;

use crate::partition::{create_table, names, server_at};

/// Reaches a period that `CURRENT` does not, whenever it runs.
const FURTHER: &str = "SELECT snowflake_partition('t', '1 year', '3 years')";
const CURRENT: &str = "SELECT snowflake_partition('t', '1 year', '1 year')";
const ADD_EXPIRED: &str = "CREATE TABLE expired PARTITION OF t FOR VALUES FROM (snowflake_min_id('2019-01-01')) TO (snowflake_min_id('2020-01-01'))";
const ADD_KEPT: &str = "CREATE TABLE kept PARTITION OF t FOR VALUES FROM (snowflake_min_id('2020-01-01')) TO (snowflake_min_id(date_trunc('year', now())))";
const EXPIRE: &str = "SELECT snowflake_partition('t', '1 year', '3 years', keep => '2 years')";

fn wait_for_waiters(db: &mut Db, count: i64) {
    wait_until("connections wait for locks", || {
        db.int("SELECT count(*) FROM pg_locks WHERE NOT granted") == count
    });
}

#[test]
fn creating_stops_no_reader_or_writer_and_calls_take_turns() {
    let server = Server::new("");
    let [mut first, mut second, mut app] = [(); 3].map(|()| server.connect());
    create_table(&mut first, "t");
    first.run(&format!("{ADD_KEPT}; {CURRENT}"));

    app.run("SET lock_timeout = '10s'; BEGIN; INSERT INTO t DEFAULT VALUES; TABLE t");
    assert_ne!(first.run(&format!("BEGIN; SET LOCAL lock_timeout = '10s'; {FURTHER}")), "");
    app.run("COMMIT; INSERT INTO t DEFAULT VALUES; TABLE t");

    thread::scope(|scope| {
        let waiting = scope.spawn(|| second.run(FURTHER));
        wait_for_waiters(&mut app, 1);
        first.run("COMMIT");
        assert_eq!(waiting.join().unwrap(), "");
    });

    // A snapshot from before a partition was detached must not get it dropped.
    first.run(ADD_EXPIRED);
    second.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    first.run("ALTER TABLE t DETACH PARTITION expired");
    second.fails(EXPIRE, "40001", "since this transaction took its snapshot");
    second.run("ROLLBACK");
    second.expect(&format!("BEGIN ISOLATION LEVEL SERIALIZABLE; {EXPIRE}; COMMIT"), "");
    first.run("TABLE expired");

    // Nor is a partition dropped whose concurrent detaching was interrupted.
    first.run(&format!("DROP TABLE expired; {ADD_EXPIRED}"));
    app.run("BEGIN; TABLE t");
    let detacher = first.int("SELECT pg_backend_pid()");
    thread::scope(|scope| {
        scope.spawn(|| {
            first.fails("ALTER TABLE t DETACH PARTITION expired CONCURRENTLY", "57014", "")
        });
        wait_for_waiters(&mut second, 1);
        second.run(&format!("SELECT pg_cancel_backend({detacher})"));
    });
    app.run("COMMIT");
    second.expect(&format!("BEGIN ISOLATION LEVEL SERIALIZABLE; {EXPIRE}; COMMIT"), "");
}

#[test]
fn dropping_does_not_deadlock_with_a_reader_of_the_default_partition() {
    let server = Server::new("");
    let [mut maintainer, mut app, mut watcher] = [(); 3].map(|()| server.connect());
    create_table(&mut app, "t");
    app.run(&format!(
        "{ADD_EXPIRED}; {ADD_KEPT}; {CURRENT}; CREATE TABLE rest PARTITION OF t DEFAULT"
    ));

    app.run("BEGIN; SELECT FROM t WHERE id = 1");
    thread::scope(|scope| {
        scope.spawn(|| maintainer.run(EXPIRE));
        wait_for_waiters(&mut watcher, 1);
        app.run("TABLE t; COMMIT");
    });
    assert!(names(&mut app, "t").starts_with("kept rest t_"));
}

#[test]
fn a_drop_that_times_out_does_not_stop_creation() {
    let server = Server::new("");
    let [mut maintainer, mut app] = [(); 2].map(|()| server.connect());
    create_table(&mut app, "t");
    app.run(&format!("{ADD_EXPIRED}; {ADD_KEPT}; {CURRENT}"));

    app.run("BEGIN; TABLE t");
    let done = maintainer.run(&format!("SET lock_timeout = '50ms'; {EXPIRE}"));
    assert!(done.starts_with("-- could not drop expired partition public.expired: "), "{done}");
    assert!(done.contains("lock timeout") && done.contains("ATTACH PARTITION"), "{done}");
    app.run("COMMIT");
    maintainer.expect(&format!("RESET lock_timeout; {EXPIRE}"), "DROP TABLE public.expired;");
}

/// Whichever table a writer uses first, the call must not hold the other while it waits for that one.
#[test]
fn a_writer_of_related_tables_never_meets_a_deadlock() {
    let server = Server::new("");
    let [mut maintainer, mut app, mut watcher] = [(); 3].map(|()| server.connect());
    let (user, shop) = ("UPDATE users SET visits = 1", "UPDATE shops SET visits = 1");
    let insert = "INSERT INTO t (user_id) VALUES (1)";
    for (first, second, call) in [
        (user, insert, EXPIRE),
        (insert, user, EXPIRE),
        (user, shop, FURTHER),
        (shop, user, FURTHER),
        ("TABLE expired", insert, EXPIRE),
    ] {
        app.run(&format!(
            "CREATE TABLE users (id int PRIMARY KEY, visits int); CREATE TABLE shops (LIKE users INCLUDING ALL);
             INSERT INTO users VALUES (1);
             CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval(),
                             user_id int REFERENCES users, shop_id int REFERENCES shops) PARTITION BY RANGE (id);
             {ADD_EXPIRED}; {ADD_KEPT}; {CURRENT}"
        ));
        app.run(&format!("BEGIN; {first}"));
        let done = thread::scope(|scope| {
            let calling = scope.spawn(|| maintainer.run(call));
            // By now the call's own search for a deadlock is over, so the writer would be the victim.
            wait_until("the call has waited for a second", || {
                let waits =
                    "SELECT count(*) FROM pg_locks WHERE waitstart < now() - interval '1.1 s'";
                watcher.int(waits) == 1
            });
            app.run(&format!("{second}; COMMIT"));
            calling.join().unwrap()
        });
        assert!(done.contains("ATTACH PARTITION") && !done.contains("--"), "{done}");
        assert_eq!(done.contains("DROP TABLE public.expired"), call == EXPIRE);
        maintainer.expect("SHOW lock_timeout", "0");
        app.run("DROP TABLE t, users, shops");
    }
}

#[test]
fn more_expired_partitions_than_locks_take_several_calls() {
    let mut server = server_at("2040-01-01 12:00:00");
    server.append("postgresql.conf", "max_locks_per_transaction = 10\nmax_connections = 20");
    server.restart();
    let mut db = server.connect();
    create_table(&mut db, "t");
    db.run(&"CREATE INDEX ON t (id);".repeat(4));
    for days in (20..=300).step_by(20) {
        db.run(&format!("SELECT snowflake_partition('t', '1 day', '{days} days')"));
    }
    server.freeze_clock("2040-10-27 12:00:00");
    let call = "SELECT count(*) FILTER (WHERE line LIKE 'DROP %'), count(*) FILTER (WHERE line LIKE 'CREATE %')
                FROM snowflake_partition('t', '1 day', '1 day', keep => '0') AS line";
    let first = db.run(call);
    assert!(first.ends_with("|1") && first != "0|1", "{first}");
    assert!(db.notices().contains("no room for more locks"));
    wait_until("all are dropped", || db.run(call) == "0|0");
    assert_eq!(names(&mut db, "t"), "t_20401027 t_20401028");
}
