//! The IDs that a series draws ahead of its rows, so that most rows cost little more than an addition.
//!
//! They are taken out of the session's block, just as if each had been drawn at that moment. So they
//! are the series' alone, and dropping them is always safe. It drops them once the clock's millisecond
//! or the generation has changed, or the connection has drawn an ID elsewhere, which would put them
//! out of order. It does not notice what only stops further drawing, such as a read-only transaction.

use std::hint::cold_path;

use super::session::{Following, Session};
use super::slot::Slot;
use crate::layout::Layout;
use crate::time::UnixMillis;

/// It draws one ID ahead for every so many that it has returned, so one that is interrupted wastes few.
const RETURNED_FOR_EACH: u64 = 8;
const MOST_AHEAD: u64 = 1024;

#[derive(Clone, Copy, Default)]
pub struct ReadAhead {
    ids: Following,
    /// The series' last ID, and the wall clock's millisecond and the generation as they were before it.
    last_id: i64,
    wall: UnixMillis,
    generation: u64,
    /// How many it has drawn in a row within that millisecond.
    streak: u64,
}

impl ReadAhead {
    /// The series' next ID, if it has been drawn already. It is then recorded in the backend's slot.
    #[inline(always)]
    pub fn next(&mut self, slot: &Slot, wall: UnixMillis, generation: u64) -> Option<i64> {
        if self.wall != wall || self.generation != generation || self.last_id != slot.last_id() {
            cold_path();
            *self = Self { wall, generation, ..Self::default() };
            return None;
        }
        let ids = &mut self.ids;
        ids.count = ids.count.checked_sub(1)?;
        (self.last_id, ids.first) = (ids.first, ids.first.wrapping_add(ids.step));
        slot.record(self.last_id, ids.count + ids.left_in_block);
        Some(self.last_id)
    }

    /// The millisecond that it last heard of.
    #[inline]
    pub fn wall(&self) -> UnixMillis {
        self.wall
    }

    /// Draws ahead of `id`, which the session has just issued to the series.
    pub fn follow(&mut self, id: i64, session: &mut Session, layout: &Layout) {
        let wanted = (self.streak / RETURNED_FOR_EACH).min(MOST_AHEAD);
        self.ids = session.take_following(layout, wanted).unwrap_or_default();
        self.last_id = id;
        self.streak += 1 + self.ids.count;
    }
}
