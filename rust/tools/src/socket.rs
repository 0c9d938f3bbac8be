// SPDX-License-Identifier: GPL-2.0

//! Opens stream sockets, over sluice or over TCP.
//!
//! Only plain `socket()` and `accept()` are used, without `SOCK_CLOEXEC`: given
//! that flag or `accept4()`, the rsockets preload library is silently bypassed.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde::Serialize;
use socket2::{Domain, Socket, Type};

const IPPROTO_SLUICE: i32 = 253;

/// What carries a socket's bytes.
#[derive(Clone, Copy, Debug, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    Sluice,
    Tcp,
}

impl Protocol {
    fn open(self, address: SocketAddr) -> Result<Socket> {
        let open = |number| Socket::new_raw(Domain::for_address(address), Type::STREAM, number);
        match self {
            Self::Sluice => open(Some(IPPROTO_SLUICE.into()))
                .context("cannot open a sluice socket (is the module loaded?)"),
            Self::Tcp => open(None).context("cannot open a TCP socket"),
        }
    }

    pub fn connect(self, address: SocketAddr) -> Result<Socket> {
        let socket = self.open(address)?;
        socket
            .connect(&address.into())
            .with_context(|| format!("cannot connect to {address}"))?;
        without_delay(socket)
    }

    pub fn listen(self, address: SocketAddr) -> Result<Listener> {
        let socket = self.open(address)?;
        socket
            .set_reuse_address(true)
            .and_then(|()| socket.bind(&address.into()))
            .and_then(|()| socket.listen(1))
            .with_context(|| format!("cannot listen on {address}"))?;
        Ok(Listener(socket))
    }
}

/// A socket that is ready for connections.
pub struct Listener(Socket);

impl Listener {
    /// The bound address, which tells what port 0 became.
    pub fn address(&self) -> Result<SocketAddr> {
        let address = self.0.local_addr().context("cannot name the listener")?;
        address.as_socket().context("the listener is not on IP")
    }

    pub fn accept(&self) -> Result<Socket> {
        let (socket, _) = self.0.accept_raw().context("cannot accept")?;
        without_delay(socket)
    }
}

fn without_delay(socket: Socket) -> Result<Socket> {
    socket
        .set_tcp_nodelay(true)
        .context("cannot set TCP_NODELAY")?;
    Ok(socket)
}
