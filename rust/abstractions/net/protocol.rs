// SPDX-License-Identifier: GPL-2.0

//! What a stream protocol of `AF_INET` and `AF_INET6` has to do.

use super::socket::{Domain, MessageFlags, Queue, Shutdown, Socket};
use core::net::SocketAddr;
use kernel::iov::{IovIterDest, IovIterSource};
use kernel::prelude::*;

/// The per-socket state of a protocol, and its socket calls. All run in process context, and
/// any number at once, except that `close` runs alone and last.
///
/// An IPv4 address is always given as such, even where an `AF_INET6` socket shows it mapped.
pub trait Protocol: Send + Sync + Sized + 'static {
    /// The name in `/proc/net/protocols`.
    const NAME: &'static CStr;
    /// The third argument of `socket`.
    const NUMBER: u16;
    /// The module that sockets keep loaded.
    const MODULE: &'static ThisModule;

    /// The state of a new socket.
    fn new(domain: Domain) -> impl PinInit<Self>;
    /// `bind`.
    fn bind(&self, socket: &Socket, address: SocketAddr) -> Result;
    /// `listen`.
    fn listen(&self, socket: &Socket, backlog: u32) -> Result;
    /// `accept`, into `child` and its `state`, which nobody else can reach yet.
    fn accept(&self, socket: &Socket, flags: MessageFlags, state: &Self, child: &Socket) -> Result;
    /// `connect`.
    fn connect(&self, socket: &Socket, address: SocketAddr, flags: MessageFlags) -> Result;
    /// `getsockname`.
    fn local_address(&self) -> SocketAddr;
    /// `getpeername`. With `even_if_gone`, as `accept` asks, a connection that is over counts.
    fn peer_address(&self, even_if_gone: bool) -> Result<SocketAddr>;
    /// `sendmsg`. `EPIPE` is turned into the pending error, or raises `SIGPIPE`.
    fn send(
        &self,
        socket: &Socket,
        bytes: &mut IovIterSource<'_>,
        flags: MessageFlags,
    ) -> Result<usize>;
    /// `recvmsg`.
    fn receive(
        &self,
        socket: &Socket,
        bytes: &mut IovIterDest<'_>,
        flags: MessageFlags,
    ) -> Result<usize>;
    /// The bits of [`poll`](super::socket::poll) that hold. Must not sleep.
    fn poll(&self, socket: &Socket) -> u32;
    /// The `ioctl`s that ask how many bytes are queued.
    fn queued(&self, queue: Queue) -> Result<u32>;
    /// `shutdown`.
    fn shutdown(&self, socket: &Socket, how: Shutdown) -> Result;
    /// `setsockopt` of an integer, at any level but `SOL_SOCKET`.
    fn set_option(&self, level: u32, name: u32, value: i32) -> Result;
    /// `getsockopt` of an integer, at any level but `SOL_SOCKET`.
    fn option(&self, level: u32, name: u32) -> Result<i32>;
    /// The last reference to the socket is gone.
    fn close(&self, socket: &Socket);
}
