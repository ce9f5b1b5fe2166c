//! What a session keeps for one layout, so that most calls only have to take a position.

use super::counter::{Position, Stamp};
use super::locked::OpenCounter;
use super::reservation::Reservation;
use crate::error::{Error, Kind, Result};
use crate::layout::{Layout, mask};
use crate::time::UnixMillis;

/// A tick of a counter, as one layout has it.
#[derive(Clone, Copy, Default)]
pub struct Tick {
    pub time: UnixMillis,
    /// The last position that may be issued in it.
    pub end: Position,
    /// The time bits of its IDs, in their place.
    bits: u64,
}

/// It holds for one generation.
pub struct LayoutCache<'a> {
    pub layout: Layout,
    pub open: OpenCounter<'a>,
    /// The server's node number in its place, if it fits the layout.
    node_bits: Option<u64>,
    sequence_mask: u64,
    sequence_shift: u8,
    /// The counter's tick at the layout's epoch.
    first_tick: i64,
    /// The tick of the last ID.
    pub tick: Tick,
    /// The wall clock's millisecond in which that tick last passed every check, in this transaction.
    pub validated_at: UnixMillis,
    pub reservation: Reservation,
}

impl<'a> LayoutCache<'a> {
    pub fn new(layout: &Layout, open: OpenCounter<'a>) -> Self {
        Self {
            layout: *layout,
            open,
            node_bits: layout.place_node(open.node).ok(),
            sequence_mask: mask(layout.parts().sequence),
            sequence_shift: layout.sequence_shift(),
            first_tick: open.key.tick_at(UnixMillis(layout.parts().epoch)),
            tick: Tick::default(),
            validated_at: UnixMillis::MIN,
            reservation: Reservation::default(),
        }
    }

    /// The bits of `node`, or else of the server's number, if it fits.
    #[inline]
    pub fn node_bits(&self, node: Option<i64>) -> Option<u64> {
        node.map_or(self.node_bits, |node| self.layout.place_node(node).ok())
    }

    /// Whether an ID with the number `node` may be issued in the tick of `position`. One with another
    /// number than the server's could lie below a watermark that ends inside that tick (I9).
    #[inline]
    pub fn admits(&self, node: Option<i64>, position: Position) -> bool {
        let open = self.open;
        node.is_none_or(|node| node == open.node || open.counter.mix_tick(open.key, position))
    }

    /// The stamp of a position in `tick`.
    #[inline]
    pub fn stamp(&self, tick: Tick, position: Position) -> Stamp {
        Stamp { time: tick.time, sequence: position.0 & self.sequence_mask }
    }

    /// The ID of a position in `self.tick`.
    #[inline]
    pub fn id(&self, position: Position, node_bits: u64) -> i64 {
        let sequence = (position.0 & self.sequence_mask) << self.sequence_shift;
        (self.tick.bits | node_bits | sequence) as i64
    }

    /// The position to take next: the one after `held`, or the start of the clock's tick if that is
    /// later. A full tick carries into the next.
    #[inline]
    pub fn next_position(&self, held: Position, clock_tick: Position, spread: bool) -> Position {
        if held >= clock_tick {
            held.plus(1)
        } else if spread {
            clock_tick.plus(self.random_offset())
        } else {
            clock_tick
        }
    }

    /// In the lower half, so that a tick still has room for a second ID.
    #[inline(never)]
    fn random_offset(&self) -> u64 {
        fastrand::u64(..=self.sequence_mask / 2)
    }

    /// The tick of `position`, unless the layout has no ID for that.
    #[inline]
    pub fn tick_of(&self, position: Position) -> Result<Tick> {
        let (layout, key) = (&self.layout, self.open.key);
        let number = i128::from(position.0 >> key.sequence_bits) - i128::from(self.first_tick);
        if number < i128::from(layout.first_timed_tick()) {
            return Err(not_started(layout));
        }
        let last = i128::from(layout.ticks() - 1);
        let mut end = key.tick_end(position);
        if number == last && layout.bits() >= 63 {
            // 2^63 - 1 is kept back, as a bound above every ID.
            end = end.previous();
        }
        if number > last || position > end || position == Position::END {
            return Err(ran_out(layout));
        }
        Ok(Tick { time: key.time_of(position), end, bits: (number as u64) << layout.low_bits() })
    }
}

#[cold]
fn not_started(layout: &Layout) -> Error {
    Kind::Refused.error(
        format!("layout \"{layout}\" does not start until {}", layout.starts_at()),
        "IDs in the first hour of a layout have no time. Check the server's clock, or use an epoch \
         at least an hour in the past.",
    )
}

#[cold]
fn ran_out(layout: &Layout) -> Error {
    let when = layout.expires_at().map(|end| format!(" at {end}"));
    Kind::Exhausted.error(
        format!("layout \"{layout}\" ran out of IDs{}", when.unwrap_or_default()),
        "Use a layout with a later end, or see snowflake_check() if that time has not come.",
    )
}
