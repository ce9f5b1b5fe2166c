//! Moving the generator by hand.

use std::sync::atomic::Ordering::SeqCst;

use super::horizon::{Horizons, WriteTimes, ordinary_lead, retry_unless, retrying};
use super::locked::{Locked, STEP, read_consistent};
use super::shared::Shared;
use crate::error::{Kind, Result};
use crate::horizon::file::HorizonFile;
use crate::horizon::rewind::Rewind;
use crate::horizon::written::Purpose;
use crate::host::{DatabaseHost, Host};
use crate::layout::Layout;
use crate::time::{Millis, UnixMillis};

/// How far a counter is taken to have moved on from a node's floor, while that is still ahead of the
/// clock. A counter moves no faster than time passes, and a floor is usually an hour ahead.
pub const BEYOND_NODE_FLOOR: Millis = Millis::seconds(3600);

/// The horizons, in the present generation.
pub(super) fn horizons<'a, 'h, H: Host>(
    shared: Shared<'a>,
    host: &'h H,
) -> Result<Horizons<'a, 'h, H>> {
    let (generation, ()) = read_consistent(shared, host, || ())?;
    Ok(Horizons { shared, host, generation })
}

/// Brings the file and this database's horizon up to the floor, after absorbing the latter.
pub fn synchronise(shared: Shared, host: &impl DatabaseHost, confirmed: UnixMillis) -> Result<()> {
    let mut writes = WriteTimes::default();
    retrying(|| {
        let horizons = horizons(shared, host)?;
        let absorbed = horizons.absorb_database_horizon(confirmed)?;
        if absorbed.covers(shared.floor()) {
            return Ok(());
        }
        horizons.cover(absorbed, shared.floor(), &mut writes)
    })
}

/// Gives a new sequence the time that the counters have reached. The database may hold any ID that
/// this server has issued, from before its last sequence was dropped.
pub fn seed_database(shared: Shared, host: &impl DatabaseHost) -> Result<()> {
    retrying(|| {
        let horizons = horizons(shared, host)?;
        let old = horizons.absorb_database_horizon(UnixMillis::MIN)?;
        let time = shared.reached().max(shared.state.reclaimed.get());
        horizons.require_same_generation()?;
        let record = |new| shared.written.record(host.database(), new, Purpose::Seed);
        retry_unless(host.replace_database(old.horizon, time, record)?)
    })
}

/// If the last write of the file failed, writes it again unchanged, to see whether the fault lasts.
pub fn repeat_failed_write(shared: Shared, host: &impl Host) -> Result<()> {
    if !shared.state.file.last_write_failed.load(SeqCst) {
        return Ok(());
    }
    let locked = Locked::acquire(shared, host)?;
    locked.write(&locked.file())
}

/// From now on, and lastingly, issue only above `id`.
pub fn advance(shared: Shared, host: &impl DatabaseHost, layout: &Layout, id: i64) -> Result<()> {
    let time = layout.time_of(id)?;
    if id < 0 || (id as u64 >> layout.low_bits()) + 1 >= layout.ticks() {
        return Err(Kind::Exhausted.error(
            format!("layout \"{layout}\" has no tick above ID {id}"),
            "Check the ID, and name the layout that made it.",
        ));
    }
    // This fails, before anything has moved, if the database's horizon is still refused.
    retrying(|| horizons(shared, host)?.absorb_database_horizon(time))?;
    let locked = Locked::acquire(shared, host)?;
    let file = locked.file();
    locked.set_unconfirmed(file.unconfirmed.min(file.horizon.max(shared.floor()) - time));
    // The file goes first, so that nothing has moved if it can't be written.
    locked.extend_file(time.max(shared.floor()))?;
    locked.raise_floor(time);
    drop(locked);
    synchronise(shared, host, time)
}

/// What a rewind did.
pub struct Rewound {
    /// IDs go on above this time.
    pub to: UnixMillis,
    /// The highest time that was given up, if any was.
    pub gave_up_until: Option<UnixMillis>,
}

/// Returns to the clock, but not below `node_floor`, up to which the node number was another's.
///
/// It keeps this invariant (I6): no ID with a time up to `to` is issued afterwards, and none that
/// was issued before has a time beyond `gave_up_until`. So only that span can be issued twice.
pub fn rewind(shared: Shared, host: &impl DatabaseHost, node_floor: UnixMillis) -> Result<Rewound> {
    // Writing this database's horizon again, unchanged, marks a place in the WAL that is beyond
    // every database's horizon. It is flushed, so that no later write can get an earlier place.
    let in_database = retrying(|| {
        let horizon = host.read_database()?;
        retry_unless(host.replace_database(horizon, horizon.time, drop)?)?;
        Ok(horizon.time)
    })?;
    let lsn = host.flush_wal();
    // The watch for jumps starts afresh from the clock, and may not have seen its correction yet.
    shared.read_clock(host);

    let locked = Locked::acquire(shared, host)?;
    let (old, now) = (locked.file(), shared.peek_clock(host).now);
    // What an earlier rewind gave up stays so, and is reported again.
    let highest = old.horizon.max(shared.floor()).max(in_database).max(old.rewind.until);
    let to = rewind_target(host, &old, now, node_floor);
    let rewind = Rewind::new(to, highest, lsn);
    locked.rewind_to(&HorizonFile {
        horizon: to,
        clock: now,
        rewind,
        unconfirmed: Millis::ZERO,
    })?;
    drop(locked);
    synchronise(shared, host, UnixMillis::MIN)?;
    Ok(Rewound { to, gave_up_until: Some(highest).filter(|highest| *highest > to) })
}

fn rewind_target(
    host: &impl Host,
    file: &HorizonFile,
    now: UnixMillis,
    node_floor: UnixMillis,
) -> UnixMillis {
    let ordinary = file.horizon - now <= ordinary_lead(host) && file.clock <= now + STEP;
    let kept = if ordinary {
        file.horizon
    } else if node_floor > now {
        // This server's own IDs lie just above the floor, and would be the very next ones again.
        file.horizon.min(node_floor + BEYOND_NODE_FLOOR)
    } else {
        UnixMillis::MIN
    };
    // A step above the clock clears what was issued just before the clock went wrong.
    kept.max(node_floor).max(now + STEP)
}
