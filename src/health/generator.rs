//! What the health check says of the clock and the horizons.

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
use crate::key::host::{JUMP_HINT, Postgres};
use crate::key::{files, segment};
use crate::node;

pub fn findings() -> Result<Vec<Finding>> {
    let shared = segment::get()?.shared;
    let status = Status::read(shared, &Postgres, &TWITTER)?;
    // Opening the file shows most faults before any call meets them. Only a write shows a full disk.
    let writable = files::require_writable(file::NAME)
        .and_then(|()| operate::repeat_failed_write(shared, &Postgres));
    let findings = [
        writable.err().map(fault),
        jump_finding(status.clock),
        rollback_finding(status.clock),
        lead_finding(&status)?,
        horizon_finding(&status),
    ];
    Ok(findings.into_iter().flatten().collect())
}

pub fn fault(error: Error) -> Finding {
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
