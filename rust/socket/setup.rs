// SPDX-License-Identifier: GPL-2.0

//! From a new socket to a listening or a connected one.

use super::{Activity, StreamSocket};
use crate::abstractions::net::socket::{Shutdown, Socket};
use crate::abstractions::wait::{Timeout, WaitError};
use crate::transport::{Connection, Listener, Progress};
use core::net::SocketAddrV4;
use kernel::prelude::*;
use kernel::sync::Arc;

/// For an address known to be local. rdma_cm says `EADDRNOTAVAIL` of a clash with a wildcard.
fn clash_is_in_use(error: Error) -> Error {
    if error == EADDRNOTAVAIL {
        EADDRINUSE
    } else {
        error
    }
}

impl StreamSocket {
    fn is_new(&self) -> bool {
        self.connection.as_ref().is_none() && matches!(self.activity(), Activity::Idle)
    }

    fn hold(
        &self,
        socket: &Socket,
        bound: &mut SocketAddrV4,
        address: SocketAddrV4,
    ) -> Result<Arc<Listener>> {
        if !address.ip().is_unspecified() && !socket.net().has_address(*address.ip()) {
            return Err(EADDRNOTAVAIL);
        }
        let listener = Listener::bind(socket, address).map_err(clash_is_in_use)?;
        *bound = listener.address;
        *self.activity.lock() = Activity::Bound(listener.clone());
        Ok(listener)
    }

    pub(super) fn take_address(&self, socket: &Socket, address: SocketAddrV4) -> Result {
        let mut bound = self.setup.lock();
        if !self.is_new() || bound.port() != 0 {
            return Err(EINVAL);
        }
        self.hold(socket, &mut bound, address).map(drop)
    }

    pub(super) fn start_listening(&self, socket: &Socket, backlog: u32) -> Result {
        let mut bound = self.setup.lock();
        let address = *bound;
        let listener = match self.activity() {
            Activity::Bound(listener) => listener,
            _ if self.is_new() => self.hold(socket, &mut bound, address)?,
            _ => return Err(EINVAL),
        };
        listener.listen(socket.sock(), backlog)
    }

    pub(super) fn connect_to(
        &self,
        socket: &Socket,
        peer: SocketAddrV4,
        mut timeout: Timeout,
    ) -> Result {
        let bound = self.setup.lock();
        let (attempt, if_unfinished) = match self.activity() {
            Activity::Connecting(attempt) => (attempt, EALREADY),
            Activity::Bound(listener) if listener.is_listening() => return Err(EISCONN),
            _ if self.connection.as_ref().is_some() => return Err(EISCONN),
            _ => (self.start_connecting(socket, *bound, peer)?, EINPROGRESS),
        };
        drop(bound);

        // As with TCP, a call that may not block leaves even a quick outcome for the next one.
        if timeout == Timeout::NONE && if_unfinished == EINPROGRESS {
            return Err(EINPROGRESS);
        }
        attempt
            .await_outcome(socket, &mut timeout)
            .map_err(|error| match error {
                WaitError::TimedOut => if_unfinished,
                WaitError::Interrupted => timeout.errno(error),
            })?;
        self.collect_outcome(socket, &attempt)
    }

    fn start_connecting(
        &self,
        socket: &Socket,
        mut local: SocketAddrV4,
        peer: SocketAddrV4,
    ) -> Result<Arc<Connection>> {
        let routed = socket.net().source_for(*peer.ip())?;
        if local.ip().is_unspecified() {
            local.set_ip(routed);
        }
        // The connection takes the address over. With it, the device is known at once.
        self.stop_activity();
        let _stale = socket.sock().take_error();
        let attempt = Connection::connect(socket, local, peer).map_err(clash_is_in_use)?;
        *self.activity.lock() = Activity::Connecting(attempt.clone());
        Ok(attempt)
    }

    /// After this, `connect` says `EISCONN` or starts afresh.
    fn collect_outcome(&self, socket: &Socket, attempt: &Arc<Connection>) -> Result {
        let _bound = self.setup.lock();
        let is_current = matches!(self.activity(), Activity::Connecting(current) if Arc::ptr_eq(&current, attempt));
        if self.connected().is_some() {
            *self.activity.lock() = Activity::Idle;
            return Ok(());
        }
        if is_current {
            self.stop_activity();
        }
        socket.sock().take_error().and(Err(ECONNABORTED))
    }

    pub(super) fn shut_down_unconnected(&self, socket: &Socket, how: Shutdown) -> Result {
        let _bound = self.setup.lock();
        match self.activity() {
            Activity::Bound(listener) if listener.is_listening() && how == Shutdown::Write => {
                return Ok(())
            }
            Activity::Bound(listener) if listener.is_listening() => {}
            Activity::Connecting(attempt) if attempt.progress() != Progress::Failed => {
                socket.sock().set_error(ECONNRESET)
            }
            _ => return Err(ENOTCONN),
        }
        self.stop_activity();
        socket.sock().state_change();
        Ok(())
    }

    /// Gives up the address, or the attempt to connect.
    pub(super) fn stop_activity(&self) {
        let activity = core::mem::replace(&mut *self.activity.lock(), Activity::Idle);
        match activity {
            Activity::Idle => {}
            Activity::Bound(listener) => listener.close(),
            Activity::Connecting(attempt) => attempt.as_arc_borrow().abandon(),
        }
    }
}
