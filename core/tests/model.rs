//! loom runs the real counter and horizon code through its interleavings.
//!
//! Every draw also asserts that both horizons cover the ID by the time it is returned.
#![cfg(loom)]

mod support;

use snowflake_id_core::generator::keeper::Keeper;
use snowflake_id_core::generator::session::{Request, Session};
use snowflake_id_core::host::{Host, OnRollback};
use snowflake_id_core::layout::Layout;
use snowflake_id_core::layout::presets::TWITTER;
use snowflake_id_core::time::{Millis, UnixMillis};
use snowflake_id_core::watermark::log::Drawn;
use support::{DAY, Machine, Memory, START};

type Server = Machine<'static>;

/// Explores every schedule with at most two preemptions, or as many as `LOOM_MAX_PREEMPTIONS` says.
fn model(scenario: fn(Server)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.max_branches = 20_000;
    builder.check(move || {
        loom::lazy_static! {
            static ref MEMORY: Memory = Memory::default();
            static ref WORLD: std::sync::Mutex<support::World> = Default::default();
        }
        scenario(Machine::new(&WORLD, &MEMORY));
    });
}

fn layout(sequence: u8) -> Layout {
    Layout::parse(format!("time=41 worker=5 sequence={sequence} epoch=2020-01-01").as_bytes())
        .unwrap()
}

/// A session that has drawn an ID, and that ID.
fn warm(server: Server, layout: &Layout) -> (Session<'static>, i64) {
    let mut session = server.session(0);
    let id = server.draw(&mut session, layout, 1).unwrap();
    (session, id)
}

fn draw(
    server: Server,
    session: &mut Session,
    layout: &Layout,
    batch: u64,
    count: usize,
) -> Vec<i64> {
    let ids: Vec<i64> = (0..count).map(|_| server.draw(session, layout, batch).unwrap()).collect();
    assert!(ids.is_sorted_by(|a, b| a < b), "an ID falls");
    ids
}

/// Returns the IDs, sorted.
fn assert_distinct(mut ids: Vec<i64>) -> Vec<i64> {
    ids.sort_unstable();
    assert!(ids.is_sorted_by(|a, b| a < b), "an ID repeats");
    ids
}

/// Runs two closures at once, and asserts that the IDs they return are distinct.
fn race(a: impl FnOnce() -> Vec<i64> + 'static, b: impl FnOnce() -> Vec<i64>) -> Vec<i64> {
    let a = loom::thread::spawn(a);
    let b = b();
    assert_distinct([a.join().unwrap(), b].concat())
}

#[test]
fn first_calls_in_two_databases() {
    model(|server| {
        let first = move |database| vec![warm(Machine { database, ..server }, &TWITTER).1];
        race(move || first(0), || first(1));
    });
}

#[test]
fn a_tick_overflows_under_a_plain_and_a_cached_session() {
    model(|server| {
        let layout = layout(2);
        let ((mut a, _), (mut b, last)) = (warm(server, &layout), warm(server, &layout));
        let ids = race(
            move || draw(server, &mut a, &layout, 1, 2),
            || draw(server, &mut b, &layout, 4, 2),
        );
        assert!(ids[0] > last);
    });
}

#[test]
fn the_horizon_moves_while_another_session_draws() {
    model(|server| {
        let ((mut a, _), (mut b, _)) = (warm(server, &TWITTER), warm(server, &TWITTER));
        server.world().skew = Millis(900);
        race(
            move || draw(server, &mut a, &TWITTER, 1, 1),
            || {
                server.world().skew = Millis(5000);
                draw(server, &mut b, &TWITTER, 1, 1)
            },
        );
    });
}

#[test]
fn a_stale_reading_is_no_rollback() {
    model(|mut server| {
        server.rules.on_rollback = OnRollback::Error;
        let ((a, _), (b, _)) = (warm(server, &TWITTER), warm(server, &TWITTER));
        let later = move |mut session: Session| {
            server.world().pass(Millis(1));
            draw(server, &mut session, &TWITTER, 1, 1)
        };
        race(move || later(a), || later(b));
        assert_eq!(server.shared().state.clock.rollbacks(), 0);
    });
}

