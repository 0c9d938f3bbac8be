// SPDX-License-Identifier: GPL-2.0

//! `SOCK_STREAM` over IPv4: the socket calls, with TCP's errors.

mod setup;

use crate::abstractions::bh_lock::{new_bh_lock, BhLock};
use crate::abstractions::net::protocol::Protocol;
use crate::abstractions::net::socket::{poll, MessageFlags, Shutdown, Socket, NO_DELAY};
use crate::abstractions::wait::Timeout;
use crate::transport::{Connection, Listener, Progress};
use core::net::{Ipv4Addr, SocketAddrV4};
use kernel::iov::{IovIterDest, IovIterSource};
use kernel::prelude::*;
use kernel::sync::atomic::{AtomicFlag, Relaxed};
use kernel::sync::{new_mutex, Arc, Mutex, SetOnce};

/// What a socket is doing, short of being connected.
#[derive(Clone)]
enum Activity {
    Idle,
    /// It holds an address, and may be listening.
    Bound(Arc<Listener>),
    /// A `connect` has started, and its outcome has not been collected.
    Connecting(Arc<Connection>),
}

/// The state of one socket.
#[pin_data]
pub struct StreamSocket {
    /// Set once and for all, so that sending and receiving need no lock to find it.
    connection: SetOnce<Arc<Connection>>,
    #[pin]
    activity: BhLock<Activity>,
    /// Serialises changes of `activity`, and holds the address that `bind` chose.
    #[pin]
    setup: Mutex<SocketAddrV4>,
    /// Only remembered: a lone message always goes at once.
    no_delay: AtomicFlag,
}

impl StreamSocket {
    fn activity(&self) -> Activity {
        self.activity.lock().clone()
    }

    /// The connection, if an attempt has ever succeeded.
    #[inline]
    fn connected(&self) -> Option<&Arc<Connection>> {
        self.connection.as_ref().or_else(|| self.notice_success())
    }

    #[cold]
    fn notice_success(&self) -> Option<&Arc<Connection>> {
        // Under the lock, so that no caller sees another one half-way through.
        let activity = self.activity.lock();
        match &*activity {
            Activity::Connecting(attempt) if attempt.progress() == Progress::Connected => {
                self.connection.populate(attempt.clone());
            }
            _ => {}
        }
        self.connection.as_ref()
    }

    /// The connection, after waiting for an attempt that is under way. Failing that, the pending
    /// error or `otherwise`.
    #[cold]
    fn await_connection(
        &self,
        socket: &Socket,
        mut timeout: Timeout,
        otherwise: Error,
    ) -> Result<&Arc<Connection>> {
        if let Activity::Connecting(attempt) = self.activity() {
            attempt
                .await_outcome(socket, &mut timeout)
                .map_err(|error| timeout.errno(error))?;
        }
        self.connected()
            .ok_or_else(|| socket.sock().take_error().err().unwrap_or(otherwise))
    }
}

impl Protocol for StreamSocket {
    const NAME: &'static CStr = c"SLUICE";
    /// RFC 3692 sets it aside for experiments.
    const NUMBER: u16 = 253;
    const MODULE: &'static ThisModule = crate::THIS_MODULE;

    fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            connection: SetOnce::new(),
            activity <- new_bh_lock!(Activity::Idle, c"sluice::StreamSocket::activity"),
            setup <- new_mutex!(SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0), "sluice::StreamSocket::setup"),
            no_delay: AtomicFlag::new(false),
        })
    }

    fn bind(&self, socket: &Socket, address: SocketAddrV4) -> Result {
        self.take_address(socket, address)
    }

    fn listen(&self, socket: &Socket, backlog: u32) -> Result {
        self.start_listening(socket, backlog)
    }

    fn accept(&self, socket: &Socket, flags: MessageFlags, state: &Self, child: &Socket) -> Result {
        let Activity::Bound(listener) = self.activity() else {
            return Err(EINVAL);
        };
        let mut timeout = socket.receive_timeout(flags);
        let connection = socket.wait(|waiter| loop {
            if let Some(connection) = listener.accept()? {
                return Ok::<_, Error>(connection);
            }
            waiter
                .sleep(&mut timeout)
                .map_err(|error| timeout.errno(error))?;
        })?;
        connection.attach(child.sock());
        state.connection.populate(connection);
        state.no_delay.store(self.no_delay.load(Relaxed), Relaxed);
        Ok(())
    }

    fn connect(&self, socket: &Socket, address: SocketAddrV4, flags: MessageFlags) -> Result {
        self.connect_to(socket, address, socket.send_timeout(flags))
    }

    fn local_address(&self) -> SocketAddrV4 {
        match (self.connected(), self.activity()) {
            (Some(connection), _) => connection.local,
            (None, Activity::Connecting(attempt)) => attempt.local,
            (None, _) => *self.setup.lock(),
        }
    }

    fn peer_address(&self, even_if_gone: bool) -> Result<SocketAddrV4> {
        let connection = self
            .connected()
            .filter(|connection| even_if_gone || !connection.is_gone());
        connection.map(|connection| connection.peer).ok_or(ENOTCONN)
    }

    #[inline]
    fn send(
        &self,
        socket: &Socket,
        bytes: &mut IovIterSource<'_>,
        flags: MessageFlags,
    ) -> Result<usize> {
        if flags.has(MessageFlags::OUT_OF_BAND) {
            return Err(EOPNOTSUPP);
        }
        let connection = match self.connected() {
            Some(connection) => connection,
            None => self.await_connection(socket, socket.send_timeout(flags), EPIPE)?,
        };
        connection.as_arc_borrow().send(socket, bytes, flags)
    }

    #[inline]
    fn receive(
        &self,
        socket: &Socket,
        bytes: &mut IovIterDest<'_>,
        flags: MessageFlags,
    ) -> Result<usize> {
        if flags.has(MessageFlags::OUT_OF_BAND) {
            return Err(EINVAL);
        }
        if flags.has(MessageFlags::ERROR_QUEUE) {
            return Err(EAGAIN);
        }
        let connection = match self.connected() {
            Some(connection) => connection,
            None => self.await_connection(socket, socket.receive_timeout(flags), ENOTCONN)?,
        };
        connection.as_arc_borrow().receive(socket, bytes, flags)
    }

    fn poll(&self, socket: &Socket) -> u32 {
        // In this order: a socket goes from connecting to idle only once it has its connection.
        let activity = self
            .connection
            .as_ref()
            .map_or_else(|| self.activity(), |_| Activity::Idle);
        let bits = match (self.connection.as_ref(), activity) {
            (Some(connection), _) => connection.poll(),
            (_, Activity::Connecting(attempt)) if attempt.progress() == Progress::Pending => 0,
            (_, Activity::Connecting(attempt)) => attempt.poll(),
            (_, Activity::Bound(listener)) if listener.is_listening() => {
                if listener.is_ready() {
                    poll::READABLE
                } else {
                    0
                }
            }
            _ => poll::WRITABLE | poll::HUNG_UP,
        };
        bits | if socket.sock().has_error() {
            poll::ERROR
        } else {
            0
        }
    }

    fn shutdown(&self, socket: &Socket, how: Shutdown) -> Result {
        let Some(connection) = self.connected() else {
            return self.shut_down_unconnected(socket, how);
        };
        let was_gone = connection.is_gone();
        connection.as_arc_borrow().shutdown(how);
        if was_gone {
            Err(ENOTCONN)
        } else {
            Ok(())
        }
    }

    fn set_option(&self, level: u32, name: u32, value: i32) -> Result {
        match (level, name) {
            NO_DELAY => self.no_delay.store(value != 0, Relaxed),
            _ => return Err(ENOPROTOOPT),
        }
        Ok(())
    }

    fn option(&self, level: u32, name: u32) -> Result<i32> {
        match (level, name) {
            NO_DELAY => Ok(self.no_delay.load(Relaxed).into()),
            _ => Err(ENOPROTOOPT),
        }
    }

    fn close(&self, socket: &Socket) {
        match self.connected() {
            Some(connection) => connection.as_arc_borrow().close(socket),
            None => self.stop_activity(),
        }
    }
}
