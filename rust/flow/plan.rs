// SPDX-License-Identifier: GPL-2.0

//! Cuts the unsent bytes of a stream into the frames of one doorbell.

use super::frame::{Body, Frame, Segment};
use super::link::Link;
use super::sequence::Seq;

/// The slots of the shortest chain: one Write, and the Send that announces it.
pub const SHORTEST_CHAIN: u32 = 2;

/// Whether short frames wait for more bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// Nothing is in flight, or something just completed: send all there is.
    Flush,
    /// A completion is coming that will flush: send only full frames.
    Pack,
}

/// Why no frame can go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stall {
    /// There is nothing to send, or the peer must speak first.
    Idle,
    /// The open frame is not full.
    Packing,
    /// The send queue is full.
    Slots,
    /// The peer has posted too few receives.
    Credit,
    /// The peer's application has not read enough.
    Window,
}

/// One RDMA Write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Write {
    /// The position of its first byte.
    pub sequence: Seq,
    /// How many bytes it carries.
    pub length: u32,
    /// Where they go, from the start of the peer's ring.
    pub offset: u32,
}

/// A frame, and the slots that it and its Writes take.
#[derive(Clone, Copy, Debug)]
pub struct Planned {
    /// The frame to send.
    pub frame: Frame,
    /// The bytes that it stands for.
    pub segment: Segment,
    /// One more than the number of Writes.
    pub slots: u32,
}

impl Link {
    /// The Writes that carry `length` bytes from `sequence` to the peer's ring.
    pub fn writes(&self, sequence: Seq, length: u32) -> impl Iterator<Item = Write> {
        let (ring, piece) = (self.outbound.peer_capacity(), self.sizes.piece_size);
        let reach = piece * self.sizes.pieces_per_write;
        let (mut sequence, mut left) = (sequence, length);
        core::iter::from_fn(move || {
            let offset = sequence.offset_in(ring);
            let length = left
                .min(ring - offset)
                .min(reach - sequence.offset_in(piece));
            let write = Write {
                sequence,
                length,
                offset,
            };
            (sequence, left) = (sequence + length, left - length);
            (length > 0).then_some(write)
        })
    }

    /// The next frame of the stream, fitted to `slots`. A chain that needs more is cut short.
    #[inline]
    pub fn next_frame(&self, slots: u32, pace: Pace) -> Result<Planned, Stall> {
        let stream = &self.outbound;
        let sendable = stream.sendable();
        let is_ending = stream.end_is_unsent() && stream.end_after(sendable) == stream.end();
        if !self.may_send || (stream.unsent() == 0 && !is_ending) {
            return Err(Stall::Idle);
        }
        if slots == 0 {
            return Err(Stall::Slots);
        }
        if sendable == 0 && !is_ending {
            return Err(Stall::Window);
        }
        // With four chains to a ring, the reader works on one while the next ones travel.
        let full_frame = match self.peer_landing {
            Some(_) => stream.capacity().min(stream.peer_capacity()) / 4,
            None => self.max_payload,
        };
        if pace == Pace::Pack && sendable < full_frame && !is_ending {
            return Err(Stall::Packing);
        }
        if !self.credits.allow_data() {
            return Err(Stall::Credit);
        }
        self.cut_frame(slots)
    }

    fn cut_frame(&self, slots: u32) -> Result<Planned, Stall> {
        let stream = &self.outbound;
        let (sequence, sendable) = (stream.sent(), stream.sendable());
        let is_large = stream.unsent() > SHORTEST_CHAIN * self.max_payload;
        let landed = self.peer_landing.is_some() && sendable > SHORTEST_CHAIN * self.max_payload;
        let longest_chain = sendable.min(stream.peer_capacity() / 2);
        let (length, writes) = if landed {
            self.writes(sequence, longest_chain)
                .take(slots as usize - 1)
                .fold((0, 0), |(length, writes), write| {
                    (length + write.length, writes + 1)
                })
        } else {
            (sendable.min(self.max_payload), 0)
        };
        if landed && writes == 0 {
            return Err(Stall::Slots);
        }
        let bulk = stream.unsent() > longest_chain || (is_large && self.peer_landing.is_none());
        let segment = Segment {
            sequence,
            length,
            landed,
            end: stream.end_after(length),
            bulk,
        };
        let frame = self.frame(Body::Segment(segment), stream.needs_answer_after(length));
        Ok(Planned {
            frame,
            segment,
            slots: writes + 1,
        })
    }

    /// The frames that one doorbell of at most `slots` would carry. This changes nothing, and
    /// gives the same frames again for as many slots as they take.
    pub fn plan(&self, mut slots: u32, pace: Pace) -> impl Iterator<Item = Planned> {
        let mut draft = *self;
        core::iter::from_fn(move || {
            let planned = draft.next_frame(slots, pace).ok()?;
            draft.spend(&planned.frame);
            slots -= planned.slots;
            Some(planned)
        })
    }

    /// The provider accepted the first `accepted` requests of [`plan`](Self::plan)`(slots, pace)`.
    /// Spends the frames whose Send was among them, and tells `each`.
    ///
    /// Writes whose Send was refused are harmless: the same bytes go to the same place again.
    pub fn spend_plan(
        &mut self,
        slots: u32,
        pace: Pace,
        mut accepted: u32,
        mut each: impl FnMut(&Planned),
    ) {
        for planned in self.plan(slots, pace) {
            let Some(rest) = accepted.checked_sub(planned.slots) else {
                return;
            };
            accepted = rest;
            self.spend(&planned.frame);
            each(&planned);
        }
    }
}
