//! One connection's way to its next ID.
//!
//! [`Session::quick`] serves a call in the same millisecond and tick as the one before it.
//! [`Session::next`] serves any call: it checks the clock and the horizon, and opens ticks.

use std::sync::atomic::Ordering::SeqCst;

use super::clock::Reading;
use super::counter::{Counter, Family};
use super::horizon::MARGIN;
use super::host::{Host, OnRollback};
use super::shared::Shared;
use crate::error::{Error, Kind, Result};
use crate::layout::{Layout, mask};
use crate::time::UnixMillis;

/// How many layouts a session keeps ready. More work too, a little slower.
const LANES: usize = 16;
const NEVER: i64 = i64::MIN;

/// What a caller wants.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub layout: &'a Layout,
    /// A node number to use in place of the server's.
    pub node: Option<i64>,
    /// How many IDs the session may reserve at once.
    pub batch: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Issued {
    pub id: i64,
    /// How many reserved IDs are left.
    pub cached: u64,
}

/// A session's view of one layout's counter, good for one generation.
struct Lane<'a> {
    layout: Layout,
    counter: &'a Counter,
    generation: u64,
    /// The server's node number, and its bits in their place if it fits.
    node: i64,
    node_bits: Option<u64>,
    sequence_mask: u64,
    sequence_shift: u8,
    /// The millisecond in which `next` last cleared the tick below.
    cleared_at: i64,
    /// That tick's last position, and its time bits in their place.
    tick_end: u64,
    time_bits: u64,
    /// The reserved positions, which lie in that tick.
    cache: std::ops::Range<u64>,
    /// The size of the last reservation. It doubles while reservations are used up.
    grant: u64,
}

pub struct Session<'a> {
    shared: Shared<'a>,
    lanes: Vec<Lane<'a>>,
    /// IDs up to this time are under both horizons.
    covered: i64,
    /// The millisecond in which the database's horizon was last read.
    checked_at: i64,
}

/// What a call has waited for.
#[derive(Default)]
struct Waited {
    counted: bool,
    /// The full tick's position, and the microseconds slept while the counter stayed there.
    at: u64,
    micros: i64,
    /// The microseconds spent moving the horizon.
    writing: i64,
}

impl Lane<'_> {
    #[inline]
    fn issue(&self, position: u64, node_bits: u64) -> Issued {
        let sequence = (position & self.sequence_mask) << self.sequence_shift;
        let cached = self.cache.end - self.cache.start;
        Issued { id: (self.time_bits | node_bits | sequence) as i64, cached }
    }

    /// The time bits of `position`'s tick, and the last position that may be issued in it.
    fn locate(&self, family: Family, position: u64) -> Result<(u64, u64)> {
        let (layout, epoch) = (&self.layout, self.layout.parts().epoch);
        let tick = i128::from(position >> family.bits) - i128::from(family.tick_at(epoch));
        if tick < 0 {
            return Err(Kind::Refused.error(
                format!("layout \"{layout}\" does not start until {}", UnixMillis(epoch)),
                "Check the server's clock, or use an earlier epoch.",
            ));
        }
        // 2^63 - 1 is kept back, as a bound above every ID.
        let last_tick = i128::from(layout.ticks() - 1);
        let end = family.tick_end(position);
        let end = end.saturating_sub(u64::from(tick == last_tick && layout.bits() >= 63));
        if tick > last_tick || position > end || position == u64::MAX {
            let when = layout.expires_at().map(|end| format!(" at {}", UnixMillis(end)));
            return Err(Kind::Exhausted.error(
                format!("layout \"{layout}\" ran out of IDs{}", when.unwrap_or_default()),
                "Use a layout with a later end, or see snowflake_check() if that time has not come.",
            ));
        }
        Ok(((tick as u64) << layout.low_bits(), end))
    }
}

impl<'a> Session<'a> {
    pub fn new(shared: Shared<'a>) -> Self {
        Self { shared, lanes: Vec::with_capacity(LANES), covered: NEVER, checked_at: NEVER }
    }

    /// Makes the next call look at everything afresh.
    pub fn forget(&mut self) {
        self.lanes.clear();
    }

    /// The next ID, if it takes no more than one exchange. `now` is a fresh reading of the clock.
    #[inline(always)]
    pub fn quick(&mut self, request: Request, now: i64) -> Option<Issued> {
        let lane = self.lanes.iter_mut().find(|lane| lane.layout == *request.layout)?;
        if lane.cleared_at != now {
            return None;
        }
        let node_bits = match request.node {
            None => lane.node_bits?,
            Some(node) => lane.layout.place_node(node).ok()?,
        };
        let position = if request.batch > 1 {
            lane.cache.next()?
        } else {
            lane.cache = 0..0;
            let held = lane.counter.position();
            let current = self.shared.generation() == lane.generation;
            (current && held < lane.tick_end && lane.counter.take(held, held + 1)).then_some(())?;
            held + 1
        };
        (self.shared.generation() == lane.generation).then(|| lane.issue(position, node_bits))
    }

    pub fn next(&mut self, host: &impl Host, request: Request) -> Result<Issued> {
        let mut waited = Waited::default();
        loop {
            let index = self.lane(host, request.layout)?;
            if let Some(issued) = self.attempt(host, index, request, &mut waited)? {
                return Ok(issued);
            }
        }
    }

