//! Finds out what the postmaster's settings say of the node number (I11).
//!
//! A connection's own settings are no evidence. It reads the files when it wakes, which may be long
//! after the reload and after the next edit, and a busy one has not read them at all. A new child of
//! the postmaster has exactly the postmaster's settings. So the connection has one started, the
//! witness, which reports them and exits.

use pgrx::bgworkers::{BackgroundWorkerStatus, DynamicBackgroundWorker};
use snowflake_id_core::error::{Kind, Result};
use snowflake_id_core::node::Source;
use snowflake_id_core::time::Millis;

use crate::server::worker;
use crate::settings;
use crate::sys::mailbox::Mailbox;
use crate::sys::{guc, wait};

/// How often to look for a free worker slot, and how long to wait in between.
const TRIES: u32 = 20;
const PAUSE: Millis = Millis(50);
/// Comes before a refusal's message, and again before its hint.
const SEPARATOR: char = '\0';

/// What the witness does.
pub fn testify(mailbox: u32) {
    let message = match settings::source() {
        Ok(source) => source.to_string(),
        Err(error) => format!("{SEPARATOR}{}{SEPARATOR}{}", error.message, error.hint),
    };
    Mailbox::deliver(mailbox, message.as_bytes());
}

/// The postmaster's source of the node number. `own` is this connection's.
pub fn server_source(own: &Source) -> Result<Source> {
    for _ in 0..TRIES {
        if let Some(answer) = ask() {
            return answer;
        }
        // Without a witness, a connection may stand in for one if it is as good as new itself.
        if guc::as_inherited() {
            return Ok(own.clone());
        }
        wait::for_witness(PAUSE);
    }
    Err(Kind::Refused.error(
        "this connection could not confirm the server's node settings, as no background worker could be started",
        "Reconnect, since a new connection needs none, or raise max_worker_processes.",
    ))
}

/// One try at the postmaster's source. `None` if no witness could be started, or it left no answer.
pub fn ask() -> Option<Result<Source>> {
    let mailbox = Mailbox::create();
    let witness = worker::start_witness(mailbox.handle())?;
    while !has_ended(&witness) {
        wait::for_witness(PAUSE);
    }
    let message = String::from_utf8(mailbox.message()).ok()?;
    match message.strip_prefix(SEPARATOR).and_then(|refusal| refusal.split_once(SEPARATOR)) {
        Some((cause, hint)) => Some(Err(Kind::Refused.error(cause, hint))),
        None => Source::parse(&message).map(Ok),
    }
}

fn has_ended(witness: &DynamicBackgroundWorker) -> bool {
    !matches!(witness.pid(), Ok(_) | Err(BackgroundWorkerStatus::NotYetStarted))
}
