//! The findings of `snowflake_health()` that concern no table.

use std::cmp::Ordering;

use pgrx::prelude::*;
use snowflake_id_core::clock::Reading;
use snowflake_id_core::error::{Error, Kind, Result};
use snowflake_id_core::generator::horizon::ordinary_lead;
use snowflake_id_core::generator::operate;
use snowflake_id_core::generator::session::clock_refused;
use snowflake_id_core::generator::status::{HorizonFault, Status};
use snowflake_id_core::horizon::file;
use snowflake_id_core::host::{Host, OnRollback};
use snowflake_id_core::layout::presets::TWITTER;
use snowflake_id_core::time::Millis;

use crate::errors::Finding;
use crate::node;
use crate::server::host::{JUMP_HINT, Postgres};
use crate::server::{files, segment};
use crate::sys::lock::Observing;

#[pg_extern(sql = false)]
#[allow(clippy::type_complexity, reason = "pgrx reads the columns from the signature")]
fn server_findings() -> TableIterator<
    'static,
    (
        name!(code, &'static str),
        name!(severity, &'static str),
        name!(object, Option<String>),
        name!(problem, String),
        name!(hint, String),
    ),
> {
    TableIterator::new(findings().map(|it| (it.code, it.severity, None, it.problem, it.hint)))
}

/// The same, for the `snowflake_check()` of a database that has not been updated from version 0.1.0.
#[pg_extern(sql = false)]
fn server_problems() -> TableIterator<
    'static,
    (name!(severity, &'static str), name!(problem, String), name!(hint, String)),
> {
    TableIterator::new(findings().map(|it| (it.severity, it.problem, it.hint)))
}

fn findings() -> impl Iterator<Item = Finding> {
    let _observing = Observing::start();
    // Settling the node number needs the generator too, and would only report its fault again.
    let findings = match generator_findings() {
        Ok(findings) => node::findings::find().into_iter().chain(findings).collect(),
        Err(error) => vec![generator_fault(error)],
    };
    findings.into_iter().chain(version_finding())
}

fn generator_findings() -> Result<Vec<Finding>> {
    let shared = segment::get()?.shared;
    let status = Status::read(shared, &Postgres, &TWITTER)?;
    // Opening the file shows most faults before any call meets them. Only a write shows a full disk.
    let writable = files::require_writable(file::NAME)
        .and_then(|()| operate::repeat_failed_write(shared, &Postgres));
    let findings = [
        writable.err().map(generator_fault),
        jump_finding(status.clock),
        rollback_finding(status.clock),
        lead_finding(&status)?,
        horizon_finding(&status),
    ];
    Ok(findings.into_iter().flatten().collect())
}

fn generator_fault(error: Error) -> Finding {
    let from_disk = matches!(error.kind, Kind::Io | Kind::DiskFull);
    Finding::refusal(if from_disk { "file_unusable" } else { "generator_refused" }, error)
}

fn jump_finding(Reading { wall, now, .. }: Reading) -> Option<Finding> {
    let problem =
        format!("the clock jumped ahead to {wall}, and IDs follow the steady clock, at {now}");
    (wall != now).then(|| Finding::warning("clock_jumped", problem, JUMP_HINT))
}

fn rollback_finding(Reading { behind, .. }: Reading) -> Option<Finding> {
    let stops_calls = match Postgres.rules().on_rollback {
        OnRollback::Continue => false,
        // A short wait is what the setting asks for. To an application, a long one is a failure.
        OnRollback::Wait => behind > Millis::seconds(1),
        OnRollback::Error => behind > Millis::ZERO,
    };
    stops_calls.then(|| Finding::refusal("clock_behind", clock_refused(behind)))
}

fn lead_finding(status: &Status) -> Result<Option<Finding>> {
    if status.lead() <= ordinary_lead(&Postgres) {
        return Ok(None);
    }
    let (seconds, reached, floor) = (status.lead().0 / 1000, status.reached, node::floor()?);
    let hint = if floor > status.clock.now && reached - floor <= operate::BEYOND_NODE_FLOOR {
        format!("The node number was another server's until {floor}. The lead ends by itself.")
    } else {
        "IDs stay unique, but their times are ahead. Correct the clock if it is slow. \
         If it was wrongly ahead, run snowflake_rewind()."
            .into()
    };
    let problem = format!("IDs lead the clock by {seconds} s: the counter is at {reached}");
    Ok(Some(Finding::warning("ids_lead_clock", problem, hint)))
}

fn horizon_finding(status: &Status) -> Option<Finding> {
    let horizon = status.horizon.unwrap_or_default();
    let mend = "Run SELECT snowflake_nextval() in this database, which sets it anew.";
    match status.fault.as_ref()? {
        HorizonFault::Refused(error) => Some(Finding::refusal("horizon_refused", error.clone())),
        HorizonFault::Rewound if horizon - status.clock.now <= ordinary_lead(&Postgres) => None,
        HorizonFault::Rewound => Some(Finding::warning(
            "horizon_rewound",
            format!("this database's horizon, {horizon}, was given up by snowflake_rewind()"),
            format!(
                "This server ignores it here, but a dump or a copy of the database would take any server that far ahead. {mend}"
            ),
        )),
        HorizonFault::Fell { from } => Some(Finding::warning(
            "horizon_fell",
            format!("this database's horizon fell from {from} to {horizon}"),
            format!("A copy of the database on a slower clock could repeat its IDs. {mend}"),
        )),
    }
}

fn version_finding() -> Option<Finding> {
    let query = "SELECT extversion FROM pg_catalog.pg_extension \
                 WHERE extname OPERATOR(pg_catalog.=) 'snowflake_id'";
    let installed: String =
        Spi::connect(|client| client.select(query, None, &[])?.first().get_one()).ok()??;
    let library = env!("CARGO_PKG_VERSION");
    let numbers = |version: &str| -> Vec<u32> { version.split('.').flat_map(str::parse).collect() };
    let (code, hint) = match numbers(library).cmp(&numbers(&installed)) {
        Ordering::Equal => return None,
        Ordering::Greater => ("library_newer", "Run ALTER EXTENSION snowflake_id UPDATE in it."),
        Ordering::Less => (
            "library_older",
            "Install that version's package and reconnect. If the library is preloaded, restart.",
        ),
    };
    let problem =
        format!("the library is version {library}, and this database has version {installed}");
    Some(Finding::warning(code, problem, hint))
}
