//! From the node settings, as text, to where this server's number comes from.

pub mod shared;

use std::fmt;
use std::hash::Hasher;
use std::net::IpAddr;

use ipnet::IpNet;
use siphasher::sip::SipHasher13;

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
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// Nobody set a number, so it is 0.
    Unset,
    Settings(i32),
    Address(IpNet),
    Registry {
        conninfo: String,
        reuse: bool,
    },
}

impl Source {
    pub fn name(&self) -> SourceName {
        match self {
            Self::Unset | Self::Settings(_) => SourceName::Settings,
            Self::Address(_) => SourceName::Address,
            Self::Registry { .. } => SourceName::Registry,
        }
    }

    /// A hash that is never 0, by which backends compare their settings. It is the same in every
    /// build, and the one that version 0.1.0 computes on 64-bit little-endian machines (I8).
    pub fn fingerprint(&self) -> u64 {
        let variant =
            |index: u64, fields: &[&[u8]]| [&index.to_le_bytes()[..], &fields.concat()].concat();
        let bytes = match self {
            Self::Unset => variant(0, &[]),
            Self::Settings(node) => variant(1, &[&node.to_le_bytes()]),
            Self::Address(IpNet::V4(net)) => {
                variant(2, &[&variant(0, &[&net.addr().octets(), &[net.prefix_len()]])])
            }
            Self::Address(IpNet::V6(net)) => {
                variant(2, &[&variant(1, &[&net.addr().octets(), &[net.prefix_len()]])])
            }
            Self::Registry { conninfo, reuse } => {
                variant(3, &[conninfo.as_bytes(), &[0xff, u8::from(*reuse)]])
            }
        };
        let mut hasher = SipHasher13::new();
        hasher.write(&bytes);
        hasher.finish() | 1
    }

    /// Reads what `Display` writes.
    pub fn parse(text: &str) -> Option<Self> {
        let registry =
            |conninfo: &str, reuse| Some(Self::Registry { conninfo: conninfo.into(), reuse });
        match text.split_once(' ').unwrap_or((text, "")) {
            ("unset", "") => Some(Self::Unset),
            ("settings", node) => node.parse().ok().map(Self::Settings),
            ("address", subnet) => parse_subnet(subnet).map(Self::Address),
            ("registry", conninfo) => registry(conninfo, true),
            ("registry-without-reuse", conninfo) => registry(conninfo, false),
            _ => None,
        }
    }
}

/// The form in which one process tells another.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unset => write!(f, "unset"),
            Self::Settings(node) => write!(f, "settings {node}"),
            Self::Address(subnet) => write!(f, "address {subnet}"),
            Self::Registry { conninfo, reuse: true } => write!(f, "registry {conninfo}"),
            Self::Registry { conninfo, reuse: false } => {
                write!(f, "registry-without-reuse {conninfo}")
            }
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
    const ALL: [Self; 3] = [Self::Settings, Self::Address, Self::Registry];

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
    pub fn source(&self) -> Result<Source> {
        let needs = |setting: &str, source: SourceName| {
            let source = source.as_str();
            let cause = format!("node_source is {source}, but snowflake_id.{setting} is empty");
            Kind::Refused.error(format!("snowflake_id.{cause}"), FIX)
        };
        match self.node_source.unwrap_or(SourceName::Settings) {
            SourceName::Settings => self.number(),
            name @ SourceName::Address => {
                self.subnet.map(Source::Address).ok_or_else(|| needs("subnet", name))
            }
            name @ SourceName::Registry => Ok(Source::Registry {
                conninfo: self.registry.clone().ok_or_else(|| needs("registry", name))?,
                reuse: self.registry_reuse.unwrap_or(true),
            }),
        }
    }

    fn number(&self) -> Result<Source> {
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
            Some(node) => Ok(Source::Settings(node)),
            None if self.datacenter_id.or(self.worker_id).is_some() => Ok(Source::Settings(pair)),
            None if self.require_node == Some(true) => Err(Kind::Refused.error(
                "snowflake_id.require_node is on, and nobody set a node number",
                "Set snowflake_id.worker_id, node_id or node_source, and reload.",
            )),
            None => Ok(Source::Unset),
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
