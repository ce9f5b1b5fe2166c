//! The horizon: a recorded time that no issued ID is beyond.
//!
//! It lives in the server's file, which covers all databases through restarts and crashes, and in
//! each database, where it travels with the data. Counters start above the file's horizon, and
//! rise to any database's horizon that this run of the server did not write itself.

use std::sync::atomic::Ordering::SeqCst;

use super::counter::{Counter, Family};
use super::host::{Event, Host, Stamp};
use super::shared::Shared;
use crate::error::{Error, Kind, Result};
use crate::layout::Layout;
use crate::record;
use crate::sync::{AtomicBool, AtomicI64, AtomicU64};
use crate::time::UnixMillis;

pub const FILE: &str = "snowflake_id.horizon";
/// How far beyond an ID's time the horizon is put.
pub const STEP: i64 = 1000;
/// How long before it is reached the horizon moves on, so that other sessions need not wait.
pub const MARGIN: i64 = STEP / 2;
/// How far beyond both clock and file a database's horizon is believed.
const TRUST: i64 = 30 * 86_400_000;

/// The file's content, as this run last read or wrote it. Changed only under the lock.
#[derive(Default)]
#[repr(C)]
pub struct Horizon {
    loaded: AtomicBool,
    /// There was no file, and nobody has been told.
    missing: AtomicBool,
    time: AtomicI64,
    rewound_to: AtomicI64,
    rewound_lsn: AtomicU64,
}

/// The last horizon that this run wrote to one database.
#[derive(Default)]
#[repr(C)]
pub struct Written {
    database: AtomicU64,
    horizon: AtomicI64,
    lsn: AtomicU64,
}

/// A rewind lowers to `to` every database horizon that was written at or before `lsn`.
#[derive(Clone, Copy)]
struct Rewind {
    to: i64,
    lsn: u64,
}

/// Where the generator stands for one database and layout.
pub struct Survey {
    /// The earliest time that the layout's next ID can have.
    pub next_time: i64,
    /// The highest time that any counter has reached.
    pub reached: i64,
    pub horizon: Option<i64>,
    /// Why this database's horizon is not believed.
    pub refusal: Option<Error>,
}

/// The lead that bursts and restarts can leave.
pub fn ordinary_lead(max_drift: i64) -> i64 {
    max_drift + 3 * STEP
}

