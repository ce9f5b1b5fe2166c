//! The node number that this machine's address gives.

use ipnet::IpNet;
use snowflake_id_core::error::{Kind, Result};
use snowflake_id_core::node::host_part;

pub fn number(subnet: IpNet) -> Result<i64> {
    let interfaces = if_addrs::get_if_addrs().map_err(|error| {
        Kind::Refused.error(
            format!("could not list this machine's addresses: {error}"),
            "Let the server open netlink sockets, or use another snowflake_id.node_source.",
        )
    })?;
    host_part(subnet, interfaces.iter().map(if_addrs::Interface::ip).collect()).map(i64::from)
}
