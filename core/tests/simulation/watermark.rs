//! The watermark among seeded transactions, with a commit log that is always overflowing.

use snowflake_id_core::generator::session::Request;
use snowflake_id_core::host::Host;
use snowflake_id_core::layout::Layout;
use snowflake_id_core::layout::presets::TWITTER;
use snowflake_id_core::time::{Micros, Millis, UnixMillis};
use snowflake_id_core::watermark::log::Drawn;
use snowflake_id_core::watermark::transactions::Xid;

use crate::support::{HOUR, Machine, Memory, cases};
use crate::{boot, layout, restart};

struct Row {
    database: usize,
    layout: usize,
    id: i64,
    xid: Xid,
}

#[test]
fn no_row_appears_at_or_below_it() {
    let layouts =
        [TWITTER, layout("sequence=2"), layout("sequence=3 unit=10ms"), layout("sequence=1")];
    let layouts = [&layouts[..], &[Layout::parse(b"sonyflake").unwrap()]].concat();
    cases(200, |rng| {
        let memory = Memory::with_log([8, 16, 64][rng.usize(..3)]);
        let base = Machine::new(boot().world, &memory);
        let machines = [0, 0, 0, 1].map(|database| Machine { database, ..base });
        let mut sessions = [0, 1, 2, 3].map(|i| machines[i].session(i));
        let mut xids = [0; 4].map(|_| base.new_xid());
        let (mut rows, mut prepared) = (Vec::<Row>::new(), Vec::new());
        let (mut snapshots, mut passed) = (vec![base.snapshot()], [[-1; 5]; 2]);
        // In some runs, a share of the IDs have a node number of their own.
        let others = [0, 0, 1, 5][rng.usize(..4)];
        for _ in 0..600 {
            let (i, which) = (rng.usize(..4), rng.usize(..layouts.len()));
            let (machine, session) = (machines[i], &mut sessions[i]);
            match rng.u8(..40) {
                0..14 => {
                    let node = (rng.u8(..10) < others).then(|| rng.i64(0..32));
                    let batch = [1, 8][rng.usize(..2)];
                    let request = Request { layout: &layouts[which], node, batch };
                    let id = machine.serve(session, request).unwrap();
                    let watermark = passed[machine.database][which];
                    assert!(id > watermark, "a later ID is at or below a watermark");
                    rows.push(Row { database: machine.database, layout: which, id, xid: xids[i] });
                }
                14..22 => {
                    machine.commit(i, session, xids[i]);
                    xids[i] = base.new_xid();
                }
                22 if prepared.len() < 4 => {
                    let watermarks = machine.watermarks();
                    if let Some(drawn) = Drawn::of(&watermarks.slots[i]) {
                        watermarks.log.add_prepared(&machine, xids[i], drawn);
                    }
                    machine.leave_transaction(i, session);
                    prepared.push(std::mem::replace(&mut xids[i], base.new_xid()));
                }
                23 if !prepared.is_empty() => {
                    base.end(prepared.swap_remove(rng.usize(..prepared.len())))
                }
                24..28 => {
                    let mut world = base.world();
                    world.elapsed = world.elapsed + Micros(rng.i64(0..3_000_000) >> rng.u8(..14));
                }
                28 => base.world().skew = Millis(rng.i64(-3000..3000) >> rng.u8(..12)),
                29 => base.set_node(rng.i64(0..32), UnixMillis(0)),
                30..33 => snapshots.push(base.snapshot()),
                _ => {
                    let snapshot = &snapshots
                        [snapshots.len() - 1 - (rng.usize(..snapshots.len()) >> rng.u8(..6))];
                    let watermark = machine.watermark(snapshot, &layouts[which]);
                    let mut below = rows.iter().filter(|row| {
                        (row.database, row.layout) == (machine.database, which)
                            && row.id <= watermark
                    });
                    assert!(below.all(|row| snapshot.is_after(row.xid)), "a row is missed");
                    let passed = &mut passed[machine.database][which];
                    *passed = watermark.max(*passed);
                }
            }
        }
    });
}

#[test]
fn it_trails_a_snapshot_by_little_however_much_has_committed_since() {
    let memory = Memory::with_log(1024);
    let machine = Machine::new(boot().world, &memory);
    let other = Machine { database: 1, ..machine };
    let (mut session, mut long) = (machine.session(0), other.session(1));
    let long_xid = other.new_xid();
    other.draw(&mut long, &TWITTER, 1).unwrap();
    let mut taken = Vec::new();
    for round in 0..60_000 {
        machine.draw(&mut session, &TWITTER, 1).unwrap();
        machine.commit(0, &mut session, machine.new_xid());
        machine.world().pass(Millis(10));
        if round % 2000 == 1999 {
            taken.push((machine.snapshot(), machine.now()));
        }
    }
    // Another database's transaction does not count, whether it is open or has committed.
    other.commit(1, &mut long, long_xid);
    for (snapshot, at) in taken {
        let time = TWITTER.time_of(machine.watermark(&snapshot, &TWITTER)).unwrap();
        let allowed = Millis(1000).max(Millis((machine.now() - at).0 / 16));
        assert!(at - time <= allowed, "{:?} behind, after {:?}", at - time, machine.now() - at);
    }
}

