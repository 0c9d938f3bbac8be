// SPDX-License-Identifier: GPL-2.0

//! Shutting down, closing, and freeing what is left.
//!
//! A closing end says so in its stream, behind its bytes, and its peer disconnects on reading
//! that. So a disconnection that comes unannounced always means that bytes may be lost.

use super::connection::{Connection, Dialer, Role};
use super::settings::{deadline, CLOSE_TIMEOUT_MS};
use super::state::{Phase, State};
use super::totals::TORN_DOWN;
use crate::abstractions::net::socket::{Shutdown, Socket};
use crate::abstractions::timer::{now, Timed, MILLISECOND};
use crate::abstractions::wait::Timeout;
use crate::flow::budget::Class;
use crate::flow::frame::End;
use kernel::prelude::*;
use kernel::sync::ArcBorrow;

/// How long the peer has to answer the probe that goes at the deadline.
const LAST_ANSWER: u64 = 1000 * MILLISECOND;

impl State {
    /// Gives up on a peer that has taken none of a closed socket's bytes for too long. Returns
    /// when to look next.
    pub(super) fn check_close_deadline(&mut self, now: u64) -> Option<u64> {
        let deadline = self.close_deadline?;
        if now >= deadline + LAST_ANSWER {
            self.end(Err(ETIMEDOUT));
            return None;
        }
        // A slow reader says nothing unasked until it has taken half of its ring.
        self.link.greet();
        self.send_link_frame();
        Some(next_probe(now, deadline))
    }
}

fn next_probe(now: u64, deadline: u64) -> u64 {
    if now >= deadline {
        return deadline + LAST_ANSWER;
    }
    deadline.min(now + u64::from(CLOSE_TIMEOUT_MS.get()) * MILLISECOND / 4)
}

impl Connection {
    /// Shuts one direction or both. Bytes already written are still delivered.
    pub fn shutdown(self: ArcBorrow<'_, Self>, how: Shutdown) {
        self.update(|state| {
            state.read_is_shut |= how != Shutdown::Write;
            if how != Shutdown::Read {
                state.link.outbound.finish(End::Finished);
                if let Some(path) = &state.path {
                    path.pair.budget().dismiss_waiters(Class::Data);
                }
                state.flush(None);
            }
            state.news.state_changed = true;
        });
    }

    /// The socket is gone. Its bytes are delivered in the background, unless it lingers.
    pub fn close(self: ArcBorrow<'_, Self>, socket: &Socket) {
        let linger = socket.linger();
        let give_up = deadline(&CLOSE_TIMEOUT_MS);
        self.update(|state| {
            let is_lossy = state.link.inbound.unread() > 0 || linger == Some(Timeout::NONE);
            state
                .link
                .outbound
                .finish(if is_lossy { End::Reset } else { End::Closed });
            state.close_deadline = Some(give_up);
            state.news.state_changed = true;
            state.flush(None);
        });
        self.expire_at(next_probe(now(), give_up));
        if let Some(mut timeout) = linger {
            socket.wait(|waiter| {
                while self.state.lock().phase != Phase::Over && waiter.sleep(&mut timeout).is_ok() {
                }
            });
        }
    }

    /// Ends the connection at once, and lets go of the socket without leaving it an error.
    pub fn abandon(self: ArcBorrow<'_, Self>) {
        let _sock = self.update(|state| {
            let sock = state.sock.take();
            state.end(Err(ECONNABORTED));
            sock
        });
    }

    /// Waits until a failed attempt has let go of its port, so that it can be bound again.
    pub fn release_address(&self) {
        // That one may be stuck in siw for minutes.
        if !matches!(self.role, Role::Connecting(Dialer::BlockingWorker)) {
            self.tear_down_if_over();
        }
    }

    /// Frees the queue pair and the id of a connection that is over. It may run any number of times.
    pub(super) fn tear_down_if_over(&self) {
        let mut slot = self.owner.lock();
        let mut state = self.state.lock();
        if state.phase != Phase::Over {
            return;
        }
        let (resources, was_counted) = (
            (slot.take(), state.id.take()),
            core::mem::take(&mut state.is_counted),
        );
        drop(state);
        // Still under the owner's lock, so that a second caller waits until it is all done.
        self.timer.shut_down();
        drop(resources);
        TORN_DOWN.add(was_counted);
    }
}
