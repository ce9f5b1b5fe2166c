//! The block of positions that a session has reserved, and how large the next one should be.

use std::ops::Range;

use super::counter::Position;

/// Blocks double while they are used up within their tick, and shrink when they are not. So a
/// session that draws rarely reserves one position at a time, and wastes none.
#[derive(Default)]
pub struct Reservation {
    /// The unused positions, which all lie in one tick.
    block: Range<u64>,
    /// The size of the last block, less what has been held against it since.
    size: u64,
}

impl Reservation {
    #[inline]
    pub fn pop(&mut self) -> Option<Position> {
        self.block.next().map(Position)
    }

    /// Takes up to `most` positions, and returns the first.
    pub fn take(&mut self, most: u64) -> Option<Position> {
        let (first, count) = (self.block.start, self.remaining().min(most));
        self.block.start += count;
        (count > 0).then_some(Position(first))
    }

    #[inline]
    pub fn remaining(&self) -> u64 {
        self.block.end - self.block.start
    }

    /// Gives up the unused positions. If there were any, the block was too large.
    #[inline]
    pub fn discard(&mut self) {
        if !self.block.is_empty() {
            self.size /= 4;
            self.block = 0..0;
        }
    }

    /// The size for the next block. `busy` tells that the clock is still in the last block's tick.
    pub fn next_size(&self, busy: bool, limit: u64) -> u64 {
        if busy { self.size * 2 } else { self.size / 2 }.clamp(1, limit)
    }

    /// Keeps a block of which `first` is being issued. The tick's end may have cut it below `size`.
    pub fn keep(&mut self, first: Position, last: Position, size: u64) {
        *self = Self { block: first.0 + 1..last.0 + 1, size };
    }
}
