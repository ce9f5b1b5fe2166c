//! One connection's way to its next ID.
//!
//! [`Session::next_fast`] serves a call in the same transaction, millisecond and tick as the one
//! before it. [`Session::next_slow`] serves any call, in the steps that [`SlowPath::run`] lists.

use std::hint::cold_path;

use super::counter::{CounterKey, Position};
use super::horizon::{Absorbed, Horizons, Interruption, Step, WriteTimes, retry_unless, retrying};
use super::layout_cache::{LayoutCache, Tick};
use super::locked::open_counter;
use super::shared::Shared;
use super::slot::OldestDrawn;
use crate::clock::Reading;
use crate::error::{Error, Kind, Result};
use crate::host::{DatabaseHost, Host, OnRollback, Rules};
use crate::layout::Layout;
use crate::time::{Micros, Millis, UnixMillis};

/// How many layouts a session keeps ready. More work too, a little slower.
const CACHED_LAYOUTS: usize = 16;
/// How often a call that waits for the clock looks at it, since it may be set at any moment.
const CLOCK_POLL: Millis = Millis(100);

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
    pub time: UnixMillis,
    /// How many reserved IDs are left.
    pub cached: u64,
    /// The generation in which it was issued.
    pub generation: u64,
}

/// The IDs that follow `last` in its tick, each a step above the one before.
#[derive(Clone, Copy, Default)]
pub(super) struct Following {
    pub last: i64,
    pub step: i64,
    /// How many IDs are reserved after `last`, those left in the block included.
    pub reserved: u64,
    /// How many of them are still the session's, and so must not be returned.
    pub left_in_block: u64,
}

pub struct Session<'a> {
    shared: Shared<'a>,
    oldest_drawn: &'a OldestDrawn,
    /// All are of one generation.
    caches: Vec<LayoutCache<'a>>,
    /// The database's horizon, as it was last found in that generation.
    absorbed: Option<Absorbed>,
}

#[inline]
fn issue(cache: &LayoutCache, position: Position, node_bits: u64) -> Issued {
    Issued {
        id: cache.id(position, node_bits),
        time: cache.tick.time,
        cached: cache.reservation.remaining(),
        generation: cache.open.generation,
    }
}

/// Most sessions use one layout, which is found without a loop.
#[inline(always)]
fn cache_of<'c, 'a>(
    caches: &'c mut [LayoutCache<'a>],
    layout: &Layout,
) -> Option<&'c mut LayoutCache<'a>> {
    let (first, others) = caches.split_first_mut()?;
    if first.layout == *layout {
        return Some(first);
    }
    cold_path();
    others.iter_mut().find(|cache| cache.layout == *layout)
}

impl<'a> Session<'a> {
    pub fn new(shared: Shared<'a>, oldest_drawn: &'a OldestDrawn) -> Self {
        Self { shared, oldest_drawn, caches: Vec::new(), absorbed: None }
    }

    /// Makes the next call look at everything afresh.
    pub fn forget(&mut self) {
        self.caches.clear();
        self.absorbed = None;
    }

    /// Sends the next call down the slow path, which tells the watermark of a new transaction (I9).
    pub fn end_transaction(&mut self) {
        self.caches.iter_mut().for_each(|cache| cache.validated_at = UnixMillis::MIN);
    }

    /// The next ID, if it takes no more than one exchange. `wall` is the clock's millisecond now.
    #[inline(always)]
    pub fn next_fast(&mut self, request: Request, wall: UnixMillis) -> Option<Issued> {
        let cache = cache_of(&mut self.caches, request.layout)?;
        if cache.validated_at != wall || !cache.admits(request.node, cache.tick.end) {
            return None;
        }
        let node_bits = cache.node_bits(request.node)?;
        let (counter, generation) = (cache.open.counter, cache.open.generation);
        let position = if request.batch > 1 {
            cache.reservation.pop()?
        } else {
            cache.reservation.discard();
            let held = counter.position();
            // In another generation the counter may be another layout's, and must not be moved.
            let usable = self.shared.generation() == generation && held < cache.tick.end;
            let next = Position(held.0.wrapping_add(1));
            (usable && counter.take(held, next)).then_some(next)?
        };
        let issued = issue(cache, position, node_bits);
        (self.shared.generation() == generation).then_some(issued)
    }