impl Shared<'_> {
    /// Whether this run wrote `stamp`, in which case file and counters already account for it.
    pub(super) fn wrote(&self, host: &impl Host, stamp: Stamp) -> bool {
        self.written_to(host.database()).is_some_and(|written| {
            written.horizon.load(SeqCst) == stamp.horizon && written.lsn.load(SeqCst) == stamp.lsn
        })
    }

    fn written_to(&self, database: u64) -> Option<&Written> {
        let mut used = self.written.iter().take_while(|entry| entry.database.load(SeqCst) != 0);
        used.find(|entry| entry.database.load(SeqCst) == database)
    }

    /// From now on, and lastingly, issue only above `id`.
    pub fn advance(&self, host: &impl Host, layout: &Layout, id: i64) -> Result<()> {
        let time = layout.time_of(id)?;
        if id < 0 || (id as u64 >> layout.low_bits()) + 1 >= layout.ticks() {
            return Err(Kind::Exhausted.error(
                format!("layout \"{layout}\" has no tick above ID {id}"),
                "Check the ID, and name the layout that made it.",
            ));
        }
        let _lock = host.lock()?;
        self.admit(host, time)?;
        self.extend(host, time.max(self.floor()))?;
        self.raise(time);
        Ok(())
    }

    /// Returns to the clock. Gives the span of time that may now be issued twice, if there is one.
    pub fn rewind(&self, host: &impl Host) -> Result<Option<(i64, i64)>> {
        let _lock = host.lock()?;
        self.load(host)?;
        let now = host.now();
        let file = self.head.horizon.time.load(SeqCst);
        let highest = file.max(self.floor()).max(host.read_database()?.horizon);
        let ordinary = file <= now + ordinary_lead(host.rules().max_drift)
            && self.head.clock.high() <= now + STEP;
        // A step above the clock clears what was issued just before the clock went wrong.
        let to = if ordinary { file.max(now + STEP) } else { now + STEP };

        // From here no session may rely on the horizons that are about to fall.
        self.written.iter().for_each(|entry| entry.database.store(0, SeqCst));
        self.reset(file.max(self.floor()));
        // The file goes last: a failure or a crash before it leaves the server where it was.
        host.write_database(to)?;
        self.save(host, to, now, Rewind { to, lsn: host.flush_wal() })?;
        self.head.clock.reset(now);
        self.reset(to);
        Ok((highest > to).then_some((to, highest)))
    }

    /// Looks, and moves nothing.
    pub fn survey(&self, host: &impl Host, layout: &Layout) -> Result<Survey> {
        let _lock = host.lock()?;
        self.load(host)?;
        let stamp = host.read_database()?;
        let foreign = if self.wrote(host, stamp) { Ok(0) } else { self.believe(host, stamp, 0) };
        let floor = self.floor().max(*foreign.as_ref().unwrap_or(&0));
        let family = Family::of(layout);
        let held = self.position(family).max(family.last_at(floor));
        Ok(Survey {
            next_time: family.time_of(held.saturating_add(1).max(family.first_at(host.now()))),
            reached: self.counters.iter().filter_map(Counter::time).fold(floor, i64::max),
            horizon: (stamp.horizon > 0).then_some(stamp.horizon),
            refusal: foreign.err(),
        })
    }

    // The rest needs the lock.

    /// Reads the file, once in each run of the server.
    fn load(&self, host: &impl Host) -> Result<()> {
        let horizon = &self.head.horizon;
        if horizon.loaded.load(SeqCst) {
            return Ok(());
        }
        match host.read_file()?.map(|bytes| Ok(record::unseal(FILE, &bytes)?.map(|r| r.0))) {
            Some(Ok(Some([time, clock, to, lsn]))) => {
                self.remember(time, Rewind { to, lsn: lsn as u64 });
                self.head.clock.reset(clock);
                self.raise(time);
            }
            Some(Ok(None)) => host.report(Event::FileDamaged),
            Some(Err(error)) => return Err(error),
            None => horizon.missing.store(true, SeqCst),
        }
        horizon.loaded.store(true, SeqCst);
        Ok(())
    }

    fn save(&self, host: &impl Host, time: i64, clock: i64, rewind: Rewind) -> Result<()> {
        host.write_file(&record::seal(&[time, clock, rewind.to, rewind.lsn as i64], &[]))?;
        self.remember(time, rewind);
        Ok(())
    }

    fn remember(&self, time: i64, rewind: Rewind) {
        self.head.horizon.time.store(time, SeqCst);
        self.head.horizon.rewound_to.store(rewind.to, SeqCst);
        self.head.horizon.rewound_lsn.store(rewind.lsn, SeqCst);
    }

    fn last_rewind(&self) -> Rewind {
        let horizon = &self.head.horizon;
        Rewind { to: horizon.rewound_to.load(SeqCst), lsn: horizon.rewound_lsn.load(SeqCst) }
    }

    /// The floor that a horizon from elsewhere calls for. `confirmed` is a time that the operator
    /// vouches for.
    fn believe(&self, host: &impl Host, stamp: Stamp, confirmed: i64) -> Result<i64> {
        let rewind = self.last_rewind();
        // A write that needed no WAL has place 0, and may be of any age.
        let rewound = (1..=rewind.lsn).contains(&stamp.lsn);
        let time = if rewound { stamp.horizon.min(rewind.to) } else { stamp.horizon };
        if time <= host.now().max(self.head.horizon.time.load(SeqCst)).max(confirmed) + TRUST {
            return Ok(time);
        }
        Err(Kind::Refused.error(
            format!("this database's horizon, {}, is over 30 days ahead of the clock", UnixMillis(time)),
            format!(
                "If it holds IDs of that time, confirm with snowflake_advance(snowflake_max_id('{}')). \
                 If a wrong clock wrote it, discard it with snowflake_rewind().",
                UnixMillis(time)
            ),
        ))
    }

    /// Raises the counters above whatever this database may hold from elsewhere. Returns the time
    /// up to which IDs are covered by both horizons.
    pub(super) fn admit(&self, host: &impl Host, confirmed: i64) -> Result<Option<i64>> {
        self.load(host)?;
        let stamp = host.read_database()?;
        if self.wrote(host, stamp) {
            return Ok(Some(stamp.horizon));
        }
        self.raise(self.believe(host, stamp, confirmed)?);
        // A new server has no file either. It is missed once a database's horizon is beyond it.
        let file = &self.head.horizon;
        if stamp.horizon > file.time.load(SeqCst) && file.missing.swap(false, SeqCst) {
            host.report(Event::FileMissing);
        }
        Ok(None)
    }

    /// Moves both horizons beyond `time`, after `admit`, and returns where they stand. The file
    /// goes first, so that what this run writes to a database is never beyond the file.
    pub(super) fn extend(&self, host: &impl Host, mut time: i64) -> Result<i64> {
        while self.head.horizon.time.load(SeqCst) < time + MARGIN {
            let clock = self.head.clock.high().max(host.now());
            self.save(host, time + STEP, clock, self.last_rewind())?;
            // A restore may have set the database's horizon during the fsync.
            self.admit(host, 0)?;
            time = time.max(self.floor());
        }
        let stamp = host.write_database(self.head.horizon.time.load(SeqCst))?;
        // Forgetting the oldest database is safe: its horizon then counts as from elsewhere.
        let age = |e: &&Written| (e.database.load(SeqCst) != 0).then(|| e.horizon.load(SeqCst));
        let entry = self.written_to(host.database());
        if let Some(entry) = entry.or_else(|| self.written.iter().min_by_key(age)) {
            entry.horizon.store(stamp.horizon, SeqCst);
            entry.lsn.store(stamp.lsn, SeqCst);
            entry.database.store(host.database(), SeqCst);
        }
        Ok(stamp.horizon)
    }
}