#[test]
fn a_rollback_that_two_sessions_see_counts_once() {
    model(|server| {
        let ((mut a, _), (mut b, last)) = (warm(server, &TWITTER), warm(server, &TWITTER));
        server.world().skew = Millis(-5000);
        let ids = race(
            move || draw(server, &mut a, &TWITTER, 1, 1),
            || draw(server, &mut b, &TWITTER, 1, 1),
        );
        assert!(ids[0] > last);
        assert_eq!(server.shared().state.clock.rollbacks(), 1);
    });
}

#[test]
fn ids_ascend_across_a_change_of_node() {
    model(|server| {
        let layout = layout(1);
        server.set_node(9, UnixMillis(0));
        let ((mut a, _), (mut b, _)) = (warm(server, &layout), warm(server, &layout));
        let a = loom::thread::spawn(move || draw(server, &mut a, &layout, 1, 2));
        server.set_node(3, UnixMillis(0));
        let during = draw(server, &mut b, &layout, 1, 1);
        let all = assert_distinct([a.join().unwrap(), during].concat());
        assert!(draw(server, &mut b, &layout, 1, 1)[0] > all[2]);
    });
}

#[test]
fn advance_holds_for_every_later_call() {
    model(|server| {
        let ((mut a, _), (mut b, _)) = (warm(server, &TWITTER), warm(server, &TWITTER));
        race(
            move || draw(server, &mut a, &TWITTER, 4, 2),
            || {
                let target = server.advance(&TWITTER, START + Millis(60_000)).unwrap();
                let ids = draw(server, &mut b, &TWITTER, 1, 1);
                assert!(ids[0] > target);
                ids
            },
        );
    });
}

#[test]
fn a_counter_is_reassigned_under_its_user() {
    model(|server| {
        let ((mut a, first), _) = (warm(server, &layout(1)), warm(server, &layout(2)));
        let ids = race(
            move || draw(server, &mut a, &layout(1), 1, 2),
            || {
                let (mut b, id) = warm(server, &layout(9));
                assert!(layout(9).time_of(id).unwrap() < START + Millis(10));
                draw(server, &mut b, &layout(1), 1, 1)
            },
        );
        assert!(ids[0] > first && layout(1).time_of(ids[2]).unwrap() < START + Millis(10));
    });
}

#[test]
fn a_racing_call_or_keeper_does_not_undo_a_rewind() {
    let scenarios: [fn(Server); 2] = [
        |server| {
            rewind_against(server, move |mut session| {
                // Not through `draw`: a rewind may lower the horizons under an ID that is on its way.
                let request = Request { layout: &TWITTER, node: None, batch: 1 };
                session.next_slow(&server, request).unwrap();
            })
        },
        |server| {
            rewind_against(server, move |_| {
                assert!(Keeper::new(server.shared()).look(&server).unwrap())
            })
        },
    ];
    scenarios.into_iter().for_each(model);
}

