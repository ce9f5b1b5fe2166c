//! The horizons: how often they are written, and what can't poison them.

use snowflake_id_core::error::Kind;
use snowflake_id_core::generator::keeper::{INTERVAL, Keeper, LINGER};
use snowflake_id_core::generator::operate;
use snowflake_id_core::host::Host;
use snowflake_id_core::layout::presets::TWITTER;
use snowflake_id_core::time::{Millis, UnixMillis};

use crate::support::{DAY, HOUR, Machine};
use crate::{boot, lead, next_time, restart};

const ABOUT_A_SECOND: Millis = Millis(1400);

#[test]
fn one_slow_write_leaves_no_lead_and_a_slow_disk_still_gets_ahead() {
    for (times, writes) in [(&[5][..], 1), (&[400], 1), (&[12_000, 5], 2), (&[5000], 3)] {
        let machine = boot();
        machine.world().fsync_times = times.iter().copied().map(Millis).collect();
        assert_eq!(lead(machine), Millis::ZERO);
        assert_eq!(machine.world().fsyncs, writes, "at {times:?} ms a write");
        let ahead = machine.world().file_horizon().unwrap();
        assert!(ahead - machine.now() <= ABOUT_A_SECOND);
    }
}

#[test]
fn with_a_keeper_only_the_first_call_writes_and_an_idle_server_stops() {
    for every in [1, 3, 10, 300] {
        let machine = boot();
        machine.world().fsync_times = vec![Millis(20)];
        let (mut session, mut keeper) = (machine.session(0), Keeper::new(machine.shared()));
        next_time(machine, &mut session);
        for round in 1..3000 {
            machine.world().pass(INTERVAL);
            assert!(keeper.look(&machine).unwrap());
            let writes = machine.world().fsyncs;
            if round % every == 0 {
                assert_eq!(next_time(machine, &mut session), machine.now());
            }
            assert_eq!(machine.world().fsyncs, writes, "a call wrote the file");
            let ahead = machine.world().file_horizon().unwrap();
            assert!(ahead - machine.now() <= ABOUT_A_SECOND);
        }
        machine.world().pass(LINGER);
        keeper.look(&machine).unwrap();
        machine.world().pass(LINGER);
        assert!(!keeper.look(&machine).unwrap());
    }
}

#[test]
fn a_restore_during_a_write_of_the_file_is_not_overwritten() {
    let machine = boot();
    let restored = machine.now() + HOUR;
    machine.world().restoring = Some(restored);
    assert!(next_time(machine, &mut machine.session(0)) > restored);
}

#[test]
fn a_rewind_holds_for_every_database_through_restarts_and_later_rewinds() {
    for (days, restarts) in [(10, false), (10, true), (400, false), (400, true)] {
        let mut machine = boot();
        machine.advance(&TWITTER, machine.now() + Millis(days * DAY.0)).unwrap();
        lead(Machine { database: 2, ..machine });
        for _ in 0..3 {
            assert!(Machine { database: 1, ..machine }.rewind().unwrap().gave_up_until.is_some());
            machine.world().pass(Millis(3000));
            machine = if restarts { restart(machine) } else { machine };
        }
        for database in 0..3 {
            assert_eq!(lead(Machine { database, ..machine }), Millis::ZERO);
            let horizon = machine.world().databases[database].time;
            assert!(horizon - machine.now() <= ABOUT_A_SECOND);
        }
    }
}

#[test]
fn copies_of_a_database_leave_a_lead_of_a_second_however_many() {
    // The template draws again between its copies, or is made anew, or is the last copy.
    for way in 0..3 {
        let template = boot();
        let copy = Machine { database: 1, ..template };
        lead(template);
        for _ in 0..200 {
            let horizon = template.world().databases[0].time;
            template.world().restore(1, horizon);
            template.world().pass(Millis(30));
            assert!(next_time(copy, &mut copy.session(1)) > horizon);
            assert!(lead(copy) <= ABOUT_A_SECOND);
            match way {
                0 => assert!(lead(template) <= ABOUT_A_SECOND),
                1 => operate::seed_database(template.shared(), &template).unwrap(),
                _ => template.world().databases.swap(0, 1),
            }
        }
    }
}

