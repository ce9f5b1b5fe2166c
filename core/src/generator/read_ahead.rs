//! The IDs that a series draws ahead of its rows, so that most rows cost little more than an addition.
//!
//! They are taken out of the session's block, just as if each had been drawn at that moment. So they
//! are the series' alone, and dropping them is always safe. It drops them once the clock's millisecond
//! or the generation has changed, or the connection has drawn an ID elsewhere, which would put them
//! out of order. It does not notice what only stops further drawing, such as a read-only transaction.

use super::session::{Following, Session};
use super::slot::Slot;
use crate::layout::Layout;
use crate::time::UnixMillis;

/// It draws one ID ahead for every so many that it has returned, so one that is interrupted wastes few.
const RETURNED_FOR_EACH: u64 = 8;
const MOST_AHEAD: u64 = 1024;

#[derive(Clone, Copy, Default)]
pub struct ReadAhead {
    /// The series' last ID, and those that follow it.
    ids: Following,
    /// The wall clock's millisecond and the generation, as they were before those were drawn.
    wall: UnixMillis,
    generation: u64,
    /// How many it has drawn in a row since either changed.
    streak: u64,
}

impl ReadAhead {
    /// The series' next ID, if it has been drawn already. It is then recorded in the backend's slot.
    #[inline(always)]
    pub fn next(&mut self, slot: &Slot, wall: UnixMillis, generation: u64) -> Option<i64> {
        if !self.stands(slot, wall, generation) || self.ids.reserved == self.ids.left_in_block {
            return None;
        }
        self.ids.last += self.ids.step;
        self.ids.reserved -= 1;
        slot.record(self.ids.last, self.ids.reserved);
        Some(self.ids.last)
    }

    /// Starts afresh, unless what was drawn ahead still stands. This comes before each other draw.
    pub fn drop_if_stale(&mut self, slot: &Slot, wall: UnixMillis, generation: u64) {
        if !self.stands(slot, wall, generation) {
            *self = Self { wall, generation, ..Self::default() };
        }
    }

    #[inline(always)]
    fn stands(&self, slot: &Slot, wall: UnixMillis, generation: u64) -> bool {
        self.wall == wall && self.ids.last == slot.last_id() && self.generation == generation
    }

    /// The millisecond that it last heard of.
    #[inline]
    pub fn wall(&self) -> UnixMillis {
        self.wall
    }

    /// Draws ahead of `id`, which the session has just issued to the series.
    pub fn follow(&mut self, id: i64, session: &mut Session, layout: &Layout) {
        let wanted = (self.streak / RETURNED_FOR_EACH).min(MOST_AHEAD);
        let none = Following { last: id, ..Following::default() };
        self.ids = session.take_following(id, layout, wanted).unwrap_or(none);
        self.streak += 1 + self.ids.reserved - self.ids.left_in_block;
    }
}
