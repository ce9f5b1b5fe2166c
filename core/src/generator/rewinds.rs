//! Recognises a horizon that a rewind gave up, wherever it turns up again (I6).
//!
//! A template or a dump can bring such a value back, and only the value is left to go by. It must
//! be told from an honest horizon in the same span of time, which this server wrote after the
//! rewind or another server wrote at any time. So a server marks its horizons: all have the same
//! remainder by [`MARKS`], the mark, and each rewind moves on to the next mark.

use crate::sync::Atomic;
use crate::time::{Millis, UnixMillis};

/// How many marks there are, and so how many milliseconds lie between horizons with the same one.
pub const MARKS: i64 = 250;
/// How many rewinds are remembered. With more, the horizon file would not fit in a sector.
pub const REMEMBERED: usize = 12;

/// The time that one rewind gave up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// The span lies above `from`, up to and including `until`.
    pub from: UnixMillis,
    pub until: UnixMillis,
    /// The mark of the horizons that were written before the rewind.
    pub mark: i64,
    /// The file's horizon at the rewind, which has no mark if version 0.1.0 wrote it.
    pub file: UnixMillis,
}

impl Span {
    fn gave_up(&self, time: UnixMillis) -> bool {
        let ours = time.0.rem_euclid(MARKS) == self.mark || time == self.file;
        ours && self.from < time && time <= self.until
    }
}

/// The latest rewinds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rewinds {
    /// How many there have ever been.
    pub count: i64,
    /// Oldest first.
    pub spans: Vec<Span>,
}

impl Rewinds {
    pub fn mark(&self, system_identifier: u64) -> i64 {
        ((system_identifier % MARKS as u64) as i64 + self.count).rem_euclid(MARKS)
    }

    pub fn add(&mut self, span: Span) {
        self.count += 1;
        self.spans.push(span);
        self.spans.drain(..self.spans.len().saturating_sub(REMEMBERED));
    }

    /// The first time from `least` on that has this server's mark, and that no rewind gave up.
    pub fn next_marked(&self, system_identifier: u64, least: UnixMillis) -> UnixMillis {
        let mut time = least + Millis((self.mark(system_identifier) - least.0).rem_euclid(MARKS));
        while self.spans.iter().any(|span| span.file == time) {
            time = time + Millis(MARKS);
        }
        time
    }
}

/// [`Rewinds`] in shared memory. It is changed only under the lock, within a change of generation.
#[derive(Default)]
#[repr(C)]
pub struct SharedRewinds {
    count: Atomic<i64>,
    len: Atomic<u64>,
    spans: [SharedSpan; REMEMBERED],
}

#[derive(Default)]
#[repr(C)]
struct SharedSpan {
    from: Atomic<UnixMillis>,
    until: Atomic<UnixMillis>,
    mark: Atomic<i64>,
    file: Atomic<UnixMillis>,
}

impl SharedRewinds {
    fn spans(&self) -> impl Iterator<Item = Span> {
        self.spans.iter().take(self.len.get() as usize).map(|span| Span {
            from: span.from.get(),
            until: span.until.get(),
            mark: span.mark.get(),
            file: span.file.get(),
        })
    }

    pub fn get(&self) -> Rewinds {
        Rewinds { count: self.count.get(), spans: self.spans().collect() }
    }

    pub(super) fn set(&self, rewinds: &Rewinds) {
        for (shared, span) in self.spans.iter().zip(&rewinds.spans) {
            shared.from.set(span.from);
            shared.until.set(span.until);
            shared.mark.set(span.mark);
            shared.file.set(span.file);
        }
        self.len.set(rewinds.spans.len() as u64);
        self.count.set(rewinds.count);
    }

    /// The time that a rewind lowered `time` to, if one gave it up.
    pub fn lowered(&self, time: UnixMillis) -> Option<UnixMillis> {
        self.spans().filter(|span| span.gave_up(time)).map(|span| span.from).max()
    }
}
