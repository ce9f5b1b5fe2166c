//! `snowflake_partition()` among other transactions.

use std::thread;

use harness::*;

use crate::partition::{create_table, names};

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
