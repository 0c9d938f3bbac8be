// SPDX-License-Identifier: GPL-2.0

//! The sending half of a stream: positions in a ring of bytes.
//!
//! `acked <= sent <= written <= acked + capacity`, and `sent <= limit`. A byte stays in the
//! ring until the peer acknowledges it, since a send completion does not prove delivery.

use super::frame::{End, Receipt, Segment, Violation};
use super::handshake::WINDOW_ORDERS;
use super::sequence::Seq;

/// See the module's description.
#[derive(Clone, Copy, Debug)]
pub struct Outbound {
    capacity: u32,
    acked: Seq,
    sent: Seq,
    written: Seq,
    /// Sent bytes that are neither acknowledged nor covered by a request for an answer.
    unasked: u32,
    limit: Seq,
    peer_order: u8,
    end: End,
    end_sent: End,
}

impl Outbound {
    /// An empty ring of `capacity` bytes, with the window shut.
    pub fn new(capacity: u32) -> Self {
        Self {
            capacity,
            acked: Seq::ORIGIN,
            sent: Seq::ORIGIN,
            written: Seq::ORIGIN,
            unasked: 0,
            limit: Seq::ORIGIN,
            peer_order: 0,
            end: End::Open,
            end_sent: End::Open,
        }
    }

    /// The peer's handshake announced its first window.
    pub fn meet(&mut self, window_order: u8) {
        self.peer_order = window_order;
        self.limit = Seq::ORIGIN + (1 << window_order);
    }

    /// The size of the ring.
    pub fn capacity(&self) -> u32 {
        self.capacity
    }

    /// The size of the peer's ring.
    pub fn peer_capacity(&self) -> u32 {
        1 << self.peer_order
    }

    /// The oldest byte that must be kept.
    pub fn acked(&self) -> Seq {
        self.acked
    }

    /// Whether the peer has taken bytes since `earlier`, or made room for some that wait.
    pub fn has_advanced_from(&self, earlier: &Self) -> bool {
        self.acked != earlier.acked || self.sendable() > earlier.sendable()
    }

    /// The next byte to send.
    pub fn sent(&self) -> Seq {
        self.sent
    }

    /// Where the application's next byte goes.
    pub fn written(&self) -> Seq {
        self.written
    }

    /// The bytes that must be kept.
    pub fn held(&self) -> u32 {
        self.written.since(self.acked)
    }

    /// The bytes that the application may add.
    pub fn room(&self) -> u32 {
        self.capacity - self.held()
    }

    /// Whether there is enough room to wake a writer for.
    pub fn is_writable(&self) -> bool {
        self.room() >= self.capacity / 3
    }

    /// Whether a larger ring would help: from here on, the peer must be asked to acknowledge.
    pub fn is_tight(&self) -> bool {
        self.held() >= self.capacity / 2
    }

    /// The bytes that wait to be sent.
    pub fn unsent(&self) -> u32 {
        self.written.since(self.sent)
    }

    /// Those of them that the window allows.
    pub fn sendable(&self) -> u32 {
        self.unsent().min(self.limit.since(self.sent))
    }

    /// How far the application is done.
    pub fn end(&self) -> End {
        self.end
    }

    /// Whether the peer has yet to be told so.
    pub fn end_is_unsent(&self) -> bool {
        self.end != self.end_sent
    }

    /// The end to put on a segment of the next `length` bytes.
    pub fn end_after(&self, length: u32) -> End {
        // A reset does not wait for a window.
        let last = if self.end == End::Reset {
            self.sendable()
        } else {
            self.unsent()
        };
        if length == last {
            self.end
        } else {
            self.end_sent
        }
    }

    /// Whether a segment of the next `length` bytes should ask for an answer.
    ///
    /// Less than half of the ring is ever left unasked, so a writer is woken with no timer.
    pub fn needs_answer_after(&self, length: u32) -> bool {
        self.unasked + length >= self.capacity / 2
    }

    /// The application added `length` bytes, at most [`room`](Self::room).
    pub fn write(&mut self, length: u32) {
        self.written = self.written + length.min(self.room());
    }

    /// The application is done, this far.
    pub fn finish(&mut self, end: End) {
        self.end = self.end.max(end);
    }

    /// The ring was replaced by a larger one with the same contents.
    pub fn grow(&mut self, capacity: u32) {
        self.capacity = self.capacity.max(capacity);
    }

    /// `segment` was accepted by the provider.
    pub fn spend(&mut self, segment: &Segment, asked: bool) {
        self.sent = self.sent + segment.length;
        self.unasked = if asked {
            0
        } else {
            self.unasked + segment.length
        };
        self.end_sent = segment.end;
        if segment.end == End::Reset {
            self.written = self.sent;
        }
    }

    /// The peer sent `receipt`.
    pub fn receive(&mut self, receipt: &Receipt) -> Result<(), Violation> {
        if !receipt.ack.is_between(self.acked, self.sent) {
            return Err(Violation::Ack);
        }
        if !(self.peer_order..=*WINDOW_ORDERS.end()).contains(&receipt.window_order) {
            return Err(Violation::Window);
        }
        let window = receipt.limit.since(receipt.ack);
        if window < self.limit.since(receipt.ack) || window > 1 << receipt.window_order {
            return Err(Violation::Window);
        }
        self.acked = receipt.ack;
        self.unasked = self.unasked.min(self.sent.since(self.acked));
        self.limit = receipt.limit;
        self.peer_order = receipt.window_order;
        Ok(())
    }
}
