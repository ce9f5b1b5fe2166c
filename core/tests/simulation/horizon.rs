//! The horizons: how often they are written, and what can't poison them.

use snowflake_id_core::error::Kind;
use snowflake_id_core::generator::host::Host;
use snowflake_id_core::generator::keeper::{INTERVAL, Keeper, LINGER};
use snowflake_id_core::generator::operate;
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
fn a_rewound_horizon_never_returns_and_a_later_one_counts() {
    let mut machine = boot();
    let mut copies = Vec::new();
    for _ in 0..10 {
        machine.advance(&TWITTER, machine.now() + Millis(10 * DAY.0)).unwrap();
        copies.push(machine.world().databases[0].time);
        Machine { database: 1, ..machine }.rewind().unwrap();
        machine.world().pass(Millis(2000));
        machine = restart(machine);
        for copy in &copies {
            machine.world().restore(2, *copy);
            assert_eq!(lead(Machine { database: 2, ..machine }), Millis::ZERO);
        }
    }
    // A standby has the file of this moment, and the primary moves into a span that was given up.
    let file = machine.world().file.clone();
    machine.advance(&TWITTER, copies[9] - Millis(900)).unwrap();
    let last = next_time(machine, &mut machine.session(0));
    machine.world().file = file;
    let promoted = restart(machine);
    assert!(next_time(promoted, &mut promoted.session(0)) > last);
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
fn a_rewind_gives_up_no_horizon_of_another_server() {
    // The first has this server's identity, and so its mark. The second is as far ahead as this was.
    for (identity, ahead) in [(7, HOUR), (8, Millis(10 * DAY.0)), (9, Millis(10 * DAY.0))] {
        let (machine, other) = (boot(), Machine { identity, ..boot() });
        other.advance(&TWITTER, other.now() + ahead + HOUR).unwrap();
        let last = next_time(other, &mut other.session(0));
        for more in [Millis::ZERO, DAY] {
            machine.advance(&TWITTER, machine.now() + Millis(10 * DAY.0) + more).unwrap();
        }
        machine.rewind().unwrap();
        let horizon = other.world().databases[0].time;
        machine.world().restore(1, horizon);
        let restored = Machine { database: 1, ..machine };
        assert!(next_time(restored, &mut restored.session(0)) > last);
    }
}
