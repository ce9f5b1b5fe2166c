//! The generator on a simulated server, where hours take no time.
#![cfg(not(loom))]

mod chaos;
mod clock;
mod horizon;
mod series;
#[path = "../support/mod.rs"]
mod support;
mod watermark;

use std::sync::Mutex;

use snowflake_id_core::generator::session::Session;
use snowflake_id_core::layout::Layout;
use snowflake_id_core::layout::presets::TWITTER;
use snowflake_id_core::time::{Millis, UnixMillis};
use support::{Machine, Memory};

fn layout(rest: &str) -> Layout {
    Layout::parse(format!("time=41 worker=5 {rest} epoch=2020-01-01T00:00:00.003Z").as_bytes())
        .unwrap()
}

/// A new server, which lives until the test ends.
fn boot() -> Machine<'static> {
    Machine::new(Box::leak(Box::<Mutex<_>>::default()), Box::leak(Box::<Memory>::default()))
}

/// The same server after a crash.
fn restart(machine: Machine<'static>) -> Machine<'static> {
    Machine { memory: Box::leak(Box::<Memory>::default()), ..machine }
}

/// The time of the next ID in the default layout.
fn next_time(machine: Machine, session: &mut Session) -> UnixMillis {
    TWITTER.time_of(machine.draw(session, &TWITTER, 1).unwrap()).unwrap()
}

/// How far a new connection's first ID is ahead of the true time.
fn lead(machine: Machine) -> Millis {
    use snowflake_id_core::host::Host;
    next_time(machine, &mut machine.session(0)) - (support::START + machine.uptime())
}