    /// The index of a lane for `layout` that is of the current generation.
    fn lane(&mut self, host: &impl Host, layout: &Layout) -> Result<usize> {
        let generation = self.shared.generation();
        self.lanes.retain(|lane| lane.generation == generation);
        if let Some(index) = self.lanes.iter().position(|lane| lane.layout == *layout) {
            return Ok(index);
        }
        let _lock = host.lock()?;
        self.covered = self.shared.admit(host, 0)?.unwrap_or(NEVER);
        let counter = self.shared.counter(host, Family::of(layout));
        let node = self.shared.node();
        self.lanes.truncate(LANES - 1);
        self.lanes.push(Lane {
            layout: *layout,
            counter,
            generation: self.shared.generation(),
            node,
            node_bits: layout.place_node(node).ok(),
            sequence_mask: mask(layout.parts().sequence),
            sequence_shift: layout.sequence_shift(),
            cleared_at: NEVER,
            tick_end: 0,
            time_bits: 0,
            cache: 0..0,
            grant: 0,
        });
        Ok(self.lanes.len() - 1)
    }

    /// One try at an ID. `None` asks for another: something moved, or the call slept.
    fn attempt(
        &mut self,
        host: &impl Host,
        index: usize,
        request: Request,
        waited: &mut Waited,
    ) -> Result<Option<Issued>> {
        let (shared, rules, family) = (self.shared, host.rules(), Family::of(request.layout));
        let lane = &mut self.lanes[index];
        lane.cleared_at = NEVER;
        let node_bits = request.layout.place_node(request.node.unwrap_or(lane.node))?;
        let (counter, generation) = (lane.counter, lane.generation);

        // The counter is read before the clock, so a stale reading can't pass for a lead.
        let held = counter.position();
        let Reading { now, behind } = shared.head.clock.read(host);
        match rules.on_rollback {
            OnRollback::Error if behind > 0 => return Err(clock_refused(behind)),
            OnRollback::Wait if behind > 0 => {
                waited.sleep(host, shared, held, behind.min(100));
                return Ok(None);
            }
            _ => {}
        }
        if now != self.checked_at {
            // A restore may have set the database's horizon since.
            let stamp = host.read_database()?;
            self.covered = if shared.wrote(host, stamp) { stamp.horizon } else { NEVER };
            self.checked_at = now;
        }
        if shared.generation() != generation {
            return Ok(None);
        }

        let clock_tick = family.first_at(now);
        if request.batch == 1 || lane.tick_end < clock_tick || self.covered == NEVER {
            lane.grant /= if lane.cache.is_empty() { 1 } else { 4 };
            lane.cache = 0..0;
        }
        if let Some(position) = lane.cache.next() {
            lane.cleared_at = now;
            return Ok(Some(lane.issue(position, node_bits)));
        }

        let first = if held >= clock_tick {
            held.saturating_add(1)
        } else if rules.spread {
            // In the lower half, so that a tick still has room for a second ID.
            clock_tick + fastrand::u64(..=lane.sequence_mask / 2)
        } else {
            clock_tick
        };
        let (time_bits, tick_end) = lane.locate(family, first)?;
        let time = family.time_of(first);

        if time + MARGIN > self.covered {
            let lock = if time > self.covered { Some(host.lock()?) } else { host.try_lock()? };
            if lock.is_some() {
                self.covered = shared.admit(host, 0)?.unwrap_or(NEVER);
                if shared.generation() == generation && time + MARGIN > self.covered {
                    // Reach further after a slow write, or a slow disk would never be ahead.
                    let start = host.monotonic();
                    self.covered = shared.extend(host, time + waited.writing / 1000)?;
                    waited.writing += host.monotonic() - start;
                }
                // That took time, which the ID should show.
                return Ok(None);
            }
        }

        let limit = now + rules.max_drift;
        let paced = time > limit && first > family.tick_end(held);
        if paced {
            let delay = if family.time_of(held) > limit {
                // A restart or a rollback left the counter out here. Keep the rate, and the lead.
                counter.pace_delay(host.monotonic())
            } else {
                // A burst. A healthy clock lets it go on within a unit, so don't wait for longer.
                (family.unit * 1000 - waited.micros_at(held)).min((time - limit) * 1000)
            };
            if delay > 0 {
                waited.sleep(host, shared, held, (delay + 999) / 1000);
                return Ok(None);
            }
        }

        let busy = lane.tick_end >= clock_tick;
        let grant = if busy { lane.grant * 2 } else { lane.grant / 2 }.clamp(1, request.batch);
        let last = tick_end.min(first.saturating_add(grant - 1));
        if !counter.take(held, last) || shared.generation() != generation {
            return Ok(None);
        }
        if paced {
            counter.paced(family, host.monotonic());
        }
        (lane.cleared_at, lane.tick_end, lane.time_bits) = (now, tick_end, time_bits);
        (lane.cache, lane.grant) = (first + 1..last + 1, grant);
        Ok(Some(lane.issue(first, node_bits)))
    }
}

impl Waited {
    fn micros_at(&self, held: u64) -> i64 {
        if held == self.at { self.micros } else { 0 }
    }

    fn sleep(&mut self, host: &impl Host, shared: Shared, held: u64, ms: i64) {
        if !self.counted {
            shared.head.waits.fetch_add(1, SeqCst);
        }
        let start = host.monotonic();
        host.sleep(ms);
        self.micros = self.micros_at(held) + host.monotonic() - start;
        (self.counted, self.at) = (true, held);
    }
}

fn clock_refused(behind: i64) -> Error {
    Kind::Refused.error(
        format!("the clock went back, and is {behind} ms behind its highest reading"),
        "Correct the clock or let it catch up, or set snowflake_id.on_clock_rollback to continue. \
         If it was wrongly ahead, run snowflake_rewind().",
    )
}
