//! Series that draw ahead, among other calls.

use std::collections::HashSet;
use std::sync::Mutex;

use snowflake_id_core::generator::read_ahead::ReadAhead;
use snowflake_id_core::generator::session::Session;
use snowflake_id_core::host::Host;
use snowflake_id_core::layout::Layout;
use snowflake_id_core::time::{Millis, UnixMillis};

use crate::support::{Machine, Memory, cases};
use crate::{boot, layout};

/// The connection in slot 0.
struct Connection<'a> {
    machine: Machine<'a>,
    session: Session<'a>,
    /// How many of its rows had been drawn ahead.
    drawn_ahead: usize,
}

impl<'a> Connection<'a> {
    fn new(machine: Machine<'a>) -> Self {
        Self { machine, session: machine.session(0), drawn_ahead: 0 }
    }

    fn draw(&mut self, layout: &Layout, batch: u64) -> i64 {
        let id = self.machine.draw(&mut self.session, layout, batch).unwrap();
        self.machine.slot(0).record(id, 0);
        id
    }

    fn next_row(&mut self, series: &mut ReadAhead, layout: &Layout) -> i64 {
        let machine = self.machine;
        let (slot, wall) = (machine.slot(0), machine.now());
        let generation = machine.shared().generation();
        if let Some(id) = series.next(slot, wall, generation) {
            self.drawn_ahead += 1;
            return id;
        }
        series.drop_if_stale(slot, wall, generation);
        let id = self.draw(layout, i64::MAX as u64);
        series.follow(id, &mut self.session, layout);
        id
    }
}

#[test]
fn ids_that_were_drawn_ahead_are_unique_in_order_and_up_to_date() {
    let sequence_first = Layout::parse(b"time=41 sequence=12 worker=5 epoch=2020-01-01").unwrap();
    cases(100, |rng| {
        let layout = [layout("sequence=12"), sequence_first][rng.usize(..2)];
        let (world, memory) = (Mutex::default(), Memory::default());
        let machine = Machine::new(&world, &memory);
        let (mut own, mut other) = (Connection::new(machine), machine.session(1));
        let (mut series, mut current) = ([ReadAhead::default(); 2], 0);
        let (mut all, mut last, mut node) = (HashSet::new(), 0, 0);
        for _ in 0..5000 {
            match rng.u16(..1000) {
                0..3 => machine.world().pass(Millis(rng.i64(1..4))),
                3 => current = 1 - current,
                4 => {
                    node = rng.u32(..32);
                    machine.set_node(node.into(), UnixMillis(0));
                }
                5..50 => assert!(all.insert(machine.draw(&mut other, &layout, 8).unwrap())),
                _ => {}
            }
            let id = match rng.u16(..500) {
                0 => own.draw(&layout, rng.u64(1..3)),
                _ => own.next_row(&mut series[current], &layout),
            };
            assert!(all.insert(id), "an ID repeats");
            assert!(id > last, "an ID falls");
            let fields = layout.decode(id).unwrap();
            assert!(fields.time >= machine.now(), "a time is stale");
            assert_eq!(fields.node, node);
            assert_eq!(machine.slot(0).last_id(), id);
            last = id;
        }
        assert_eq!(machine.slot(0).total(), 5000);
        assert!(own.drawn_ahead > 500, "only {} were drawn ahead", own.drawn_ahead);
    });
}

/// The share of the positions between each tick's first and last ID that were skipped.
fn waste(
    layout: &Layout,
    series_count: usize,
    rows_in_turn: usize,
    rows_a_millisecond: usize,
) -> f64 {
    let mut own = Connection::new(boot());
    let (mut series, mut ids) = (vec![ReadAhead::default(); series_count], Vec::new());
    for _ in 0..200 {
        own.machine.world().pass(Millis(1));
        for row in 0..rows_a_millisecond {
            ids.push(own.next_row(&mut series[row / rows_in_turn % series_count], layout));
        }
    }
    let same_tick = |pair: &&[i64]| layout.issued_at(pair[0]) == layout.issued_at(pair[1]);
    let skipped: i64 = ids.windows(2).filter(same_tick).map(|pair| pair[1] - pair[0] - 1).sum();
    skipped as f64 / ids.len() as f64
}

#[test]
fn a_series_skips_no_id_of_a_tick_that_is_long_or_ahead_of_the_clock() {
    for rows_a_millisecond in [1, 20, 100] {
        assert_eq!(waste(&layout("sequence=17 unit=1s"), 1, 1, rows_a_millisecond), 0.0);
    }
    assert_eq!(waste(&layout("sequence=8"), 1, 1, 700), 0.0);
}

#[test]
fn series_that_take_turns_skip_few() {
    let layout = layout("sequence=17");
    assert_eq!(waste(&layout, 2, 1, 500), 0.0);
    for rows_in_turn in [3, 20, 100] {
        assert!(waste(&layout, 2, rows_in_turn, 500) <= 0.125);
    }
}
