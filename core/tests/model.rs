//! loom runs the real counter and horizon code through its interleavings.
//!
//! Every draw also asserts that both horizons cover the ID by the time it is returned.
#![cfg(loom)]

mod support;

use loom::sync::{Mutex, MutexGuard};
use snowflake_id_core::generator::host::{Host, OnRollback};
use snowflake_id_core::generator::session::Session;
use snowflake_id_core::layout::Layout;
use snowflake_id_core::layout::presets::TWITTER;
use support::{Machine, Memory, START};

type Server = Machine<'static>;

/// Explores every schedule with at most three preemptions.
fn model(scenario: fn(Server)) {
    let mut builder = loom::model::Builder::new();
    (builder.preemption_bound, builder.max_branches) = (Some(3), 20_000);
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
    let mut session = Session::new(server.shared());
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
        server.world().skew = 600;
        race(
            move || draw(server, &mut a, &TWITTER, 1, 1),
            || {
                server.world().skew = 5000;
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
            server.world().elapsed += 1000;
            draw(server, &mut session, &TWITTER, 1, 1)
        };
        race(move || later(a), || later(b));
        assert_eq!(server.shared().head.clock.rollbacks(), 0);
    });
}

#[test]
fn a_rollback_that_two_sessions_see_counts_once() {
    model(|server| {
        let ((mut a, _), (mut b, last)) = (warm(server, &TWITTER), warm(server, &TWITTER));
        server.world().skew = -5000;
        let ids = race(
            move || draw(server, &mut a, &TWITTER, 1, 1),
            || draw(server, &mut b, &TWITTER, 1, 1),
        );
        assert!(ids[0] > last);
        assert_eq!(server.shared().head.clock.rollbacks(), 1);
    });
}

#[test]
fn ids_ascend_across_a_change_of_node() {
    model(|server| {
        let layout = layout(1);
        server.shared().set_node(&server, 9, 0).unwrap();
        let ((mut a, _), (mut b, _)) = (warm(server, &layout), warm(server, &layout));
        let a = loom::thread::spawn(move || draw(server, &mut a, &layout, 1, 2));
        server.shared().set_node(&server, 3, 0).unwrap();
        let during = draw(server, &mut b, &layout, 1, 1);
        let all = assert_distinct([a.join().unwrap(), during].concat());
        assert!(draw(server, &mut b, &layout, 1, 1)[0] > all[2]);
    });
}

#[test]
fn advance_holds_for_every_later_call() {
    model(|server| {
        let ((mut a, _), (mut b, _)) = (warm(server, &TWITTER), warm(server, &TWITTER));
        let target = TWITTER.max_id(i128::from(START + 60_000) * 1000);
        race(
            move || draw(server, &mut a, &TWITTER, 4, 2),
            || {
                server.shared().advance(&server, &TWITTER, target).unwrap();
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
                assert!(layout(9).time_of(id).unwrap() < START + 10);
                draw(server, &mut b, &layout(1), 1, 1)
            },
        );
        assert!(ids[0] > first && layout(1).time_of(ids[2]).unwrap() < START + 10);
    });
}

#[test]
fn a_racing_call_does_not_undo_a_rewind() {
    model(|server| {
        server.world().skew = 1_000_000_000;
        let (mut a, _) = warm(server, &TWITTER);
        server.world().skew = 1_000_000_700;
        // Not through `draw`: a rewind may lower the horizons under an ID that is on its way.
        let request = snowflake_id_core::generator::session::Request {
            layout: &TWITTER,
            node: None,
            batch: 1,
        };
        server
            .shared()
            .advance(&server, &TWITTER, TWITTER.max_id(i128::from(server.now()) * 1000))
            .unwrap();
        server.world().skew = 0;
        let a = loom::thread::spawn(move || a.next(&server, request).map(drop));
        server.shared().rewind(&server).unwrap();
        a.join().unwrap().unwrap();

        let memory = Memory::default();
        let restarted = Machine::new(server.world, &memory);
        let id = restarted.draw(&mut Session::new(restarted.shared()), &TWITTER, 1).unwrap();
        assert!(TWITTER.time_of(id).unwrap() < START + 5000);
    });
}
