//! Loopback ports that parallel tests cannot take from each other.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::ops::Range;

use super::Error;

/// Below the kernel's ephemeral range, so that no outgoing connection or `bind` to port 0 lands here.
const RANGE: Range<u16> = 15_000..30_000;
const ATTEMPTS: usize = 200;

/// A TCP port on 127.0.0.1 that no other `Port`, in any process, has while this one exists.
///
/// The TCP port itself is left unbound, for a server to bind as often as it restarts.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    /// The UDP port of the same number is the lock: machine-wide, and freed however we end.
    _lock: UdpSocket,
}

impl Port {
    /// Finds a free port.
    pub fn reserve() -> Result<Self, Error> {
        let attempt = || {
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, fastrand::u16(RANGE)));
            let lock = UdpSocket::bind(address)?;
            TcpListener::bind(address)?;
            Ok(Self { address, _lock: lock })
        };
        (1..ATTEMPTS).fold(attempt(), |outcome, _| outcome.or_else(|_| attempt())).map_err(Error::NoPort)
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.address.port()
    }

    /// `127.0.0.1` and the port.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}
