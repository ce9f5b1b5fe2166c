//! Everything that can happen to a server, in seeded orders.

use std::collections::HashSet;
use std::sync::Mutex;

use fastrand::Rng;
use snowflake_id_core::error::Kind;
use snowflake_id_core::generator::keeper::Keeper;
use snowflake_id_core::host::{Host, OnRollback};
use snowflake_id_core::layout::Layout;
use snowflake_id_core::layout::presets::TWITTER;
use snowflake_id_core::time::{Micros, Millis, UnixMillis};

use crate::layout;
use crate::support::{DAY, Machine, Memory, World, cases};

/// The IDs that may not be issued again, with their layouts' indexes.
#[derive(Default)]
struct Issued {
    all: HashSet<(usize, i64)>,
    highest: [i64; 4],
    /// In each of the run's sessions.
    own: [[i64; 4]; 4],
    /// Every later ID has a time above this.
    floor: UnixMillis,
}

impl Issued {
    /// A rewind gives up the IDs beyond `to`, and no others.
    fn give_up(&mut self, layouts: &[Layout; 4], to: UnixMillis, until: Option<UnixMillis>) {
        let time = |which: usize, id| layouts[which].time_of(id).unwrap();
        assert!(self.all.iter().all(|(which, id)| time(*which, *id) <= until.unwrap_or(to)));
        self.all.retain(|(which, id)| time(*which, *id) <= to);
        self.highest = layouts.map(|layout| layout.max_id(to.micros()));
        (self.own, self.floor) = (Default::default(), to);
    }
}

/// Some length up to `most`, as often short as long.
fn any_length(rng: &mut Rng, most: i64) -> i64 {
    rng.i64(0..most) >> rng.u32(..most.ilog2())
}

fn disturb(machine: &mut Machine, rng: &mut Rng) {
    let mut world = machine.world();
    // Waiting out a long step would take long even here.
    let back = if machine.rules.on_rollback == OnRollback::Wait { 10_000 } else { 100_000_000 };
    match rng.u8(..100) {
        0..10 => world.elapsed = world.elapsed + Micros(any_length(rng, 2_000_000)),
        10 => world.skew = world.skew - Millis(any_length(rng, back)),
        11 => world.skew = world.skew + Millis(any_length(rng, back / 2)),
        12 => world.disk_full = rng.u8(..4) == 0,
        13 => world.fsync_fails = rng.u8(..4) == 0,
        14 => world.fsync_times = vec![Millis(any_length(rng, 3000))],
        15 => machine.rules.spread = rng.bool(),
        16 => {
            drop(world);
            machine.set_node(rng.i64(0..32), UnixMillis(0));
        }
        _ => {}
    }
}

fn operate(machine: Machine, rng: &mut Rng, layouts: &[Layout; 4], issued: &mut Issued) {
    match rng.u8(..200) {
        0 => {
            let time = machine.now() + Millis(any_length(rng, DAY.0));
            if machine.advance(&TWITTER, time).is_ok() {
                issued.floor = issued.floor.max(time);
            }
        }
        // A rewind whose fsync fails may or may not have happened, which leaves nothing to check.
        1 if !machine.world().fsync_fails => {
            if let Ok(rewound) = machine.rewind() {
                issued.give_up(layouts, rewound.to, rewound.gave_up_until);
            }
        }
        _ => {}
    }
}

/// The file is lost. Each database's horizon counts for the others from its first use.
fn lose_file(machine: Machine, rng: &mut Rng) {
    let mut world = machine.world();
    (world.disk_full, world.fsync_fails) = (false, false);
    world.file = rng.bool().then(|| b"damaged".into());
    drop(world);
    for database in 0..3 {
        let machine = Machine { database, ..machine };
        let now = machine.now();
        let confirmed = machine.world().databases[database].time.max(now);
        machine.advance(&TWITTER, confirmed).unwrap();
    }
}

#[test]
fn nothing_repeats_or_falls_whatever_happens() {
    // More kinds of tick than counters, and more databases than are remembered.
    let layouts = [
        TWITTER,
        layout("sequence=1"),
        layout("sequence=3 unit=10ms"),
        layout("sequence=2 unit=1s"),
    ];
    cases(400, |rng| {
        let (world, mut issued) = (Mutex::new(World::default()), Issued::default());
        let on_rollback =
            [OnRollback::Continue, OnRollback::Wait, OnRollback::Error][rng.usize(..3)];
        for _run in 0..5 {
            let memory = Memory::default();
            let mut machine = Machine::new(&world, &memory);
            machine.rules.max_drift = Millis([0, 5, 1000][rng.usize(..3)]);
            machine.rules.max_clock_jump = Millis([0, 2000, DAY.0][rng.usize(..3)]);
            machine.rules.on_rollback = on_rollback;
            if rng.u8(..6) == 0 {
                lose_file(machine, rng);
                // What an advance or a rewind asked for went with it, but no ID did.
                issued.floor = UnixMillis(0);
                issued.highest = [0; 4];
            }
            let databases = [0, 0, 1, 2];
            let mut sessions =
                [0, 1, 2, 3].map(|i| Machine { database: databases[i], ..machine }.session(i));
            let mut keeper = Keeper::new(machine.shared());
            issued.own = Default::default();
            for _ in 0..400 {
                let index = rng.usize(..4);
                machine.database = databases[index];
                disturb(&mut machine, rng);
                operate(machine, rng, &layouts, &mut issued);
                if rng.u8(..10) == 0 {
                    let _ = keeper.look(&machine);
                }
                let (which, batch) = (rng.usize(..4) >> rng.u8(..2), [1, 1, 8][rng.usize(..3)]);
                match machine.draw(&mut sessions[index], &layouts[which], batch) {
                    Ok(id) => {
                        let own = &mut issued.own[index][which];
                        assert!(issued.all.insert((which, id)), "an ID repeats");
                        assert!(
                            id > if batch == 1 { issued.highest[which] } else { *own },
                            "an ID falls"
                        );
                        assert!(
                            layouts[which].time_of(id).unwrap() > issued.floor,
                            "an advance is undone"
                        );
                        (*own, issued.highest[which]) = (id, id.max(issued.highest[which]));
                    }
                    Err(error) => match error.kind {
                        Kind::DiskFull => assert!(machine.world().disk_full),
                        Kind::Io => assert!(machine.world().fsync_fails),
                        _ => assert!(
                            on_rollback == OnRollback::Error && error.message.contains("went back"),
                            "{error:?}"
                        ),
                    },
                }
            }
        }
    });
}
