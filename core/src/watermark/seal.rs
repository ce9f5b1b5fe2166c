//! Makes sure that no ID can still be drawn in the ticks that a watermark passes (I9).

use crate::error::Result;
use crate::generator::counter::{CounterKey, Position};
use crate::generator::horizon::{Horizons, WriteTimes, retry_unless, retrying};
use crate::generator::locked::{OpenCounter, open_counter};
use crate::generator::shared::Shared;
use crate::host::DatabaseHost;
use crate::time::UnixMillis;

/// Takes every position that is left in past ticks, and returns the start of the last such tick.
///
/// The positions are taken just as IDs are, under both horizons. So later IDs stay above them even
/// if the clock steps back and the server crashes or fails over.
pub fn seal_past_ticks(
    shared: Shared,
    host: &impl DatabaseHost,
    key: CounterKey,
) -> Result<UnixMillis> {
    let mut writes = WriteTimes::default();
    // Kept from one try to the next, because `may_close_early` would not agree again so soon.
    let mut close_early = false;
    retrying(|| {
        let open = open_counter(shared, host, key)?;
        let horizons = Horizons { shared, host, generation: open.generation };
        let held = open.counter.position();
        let now = shared.read_clock(host).now;
        let absorbed = horizons.absorb_database_horizon(UnixMillis::MIN)?;
        horizons.require_same_generation()?;

        // A tick that is ahead of the clock could stay open for long, and its rows with it.
        close_early = close_early
            || key.time_of(held) > now
                && held < key.tick_end(held)
                && open.counter.may_close_early(key, host.steady());
        let last = last_to_seal(open, held, now, close_early);
        let time = key.time_of(last);
        if !absorbed.covers(time) {
            horizons.cover(absorbed, time, &mut writes)?;
        }
        retry_unless(last <= held || open.counter.take(held, last))?;
        open.counter.seal(last);
        horizons.require_same_generation()?;
        Ok(time)
    })
}

/// The end of the last tick that the clock has left, or that the counter has.
fn last_to_seal(open: OpenCounter, held: Position, now: UnixMillis, close_early: bool) -> Position {
    let key = open.key;
    let by_counter = if close_early || held == key.tick_end(held) {
        key.tick_end(held)
    } else {
        key.first_at(key.time_of(held)).previous()
    };
    by_counter.max(key.first_at(now).previous())
}
