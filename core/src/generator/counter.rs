//! The lock-free counter, and the positions that it counts in.

use std::sync::atomic::Ordering::SeqCst;

use crate::layout::{Layout, mask};
use crate::sync::{Atomic, AtomicU64, Word};
use crate::time::{Micros, Millis, Steady, UnixMillis};

/// How much a paced counter may catch up. Without it, every late wake-up from a sleep would cost
/// throughput.
const PACE_CREDIT: Micros = Micros(10_000);

/// A place in a counter: `tick << sequence_bits | sequence`, with ticks counted from 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(pub u64);

impl Position {
    /// Past the end of every layout.
    pub const END: Self = Self(u64::MAX);

    #[inline]
    pub fn plus(self, count: u64) -> Self {
        Self(self.0.saturating_add(count))
    }

    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

/// The time and the sequence of an ID. They order the IDs of a server, whatever their layouts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp {
    pub time: UnixMillis,
    pub sequence: u64,
}

impl Stamp {
    /// In one word, a stamp has these bits for its sequence, and 44 for times until 2527.
    const SEQUENCE_BITS: u8 = 19;
    const LAST_TIME: UnixMillis = UnixMillis((1 << 44) - 1);

    pub const fn start_of(time: UnixMillis) -> Self {
        Self { time, sequence: 0 }
    }
}

/// A stamp that does not fit is stored as an earlier one, which is safe for the watermark.
impl Word for Stamp {
    #[inline]
    fn to_word(self) -> i64 {
        let Self { time, sequence } = self.min(Self::start_of(Self::LAST_TIME));
        time.0 << Self::SEQUENCE_BITS | sequence.min(mask(Self::SEQUENCE_BITS)).cast_signed()
    }

    #[inline]
    fn from_word(word: i64) -> Self {
        let sequence = word.cast_unsigned() & mask(Self::SEQUENCE_BITS);
        Self { time: UnixMillis(word >> Self::SEQUENCE_BITS), sequence }
    }
}

/// Names a counter. Layouts with the same ticks and sequence width have the same key, because
/// they could make the same bits at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CounterKey {
    pub unit: Millis,
    /// How far the ticks are out of step with those that start in 1970.
    phase: Millis,
    pub sequence_bits: u8,
}

impl CounterKey {
    pub fn of(layout: &Layout) -> Self {
        let parts = layout.parts();
        let unit = i64::from(parts.unit);
        let phase = Millis(parts.epoch.rem_euclid(unit));
        Self { unit: Millis(unit), phase, sequence_bits: parts.sequence }
    }

    fn pack(self) -> u64 {
        (self.unit.0 as u64) << 32 | (self.phase.0 as u64) << 16 | u64::from(self.sequence_bits)
    }

    fn unpack(word: u64) -> Self {
        let (unit, phase) = ((word >> 32) as i64, i64::from((word >> 16) as u16));
        Self { unit: Millis(unit), phase: Millis(phase), sequence_bits: word as u8 }
    }

    pub fn tick_at(self, time: UnixMillis) -> i64 {
        (time - self.phase).0.div_euclid(self.unit.0)
    }

    /// The first position in the tick that holds `time`. Times beyond the counter's range give
    /// [`Position::END`].
    pub fn first_at(self, time: UnixMillis) -> Position {
        Position((self.tick_at(time).max(0) as u64).saturating_mul(1 << self.sequence_bits))
    }

    pub fn last_at(self, time: UnixMillis) -> Position {
        self.tick_end(self.first_at(time))
    }

    /// The first position in the same tick as `position`.
    pub fn tick_start(self, position: Position) -> Position {
        Position(position.0 & !mask(self.sequence_bits))
    }

    #[inline]
    pub fn stamp_of(self, position: Position) -> Stamp {
        Stamp { time: self.time_of(position), sequence: position.0 & mask(self.sequence_bits) }
    }

    /// The last position in the same tick as `position`.
    pub fn tick_end(self, position: Position) -> Position {
        Position(position.0 | mask(self.sequence_bits))
    }

    /// When the tick of `position` starts.
    pub fn time_of(self, position: Position) -> UnixMillis {
        let tick = i64::try_from(position.0 >> self.sequence_bits).unwrap_or(i64::MAX);
        UnixMillis(tick.saturating_mul(self.unit.0)) + self.phase
    }
}

