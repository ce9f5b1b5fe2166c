//! Which node settings the postmaster has, since only those may change the number (I11).
//!
//! A new child of the postmaster has exactly its settings. A connection that has seen a reload may
//! have read the files late, or not yet. So it starts a short worker, which leaves a summary of the
//! settings that it inherited in shared memory.

use pgrx::bgworkers::{BackgroundWorkerBuilder, BackgroundWorkerStatus};
use pgrx::pg_sys::TimestampTz;
use snowflake_id_core::error::{Kind, Result};
use snowflake_id_core::node::NodeSource;
use snowflake_id_core::node::summary::Summary;
use snowflake_id_core::time::{Micros, Millis};

use super::{reload, settings};
use crate::key::raw::lock::{Lock, Name};
use crate::key::raw::{clock, wait};
use crate::key::segment::{self, Segment};
use crate::pg::server;

/// How long to wait for the worker, and the pause between looks at its answer.
const PATIENCE: Micros = Millis::seconds(2).micros();
const PAUSE: Millis = Millis(2);

/// The settings that the postmaster had at some moment.
pub struct Confirmed {
    pub source: Result<NodeSource>,
    pub as_of: TimestampTz,
}

/// The postmaster's settings, or `None` if this connection is to go on with the server's number.
/// It fails if neither is known to be right.
pub fn settings(segment: &Segment) -> Result<Option<Confirmed>> {
    settings::require_undisturbed()?;
    let own = settings::own_source(segment);
    if let Some(as_of) = reload::inherited_at() {
        return Ok(Some(Confirmed { source: own, as_of }));
    }
    let (node, as_of) = (&segment.node, server::now());
    let is_in_use = own.as_ref().is_ok_and(|own| node.is_from(own));
    // A time that is still to come was read before the clock stepped back, and proves nothing.
    let is_older = server::settings_read_at() < node.as_of.get() && node.as_of.get() <= as_of;
    if is_in_use && is_older && !server::reload_is_pending() {
        return Ok(None);
    }
    let answer = ask(segment);
    if answer == Some(Summary::of(&own)) {
        return Ok(Some(Confirmed { source: own, as_of }));
    }
    if let Some(source) = answer.and_then(Summary::source) {
        return Ok(Some(Confirmed { source: Ok(source), as_of }));
    }
    // A statement that began before the reload may finish. The next one looks again.
    let may_go_on = server::reload_is_pending()
        || answer.map_or(is_in_use || is_older, |answer| answer == node.summary());
    if may_go_on && node.has_number() {
        return Ok(None);
    }
    own?;
    Err(Kind::Refused.error(
        "this connection has read new node settings, and can't confirm that the server has them",
        "Reconnect. Any new connection that draws an ID applies the server's settings for all. \
         A free slot in max_worker_processes lets open connections do so too.",
    ))
}

/// `None` if no worker slot is free, or the worker does not answer in time.
///
/// After a reload all connections ask at once, and a worker for each would use up the slots. So one
/// connection at a time runs a worker, whose answer also serves those that were waiting.
#[cold]
fn ask(segment: &Segment) -> Option<Summary> {
    let questions = &segment.node.postmaster;
    let (question, asked_at) = (questions.ask(), clock::steady());
    let is_late = || clock::steady() - asked_at > PATIENCE;
    while questions.answer_to(question).is_none() && !is_late() {
        if let Some(_turn) = Lock::try_acquire(Name::SettingsWorker) {
            run_worker(questions.ask(), is_late);
            break;
        }
        wait::for_lock(PAUSE);
    }
    questions.answer_to(question)
}

/// Starts a worker if a slot is free, and waits for its end, which frees the slot for the next one.
fn run_worker(question: u32, is_late: impl Fn() -> bool) {
    let started = BackgroundWorkerBuilder::new("snowflake_id settings")
        .set_library(&server::own_library())
        .set_function("snowflake_id_report_settings")
        .set_argument(Some(question.into()))
        .enable_shmem_access(None)
        .load_dynamic();
    let Ok(worker) = started else { return };
    while !matches!(worker.pid(), Err(BackgroundWorkerStatus::Stopped)) && !is_late() {
        wait::for_lock(PAUSE);
    }
}

/// What the worker does.
pub fn report(question: u32) {
    if let Ok(segment) = segment::get() {
        segment.node.postmaster.answer(question, Summary::of(&settings::own_source(segment)));
    }
}
