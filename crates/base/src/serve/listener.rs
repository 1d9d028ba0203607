//! The listening socket.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

use socket2::{Domain, Socket, Type};

const BACKLOG: i32 = 1024;

/// Which socket options let others bind the same address.
#[derive(Clone, Copy, Default)]
pub struct Sharing {
    pub address: bool,
    pub port: bool,
}

pub fn listen(wanted: SocketAddr, sharing: Sharing) -> io::Result<TcpListener> {
    let (socket, address) = open(wanted.ip())?;
    // On Unix this only lets a restart bind past the last run's closing connections, and Go always sets it.
    // On Windows it lets anyone take the port, so there it waits for the flag.
    socket.set_reuse_address(cfg!(unix) || sharing.address || sharing.port)?;
    #[cfg(unix)]
    socket.set_reuse_port(sharing.port)?;
    socket.set_nonblocking(true)?;
    socket.bind(&SocketAddr::new(address, wanted.port()).into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

/// A socket for `address`, and the address to bind it to.
fn open(address: IpAddr) -> io::Result<(Socket, IpAddr)> {
    let socket = |address| Socket::new(Domain::for_address(SocketAddr::new(address, 0)), Type::STREAM, None);
    if !address.is_unspecified() {
        return Ok((socket(address)?, address));
    }
    let (any_v4, any_v6) = (Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into());
    match socket(any_v6).and_then(|both| both.set_only_v6(false).map(|()| both)) {
        Ok(both) => Ok((both, any_v6)),
        // A kernel without IPv6.
        Err(_) => Ok((socket(any_v4)?, any_v4)),
    }
}