/// Each has a cache line to itself.
#[derive(Default)]
#[repr(C, align(64))]
pub struct Counter {
    /// The last position taken.
    position: AtomicU64,
    /// The packed key, or 0 for a counter that was never used.
    key: Atomic<u64>,
    /// When the next tick beyond `max_drift` may open.
    next_opening: Atomic<Steady>,
    /// A watermark has passed every position up to this one, so none may be issued (I9).
    passed: AtomicU64,
    /// The ticks up to this position may hold IDs with other node numbers than the server's present one.
    mixed_until: AtomicU64,
    /// When a watermark may next close a tick that is ahead of the clock.
    next_early_close: Atomic<Steady>,
}

impl Counter {
    #[inline]
    pub fn position(&self) -> Position {
        Position(self.position.load(SeqCst))
    }

    /// Takes the positions above `held`, up to `last`, unless someone else moved first (I1).
    #[inline]
    pub fn take(&self, held: Position, last: Position) -> bool {
        self.position.compare_exchange(held.0, last.0, SeqCst, SeqCst).is_ok()
    }

    pub fn key(&self) -> Option<CounterKey> {
        Some(self.key.get()).filter(|word| *word != 0).map(CounterKey::unpack)
    }

    /// The time of the last position taken.
    pub fn time(&self) -> Option<UnixMillis> {
        Some(self.key()?.time_of(self.position()))
    }

    /// How long it is until the next paced tick may open.
    pub fn pace_delay(&self, now: Steady) -> Micros {
        self.next_opening.get() - now
    }

    /// Charges a paced tick to the steady clock.
    pub fn charge_tick(&self, key: CounterKey, now: Steady) {
        self.next_opening.raise(now - PACE_CREDIT);
        self.next_opening.add(key.unit.micros().0);
    }

    pub fn passed(&self) -> Position {
        Position(self.passed.load(SeqCst))
    }

    pub fn mixed_until(&self) -> Position {
        Position(self.mixed_until.load(SeqCst))
    }

    /// Notes that a watermark passes `position`, and then returns [`Self::mixed_until`].
    /// [`Self::mix_tick`] does the two in the other order, so one of them sees the other (I9).
    pub fn pass(&self, position: Position) -> Position {
        let passed = Position(self.passed.fetch_max(position.0, SeqCst));
        // A reader that raced with a rewind can leave a mark beyond the counter, which hides this one.
        if passed > self.position() { Position::END } else { self.mixed_until() }
    }

    /// Notes that the tick of `position` gets an ID with another node number. It may not, and the
    /// result is false, if a watermark has ended inside it.
    #[inline(never)]
    pub fn mix_tick(&self, key: CounterKey, position: Position) -> bool {
        let end = key.tick_end(position);
        if self.mixed_until() < end {
            self.mixed_until.fetch_max(end.0, SeqCst);
        }
        key.tick_end(self.passed()) != end
    }

    /// Whether the caller may close a tick early. That is allowed once in two units, so that
    /// closing ticks never moves the counter as fast as time passes.
    pub fn may_close_early(&self, key: CounterKey, now: Steady) -> bool {
        let due = self.next_early_close.get();
        due <= now && self.next_early_close.replace(due, now + (key.unit + key.unit).micros())
    }

    // Only `Locked` calls the methods below. Each writes the position by read-modify-write, so that
    // whoever takes a later position also sees the change of generation that came before (I2).

    /// Gives up the rest of the current tick, and every tick that starts at or before `floor`.
    pub(super) fn close(&self, floor: UnixMillis) {
        if let Some(key) = self.key() {
            let close = |held| Some(key.tick_end(Position(held)).max(key.last_at(floor)).0);
            let _ = self.position.fetch_update(SeqCst, SeqCst, close);
            self.mixed_until.fetch_max(key.tick_end(self.position()).0, SeqCst);
        }
    }

    /// Stops the counter, and returns the time that it reached.
    pub(super) fn retire(&self) -> Option<UnixMillis> {
        Some(self.key()?.time_of(Position(self.position.swap(Position::END.0, SeqCst))))
    }

    /// Starts the counter afresh, above `floor`. The key goes last, as it makes the counter found.
    pub(super) fn assign(&self, key: CounterKey, floor: UnixMillis) {
        self.position.swap(key.last_at(floor).0, SeqCst);
        self.passed.store(0, SeqCst);
        self.mixed_until.store(key.last_at(floor).0, SeqCst);
        self.key.set(key.pack());
    }

    /// Makes the next paced tick wait a whole unit.
    pub(super) fn hold_back(&self, key: CounterKey, now: Steady) {
        self.next_opening.set(now + key.unit.micros());
    }
}
