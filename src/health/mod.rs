//! The findings of `snowflake_health()` that concern no table. Those on tables are in `sql/health/`.

mod functions;
mod generator;
pub mod node;
mod probes;
#[allow(unsafe_code)]
mod raw;
mod registry;
mod version;

use crate::errors::Finding;
use crate::key::raw::lock::Observing;

pub fn findings() -> impl Iterator<Item = Finding> {
    let _observing = Observing::start();
    // Settling the node number needs the generator too, and would only report its fault again.
    let findings = match generator::findings() {
        Ok(findings) => node::findings().into_iter().chain(findings).collect(),
        Err(error) => vec![generator::fault(error)],
    };
    findings.into_iter().chain(version::finding())
}
