// SPDX-License-Identifier: GPL-2.0

//! From a new socket to a listening or a connected one.

use super::{Activity, Setup, StreamSocket};
use crate::abstractions::net::socket::{Domain, Shutdown, Socket};
use crate::abstractions::wait::{Timeout, WaitError};
use crate::transport::{Connection, Listener, Progress};
use core::net::SocketAddr;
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
    pub(super) fn is_new(&self) -> bool {
        self.connection.as_ref().is_none() && matches!(self.activity(), Activity::Idle)
    }

    fn hold(&self, socket: &Socket, setup: &Setup, address: SocketAddr) -> Result<Arc<Listener>> {
        if !address.ip().is_unspecified() && !socket.net().has_address(address.ip()) {
            return Err(EADDRNOTAVAIL);
        }
        let is_dual = setup.options.domain == Domain::Dual
            && address.is_ipv6()
            && address.ip().is_unspecified();
        let listener = Listener::bind(socket, address, is_dual).map_err(clash_is_in_use)?;
        self.setup.lock().address = listener.address;
        *self.activity.lock() = Activity::Bound(listener.clone());
        Ok(listener)
    }

    pub(super) fn take_address(&self, socket: &Socket, address: SocketAddr) -> Result {
        let _changing = self.changing.lock();
        let setup = *self.setup.lock();
        if !self.is_new() || setup.address.port() != 0 || setup.options.excludes(address) {
            return Err(EINVAL);
        }
        self.hold(socket, &setup, address).map(drop)
    }

    pub(super) fn start_listening(&self, socket: &Socket, backlog: u32) -> Result {
        let _changing = self.changing.lock();
        let setup = *self.setup.lock();
        let address = setup.address;
        let listener = match self.activity() {
            Activity::Bound(listener) => listener,
            _ if self.is_new() => self.hold(socket, &setup, address)?,
            _ => return Err(EINVAL),
        };
        listener
            .listen(socket.sock(), backlog, |is_ipv4| {
                setup.options.traffic_class(is_ipv4)
            })
            .map_err(clash_is_in_use)
            .inspect_err(|_| self.stop_activity())
    }

    pub(super) fn connect_to(
        &self,
        socket: &Socket,
        peer: SocketAddr,
        mut timeout: Timeout,
    ) -> Result {
        let changing = self.changing.lock();
        let setup = *self.setup.lock();
        let (attempt, if_unfinished) = match self.activity() {
            Activity::Connecting(attempt) => (attempt, EALREADY),
            Activity::Bound(listener) if listener.is_listening() => return Err(EISCONN),
            _ if self.connection.as_ref().is_some() => return Err(EISCONN),
            _ => (self.start_connecting(socket, &setup, peer)?, EINPROGRESS),
        };
        drop(changing);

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
        setup: &Setup,
        peer: SocketAddr,
    ) -> Result<Arc<Connection>> {
        if peer.ip().is_multicast() {
            return Err(ENETUNREACH);
        }
        // rdma_cm would pick any device for these.
        if peer.ip().is_loopback() || peer.ip().is_unspecified() {
            return Err(ENODEV);
        }
        let mut local = socket.net().source_for(peer)?;
        local.set_port(setup.address.port());
        if !setup.address.ip().is_unspecified() {
            local = setup.address;
        }
        if setup.options.excludes(peer) || local.is_ipv4() != peer.is_ipv4() {
            return Err(ENETUNREACH);
        }
        // The connection takes the address over. With it, the device is known at once.
        self.stop_activity();
        let _stale = socket.sock().take_error();
        let attempt = Connection::connect(
            socket,
            local,
            peer,
            setup.options.traffic_class(peer.is_ipv4()),
        )
        .map_err(clash_is_in_use)?;
        *self.activity.lock() = Activity::Connecting(attempt.clone());
        Ok(attempt)
    }

    /// After this, `connect` says `EISCONN` or starts afresh.
    fn collect_outcome(&self, socket: &Socket, attempt: &Arc<Connection>) -> Result {
        let _changing = self.changing.lock();
        let is_current = matches!(self.activity(), Activity::Connecting(current) if Arc::ptr_eq(&current, attempt));
        if self.connected().is_some() {
            *self.activity.lock() = Activity::Idle;
            return Ok(());
        }
        if is_current {
            self.stop_activity();
        }
        if self.setup.lock().address.port() != 0 {
            attempt.release_address();
        }
        socket.sock().take_error().and(Err(ECONNABORTED))
    }

    pub(super) fn shut_down_unconnected(&self, socket: &Socket, how: Shutdown) -> Result {
        let _changing = self.changing.lock();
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
