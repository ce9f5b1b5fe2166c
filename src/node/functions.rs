//! The node number, as other servers and the registry ask for it.

use pgrx::prelude::*;
use snowflake_id_core::error::Kind;
use snowflake_id_core::node::last::LastNode;
use snowflake_id_core::record;

use super::peer::{self, Answer};
use super::{last_node, registry};
use crate::errors::raise;
use crate::health;
use crate::key::files;
use crate::pg::datum::{Record, column};
use crate::pg::server;

#[pg_extern(sql = false)]
fn citus_number() -> Record<2> {
    let Answer { node, lack } = health::node::own_answer();
    Record([column(node), column(lack)])
}

#[pg_extern(sql = false)]
fn ask_server(conninfo: &str) -> Record<4> {
    require_superuser("ask another server");
    let (server, Answer { node, lack }, failure) = match peer::ask(conninfo) {
        Ok((server, answer)) => (Some(server), answer, None),
        Err(cause) => (None, Answer::default(), Some(cause)),
    };
    Record([column(node), column(lack), column(server), column(failure)])
}

#[pg_extern(sql = false)]
fn registry_identity() -> i64 {
    registry::identity_of_database()
}

/// Gives a new sequence `last_node` its first value. An update from 0.2.0 gives it the number in that
/// version's file, which was one for the whole server.
#[pg_extern(sql = false)]
fn seed_last_node(from_old_file: bool) {
    const OLD_FILE: &str = "snowflake_id.last_node";
    require_superuser("seed the last node number");
    let bytes = from_old_file.then(|| files::read(OLD_FILE).ok()?).flatten();
    let node =
        bytes.and_then(|bytes| record::unseal(OLD_FILE, &bytes).ok()?.map(|([node], _)| node));
    last_node::write(LastNode(node.filter(|node| *node >= 0)));
}

fn require_superuser(action: &str) {
    if !server::superuser() {
        let hint = "This function is internal. Use snowflake_health().";
        raise(Kind::NotPermitted.error(format!("must be superuser to {action}"), hint));
    }
}
