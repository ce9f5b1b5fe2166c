//! What an operator looks at and acts with.

use pgrx::prelude::*;

use super::generate::require_writable;
use crate::errors::{OrRaise, raise, warn};
use crate::host::Postgres;
use crate::node;
use crate::sys::datum::Record;
use crate::sys::datum::SqlLayout;
use crate::sys::{server, shmem};
use crate::time::{interval, timestamp};
use snowflake_id_core::error::{Error, Kind};
use snowflake_id_core::generator::horizon::{STEP, Survey, ordinary_lead};
use snowflake_id_core::generator::host::Host;
use snowflake_id_core::generator::shared::Shared;
use snowflake_id_core::generator::slot::{self, Slot};
use snowflake_id_core::layout::presets::TWITTER;
use snowflake_id_core::time::UnixMillis;

fn shared() -> Shared<'static> {
    shmem::segment().or_raise().shared
}

fn lead(survey: &Survey) -> i64 {
    (survey.reached - Postgres.now()).max(0)
}

#[pg_extern(sql = false)]
fn server_status() -> Record<8> {
    let (source, node) = node::describe();
    let survey = shared().survey(&Postgres, &TWITTER).or_raise();
    let (ids_issued, last_id) = slot::totals(shmem::segment().or_raise().slots);
    Record([
        node.into_datum(),
        source.into_datum(),
        ids_issued.into_datum(),
        last_id.into_datum(),
        interval(lead(&survey)).into_datum(),
        shared().head.clock.rollbacks().into_datum(),
        shared().waits().into_datum(),
        survey.horizon.map(timestamp).into_datum(),
    ])
}

#[pg_extern(sql = false)]
fn backend_activity() -> SetOfIterator<'static, Record<4>> {
    SetOfIterator::new(shmem::segment().or_raise().slots.iter().filter_map(Slot::activity).map(
        |a| {
            Record([
                (a.pid as i32).into_datum(),
                a.ids_issued.into_datum(),
                a.last_id.into_datum(),
                (a.cached as i64).into_datum(),
            ])
        },
    ))
}

/// The findings of `snowflake_check()` that are not about tables.
#[pg_extern(sql = false)]
fn server_problems() -> SetOfIterator<'static, Record<3>> {
    let mut problems = node::problems();
    match shared().survey(&Postgres, &TWITTER) {
        Err(error) | Ok(Survey { refusal: Some(error), .. }) => problems.push(("error", error)),
        Ok(survey) if lead(&survey) > ordinary_lead(Postgres.rules().max_drift) => {
            let problem = format!(
                "IDs lead the clock by {} s: the counter is at {}",
                lead(&survey) / 1000,
                UnixMillis(survey.reached)
            );
            let hint = "IDs stay unique, but their times are ahead. Correct the clock if it is \
                        slow. If it was wrongly ahead, run snowflake_rewind().";
            problems.push(("warning", Kind::Refused.error(problem, hint)));
        }
        Ok(_) => {}
    }
    SetOfIterator::new(problems.into_iter().map(|(severity, Error { message, hint, .. })| {
        Record([severity.into_datum(), message.into_datum(), hint.into_datum()])
    }))
}

#[pg_extern(sql = false)]
fn next_time(layout: SqlLayout) -> TimestampWithTimeZone {
    timestamp(shared().survey(&Postgres, &layout).or_raise().next_time)
}

#[pg_extern(sql = false)]
fn snowflake_advance(id: i64, layout: SqlLayout) {
    require_operator("run snowflake_advance()");
    shared().advance(&Postgres, &layout, id).or_raise();
    let time = layout.time_of(id).or_raise();
    if time - Postgres.now() > ordinary_lead(Postgres.rules().max_drift) {
        warn(
            format!("IDs of every layout and database now have times after {}", UnixMillis(time)),
            "If the ID or the layout was wrong, run snowflake_rewind().",
        );
    }
}

#[pg_extern(sql = false)]
fn snowflake_rewind() {
    require_operator("run snowflake_rewind()");
    let Some((from, to)) = shared().rewind(&Postgres).or_raise() else {
        return notice!(
            "neither the server nor this database was ahead of the clock; \
             run snowflake_check() in any that has not generated since a restore or a promotion"
        );
    };
    warn(
        format!(
            "IDs with times from {} to {} may be issued again",
            UnixMillis(from),
            UnixMillis(to)
        ),
        "In each database, snowflake_check() lists the keys that hold IDs ahead of the clock. \
         Renumber those rows before then.",
    );
    // The counters now stand one step ahead. Return when the clock has caught up.
    let until = Postgres.monotonic() + STEP * 1000;
    while let left @ 1.. = (until - Postgres.monotonic()) / 1000 {
        Postgres.sleep(left);
    }
}

fn require_operator(action: &str) {
    if !server::superuser() {
        let hint = "It affects every database of the server.";
        raise(Kind::NotPermitted.error(format!("must be superuser to {action}"), hint));
    }
    require_writable(action).or_raise();
}
