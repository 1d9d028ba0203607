//! The host's primary address. It is found anew at each use, since a network plugin may move it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs, UdpSocket};

use serde::Deserialize;

use super::warn_once;

/// Reserved addresses that no route but the default one is likely to cover.
const FAR_AWAY: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::new(192, 88, 99, 1)), IpAddr::V6(Ipv6Addr::new(0x2001, 2, 0, 0, 0, 0, 0, 1))];

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NodeIp {
    pub(super) address: Option<IpAddr>,
    interfaces: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot work out NODE_IP: there is no default route, and the host's name has no address; \
     set `address` or `interfaces` under `nodeIP`"
)]
pub(crate) struct NoAddress;

impl NodeIp {
    /// The last resort may wait for DNS.
    pub(super) fn find(&self) -> Result<IpAddr, NoAddress> {
        let of_interface = || self.interfaces.iter().find_map(|name| sole(addresses_of(name)));
        let of_route = || FAR_AWAY.into_iter().find_map(source_towards);
        self.address.or_else(of_interface).or_else(of_route).or_else(of_hostname).ok_or(NoAddress)
    }
}

fn addresses_of(interface: &str) -> Vec<IpAddr> {
    let all = if_addrs::get_if_addrs().unwrap_or_default();
    all.iter().filter(|each| each.name == interface).map(|each| each.ip()).collect()
}

/// An interface's one global address. IPv6 counts only where there is no IPv4, so that dual stack has one.
pub(super) fn sole(mut addresses: Vec<IpAddr>) -> Option<IpAddr> {
    addresses.retain(is_global);
    if addresses.iter().any(IpAddr::is_ipv4) {
        addresses.retain(IpAddr::is_ipv4);
    }
    addresses.pop().filter(|_| addresses.is_empty())
}

fn is_global(address: &IpAddr) -> bool {
    let is_link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    !is_link_local && !address.is_loopback() && !address.is_unspecified()
}

/// Connecting a datagram socket only asks the routing table. No packet is sent.
fn source_towards(destination: IpAddr) -> Option<IpAddr> {
    let any: IpAddr =
        if destination.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect((destination, 9)).ok()?;
    Some(socket.local_addr().ok()?.ip()).filter(is_global)
}

fn of_hostname() -> Option<IpAddr> {
    let addresses = (gethostname::gethostname().into_string().ok()?, 0)
        .to_socket_addrs()
        .ok()?
        .map(|address| address.ip());
    let best = addresses.min_by_key(|address| (!is_global(address), address.is_ipv6()))?;
    warn_once("NODE_IP comes from the host's name, for want of a default route; set `nodeIP`".into());
    Some(best)
}
