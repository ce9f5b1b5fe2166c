//! Recognises a horizon that a rewind gave up, wherever it turns up again (I6).
//!
//! A template or a dump can bring such a value back, and only the value is left to go by. It must
//! be told from an honest horizon, which this server wrote after the rewind or another server wrote
//! at any time. Ignoring one of those could repeat an ID, so a value has to pass two tests.
//!
//! - It lies in the stretch of time that this server's horizons were in while they were ahead.
//! - It has this server's mark from before the rewind. The mark is the remainder by [`MARKS`] that
//!   all of a server's horizons have, and each rewind moves on to another.

use crate::sync::Atomic;
use crate::time::{Millis, UnixMillis};

/// How many marks there are, and so how many milliseconds lie between horizons with the same one.
pub const MARKS: i64 = 250;
/// How many rewinds are remembered. With more, the horizon file would not fit in a sector.
pub const REMEMBERED: usize = 10;

/// The time that one rewind gave up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// The time that the rewind returned to.
    pub to: UnixMillis,
    /// The horizons that it gave up lie above `from`, up to and including `until`.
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

/// The latest rewinds, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rewinds(pub Vec<Span>);

impl Rewinds {
    /// The mark of the server with that identity: the first from its own on that no rewind gave up.
    pub fn mark(&self, identity: u64) -> i64 {
        let mut marks = (0..MARKS).map(|n| ((identity % MARKS as u64) as i64 + n) % MARKS);
        marks.find(|mark| self.0.iter().all(|span| span.mark != *mark)).expect("few are given up")
    }

    pub fn add(&mut self, span: Span) {
        self.0.push(span);
        self.0.drain(..self.0.len().saturating_sub(REMEMBERED));
    }

    /// The first time from `least` on that has this server's mark, and that no rewind gave up.
    pub fn next_marked(&self, identity: u64, least: UnixMillis) -> UnixMillis {
        let mut time = least + Millis((self.mark(identity) - least.0).rem_euclid(MARKS));
        while self.0.iter().any(|span| span.gave_up(time)) {
            time = time + Millis(MARKS);
        }
        time
    }
}

/// [`Rewinds`] in shared memory. It is changed only under the lock, within a change of generation.
#[derive(Default)]
#[repr(C)]
pub struct SharedRewinds {
    len: Atomic<u64>,
    spans: [SharedSpan; REMEMBERED],
}

#[derive(Default)]
#[repr(C)]
struct SharedSpan {
    to: Atomic<UnixMillis>,
    from: Atomic<UnixMillis>,
    until: Atomic<UnixMillis>,
    mark: Atomic<i64>,
    file: Atomic<UnixMillis>,
}

impl SharedRewinds {
    fn spans(&self) -> impl Iterator<Item = Span> {
        self.spans.iter().take(self.len.get() as usize).map(|span| Span {
            to: span.to.get(),
            from: span.from.get(),
            until: span.until.get(),
            mark: span.mark.get(),
            file: span.file.get(),
        })
    }

    pub fn get(&self) -> Rewinds {
        Rewinds(self.spans().collect())
    }

    pub(super) fn set(&self, rewinds: &Rewinds) {
        for (shared, span) in self.spans.iter().zip(&rewinds.0) {
            shared.to.set(span.to);
            shared.from.set(span.from);
            shared.until.set(span.until);
            shared.mark.set(span.mark);
            shared.file.set(span.file);
        }
        self.len.set(rewinds.0.len() as u64);
    }

    /// The time that a rewind lowered `time` to, if one gave it up.
    pub fn lowered(&self, time: UnixMillis) -> Option<UnixMillis> {
        self.spans().filter(|span| span.gave_up(time)).map(|span| span.to).max()
    }
}
