//! The horizon file on a disk that is slow, stuck or broken, and locks that are slow to come.

use std::thread;

use harness::*;

const NEXT: &str = "SELECT snowflake_nextval()";
/// Without worker slots there is no keeper, so calls write the file themselves.
const NO_KEEPER: &str = "max_worker_processes = 0";

fn server(conf: &str) -> Server {
    let mut server = Server::with_clock(&format!("fsync = on\n{conf}"));
    server.shim_disk();
    server
}

fn unix_ms(id: i64) -> i64 {
    (id >> 22) + 1_288_834_974_657
}

/// Starts a call that has to write the file, and returns once it is stuck in the fsync.
fn stuck_call(server: &Server, mut db: Db, sql: &'static str) -> thread::JoinHandle<String> {
    let before = server.disk().callers().len();
    server.disk().hold(true);
    let call = thread::spawn(move || db.run(sql));
    wait_until("it is in the fsync", || {
        assert!(!call.is_finished(), "the call returned before its fsync");
        server.disk().callers().len() > before
    });
    call
}

#[test]
fn no_id_is_returned_before_its_horizon_is_on_disk() {
    for conf in ["", NO_KEEPER] {
        let server = server(conf);
        let (disk, mut db) = (server.disk(), server.connect());
        let call = stuck_call(&server, server.connect(), NEXT);
        sleep_ms(200);
        assert!(!call.is_finished() && disk.durable_horizon().is_none());
        disk.hold(false);
        call.join().unwrap();

        disk.delay(30);
        for round in 0..300 {
            server.set_clock(f64::from(round / 10) * 0.4);
            assert!(Some(unix_ms(db.nextval())) <= disk.durable_horizon());
        }
        disk.fail(true);
        server.set_clock(60.0);
        for _ in 0..2 {
            db.fails(NEXT, "58030", "Input/output error");
        }
        disk.fail(false);
        assert!(Some(unix_ms(db.nextval())) <= disk.durable_horizon());
    }
}

#[test]
fn at_a_steady_rate_only_the_keeper_waits_for_the_disk() {
    let mut server = server("synchronous_commit = off");
    let mut db = server.connect();
    let (pid, keepers) = (
        db.int("SELECT pg_backend_pid()"),
        "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'snowflake_id keeper'",
    );
    db.nextval();
    wait_until("the keeper runs", || db.int(keepers) == 1);
    for _ in 0..5 {
        // Longer than the horizon reaches. The wait is for the keeper's writes, not for a time.
        let goal = server.disk().callers().len() + 3;
        wait_until("the keeper writes", || server.disk().callers().len() >= goal);
        db.nextval();
    }
    let own = server.disk().callers().iter().filter(|caller| **caller == pid).count();
    assert!(own <= 2, "calls wrote the file {own} times");

    // Nothing depends on it, and the next call that has to write starts another.
    db.run("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE backend_type = 'snowflake_id keeper'");
    server.set_clock(5.0);
    db.nextval();
    wait_until("another keeper runs", || db.int(keepers) == 1);
    server.kill();
    server.start();
    server.connect().holds("lead <= '1.2 s' FROM snowflake_status");
}

#[test]
fn one_slow_fsync_leaves_no_long_lead() {
    let mut server = server(NO_KEEPER);
    let call = stuck_call(&server, server.connect(), NEXT);
    sleep_ms(4000);
    server.disk().hold(false);
    call.join().unwrap();
    server.restart();
    server.connect().holds("lead <= '2 s' FROM snowflake_status");
}

#[test]
fn another_databases_fsync_stops_only_calls_that_need_it() {
    let server = server(&format!("{NO_KEEPER}\n{FOLLOWS_JUMPS}"));
    let mut other = server.add_database("other");
    server.freeze_clock("2040-01-01 00:00:00");
    other.nextval();
    // Close enough to the horizon that a call moves it, and still below it.
    let left = server.disk().durable_horizon().unwrap() - unix_ms(other.nextval());
    let near = left - 100;
    server.freeze_clock(&format!("2040-01-01 00:00:0{}.{:03}", near / 1000, near % 1000));
    let stuck = stuck_call(&server, server.connect(), NEXT);
    let (mut new, mut watcher) = (server.connect_to("other"), server.connect());
    let others = thread::spawn(move || {
        other.nextval();
        new.nextval();
        watcher
            .run("SELECT snowflake_nextval(), count(*) FROM snowflake_status, snowflake_check()");
    });
    wait_until("the other calls return", || others.is_finished());
    others.join().unwrap();
    server.disk().hold(false);
    stuck.join().unwrap();
}

#[test]
fn lock_timeout_does_not_end_a_wait_for_another_databases_fsync() {
    // Timeouts need the true clock.
    let mut server = Server::new(&format!("fsync = on\n{NO_KEEPER}"));
    server.shim_disk();
    let (mut other, mut watcher) = (server.add_database("other"), server.connect());
    let stuck = stuck_call(&server, server.connect(), NEXT);
    let sql = format!("SET lock_timeout = '10ms'; {NEXT}; SHOW lock_timeout");
    let waiter = thread::spawn(move || other.run(&sql));
    wait_until("it waits", || {
        assert!(!waiter.is_finished(), "it gave up");
        watcher.int("SELECT count(*) FROM pg_stat_activity WHERE datname = 'other' AND wait_event_type = 'Extension'") == 1
    });
    sleep_ms(200);
    server.disk().hold(false);
    assert_eq!(waiter.join().unwrap(), "10ms");
    stuck.join().unwrap();
}

#[test]
fn a_locked_catalog_stops_no_other_database() {
    let mut server = Server::with_clock("snowflake_id.worker_id = 1");
    let mut other = server.add_database("other");
    for (round, catalog) in ["pg_sequence", "pg_class", "pg_namespace"].into_iter().enumerate() {
        let (mut holder, mut caller) = (server.connect(), server.connect());
        caller.run("PREPARE next AS SELECT snowflake_nextval()");
        // The caller has to settle the number and move both horizons.
        server.configure(&format!("snowflake_id.worker_id = {}", round + 2));
        server.set_clock(60.0 * (round + 1) as f64);
        holder.run(&format!("BEGIN; LOCK pg_catalog.{catalog}"));
        let call = thread::spawn(move || caller.run("EXECUTE next"));
        wait_until("it waits or is done", || {
            call.is_finished() || other.int("SELECT count(*) FROM pg_locks WHERE NOT granted") > 0
        });
        server.set_clock(60.0 * (round + 1) as f64 + 30.0);
        other.expect(
            "SET statement_timeout = '20s'; SELECT node_id FROM snowflake_decode(snowflake_nextval())",
            &(round + 2).to_string(),
        );
        holder.run("COMMIT");
        call.join().unwrap();
    }
}

#[test]
fn it_generates_where_directories_cannot_be_synced() {
    let server = server("");
    server.disk().refuse_directories();
    let mut db = server.connect();
    db.nextval();
    // A rewind changes the file's size, which takes a rename.
    db.run("SELECT snowflake_advance(snowflake_max_id(now() + '1 day')), snowflake_rewind()");
    assert!(Some(unix_ms(db.nextval())) <= server.disk().durable_horizon());
}