#[test]
fn it_outlives_a_crash_into_the_past() {
    let machine = boot();
    machine.world().pass(HOUR);
    let watermark = machine.watermark(&machine.snapshot(), &TWITTER);
    assert_eq!(TWITTER.time_of(watermark).unwrap(), machine.now() - Millis(1));
    machine.world().skew = Millis::ZERO - HOUR;
    machine.world().file = None;
    let machine = restart(machine);
    assert!(machine.draw(&mut machine.session(0), &TWITTER, 1).unwrap() > watermark);
}

#[test]
fn with_a_lead_it_still_passes_committed_rows_and_polling_adds_little() {
    let machine = boot();
    let mut session = machine.session(0);
    machine.advance(&TWITTER, machine.now() + HOUR).unwrap();
    let start = machine.shared().reached();
    for round in 0..10_000 {
        let id = machine.draw(&mut session, &TWITTER, 1).unwrap();
        machine.commit(0, &mut session, machine.new_xid());
        if round % 100 == 0 {
            machine.world().pass(Millis(2));
            assert!(machine.watermark(&machine.snapshot(), &TWITTER) >= id);
        }
        machine.watermark(&machine.snapshot(), &TWITTER);
    }
    assert!(machine.shared().reached() - start < machine.uptime());
}

#[test]
fn it_passes_a_commit_at_once_and_stops_at_a_later_open_writer_of_the_same_tick() {
    for layout in [TWITTER, Layout::parse(b"sonyflake").unwrap(), layout("sequence=12 unit=1000ms")]
    {
        let machine = boot();
        machine.world().pass(Millis(1000));
        let (mut early, mut late) = (machine.session(0), machine.session(1));
        for _ in 0..50 {
            let committed = machine.draw(&mut early, &layout, 1).unwrap();
            let open = machine.draw(&mut late, &layout, 1).unwrap();
            machine.commit(0, &mut early, machine.new_xid());
            assert_eq!(machine.watermark(&machine.snapshot(), &layout), committed);
            machine.commit(1, &mut late, machine.new_xid());
            assert_eq!(machine.watermark(&machine.snapshot(), &layout), open);
            assert!(layout.time_of(open).unwrap() <= machine.now(), "polling made a lead");
        }
    }
}

#[test]
fn polling_among_ids_of_other_nodes_makes_no_growing_lead() {
    let machine = boot();
    machine.set_node(9, UnixMillis(0));
    let mut session = machine.session(0);
    for round in 0..20_000 {
        let request = Request { layout: &TWITTER, node: [None, Some(3)][round % 2], batch: 1 };
        machine.serve(&mut session, request).unwrap();
        machine.leave_transaction(0, &mut session);
        machine.watermark(&machine.snapshot(), &TWITTER);
        let mut world = machine.world();
        world.elapsed = world.elapsed + Micros(50);
    }
    assert!(machine.shared().reached() - machine.now() <= Millis(5));
}

/// They all wait for a synchronous standby, so none is known to have become visible before another.
#[test]
fn it_passes_commits_that_end_together_while_the_log_is_being_merged() {
    for singles in (0..64).step_by(7) {
        let memory = Memory::with_log(64);
        let machine = Machine::new(boot().world, &memory);
        let (mut session, log) = (machine.session(0), machine.watermarks().log);
        for _ in 0..singles {
            machine.draw(&mut session, &TWITTER, 1).unwrap();
            machine.commit(0, &mut session, machine.new_xid());
        }
        let (before, visible_before) = (machine.snapshot(), log.visible_so_far());
        let mut ids = Vec::new();
        for _ in 0..100 {
            ids.push(machine.draw(&mut session, &TWITTER, 1).unwrap());
            // The one in between stays open, and draws nothing.
            let (xid, _) = (machine.new_xid(), machine.new_xid());
            machine.end(xid);
            let drawn = Drawn::of(&machine.watermarks().slots[0]).unwrap();
            log.add_commit(&machine, xid, visible_before, drawn);
            machine.leave_transaction(0, &mut session);
        }
        assert!(machine.watermark(&machine.snapshot(), &TWITTER) >= ids[99]);
        assert!(machine.watermark(&before, &TWITTER) < ids[0]);
    }
}
