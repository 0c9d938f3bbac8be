// SPDX-License-Identifier: GPL-2.0

//! `recv`: copies out of the receiving ring outside the lock, and then opens the window.

use super::connection::Connection;
use super::settings::grown;
use super::totals::WAKEUPS;
use crate::abstractions::net::socket::{MessageFlags, Socket};
use crate::abstractions::verbs::mapping::{Direction, Mapping};
use crate::abstractions::verbs::memory::Memory;
use crate::abstractions::wait::Timeout;
use crate::flow::inbound::Inbound;
use crate::flow::sequence::Seq;
use kernel::iov::IovIterDest;
use kernel::prelude::*;
use kernel::sync::{Arc, ArcBorrow};

/// The filled part of the receiving ring, as last seen. Nobody sleeps for bytes while holding it.
pub(super) struct Reader {
    ring: Arc<Memory>,
    position: Seq,
    unread: u32,
}

impl Reader {
    pub(super) fn new(ring: Arc<Memory>, stream: &Inbound) -> Self {
        Self {
            ring,
            position: stream.read(),
            unread: stream.unread(),
        }
    }
}

impl Connection {
    /// Receives into `sink`. Zero means the end of the stream.
    #[inline]
    pub fn receive(
        self: ArcBorrow<'_, Self>,
        socket: &Socket,
        sink: &mut IovIterDest<'_>,
        flags: MessageFlags,
    ) -> Result<usize> {
        let mut received = 0;
        let mut timeout = None;
        loop {
            let peeked = if flags.has(MessageFlags::PEEK) {
                received
            } else {
                0
            };
            let outcome = self
                .read_what_came(sink, flags, peeked, &mut received)
                .and_then(|any_came| {
                    let has_enough = || {
                        !flags.has(MessageFlags::WAIT_ALL)
                            && received >= socket.low_water() as usize
                    };
                    if any_came && (sink.is_empty() || has_enough()) {
                        return Ok(false);
                    }
                    let peeked = if flags.has(MessageFlags::PEEK) {
                        received
                    } else {
                        0
                    };
                    self.wait_for_bytes(
                        socket,
                        peeked,
                        timeout.get_or_insert_with(|| socket.receive_timeout(flags)),
                    )
                });
            match outcome {
                Ok(true) => {}
                _ if received > 0 => return Ok(received),
                // An error that follows the peer's last byte is the writer's to collect.
                Ok(false) if sink.is_empty() || self.state.lock().peer_finished => return Ok(0),
                Ok(false) => return socket.sock().take_error().map(|()| 0),
                Err(error) => return Err(error),
            }
        }
    }

    /// Copies the bytes after the first `skip`, and returns whether there were any.
    #[inline]
    fn read_what_came(
        self: ArcBorrow<'_, Self>,
        sink: &mut IovIterDest<'_>,
        flags: MessageFlags,
        skip: usize,
        received: &mut usize,
    ) -> Result<bool> {
        let mut reader = self.reader.lock();
        if reader.unread as usize <= skip + sink.len() {
            reader.unread = self.state.lock().link.inbound.unread();
        }
        let available = (reader.unread as usize).saturating_sub(skip);
        if available == 0 {
            return Ok(false);
        }
        let wanted = available.min(sink.len());
        let copied = if flags.has(MessageFlags::TRUNCATE) {
            sink.advance(wanted);
            wanted
        } else {
            reader
                .ring
                .pour((reader.position + skip as u32).0 as usize, wanted, sink)
        };
        *received += copied;

        let must_grow = self.update(|state| {
            let stream = &mut state.link.inbound;
            stream.consume(if flags.has(MessageFlags::PEEK) {
                0
            } else {
                copied as u32
            });
            (reader.position, reader.unread) = (stream.read(), stream.unread());
            let must_grow = stream.is_ready_to_grow();
            if stream.update_is_due() {
                state.send_link_frame();
            }
            must_grow
        });
        if must_grow && self.grow_inbox(&mut reader).is_err() {
            // Without the memory, the stream goes on in the ring that it has.
            self.update(|state| {
                state.link.grow_window(state.link.inbound.capacity());
                state.send_link_frame();
            });
        }
        if copied < wanted {
            Err(EFAULT)
        } else {
            Ok(true)
        }
    }

    /// Swaps the ring for a larger one, and offers that as landing pages.
    #[cold]
    fn grow_inbox(self: ArcBorrow<'_, Self>, reader: &mut Reader) -> Result {
        let (outbox, stream) = self
            .update(|state| Some((state.path.as_ref()?.outbox.clone(), state.link.inbound)))
            .ok_or(ENOTCONN)?;
        let capacity = grown(stream.capacity(), stream.max_capacity());
        let ring = Memory::ring(capacity as usize, outbox.device().node())?;
        let start = stream.read().0 as usize;
        ring.copy(start, &reader.ring, start, stream.unread() as usize);
        let (mut landing, mut region) = (None, None);
        if self.settings.offers_landing {
            let mapping = landing.insert(Mapping::new(
                outbox.device(),
                ring.clone(),
                Direction::FromDevice,
            )?);
            region = Some(
                Option::as_mut(&mut self.owner.lock())
                    .ok_or(ENOTCONN)?
                    .expose(mapping.clone())?,
            );
        }
        self.update(|state| {
            let path = state.path.as_mut().ok_or(ENOTCONN)?;
            (path.landing, path.unregistered) = (landing, region);
            state.inbox = ring.clone();
            state.link.grow_window(capacity);
            *reader = Reader::new(ring, &state.link.inbound);
            state.send_link_frame();
            Ok(())
        })
    }

    /// Sleeps until there are more than `seen` unread bytes. Returns false if none can come.
    fn wait_for_bytes(&self, socket: &Socket, seen: usize, timeout: &mut Timeout) -> Result<bool> {
        socket.wait(|waiter| loop {
            let state = self.state.lock();
            let has_bytes = state.link.inbound.unread() as usize > seen;
            // Peeking makes no room, so a full window stays full.
            if has_bytes || state.cannot_receive() || state.link.inbound.is_readable(u32::MAX) {
                return Ok(has_bytes);
            }
            drop(state);
            waiter
                .sleep(timeout)
                .map_err(|error| timeout.errno(error))?;
            WAKEUPS.count();
        })
    }
}
