//! Makes sure that no ID can still be drawn in the positions that a watermark passes (I9).
//!
//! Within a tick, IDs ascend with their positions as long as they have the same node number. A
//! watermark can then end inside the tick, just after the last ID that was drawn. A tick that has,
//! or may get, IDs with several node numbers is *mixed*, and is passed whole or not at all.

use crate::error::Result;
use crate::generator::counter::{CounterKey, Position, Stamp};
use crate::generator::horizon::{Horizons, WriteTimes, retry_unless, retrying};
use crate::generator::locked::{OpenCounter, open_counter};
use crate::generator::shared::Shared;
use crate::host::DatabaseHost;
use crate::layout::Layout;
use crate::time::UnixMillis;

/// Where a counter's future IDs begin.
pub struct Undrawn {
    key: CounterKey,
    first: Position,
    /// The ticks after this position have only IDs with this node number.
    mixed_until: Position,
    node: i64,
    /// Whether IDs have been drawn in a mixed tick that could not be passed yet.
    pub behind_counter: bool,
}

impl Undrawn {
    /// Takes every position that is left in past ticks, and marks all that are taken as passed.
    ///
    /// The positions are taken just as IDs are, under both horizons. So later IDs stay above them even
    /// if the clock steps back and the server crashes or fails over.
    pub fn find(shared: Shared, host: &impl DatabaseHost, key: CounterKey) -> Result<Self> {
        let mut writes = WriteTimes::default();
        // Kept from one try to the next, because `may_close_early` would not agree again so soon.
        let mut close_tick = false;
        retrying(|| {
            let open = open_counter(shared, host, key)?;
            let horizons = Horizons { shared, host, generation: open.generation };
            let held = open.counter.position();
            let now = shared.read_clock(host).now;
            let absorbed = horizons.absorb_database_horizon(UnixMillis::MIN)?;
            horizons.require_same_generation()?;

            let is_mixed = held < key.tick_end(held) && held <= open.counter.mixed_until();
            close_tick = close_tick || is_mixed && may_close_tick(open, held, now, host);
            let by_counter = match (is_mixed, close_tick) {
                (false, _) => held,
                (true, true) => key.tick_end(held),
                (true, false) => key.tick_start(held).previous(),
            };
            let last = by_counter.max(key.first_at(now).previous());
            if !absorbed.covers(key.time_of(last)) {
                horizons.cover(absorbed, key.time_of(last), &mut writes)?;
            }
            retry_unless(last <= held || open.counter.take(held, last))?;
            let mixed_until = open.counter.pass(last);
            horizons.require_same_generation()?;
            // The tick may have become mixed since the look above.
            let behind_counter = last < held || last < key.tick_end(last) && last <= mixed_until;
            Ok(Self { key, first: last.plus(1), mixed_until, node: open.node, behind_counter })
        })
    }

    pub fn stamp(&self) -> Stamp {
        self.key.stamp_of(self.first)
    }

    /// The highest ID that is below all IDs from `stamp` on, or -1 if there is none.
    pub fn id_below(&self, stamp: Stamp, layout: &Layout) -> i64 {
        let in_earlier_ticks = layout.max_id(stamp.time.micros() - 1);
        // The stamp may come from a layout with other ticks, or a longer sequence.
        let start = self.key.first_at(stamp.time);
        if stamp.sequence == 0 || self.key.time_of(start) != stamp.time || start <= self.mixed_until
        {
            return in_earlier_ticks;
        }
        let before = start.plus(stamp.sequence - 1).min(self.key.tick_end(start));
        let sequence = self.key.stamp_of(before).sequence.cast_signed();
        layout.make(stamp.time.micros(), self.node, sequence).unwrap_or(in_earlier_ticks)
    }
}

/// Closing the clock's own tick puts the counter one tick ahead. It can happen only once a tick.
fn may_close_tick(
    open: OpenCounter,
    held: Position,
    now: UnixMillis,
    host: &impl DatabaseHost,
) -> bool {
    open.key.time_of(held) <= now || open.counter.may_close_early(open.key, host.steady())
}
