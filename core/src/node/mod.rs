//! From the node settings, as text, to where this server's number comes from.

pub mod last;
pub mod shared;
pub mod summary;

use std::net::IpAddr;

use ipnet::IpNet;

use crate::error::{Error, Kind, Quoted, Result};

pub const FIX: &str = "Correct it in the server's configuration, and reload.";

/// The node settings, each `None` unless somebody set it.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub datacenter_id: Option<i32>,
    pub worker_id: Option<i32>,
    pub node_id: Option<i32>,
    pub node_source: Option<SourceName>,
    pub subnet: Option<IpNet>,
    pub require_node: Option<bool>,
    pub registry: Option<String>,
    pub registry_reuse: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceName {
    Settings,
    Address,
    Registry,
}

/// Where the settings take the node number from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum NodeSource {
    /// Nobody set a number, so it is 0.
    Unset,
    Settings(i32),
    Address(IpNet),
    Registry {
        conninfo: String,
        reuse: bool,
    },
}

impl NodeSource {
    pub fn name(&self) -> SourceName {
        match self {
            Self::Unset | Self::Settings(_) => SourceName::Settings,
            Self::Address(_) => SourceName::Address,
            Self::Registry { .. } => SourceName::Registry,
        }
    }
}

/// The error for a setting whose text is not one of `wanted`.
pub fn invalid_setting(name: &str, text: &str, wanted: &str) -> Error {
    Kind::BadArgument.error(
        format!("invalid value for snowflake_id.{name}: {}", Quoted(text)),
        format!("It must be {wanted}."),
    )
}

impl SourceName {
    pub const ALL: [Self; 3] = [Self::Settings, Self::Address, Self::Registry];

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|name| text.eq_ignore_ascii_case(name.as_str()))
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Settings => "settings",
            Self::Address => "address",
            Self::Registry => "registry",
        }
    }
}

/// A subnet whose host part fits a node number.
pub fn parse_subnet(text: &str) -> Option<IpNet> {
    let subnet = text.parse::<IpNet>().ok()?.trunc();
    (subnet.max_prefix_len() - subnet.prefix_len() <= 31).then_some(subnet)
}

impl Settings {
    pub fn source(&self) -> Result<NodeSource> {
        let needs = |setting: &str, source: SourceName| {
            let source = source.as_str();
            let cause = format!("node_source is {source}, but snowflake_id.{setting} is empty");
            Kind::Refused.error(format!("snowflake_id.{cause}"), FIX)
        };
        match self.node_source.unwrap_or(SourceName::Settings) {
            SourceName::Settings => self.number(),
            name @ SourceName::Address => {
                self.subnet.map(NodeSource::Address).ok_or_else(|| needs("subnet", name))
            }
            name @ SourceName::Registry => Ok(NodeSource::Registry {
                conninfo: self.registry.clone().ok_or_else(|| needs("registry", name))?,
                reuse: self.registry_reuse.unwrap_or(true),
            }),
        }
    }

    fn number(&self) -> Result<NodeSource> {
        let (datacenter, worker) = (self.datacenter_id.unwrap_or(0), self.worker_id.unwrap_or(0));
        let pair = datacenter * 32 + worker;
        match self.node_id.filter(|node| *node >= 0) {
            Some(node) if pair != 0 => Err(Kind::Refused.error(
                format!(
                    "snowflake_id.node_id is {node}, \
                     but datacenter_id is {datacenter} and worker_id is {worker}"
                ),
                "Set either node_id or the pair, and reload.",
            )),
            Some(node) => Ok(NodeSource::Settings(node)),
            None if self.datacenter_id.or(self.worker_id).is_some() => {
                Ok(NodeSource::Settings(pair))
            }
            None if self.require_node == Some(true) => Err(Kind::Refused.error(
                "snowflake_id.require_node is on, and nobody set a node number",
                "Set snowflake_id.worker_id, node_id or node_source, and reload.",
            )),
            None => Ok(NodeSource::Unset),
        }
    }
}

/// The host part of the one address that lies in `subnet`.
pub fn host_part(subnet: IpNet, mut addresses: Vec<IpAddr>) -> Result<i32> {
    addresses.retain(|address| subnet.contains(address));
    addresses.sort();
    addresses.dedup();
    let [address] = addresses[..] else {
        let found = if addresses.is_empty() { "no address" } else { "several addresses" };
        let list: String = addresses.iter().map(|address| format!(", {address}")).collect();
        return Err(Kind::Refused.error(
            format!("this machine has {found} in snowflake_id.subnet {subnet}{list}"),
            "Set a subnet that holds exactly one of its addresses, and reload.",
        ));
    };
    let bits = |address: IpAddr| match address {
        IpAddr::V4(address) => u128::from(address.to_bits()),
        IpAddr::V6(address) => address.to_bits(),
    };
    Ok((bits(address) & bits(subnet.hostmask())) as i32)
}
