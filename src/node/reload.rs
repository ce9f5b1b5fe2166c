//! Whether the configuration has been reloaded since this process last looked at the node settings.
//!
//! The postmaster reads the files and signals its children. A backend reads them for itself, but only
//! before its next statement, by when they may have been edited again.

use pgrx::pg_sys::TimestampTz;
use snowflake_id_core::time::{Micros, Millis, Steady};

use crate::key::raw::clock;
use crate::pg::local::LocalCell;
use crate::pg::server;

/// A statement that outlasts a reload can't hear of a second one, so it looks again this often.
const PENDING_LOOK_LASTS: Micros = Millis::seconds(1).micros();

const NEVER: TimestampTz = TimestampTz::MIN;
/// When the settings of the last finished look had been read.
static SEEN: LocalCell<TimestampTz> = LocalCell::new(NEVER);
/// When the last look began, if a reload was pending then.
static SEEN_PENDING: LocalCell<Option<Steady>> = LocalCell::new(None);
/// The process in which a reload has assigned a node setting. A child inherits the postmaster's.
static ASSIGNED_IN: LocalCell<Option<i32>> = LocalCell::new(None);

/// Whether there has been no reload since the last finished [`Look`].
#[inline(always)]
pub fn unchanged() -> bool {
    SEEN.get() == server::settings_read_at()
        && (!server::reload_is_pending() || has_just_seen_pending())
}

#[cold]
fn has_just_seen_pending() -> bool {
    SEEN_PENDING.get().is_some_and(|then| clock::steady() - then < PENDING_LOOK_LASTS)
}

/// Notes that a reload has assigned a node setting. Unlike the reload's time, this shows whatever the
/// clock does.
pub fn note_assignment() {
    ASSIGNED_IN.set(Some(server::pid()));
    SEEN.set(NEVER);
}

/// A look at the settings. It does not cover a reload that comes after its start.
pub struct Look {
    pending_at: Option<Steady>,
}

impl Look {
    pub fn start() -> Self {
        Self { pending_at: server::reload_is_pending().then(clock::steady) }
    }

    pub fn finish(self) {
        SEEN.set(server::settings_read_at());
        // The look may have waited for longer than it lasts.
        SEEN_PENDING.set(self.pending_at.map(|_| clock::steady()));
    }
}

/// When this process got its settings from the postmaster, unless there has been a reload since.
/// A background worker may have ignored one, and so never counts.
pub fn inherited_at() -> Option<TimestampTz> {
    let (started, read_at) = (server::process_start(), server::settings_read_at());
    // A time that is still to come was read before the clock stepped back.
    let has_read_again =
        started < read_at && read_at <= server::now() || ASSIGNED_IN.get() == Some(server::pid());
    let is_stale = has_read_again || server::reload_is_pending() || server::in_background_worker();
    (!is_stale).then_some(started)
}
