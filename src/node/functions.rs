//! The node number, as other servers and the registry ask for it.

use pgrx::prelude::*;
use snowflake_id_core::error::Kind;

use super::peer::{self, Answer};
use super::{last_node, registry};
use crate::errors::raise;
use crate::health;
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

/// The same, for a database that has not been updated from version 0.2.0.
#[pg_extern(sql = false)]
fn ask_citus_node(conninfo: &str) -> Record<3> {
    let Record([node, lack, _, failure]) = ask_server(conninfo);
    Record([node, lack, failure])
}

#[pg_extern(sql = false)]
fn registry_identity() -> i64 {
    registry::identity_of_database()
}

#[pg_extern(sql = false)]
fn inherit_last_node() {
    require_superuser("update the extension");
    let own = health::node::own_answer();
    let own = own.node.filter(|_| own.lack.is_none()).map(i64::from);
    if let Some(node) = own.or_else(last_node::in_file) {
        last_node::write(node);
    }
}

fn require_superuser(action: &str) {
    if !server::superuser() {
        let hint = "This function is internal. Use snowflake_health().";
        raise(Kind::NotPermitted.error(format!("must be superuser to {action}"), hint));
    }
}