    /// Takes up to `most` IDs out of the block from which the session has just issued `last`. The checks
    /// of that call cover them. It takes none from a tick that outlasts the clock's millisecond, where
    /// those that the taker then drops would still be of use.
    pub(super) fn take_following(
        &mut self,
        last: i64,
        layout: &Layout,
        most: u64,
    ) -> Option<Following> {
        let cache = cache_of(&mut self.caches, layout)?;
        if cache.tick.time + cache.open.key.unit > cache.validated_at + Millis(1) {
            return None;
        }
        let (step, reserved) = (1 << layout.sequence_shift(), cache.reservation.remaining());
        let position = cache.reservation.take(most)?;
        let first = cache.id(position, cache.node_bits(None)?);
        // The taker counts on from `last`, which must lead to just the IDs that were taken.
        let left_in_block = cache.reservation.remaining();
        (last.checked_add(step)? == first).then_some(Following {
            last,
            step,
            reserved,
            left_in_block,
        })
    }

    pub fn next_slow(&mut self, host: &impl DatabaseHost, request: Request) -> Result<Issued> {
        let mut delays = Delays::default();
        retrying(|| {
            let index = self.cache_index(host, request.layout)?;
            let cache = &mut self.caches[index];
            let path = SlowPath {
                horizons: Horizons { shared: self.shared, host, generation: cache.open.generation },
                rules: host.rules(),
                request,
                cache,
                absorbed: &mut self.absorbed,
                oldest_drawn: self.oldest_drawn,
                delays: &mut delays,
            };
            path.run()
        })
    }

    /// The index of a cache for `layout` that is of the current generation.
    #[inline]
    fn cache_index(&mut self, host: &impl Host, layout: &Layout) -> Result<usize> {
        match self.caches.iter().position(|cache| cache.layout == *layout) {
            Some(index) if self.caches[index].open.generation == self.shared.generation() => {
                Ok(index)
            }
            _ => self.add_cache(host, layout),
        }
    }

    #[cold]
    fn add_cache(&mut self, host: &impl Host, layout: &Layout) -> Result<usize> {
        let open = open_counter(self.shared, host, CounterKey::of(layout))?;
        if self.caches.first().is_none_or(|cache| cache.open.generation != open.generation) {
            self.forget();
        }
        self.caches.truncate(CACHED_LAYOUTS - 1);
        self.caches.push(LayoutCache::new(layout, open));
        Ok(self.caches.len() - 1)
    }
}

/// What one call has waited for, over all its tries.
#[derive(Default)]
struct Delays {
    counted: bool,
    /// How long it has slept while the counter stayed at `stuck_at`.
    stuck_at: Position,
    slept: Micros,
    writes: WriteTimes,
}

impl Delays {
    fn slept_at(&self, held: Position) -> Micros {
        if held == self.stuck_at { self.slept } else { Micros::ZERO }
    }
}

/// One try at an ID by the slow path. Any step may ask for another try, because something moved or time passed.
struct SlowPath<'a, 's, H> {
    horizons: Horizons<'a, 's, H>,
    rules: Rules,
    request: Request<'s>,
    cache: &'s mut LayoutCache<'a>,
    absorbed: &'s mut Option<Absorbed>,
    oldest_drawn: &'a OldestDrawn,
    delays: &'s mut Delays,
}

impl<H: DatabaseHost> SlowPath<'_, '_, H> {
    #[inline]
    fn run(mut self) -> Step<Issued> {
        self.cache.validated_at = UnixMillis::MIN;
        let node_bits = self.node_bits()?;
        // The counter is read before the clock, so a stale reading can't pass for a lead.
        let held = self.cache.open.counter.position();
        let reading = self.read_clock(held)?;
        let absorbed = self.check_database()?;
        let clock_tick = self.cache.open.key.first_at(reading.now);

        let position = match self.pop_reserved(clock_tick, absorbed) {
            Some(position) => position,
            None => {
                let first = self.cache.next_position(held, clock_tick, self.rules.spread);
                let tick = self.cache.tick_of(first)?;
                self.cover(absorbed, tick.time)?;
                let paced = self.pace(held, first, tick, reading.now)?;
                self.reserve(held, first, tick, clock_tick)?;
                if paced {
                    let open = self.cache.open;
                    open.counter.charge_tick(open.key, self.horizons.host.steady());
                }
                first
            }
        };
        self.cache.validated_at = reading.wall;
        Ok(issue(self.cache, position, node_bits))
    }

    fn node_bits(&self) -> Result<u64> {
        let (cache, node) = (&self.cache, self.request.node);
        let explain = || cache.layout.place_node(node.unwrap_or(cache.open.node));
        cache.node_bits(node).map_or_else(explain, Ok)
    }

