//! A second opinion on the node settings, for a connection that can't tell whether the postmaster has
//! read the files as they are now (I11).
//!
//! A new child of the postmaster has exactly its settings. If a worker slot is free, one is started,
//! which leaves a summary of them in shared memory. Nothing fails for want of it.

use pgrx::bgworkers::BackgroundWorkerBuilder;
use snowflake_id_core::node::summary::Summary;
use snowflake_id_core::time::{Micros, Millis};

use super::raw::reload::Loaded;
use super::settings::{self, View};
use crate::key::raw::{clock, wait};
use crate::key::segment::{self, Segment};
use crate::pg::server;

/// How long to wait for the worker, and the pause between looks at its answer.
const PATIENCE: Micros = Millis::seconds(2).micros();
const PAUSE: Millis = Millis(2);

/// The postmaster's settings if they can be had, and otherwise `own`.
pub fn confirm(segment: &Segment, own: View) -> View {
    let Some(answer) = (own.loaded != Loaded::Surely).then(|| ask(segment)).flatten() else {
        return own;
    };
    if answer == Summary::of(&own.source) {
        View { loaded: Loaded::Surely, ..own }
    } else if let Some(source) = answer.source() {
        View { source: Ok(source), loaded: Loaded::Surely, ..own }
    } else {
        View { loaded: Loaded::Unlikely, ..own }
    }
}

#[cold]
fn ask(segment: &Segment) -> Option<Summary> {
    let (question, asked_at) = (segment.node.postmaster.ask(), clock::steady());
    BackgroundWorkerBuilder::new("snowflake_id settings")
        .set_library(&server::own_library())
        .set_function("snowflake_id_report_settings")
        .set_argument(Some(question.into()))
        .enable_shmem_access(None)
        .load_dynamic()
        .ok()?;
    loop {
        let answer = segment.node.postmaster.answer_to(question);
        if answer.is_some() || clock::steady() - asked_at > PATIENCE {
            return answer;
        }
        wait::for_lock(PAUSE);
    }
}

/// What the worker does.
pub fn report(question: u32) {
    if let Ok(segment) = segment::get() {
        segment.node.postmaster.answer(question, Summary::of(&settings::own_source()));
    }
}
