//! The clock steps back, stands still, and jumps ahead.

use std::thread;

use harness::*;

use crate::{CALLS, Seen};

const ROLLBACKS: &str = "SELECT clock_rollbacks FROM snowflake_status";

#[test]
fn steps_back_under_load_repeat_nothing_and_are_logged_once() {
    let server = Server::with_clock("");
    let loads = CALLS.map(|call| Load::start(&server, 2, call));
    for offset in [0.0, -0.005, -HOUR, -DAY] {
        server.set_clock(offset);
        loads.iter().for_each(Load::progress);
    }
    loads.into_iter().for_each(|load| drop(load.finish()));
    let mut db = server.connect();
    let counted = db.int(ROLLBACKS);
    // The 5 ms step goes unseen if no call falls inside it.
    assert!((2..=3).contains(&counted), "{counted} rollbacks");
    assert_eq!(server.log().matches("the clock went back").count() as i64, counted);
    db.holds("lead BETWEEN '23:58' AND '24:01' FROM snowflake_status");
}

#[test]
fn a_cancel_while_a_rollback_is_logged_leaves_the_connection_usable() {
    let server = Server::with_clock("");
    let mut db = server.connect();
    let first = db.nextval();
    server.set_clock(-HOUR);
    db.fails("SELECT pg_cancel_backend(pg_backend_pid()), snowflake_nextval()", "57014", "");
    assert!(server.log().contains("the clock went back"));
    assert!(db.nextval() > first);
}

#[test]
fn a_frozen_clock_is_no_outage() {
    for drift in ["0", "1s"] {
        let server =
            Server::frozen_at("2040-01-01 00:00:00", &format!("snowflake_id.max_drift = {drift}"));
        let mut db = server.connect();
        for call in CALLS {
            assert_ascending(&db.draw(call, 20_000));
        }
        db.expect(ROLLBACKS, "0");
    }
}

#[test]
fn behind_the_clock_the_lead_stops_growing() {
    let server = Server::with_clock("");
    let (mut db, layout) = (server.connect(), "'time=45 sequence=2 epoch=2020-01-01'");
    let lead =
        format!("snowflake_timestamp(snowflake_nextval({layout}), {layout}) - clock_timestamp()");
    db.run(&format!("SELECT {lead}"));
    server.set_clock(-HOUR);
    // A second's worth of ticks, as fast as it will give them.
    db.holds(&format!("max({lead}) < '1:00:00.05' FROM generate_series(1, 4000)"));
}

#[test]
fn error_says_how_far_and_changes_nothing() {
    let server = Server::frozen_at("2040-01-01 00:00:10", "snowflake_id.on_clock_rollback = error");
    let mut db = server.connect();
    let before = CALLS.map(|call| db.draw(call, 1)[0]);
    server.freeze_clock("2040-01-01 00:00:07");
    for call in CALLS {
        db.fails(&format!("SELECT {call}"), "55000", "3000 ms behind");
    }
    server.freeze_clock("2040-01-01 00:00:10");
    let after = CALLS.map(|call| db.draw(call, 1)[0]);
    assert_eq!(after, [before[0] + 1, before[1] + (1 << 16), before[2] + 1]);
    db.expect(ROLLBACKS, "1");
}

#[test]
fn a_quick_restart_is_no_rollback_but_a_restart_into_the_past_is() {
    let mut server = Server::with_clock("snowflake_id.on_clock_rollback = error");
    let mut seen = Seen::default();
    for _ in 0..3 {
        seen.draw(&mut server.connect());
        server.restart();
    }
    server.connect().expect(ROLLBACKS, "0");
    server.stop();
    server.set_clock(-HOUR);
    server.start();
    server.connect().fails("SELECT snowflake_nextval()", "55000", "the clock went back");
    server.set_clock(0.0);
    seen.draw(&mut server.connect());
}

#[test]
fn wait_holds_calls_until_the_clock_is_back() {
    let server = Server::with_clock("snowflake_id.on_clock_rollback = wait");
    let mut db = server.connect();
    let first = db.nextval();
    server.set_clock(-1.5);
    let second = db.nextval();
    assert!(second > first);
    db.holds(&format!("snowflake_timestamp({second}) <= clock_timestamp()"));
}

#[test]
fn statement_timeout_ends_a_wait_during_which_the_clock_steps_back() {
    for policy in ["continue", "wait"] {
        let conf = format!("snowflake_id.max_drift = 0\nsnowflake_id.on_clock_rollback = {policy}");
        let server = Setup::new(&conf).clock(HOUR).start();
        let (mut db, mut watcher) = (server.connect(), server.connect());
        let pid = db.run("SET statement_timeout = '3s'; SELECT pg_backend_pid()");
        let sql = "SELECT snowflake_nextval('time=40 sequence=1 unit=1s epoch=2020-01-01')
                   FROM generate_series(1, 1000)";
        let waiter = thread::spawn(move || db.fails(sql, "57014", "statement timeout"));
        let waiting = format!("SELECT wait_event_type FROM pg_stat_activity WHERE pid = {pid}");
        wait_until("it waits", || watcher.run(&waiting) == "Extension");
        server.set_clock(0.0);
        wait_until("the timeout ends it", || waiter.is_finished());
        waiter.join().unwrap();
    }
}

#[test]
fn rewind_repairs_a_jump_to_the_future_for_every_database() {
    let mut server = Server::with_clock(FOLLOWS_JUMPS);
    let (mut db, mut other, mut seen) =
        (server.connect(), server.add_database("other"), Seen::default());
    server.add_database("idle");
    seen.draw(&mut db);
    server.set_clock(5.0 * 365.0 * DAY);
    let mut future = seen.clone();
    for name in ["postgres", "other", "idle"] {
        future.draw(&mut server.connect_to(name));
    }
    server.set_clock(0.0);
    future.draw(&mut other);
    db.holds("bool_or(problem LIKE 'IDs lead the clock%' AND hint LIKE '%rewind%') FROM snowflake_check()");

    db.run("SELECT snowflake_rewind()");
    assert!(db.notices().contains("may be issued again"));
    let mut on_time = |db: &mut Db| {
        seen.draw(db);
        db.holds("snowflake_timestamp(snowflake_nextval()) < clock_timestamp() + '5 s'");
    };
    on_time(&mut other);
    on_time(&mut db);
    server.kill();
    server.start();
    on_time(&mut server.connect_to("idle"));
}

#[test]
fn a_rewind_does_not_discard_later_horizons() {
    let server = Server::with_clock(FOLLOWS_JUMPS);
    let (mut db, mut seen) = (server.connect(), Seen::default());
    server.set_clock(365.0 * DAY);
    db.nextval();
    server.set_clock(0.0);
    db.run("SELECT snowflake_rewind()");

    // The standby has the file that remembers the span, and the primary moves on into the span.
    let standby = server.standby(Setup::new(""));
    server.set_clock(HOUR);
    seen.draw(&mut db);
    standby.catch_up(&server);
    standby.promote();
    seen.draw(&mut standby.connect());
}

#[test]
fn a_needless_rewind_repeats_nothing() {
    let server = Server::new("snowflake_id.max_drift = 1min");
    let (mut db, call) =
        (server.connect(), "snowflake_nextval('time=45 sequence=2 epoch=2020-01-01')");
    let before = db.draw(call, 40_000);
    db.run("SELECT snowflake_rewind()");
    assert!(db.notices().contains("neither the server nor this database"));
    assert_ascending(&[before, db.draw(call, 1)].concat());
}