    /// Reads the clock, and does what `on_clock_rollback` says if it is behind.
    fn read_clock(&mut self, held: Position) -> Step<Reading> {
        let reading = self.horizons.shared.read_clock(self.horizons.host);
        match self.rules.on_rollback {
            _ if reading.behind == Millis::ZERO => Ok(reading),
            OnRollback::Continue => Ok(reading),
            OnRollback::Wait => Err(self.sleep(held, reading.behind.min(CLOCK_POLL))),
            OnRollback::Error => Err(clock_refused(reading.behind).into()),
        }
    }

    /// Looks at the database's horizon, which a restore may have set since the last call (I5).
    fn check_database(&mut self) -> Step<Absorbed> {
        let horizon = self.horizons.host.read_database()?;
        let absorbed = match *self.absorbed {
            Some(known) if known.horizon == horizon => known,
            _ => self.horizons.absorb_database_horizon(UnixMillis::MIN)?,
        };
        // From here on, what was read of the counter and the horizons belongs together.
        self.horizons.require_same_generation()?;
        *self.absorbed = Some(absorbed);
        Ok(absorbed)
    }

    /// A position from the reserved block, unless the clock or a watermark has passed that.
    fn pop_reserved(&mut self, clock_tick: Position, absorbed: Absorbed) -> Option<Position> {
        let cache = &mut *self.cache;
        let wanted = self.request.batch > 1 && cache.reservation.remaining() > 0;
        if wanted && cache.tick.end >= clock_tick && absorbed.covers(cache.tick.time) {
            let position = cache.reservation.pop()?;
            // A watermark passes first and then looks at this, so one of the two sees the other (I9).
            self.oldest_drawn.include(cache.stamp(cache.tick, position));
            if cache.open.counter.passed() < position && cache.admits(self.request.node, position) {
                return Some(position);
            }
        }
        cache.reservation.discard();
        None
    }

    /// Makes sure that both horizons are at or beyond `time` (I3).
    fn cover(&mut self, absorbed: Absorbed, time: UnixMillis) -> Step<()> {
        self.horizons.keep_file_ahead(time, &mut self.delays.writes)?;
        if absorbed.covers(time) {
            return Ok(());
        }
        self.horizons.cover(absorbed, time, &mut self.delays.writes)?;
        Err(Interruption::Retry)
    }

    /// Holds back a new tick that is beyond `max_drift`, and tells whether this is one.
    fn pace(&mut self, held: Position, first: Position, tick: Tick, now: UnixMillis) -> Step<bool> {
        let (open, limit) = (self.cache.open, now + self.rules.max_drift);
        if tick.time <= limit || first <= open.key.tick_end(held) {
            return Ok(false);
        }
        let delay = if open.key.time_of(held) > limit {
            // A restart or a rollback left the counter out here. Keep the rate, and the lead.
            open.counter.pace_delay(self.horizons.host.steady())
        } else {
            // A burst. A healthy clock lets it go on within a unit, so don't wait for longer.
            (open.key.unit.micros() - self.delays.slept_at(held)).min((tick.time - limit).micros())
        };
        if delay > Micros::ZERO { Err(self.sleep(held, delay.millis())) } else { Ok(true) }
    }

    /// Takes `first` from the counter, and as many positions after it as the session may reserve.
    fn reserve(
        &mut self,
        held: Position,
        first: Position,
        tick: Tick,
        clock_tick: Position,
    ) -> Step<()> {
        let cache = &mut *self.cache;
        if !cache.admits(self.request.node, first) {
            cache.open.counter.take(held, cache.open.key.tick_end(first));
            return Err(Interruption::Retry);
        }
        let size = cache.reservation.next_size(cache.tick.end >= clock_tick, self.request.batch);
        let last = tick.end.min(first.plus(size - 1));
        self.oldest_drawn.include(cache.stamp(tick, first));
        retry_unless(cache.open.counter.take(held, last))?;
        self.horizons.require_same_generation()?;
        cache.tick = tick;
        cache.reservation.keep(first, last, size);
        Ok(())
    }

    #[cold]
    fn sleep(&mut self, held: Position, length: Millis) -> Interruption {
        let (host, delays) = (self.horizons.host, &mut *self.delays);
        if !delays.counted {
            self.horizons.shared.state.waits.add(1);
        }
        let start = host.steady();
        host.sleep(length);
        delays.slept = delays.slept_at(held) + (host.steady() - start);
        (delays.counted, delays.stuck_at) = (true, held);
        Interruption::Retry
    }
}

/// The error of a call under `on_clock_rollback = error`.
#[cold]
pub fn clock_refused(behind: Millis) -> Error {
    Kind::Refused.error(
        format!("the clock went back, and is {} ms behind its highest reading", behind.0),
        "Correct the clock or let it catch up, or set snowflake_id.on_clock_rollback to continue. \
         If it was wrongly ahead, run snowflake_rewind().",
    )
}
