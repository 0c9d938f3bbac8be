// SPDX-License-Identifier: GPL-2.0

//! `SOCK_STREAM`: the socket calls, with TCP's errors.

mod options;
mod setup;

use crate::abstractions::bh_lock::{new_bh_lock, BhLock};
use crate::abstractions::net::protocol::Protocol;
use crate::abstractions::net::socket::{poll, Domain, MessageFlags, Queue, Shutdown, Socket};
use crate::abstractions::wait::Timeout;
use crate::transport::{Connection, Listener, Progress};
use core::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use kernel::iov::{IovIterDest, IovIterSource};
use kernel::prelude::*;
use kernel::sync::{new_mutex, Arc, Mutex, SetOnce};
use options::Options;

/// What a socket was told, before it was connected or since.
#[derive(Clone, Copy)]
struct Setup {
    /// The address that `bind` chose, or a wildcard with no port.
    address: SocketAddr,
    options: Options,
}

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
    #[pin]
    setup: BhLock<Setup>,
    /// Held by whoever changes `activity`, which can take as long as siw's TCP connect.
    #[pin]
    changing: Mutex<()>,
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

    fn new(domain: Domain) -> impl PinInit<Self> {
        let address = match domain {
            Domain::V4 => (Ipv4Addr::UNSPECIFIED, 0).into(),
            Domain::Dual | Domain::V6Only => (Ipv6Addr::UNSPECIFIED, 0).into(),
        };
        let setup = Setup {
            address,
            options: Options::new(domain),
        };
        pin_init!(Self {
            connection: SetOnce::new(),
            activity <- new_bh_lock!(Activity::Idle, c"sluice::StreamSocket::activity"),
            setup <- new_bh_lock!(setup, c"sluice::StreamSocket::setup"),
            changing <- new_mutex!((), "sluice::StreamSocket::changing"),
        })
    }

    fn bind(&self, socket: &Socket, address: SocketAddr) -> Result {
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
        let options = self.setup.lock().options;
        state.setup.lock().options = options;
        Ok(())
    }

    fn connect(&self, socket: &Socket, address: SocketAddr, flags: MessageFlags) -> Result {
        self.connect_to(socket, address, socket.send_timeout(flags))
    }

    fn local_address(&self) -> SocketAddr {
        match (self.connected(), self.activity()) {
            (Some(connection), _) => connection.local,
            (None, Activity::Connecting(attempt)) => attempt.local,
            (None, _) => self.setup.lock().address,
        }
    }

    fn peer_address(&self, even_if_gone: bool) -> Result<SocketAddr> {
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
            (Some(connection), _) => connection.poll(socket.low_water()),
            (_, Activity::Connecting(attempt)) if attempt.progress() == Progress::Pending => 0,
            (_, Activity::Connecting(attempt)) => attempt.poll(socket.low_water()),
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
        let has_address = !self.is_new();
        self.setup
            .lock()
            .options
            .set((level, name), value, has_address)
    }

    fn option(&self, level: u32, name: u32) -> Result<i32> {
        self.setup.lock().options.get((level, name))
    }

    fn queued(&self, queue: Queue) -> Result<u32> {
        match (self.connected(), self.activity()) {
            (Some(connection), _) => Ok(connection.as_arc_borrow().queued(queue)),
            (None, Activity::Bound(listener)) if listener.is_listening() => Err(EINVAL),
            (None, _) => Ok(0),
        }
    }

    fn close(&self, socket: &Socket) {
        match self.connected() {
            Some(connection) => connection.as_arc_borrow().close(socket),
            None => self.stop_activity(),
        }
    }
}