#[test]
fn the_limit_of_30_days_does_not_ratchet() {
    let mut machine = boot();
    let start = machine.now();
    let raise = |machine: Machine, time: UnixMillis| {
        machine.world().restore(0, time);
        machine.draw(&mut machine.session(0), &TWITTER, 1).map(|id| TWITTER.time_of(id).unwrap())
    };
    let mut reached = raise(machine, start + Millis(23 * DAY.0)).unwrap();
    for step in [Millis(23 * DAY.0), DAY, HOUR, Millis(1000)] {
        machine = restart(machine);
        while let Ok(time) = raise(machine, reached + step) {
            reached = time;
            assert!(reached - start < Millis(30 * DAY.0) + HOUR);
        }
    }
    // What an operator confirms does move it.
    let confirmed = start + Millis(400 * DAY.0);
    machine.advance(&TWITTER, confirmed).unwrap();
    machine = restart(machine);
    raise(machine, confirmed + Millis(29 * DAY.0)).unwrap();
    assert_eq!(raise(machine, confirmed + Millis(31 * DAY.0)).unwrap_err().kind, Kind::Refused);
}

#[test]
fn a_rewind_keeps_a_node_floor_and_the_ids_just_above_it() {
    for wrongly_advanced in [false, true] {
        let machine = boot();
        let floor = machine.now() + HOUR;
        machine.set_node(1, floor);
        // As far as restarts and a busy server could take the counter.
        machine.advance(&TWITTER, floor + Millis::seconds(60)).unwrap();
        let first = machine.draw(&mut machine.session(0), &TWITTER, 1).unwrap();
        if wrongly_advanced {
            machine.advance(&TWITTER, floor + DAY).unwrap();
        }
        operate::rewind(machine.shared(), &machine, floor).unwrap();
        assert!(machine.draw(&mut machine.session(0), &TWITTER, 1).unwrap() > first);
        assert!(lead(machine) < HOUR + HOUR + ABOUT_A_SECOND);
    }
}

#[test]
fn a_file_from_a_server_with_a_longer_wal_stops_nothing() {
    let source = boot();
    source.world().lsn = 1_000_000;
    source.rewind().unwrap();
    let machine = boot();
    machine.world().file = source.world().file.clone();
    machine.world().pass(HOUR);
    assert_eq!(lead(machine), Millis::ZERO);
    assert_eq!(machine.world().lsn, 1, "the database's horizon is written once");
}

#[test]
fn a_rewind_gives_up_no_horizon_that_arrives_later_whatever_its_value() {
    let machine = boot();
    machine.advance(&TWITTER, machine.now() + Millis(10 * DAY.0)).unwrap();
    let own = machine.world().databases[0].time;
    for horizon in (0..500).map(|ms| own - Millis(ms)).chain([machine.now() + HOUR]) {
        machine.rewind().unwrap();
        machine.world().restore(1, horizon);
        let restored = Machine { database: 1, ..machine };
        assert!(next_time(restored, &mut restored.session(0)) > horizon);
    }
}

#[test]
fn a_rewind_gives_up_no_horizon_beyond_the_span_that_it_reports() {
    for wrongly_ahead in [Millis::ZERO, HOUR] {
        let machine = boot();
        machine.advance(&TWITTER, machine.now() + wrongly_ahead).unwrap();
        let horizon = machine.now() + DAY;
        machine.world().restore(1, horizon);
        assert!(machine.rewind().unwrap().gave_up_until < Some(horizon));
        let restored = Machine { database: 1, ..restart(machine) };
        assert!(next_time(restored, &mut restored.session(0)) > horizon);
    }
}
