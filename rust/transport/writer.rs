// SPDX-License-Identifier: GPL-2.0

//! `send`: copies into the sending ring outside the lock, and then publishes the bytes.

use super::connection::Connection;
use super::settings::grown;
use super::state::{Phase, State};
use super::totals::{SQ_WAITS, WAKEUPS};
use crate::abstractions::net::socket::{MessageFlags, Socket};
use crate::abstractions::verbs::mapping::{Direction, Mapping};
use crate::abstractions::verbs::memory::Memory;
use crate::abstractions::wait::{Timeout, WaitError};
use crate::flow::budget::{Class, Denied};
use crate::flow::outbound::Outbound;
use crate::flow::plan::{Stall, SHORTEST_CHAIN};
use crate::flow::sequence::Seq;
use kernel::iov::IovIterSource;
use kernel::prelude::*;
use kernel::sync::{Arc, ArcBorrow};

/// The free part of the sending ring, as last seen. Nobody sleeps for room while holding it.
pub(super) struct Writer {
    ring: Arc<Memory>,
    position: Seq,
    room: u32,
}

impl Writer {
    pub(super) fn new(ring: Arc<Memory>, stream: &Outbound) -> Self {
        Self {
            ring,
            position: stream.written(),
            room: stream.room(),
        }
    }
}

impl State {
    /// Adds `length` bytes, which are in the ring already, to the stream.
    #[inline]
    fn publish(&mut self, length: u32) -> Result {
        if self.cannot_send() {
            return Err(EPIPE);
        }
        if self.phase == Phase::Over && length > 0 {
            // As with TCP, the first write after the peer has closed succeeds, and draws a reset.
            self.fail(ECONNRESET);
        }
        self.link.outbound.write(length);
        self.pump();
        Ok(())
    }
}

impl Connection {
    /// Sends all of `source`, or as much as the socket's timeout and signals allow.
    #[inline]
    pub fn send(
        self: ArcBorrow<'_, Self>,
        socket: &Socket,
        source: &mut IovIterSource<'_>,
        flags: MessageFlags,
    ) -> Result<usize> {
        let mut sent = 0;
        let mut timeout = None;
        let error = loop {
            match self.write_what_fits(source, &mut sent) {
                Ok(()) if source.is_empty() => return Ok(sent),
                Ok(()) => {}
                Err(error) => break error,
            }
            let timeout = timeout.get_or_insert_with(|| socket.send_timeout(flags));
            if let Err(error) = self.wait_for_room(socket, timeout) {
                break timeout.errno(error);
            }
        };
        if sent > 0 {
            Ok(sent)
        } else {
            Err(error)
        }
    }

    #[inline]
    fn write_what_fits(
        self: ArcBorrow<'_, Self>,
        source: &mut IovIterSource<'_>,
        sent: &mut usize,
    ) -> Result {
        let mut writer = self.writer.lock();
        // A stale figure would cut in two a message that fits.
        if (writer.room as usize) < source.len() {
            writer.room = self.state.lock().link.outbound.room();
        }
        loop {
            let wanted = source.len().min(writer.room as usize);
            let copied = writer.ring.fill(writer.position.0 as usize, wanted, source);
            let is_tight = self.update(|state| {
                state.publish(copied as u32)?;
                let stream = &state.link.outbound;
                (writer.position, writer.room) = (stream.written(), stream.room());
                Ok::<_, Error>(stream.is_tight())
            })?;
            *sent += copied;
            if copied < wanted {
                return Err(EFAULT);
            }
            if is_tight && writer.ring.size() < self.settings.max_send_capacity as usize {
                // Without the memory, the stream goes on in the ring that it has.
                let _ = self.grow_outbox(&mut writer);
            }
            if source.is_empty() || writer.room == 0 {
                return Ok(());
            }
        }
    }

    #[cold]
    fn grow_outbox(self: ArcBorrow<'_, Self>, writer: &mut Writer) -> Result {
        let (old, stream) = self
            .update(|state| Some((state.path.as_ref()?.outbox.clone(), state.link.outbound)))
            .ok_or(ENOTCONN)?;
        let capacity = grown(stream.capacity(), self.settings.max_send_capacity);
        let ring = Memory::ring(capacity as usize, old.device().node())?;
        let start = stream.acked().0 as usize;
        ring.copy(start, &writer.ring, start, stream.held() as usize);
        let mapping = Mapping::new(old.device(), ring.clone(), Direction::ToDevice)?;
        self.update(|state| {
            // Requests in flight keep the old ring for as long as they read it.
            state.path.as_mut().ok_or(ENOTCONN)?.outbox = mapping;
            state.outbox = ring.clone();
            state.link.outbound.grow(capacity);
            state.check_writer();
            *writer = Writer::new(ring, &state.link.outbound);
            Ok(())
        })
    }

    /// Sleeps on the budget if the send queue is what holds the bytes up, and on the socket if not.
    fn wait_for_room(
        self: ArcBorrow<'_, Self>,
        socket: &Socket,
        timeout: &mut Timeout,
    ) -> Result<(), WaitError> {
        let mut state = self.state.lock();
        if state.watch_writable() {
            return Ok(());
        }
        let full_queue = state
            .path
            .as_ref()
            .filter(|_| state.stall == Stall::Slots && *timeout != Timeout::NONE);
        let Some(pair) = full_queue.map(|path| path.pair.clone()) else {
            drop(state);
            return socket.wait(|waiter| {
                while !self.state.lock().watch_writable() {
                    waiter.sleep(timeout)?;
                    WAKEUPS.count();
                }
                Ok(())
            });
        };
        drop(state);

        SQ_WAITS.count();
        let permit = pair.budget().acquire(Class::Data, SHORTEST_CHAIN, timeout);
        WAKEUPS.count();
        let denied = permit.as_ref().err().copied();
        // With or without a permit: softirq has left the sending to this task meanwhile.
        self.update(|state| state.flush(permit.ok()));
        match denied {
            Some(Denied::Wait(error)) => Err(error),
            _ => Ok(()),
        }
    }
}
