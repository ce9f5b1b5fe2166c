//! Pacing, and clocks that step back or jump ahead.

use snowflake_id_core::clock::jump::PROBATION;
use snowflake_id_core::generator::keeper::Keeper;
use snowflake_id_core::host::{Event, Host, OnRollback};
use snowflake_id_core::layout::presets::TWITTER;
use snowflake_id_core::time::{Micros, Millis};

use crate::support::{DAY, HOUR, Machine, cases};
use crate::{boot, layout, lead, next_time, restart};

const YEAR: Millis = Millis(365 * DAY.0);

#[test]
fn an_hour_behind_it_keeps_the_full_rate_and_no_more() {
    let (machine, layout) = (boot(), layout("sequence=2"));
    let mut session = machine.session(0);
    machine.draw(&mut session, &layout, 1).unwrap();
    machine.world().skew = Millis::ZERO - HOUR;
    for _ in 0..40_000 {
        machine.draw(&mut session, &layout, 1).unwrap();
    }
    let elapsed = machine.uptime().0;
    assert!((9_985..=10_005).contains(&elapsed), "10,000 ticks took {elapsed} ms");
    assert!(machine.world().fsyncs <= 21);
}

#[test]
fn a_healthy_clock_bounds_the_lead() {
    cases(50, |rng| {
        let (mut machine, layout) =
            (boot(), layout(&format!("sequence=1 unit={}ms", rng.u16(1..20))));
        machine.rules.max_drift = Millis(rng.i64(0..100) >> rng.u8(..8));
        let mut session = machine.session(0);
        for _ in 0..2000 {
            let mut world = machine.world();
            world.elapsed = world.elapsed + Micros(rng.i64(0..30_000) >> rng.u8(..16));
            drop(world);
            let before = machine.now();
            let time = layout.time_of(machine.draw(&mut session, &layout, 1).unwrap()).unwrap();
            assert!(before < time + Millis(layout.parts().unit.into()));
            assert!(time <= machine.now() + machine.rules.max_drift);
        }
    });
}

#[test]
fn cycling_through_layouts_does_not_run_time_forward() {
    let machine = boot();
    let mut session = machine.session(0);
    for n in 0..200 {
        let layout = layout(&format!("sequence={} unit=1s", n % 10));
        let time = layout.time_of(machine.draw(&mut session, &layout, 1).unwrap()).unwrap();
        assert!(time <= machine.now() + Millis(1000));
    }
    assert_eq!(next_time(machine, &mut session), machine.now());
}

#[test]
fn wait_returns_once_the_clock_is_back() {
    let mut machine = boot();
    machine.rules.on_rollback = OnRollback::Wait;
    let mut session = machine.session(0);
    let first = next_time(machine, &mut session);
    machine.world().skew = Millis(-5000);
    assert!(next_time(machine, &mut session) >= first);
    assert!((5000..5010).contains(&machine.uptime().0));
}

/// A server that watches for jumps, and has generated.
fn watching() -> Machine<'static> {
    let mut machine = boot();
    machine.rules.max_clock_jump = Millis(7 * DAY.0);
    machine.rules.on_rollback = OnRollback::Error;
    assert_eq!(lead(machine), Millis::ZERO);
    machine
}

#[test]
fn a_brief_jump_leaves_no_trace() {
    let machine = watching();
    let mut keeper = Keeper::new(machine.shared());
    for _ in 0..3 {
        machine.world().skew = YEAR;
        for _ in 0..9 {
            assert_eq!(lead(machine), Millis::ZERO);
            keeper.look(&machine).unwrap();
            machine.world().pass(Millis::seconds(60));
        }
        machine.world().skew = Millis::ZERO;
        assert_eq!(lead(machine), Millis::ZERO);
    }
    let events = std::mem::take(&mut machine.world().events);
    assert!(matches!(events[..], [Event::ClockJumpIgnored { .. }, _, _]), "{events:?}");
    assert!(lead(restart(machine)) <= Millis(1200));
}

#[test]
fn a_jump_is_followed_after_ten_minutes_or_once_it_is_confirmed() {
    let machine = watching();
    machine.world().skew = YEAR;
    assert_eq!(lead(machine), Millis::ZERO);
    // Another jump starts the ten minutes again.
    machine.world().pass(PROBATION);
    machine.world().skew = YEAR + YEAR;
    assert_eq!(lead(machine), Millis::ZERO);
    machine.world().pass(PROBATION - Millis(1));
    assert_eq!(lead(machine), Millis::ZERO);
    machine.world().pass(Millis(1));
    assert_eq!(lead(machine), YEAR + YEAR);
    assert!(matches!(machine.world().events.last(), Some(Event::ClockJumpFollowed { .. })));

    let machine = watching();
    machine.world().skew = YEAR;
    machine.advance(&TWITTER, machine.now()).unwrap();
    machine.world().pass(HOUR);
    assert_eq!(lead(machine), YEAR);
}

#[test]
fn suspension_and_undoing_a_step_back_are_no_jumps() {
    let mut machine = watching();
    machine.rules.on_rollback = OnRollback::Continue;
    machine.world().suspended = YEAR;
    assert_eq!(lead(machine), Millis::ZERO);
    for restarts in [false, true] {
        machine.world().skew = Millis::ZERO - YEAR;
        machine = if restarts { restart(machine) } else { machine };
        lead(machine);
        machine.world().pass(Millis(30 * DAY.0));
        machine.world().skew = Millis::ZERO;
        assert_eq!(lead(machine), Millis::ZERO);
    }
    assert!(!machine.world().events.iter().any(|e| matches!(e, Event::ClockJumpIgnored { .. })));
}

#[test]
fn a_step_that_no_call_saw_is_not_written_down_by_the_keeper() {
    let machine = watching();
    let mut keeper = Keeper::new(machine.shared());
    machine.world().skew = DAY;
    keeper.look(&machine).unwrap();
    machine.world().skew = Millis::ZERO;
    assert!(lead(restart(machine)) <= Millis(2200));
}

#[test]
fn jumps_are_watched_for_again_after_a_rewind() {
    let mut machine = watching();
    machine.rules.on_rollback = OnRollback::Continue;
    machine.world().skew = YEAR + YEAR;
    machine.advance(&TWITTER, machine.now()).unwrap();
    assert!(lead(machine) >= YEAR + YEAR);
    machine.world().skew = Millis::ZERO;
    machine.rewind().unwrap();
    machine.world().pass(HOUR);
    machine.world().skew = YEAR;
    assert_eq!(lead(machine), Millis::ZERO);
}

#[test]
fn setting_a_clock_that_started_in_the_past_is_no_jump() {
    let mut machine = boot();
    machine.rules.max_clock_jump = DAY;
    machine.world().skew = Millis(-50 * YEAR.0);
    machine.draw(&mut machine.session(0), &TWITTER, 1).unwrap_err();
    machine.world().skew = Millis::ZERO;
    assert_eq!(lead(machine), Millis::ZERO);
}
