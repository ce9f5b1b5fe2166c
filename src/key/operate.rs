//! What an operator looks at and acts with.

use pgrx::prelude::*;
use snowflake_id_core::error::Kind;
use snowflake_id_core::generator::horizon::ordinary_lead;
use snowflake_id_core::generator::locked::STEP;
use snowflake_id_core::generator::operate;
use snowflake_id_core::generator::shared::Shared;
use snowflake_id_core::generator::slot::{self, Slot};
use snowflake_id_core::generator::status::Status;
use snowflake_id_core::host::{DatabaseHost, Host};
use snowflake_id_core::layout::presets::TWITTER;
use snowflake_id_core::time::{Micros, UnixMillis};

use super::backend::require_writable;
use super::host::Postgres;
use super::raw::layout::SqlLayout;
use super::raw::lock::Observing;
use super::segment;
use crate::errors::{OrRaise, raise, warn};
use crate::node;
use crate::pg::datum::{Record, column};
use crate::pg::{server, wal};
use crate::time::{interval, timestamp};

fn shared() -> Shared<'static> {
    segment::get().or_raise().shared
}

fn slots() -> &'static [Slot] {
    segment::get().or_raise().watermarks.slots
}

#[pg_extern(sql = false)]
fn server_status() -> Record<8> {
    let _observing = Observing::start();
    let (source, node) = crate::health::node::describe();
    let status = Status::read(shared(), &Postgres, &TWITTER).or_raise();
    let (ids_issued, last_id) = slot::totals(slots());
    Record([
        column(node),
        column(source),
        column(ids_issued),
        column(last_id),
        column(interval(status.lead())),
        column(shared().state.clock.rollbacks()),
        column(shared().waits()),
        column(status.horizon.map(timestamp)),
    ])
}

#[pg_extern(sql = false)]
fn backend_activity() -> TableIterator<
    'static,
    (name!(pid, i32), name!(ids_issued, i64), name!(last_id, i64), name!(cached, i64)),
> {
    let active = slots().iter().filter_map(Slot::activity);
    TableIterator::new(active.map(|a| (a.pid as i32, a.ids_issued, a.last_id, a.cached as i64)))
}

#[pg_extern(sql = false)]
fn next_time(layout: SqlLayout) -> TimestampWithTimeZone {
    let _observing = Observing::start();
    timestamp(Status::read(shared(), &Postgres, &layout).or_raise().next_time)
}

#[pg_extern(sql = false)]
fn seed_horizon() {
    require_operator("seed the horizon");
    operate::seed_database(shared(), &Postgres).or_raise();
}

#[pg_extern(sql = false)]
fn absorb_horizon() {
    require_writable("absorb the horizon").or_raise();
    operate::synchronise(shared(), &Postgres, UnixMillis::MIN).or_raise();
}

#[pg_extern(sql = false)]
fn snowflake_advance(id: i64, layout: SqlLayout) {
    require_operator("run snowflake_advance()");
    operate::advance(shared(), &Postgres, &layout, id).or_raise();
    make_horizon_durable();
    let time = layout.time_of(id).or_raise();
    if time - Postgres.now() > ordinary_lead(&Postgres) {
        warn(
            format!("IDs of every layout and database now have times after {time}"),
            "If the ID or the layout was wrong, run snowflake_rewind().",
        );
    }
}

#[pg_extern(sql = false)]
fn snowflake_rewind() {
    require_operator("run snowflake_rewind()");
    let rewound = operate::rewind(shared(), &Postgres, node::floor().or_raise()).or_raise();
    make_horizon_durable();
    let Some(until) = rewound.gave_up_until else {
        return notice!(
            "there was nothing to rewind, as neither the server nor this database is far ahead of the clock; \
             run snowflake_health() in each database that has not generated since a restore or a promotion"
        );
    };
    warn(
        format!("IDs with times from {} to {until} may be issued again", rewound.to),
        "In each database, snowflake_check() lists the keys that hold IDs ahead of the clock. \
         Renumber those rows before then.",
    );
    // The counters now stand about a step ahead. Return when the clock has caught up.
    let lead = (rewound.to - shared().peek_clock(&Postgres).now).min(STEP + STEP);
    let end = Postgres.steady() + lead.micros();
    while end - Postgres.steady() > Micros::ZERO {
        Postgres.sleep((end - Postgres.steady()).millis());
    }
}

/// What an operator is told is done must outlast a failover, whether or not the transaction commits.
/// The wait is for the horizon's last write, which may be another connection's.
fn make_horizon_durable() {
    wal::make_durable(Postgres.read_database().or_raise().lsn);
}

fn require_operator(action: &str) {
    if !server::superuser() {
        let hint = "It affects every database of the server.";
        raise(Kind::NotPermitted.error(format!("must be superuser to {action}"), hint));
    }
    require_writable(action).or_raise();
}