fn rewind_against(server: Server, rival: impl FnOnce(Session<'static>) + 'static) {
    server.world().skew = DAY;
    let (session, _) = warm(server, &TWITTER);
    // The counter ends up close to the horizon, so that the rival is about to move that.
    server.set_node(0, server.shared().file_horizon() - Millis(100));
    server.world().skew = Millis::ZERO;
    let rival = loom::thread::spawn(move || rival(session));
    server.rewind().unwrap();
    rival.join().unwrap();

    let memory = Memory::default();
    let restarted = Machine::new(server.world, &memory);
    let id = restarted.draw(&mut restarted.session(0), &TWITTER, 1).unwrap();
    assert!(TWITTER.time_of(id).unwrap() < START + Millis(5000));
}

#[test]
fn two_sessions_move_one_databases_horizon_beside_the_keeper() {
    model(|server| {
        let (mut b, _) = warm(server, &TWITTER);
        server.world().pass(Millis(700));
        Keeper::new(server.shared()).look(&server).unwrap();
        server.world().pass(Millis(500));
        let ids = race(
            move || vec![warm(server, &TWITTER).1],
            || {
                Keeper::new(server.shared()).look(&server).unwrap();
                draw(server, &mut b, &TWITTER, 1, 1)
            },
        );
        // Neither took the other's write for one from elsewhere.
        assert_eq!(TWITTER.time_of(ids[1]).unwrap(), server.now());
        assert_eq!(server.shared().floor(), UnixMillis(0));
    });
}

#[test]
fn a_new_session_does_not_see_half_a_change_of_node() {
    model(|server| {
        let layout = layout(1);
        server.set_node(9, UnixMillis(0));
        let (mut b, _) = warm(server, &layout);
        let a = loom::thread::spawn(move || warm(server, &layout));
        server.set_node(3, UnixMillis(0));
        let (mut a, during) = a.join().unwrap();
        for session in [&mut a, &mut b] {
            let id = draw(server, session, &layout, 1, 1)[0];
            assert!(id > during && layout.decode(id).unwrap().node == 3);
        }
    });
}

#[test]
fn a_jump_that_two_sessions_see_is_ignored_by_both_and_reported_once() {
    model(|mut server| {
        server.rules.max_clock_jump = DAY;
        let ((mut a, _), (mut b, _)) = (warm(server, &TWITTER), warm(server, &TWITTER));
        server.world().pass(Millis::seconds(3600));
        server.world().skew = DAY + DAY;
        let ids = race(
            move || draw(server, &mut a, &TWITTER, 1, 1),
            || draw(server, &mut b, &TWITTER, 1, 1),
        );
        assert_eq!(TWITTER.time_of(ids[1]).unwrap(), START + server.uptime());
        assert_eq!(server.world().events.len(), 1);
    });
}

/// A transaction draws and ends while a reader takes a snapshot and then reads the watermark.
fn watermark_against(server: Server, batch: u64, prepare: bool, pause: Millis) {
    let mut session = server.session(0);
    // With a batch, these leave a reserved block behind for the next transaction.
    draw(server, &mut session, &TWITTER, batch, 2);
    server.commit(0, &mut session, server.new_xid());
    let xid = server.new_xid();
    let writer = loom::thread::spawn(move || {
        let id = draw(server, &mut session, &TWITTER, batch, 1)[0];
        if prepare {
            let watermarks = server.watermarks();
            watermarks.log.add_prepared(&server, xid, Drawn::of(&watermarks.slots[0]).unwrap());
            server.leave_transaction(0, &mut session);
            server.end(xid);
        } else {
            server.commit(0, &mut session, xid);
        }
        id
    });
    let snapshot = server.snapshot();
    // The writer may have read the clock before it moves on.
    server.world().pass(pause);
    let watermark = server.watermark(&snapshot, &TWITTER);
    assert!(writer.join().unwrap() > watermark || snapshot.is_after(xid), "a row is missed");
}

#[test]
fn the_watermark_misses_no_commit() {
    model(|server| watermark_against(server, 1, false, Millis(0)));
    model(|server| watermark_against(server, 1, false, Millis(1)));
}

#[test]
fn the_watermark_misses_no_id_from_a_reserved_block() {
    model(|server| watermark_against(server, 4, false, Millis(0)));
    model(|server| watermark_against(server, 4, false, Millis(1)));
}

#[test]
fn the_watermark_misses_no_prepared_transaction() {
    model(|server| watermark_against(server, 1, true, Millis(0)));
    model(|server| watermark_against(server, 1, true, Millis(1)));
}

/// A reader ends its watermark inside a tick, while a writer draws in that tick under a lower number.
fn watermark_against_another_node(server: Server, batch: u64) {
    server.set_node(9, UnixMillis(0));
    let mut session = server.session(0);
    draw(server, &mut session, &TWITTER, batch, 2);
    server.commit(0, &mut session, server.new_xid());
    let snapshot = server.snapshot();
    let writer = loom::thread::spawn(move || {
        server.serve(&mut session, Request { layout: &TWITTER, node: Some(3), batch }).unwrap()
    });
    let watermark = server.watermark(&snapshot, &TWITTER);
    assert!(writer.join().unwrap() > watermark, "a row is missed");
}

#[test]
fn the_watermark_misses_no_id_with_another_node_number() {
    model(|server| watermark_against_another_node(server, 1));
    model(|server| watermark_against_another_node(server, 4));
}

#[test]
fn the_watermark_misses_no_id_after_a_change_of_node() {
    model(|server| {
        server.set_node(9, UnixMillis(0));
        let (mut session, _) = warm(server, &TWITTER);
        server.commit(0, &mut session, server.new_xid());
        let snapshot = server.snapshot();
        let writer = loom::thread::spawn(move || {
            server.set_node(3, UnixMillis(0));
            draw(server, &mut session, &TWITTER, 1, 1)[0]
        });
        let watermark = server.watermark(&snapshot, &TWITTER);
        assert!(writer.join().unwrap() > watermark, "a row is missed");
    });
}
