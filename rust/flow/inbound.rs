// SPDX-License-Identifier: GPL-2.0

//! The receiving half of a stream: positions in a ring of bytes.
//!
//! `read <= received <= promised <= read + capacity`. Every byte that the peer may send has
//! its place already, so nothing is allocated or refused on arrival.
//!
//! To grow, the window is held still until the peer has used it up. Nothing is then on its
//! way to the old ring, and the reader can swap it.

use super::frame::{End, Receipt, Segment, Violation};
use super::sequence::Seq;

/// See the module's description.
#[derive(Clone, Copy, Debug)]
pub struct Inbound {
    order: u8,
    max_order: u8,
    read: Seq,
    received: Seq,
    promised: Seq,
    wants_growth: bool,
    end: End,
}

impl Inbound {
    /// An empty ring of `2^order` bytes, all promised, that may grow to `2^max_order`.
    pub fn new(order: u8, max_order: u8) -> Self {
        Self {
            order,
            max_order,
            read: Seq::ORIGIN,
            received: Seq::ORIGIN,
            promised: Seq::ORIGIN + (1 << order),
            wants_growth: false,
            end: End::Open,
        }
    }

    /// The size of the ring.
    pub fn capacity(&self) -> u32 {
        1 << self.order
    }

    /// The size that it may grow to.
    pub fn max_capacity(&self) -> u32 {
        1 << self.max_order
    }

    /// The application's next byte.
    pub fn read(&self) -> Seq {
        self.read
    }

    /// The bytes that the application may read.
    pub fn unread(&self) -> u32 {
        self.received.since(self.read)
    }

    /// Whether there are `wanted` unread bytes, or as many as can come before some are read.
    pub fn is_readable(&self, wanted: u32) -> bool {
        self.unread() >= wanted
            || (self.unread() > 0 && self.received == self.promised && !self.update_is_due())
    }

    /// How far the peer is done.
    pub fn end(&self) -> End {
        self.end
    }

    /// What to tell the peer now.
    pub fn receipt(&self) -> Receipt {
        let limit = if self.wants_growth {
            self.promised
        } else {
            self.read + self.capacity()
        };
        Receipt {
            ack: self.received,
            limit,
            window_order: self.order,
        }
    }

    /// Whether the window has opened enough to spend a link frame on it.
    pub fn update_is_due(&self) -> bool {
        self.end == End::Open && self.receipt().limit.since(self.promised) >= self.capacity() / 2
    }

    /// Whether the reader must now call [`grow`](Self::grow).
    pub fn is_ready_to_grow(&self) -> bool {
        self.wants_growth && self.received == self.promised
    }

    /// The ring is now `capacity` bytes, a power of two. If that is no more than before, the
    /// window simply moves again.
    pub fn grow(&mut self, capacity: u32) {
        self.order = self.order.max(capacity.trailing_zeros() as u8);
        self.wants_growth = false;
    }

    /// The application took `length` bytes, at most [`unread`](Self::unread).
    pub fn consume(&mut self, length: u32) {
        self.read = self.read + length.min(self.unread());
    }

    /// A frame that carries `receipt` was accepted by the provider.
    pub fn spend(&mut self, receipt: &Receipt) {
        self.promised = receipt.limit;
    }

    /// The peer sent `segment`.
    pub fn receive(&mut self, segment: &Segment) -> Result<(), Violation> {
        let after_end = self.end != End::Open && (segment.length > 0 || segment.end < self.end);
        if segment.sequence != self.received || after_end {
            return Err(Violation::Sequence);
        }
        if segment.length > self.promised.since(self.received) {
            return Err(Violation::Overrun);
        }
        self.received = self.received + segment.length;
        self.end = segment.end;
        // Only with bytes, which bring the reader that does the growing.
        self.wants_growth |= segment.bulk && segment.length > 0 && self.order < self.max_order;
        Ok(())
    }
}
