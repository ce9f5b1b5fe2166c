//! The generator on a simulated server, where hours take no time.
#![cfg(not(loom))]

mod support;

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard};

use fastrand::Rng;
use snowflake_id_core::generator::host::Host;
use snowflake_id_core::generator::session::Session;
use snowflake_id_core::layout::Layout;
use snowflake_id_core::layout::presets::TWITTER;
use support::{Machine, Memory, World};

/// Runs a property with seeds from 0 up. A failure's output ends with its seed.
fn cases(count: u64, property: impl Fn(&mut Rng)) {
    for seed in 0..count {
        let case = std::panic::AssertUnwindSafe(|| property(&mut Rng::with_seed(seed)));
        assert!(std::panic::catch_unwind(case).is_ok(), "seed {seed}");
    }
}

fn layout(rest: &str) -> Layout {
    Layout::parse(format!("time=41 worker=5 {rest} epoch=2020-01-01T00:00:00.003Z").as_bytes())
        .unwrap()
}

#[test]
fn nothing_repeats_or_falls_whatever_happens() {
    // More families than counters, and more databases than are remembered.
    let layouts = [
        TWITTER,
        layout("sequence=1"),
        layout("sequence=3 unit=10ms"),
        layout("sequence=2 unit=1s"),
    ];
    cases(300, |rng| {
        let world = Mutex::new(World::default());
        let (mut seen, mut highest) = (HashSet::new(), [0; 4]);
        for _run in 0..5 {
            let memory = Memory::default();
            let mut machine = Machine::new(&world, &memory);
            machine.rules.max_drift = [0, 5, 1000][rng.usize(..3)];
            let mut sessions =
                [0, 0, 1, 2].map(|database| (database, Session::new(machine.shared()), [0; 4]));
            for _ in 0..400 {
                match rng.u8(..100) {
                    0..10 => machine.world().elapsed += rng.i64(0..2_000_000) >> rng.u8(..16),
                    10..12 => {
                        machine.world().skew += rng.i64(-100_000_000..50_000_000) >> rng.u8(..28)
                    }
                    12..14 => machine.world().disk_full = rng.u8(..4) == 0,
                    14 => machine.shared().set_node(&machine, rng.i64(0..32), 0).unwrap(),
                    15 => machine.rules.spread = rng.bool(),
                    _ => {}
                }
                let (database, session, own) = &mut sessions[rng.usize(..4)];
                let (which, batch) = (rng.usize(..4) >> rng.u8(..2), [1, 1, 8][rng.usize(..3)]);
                machine.database = *database;
                let Ok(id) = machine.draw(session, &layouts[which], batch) else {
                    assert!(machine.world().disk_full);
                    continue;
                };
                assert!(seen.insert((which, id)), "an ID repeats");
                assert!(id > if batch == 1 { highest[which] } else { own[which] }, "an ID falls");
                (own[which], highest[which]) = (id, id.max(highest[which]));
            }
        }
    });
}

#[test]
fn an_hour_behind_it_keeps_the_full_rate_and_no_more() {
    let (world, memory, layout) = (Mutex::default(), Memory::default(), layout("sequence=2"));
    let machine = Machine::new(&world, &memory);
    let mut session = Session::new(machine.shared());
    machine.draw(&mut session, &layout, 1).unwrap();
    machine.world().skew = -3_600_000;
    for _ in 0..40_000 {
        machine.draw(&mut session, &layout, 1).unwrap();
    }
    let elapsed = machine.monotonic() / 1000;
    assert!((9_985..=10_005).contains(&elapsed), "10,000 ticks took {elapsed} ms");
    assert!(machine.world().fsyncs <= 21);
}

#[test]
fn a_healthy_clock_bounds_the_lead() {
    cases(50, |rng| {
        let (world, memory) = (Mutex::default(), Memory::default());
        let layout = layout(&format!("sequence=1 unit={}ms", rng.u16(1..20)));
        let mut machine = Machine::new(&world, &memory);
        machine.rules.max_drift = rng.i64(0..100) >> rng.u8(..8);
        let mut session = Session::new(machine.shared());
        for _ in 0..2000 {
            machine.world().elapsed += rng.i64(0..30_000) >> rng.u8(..16);
            let before = machine.now();
            let time = layout.time_of(machine.draw(&mut session, &layout, 1).unwrap()).unwrap();
            assert!(before < time + i64::from(layout.parts().unit));
            assert!(time <= machine.now() + machine.rules.max_drift);
        }
    });
}

#[test]
fn a_call_after_an_idle_spell_writes_the_file_once_and_a_slow_disk_gets_ahead() {
    let (world, memory) = (Mutex::default(), Memory::default());
    let machine = Machine::new(&world, &memory);
    let mut session = Session::new(machine.shared());
    for (fsync, writes) in [(5, 1), (5, 1), (400, 1), (700, 2), (5000, 2)] {
        let mut world = machine.world();
        (world.elapsed, world.fsync, world.fsyncs) = (world.elapsed + 60_000_000, fsync, 0);
        drop(world);
        machine.draw(&mut session, &TWITTER, 1).unwrap();
        assert_eq!(machine.world().fsyncs, writes, "at {fsync} ms a write");
    }
}

#[test]
fn a_restore_during_a_write_of_the_file_is_not_overwritten() {
    let (world, memory) = (Mutex::default(), Memory::default());
    let machine = Machine::new(&world, &memory);
    let restored = machine.now() + 3_600_000;
    machine.world().restoring = Some(restored);
    let id = machine.draw(&mut Session::new(machine.shared()), &TWITTER, 1).unwrap();
    assert!(TWITTER.time_of(id).unwrap() > restored);
}

#[test]
fn cycling_through_layouts_does_not_run_time_forward() {
    let (world, memory) = (Mutex::default(), Memory::default());
    let machine = Machine::new(&world, &memory);
    let mut session = Session::new(machine.shared());
    for n in 0..200 {
        let layout = layout(&format!("sequence={} unit=1s", n % 10));
        let time = layout.time_of(machine.draw(&mut session, &layout, 1).unwrap()).unwrap();
        assert!(time <= machine.now() + 1000);
    }
    let id = machine.draw(&mut session, &TWITTER, 1).unwrap();
    assert_eq!(TWITTER.time_of(id), Ok(machine.now()));
}
