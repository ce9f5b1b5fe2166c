//! The file in which a server remembers its last claim, for a start while the registry is down.
//!
//! Base backups and `pg_rewind` copy it from server to server. So it also names the claimant: who
//! made the claim, and of which registry. A claim counts only for that claimant.

use snowflake_id_core::error::Result;
use snowflake_id_core::node::shared::Claim;
use snowflake_id_core::record;
use snowflake_id_core::time::UnixMillis;

use crate::key::files;

pub const NAME: &str = "snowflake_id.node";

/// The claim and its claimant. `None` if the file is missing or damaged, or its claim was erased.
pub fn read() -> Result<Option<(Claim, Vec<u8>)>> {
    let bytes = files::read(NAME)?.unwrap_or_default();
    let record = record::unseal(NAME, &bytes)?.filter(|(_, claimant)| !claimant.is_empty());
    Ok(record.map(|([node, floor, claims], claimant)| {
        (Claim { node, floor: UnixMillis(floor), claims }, claimant.to_vec())
    }))
}

pub fn is_damaged() -> bool {
    let bytes = files::read(NAME).ok().flatten();
    bytes.is_some_and(|bytes| matches!(record::unseal::<3>(NAME, &bytes), Ok(None)))
}

pub fn holds(claim: Claim, claimant: &[u8]) -> bool {
    matches!(read(), Ok(Some(stored)) if stored.0 == claim && stored.1 == claimant)
}

pub fn write(claim: Claim, claimant: &[u8]) -> Result<()> {
    files::write(NAME, &record::seal(&[claim.node, claim.floor.0, claim.claims], claimant))
}

/// Fails if `write` would.
pub fn require_writable(claimant: &[u8]) -> Result<()> {
    files::rehearse_write(NAME, &record::seal(&[0; 3], claimant))
}

pub fn erase() -> Result<()> {
    files::write(NAME, &record::seal(&[0; 3], &[]))
}

/// Erases the stored claim if `newer` shows that its number has been released since.
pub fn erase_if_outdated_by(newer: Claim) -> Result<()> {
    match read() {
        Ok(Some((old, _))) if (old.node, old.floor) != (newer.node, newer.floor) => erase(),
        _ => Ok(()),
    }
}
