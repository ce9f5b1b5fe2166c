//! The node numbers of a Citus cluster.

use pgrx::prelude::*;
use snowflake_id_core::error::Kind;

use crate::errors::raise;
use crate::node::citus;
use crate::sys::datum::{Record, column};
use crate::sys::server;

#[pg_extern(sql = false)]
fn citus_number() -> Record<2> {
    let citus::Answer { node, lack } = citus::own_answer();
    Record([column(node), column(lack)])
}

#[pg_extern(sql = false)]
fn ask_citus_node(conninfo: &str) -> Record<3> {
    if !server::superuser() {
        raise(Kind::NotPermitted.error(
            "must be superuser to ask another node",
            "Use snowflake_health(), which asks them all.",
        ));
    }
    let (node, lack, failure) = match citus::ask(conninfo) {
        Ok(answer) => (answer.node, answer.lack, None),
        Err(cause) => (None, None, Some(cause)),
    };
    Record([column(node), column(lack), column(failure)])
}
