// SPDX-License-Identifier: GPL-2.0

//! One end of a connection: its stream, its credits, and what the peer may do to them.
//!
//! Nothing here changes until the provider has accepted a frame and [`Link::spend`] is called.
//! So a refused post needs no undoing: it has cost no credit and no sequence number.

use super::credits::Credits;
use super::frame::{Body, Frame, Landing, Violation, HEADER_SIZE};
use super::handshake::Hello;
use super::inbound::Inbound;
use super::outbound::Outbound;

/// This end's fixed sizes.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    /// What the handshake announces.
    pub hello: Hello,
    /// The size that the receiving ring may grow to, as a power of two.
    pub max_window_order: u8,
    /// The first size of the sending ring. No Send carries more.
    pub send_capacity: u32,
    /// A grown sending ring is made of aligned pieces of this size.
    pub piece_size: u32,
    /// How many pieces one RDMA Write can gather.
    pub pieces_per_write: u32,
}

/// This end's landing pages, for the present receiving ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Offer {
    None,
    Unsent(Landing),
    Granted,
}

/// See the module's description.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    /// The stream to the peer.
    pub outbound: Outbound,
    /// The stream from the peer.
    pub inbound: Inbound,
    /// The path's credits.
    pub credits: Credits,
    pub(super) sizes: Sizes,
    /// The most payload that one Send carries.
    pub(super) max_payload: u32,
    /// The peer's landing pages, for its present receiving ring.
    pub(super) peer_landing: Option<Landing>,
    offer: Offer,
    pub(super) may_send: bool,
    heard: bool,
    greeting_is_due: bool,
    answer_is_due: bool,
}

impl Link {
    /// An end that knows nothing of its peer yet.
    pub fn new(sizes: Sizes) -> Self {
        Self {
            outbound: Outbound::new(sizes.send_capacity),
            inbound: Inbound::new(sizes.hello.window_order, sizes.max_window_order),
            credits: Credits::new(sizes.hello.buffers),
            sizes,
            max_payload: 0,
            peer_landing: None,
            offer: Offer::None,
            may_send: false,
            heard: false,
            greeting_is_due: false,
            answer_is_due: false,
        }
    }

    /// Takes the peer's checked handshake.
    pub fn meet(&mut self, peer: &Hello) {
        self.credits.meet(peer.buffers);
        self.outbound.meet(peer.window_order);
        self.max_payload = (peer.buffer_size - HEADER_SIZE as u32).min(self.sizes.send_capacity);
    }

    /// Asks the peer for a frame. This is how the connecting end speaks first; iWARP forbids the
    /// accepting end to, so that end stays silent until it has heard a frame.
    pub fn greet(&mut self) {
        self.may_send = true;
        self.greeting_is_due = true;
    }

    /// Whether any frame has arrived.
    pub fn has_heard(&self) -> bool {
        self.heard
    }

    /// The receiving ring is now `capacity` bytes; see [`Inbound::grow`].
    pub fn grow_window(&mut self, capacity: u32) {
        if capacity > self.inbound.capacity() {
            self.offer = Offer::None;
        }
        self.inbound.grow(capacity);
    }

    /// The receiving ring's registration is posted, so the peer may be told of it.
    pub fn offer_landing(&mut self, landing: Landing) {
        self.offer = Offer::Unsent(landing);
    }

    /// Where the peer's ring is, if it has been granted.
    pub fn peer_landing(&self) -> Option<Landing> {
        self.peer_landing
    }

    pub(super) fn frame(&self, body: Body, wants_answer: bool) -> Frame {
        let (receipt, credit) = (self.inbound.receipt(), self.credits.posted());
        Frame {
            body,
            receipt,
            credit,
            wants_answer,
        }
    }

    /// The link frame to send, if the peer needs to hear something and credit allows.
    pub fn next_link_frame(&self) -> Option<Frame> {
        let grant = match self.offer {
            Offer::Unsent(landing) => Some(landing),
            Offer::None | Offer::Granted => None,
        };
        let is_due = grant.is_some()
            || self.greeting_is_due
            || self.answer_is_due
            || self.credits.update_is_due()
            || self.inbound.update_is_due();
        (is_due && self.may_send && self.credits.allow_link())
            .then(|| self.frame(Body::Link(grant), self.greeting_is_due))
    }

    /// `frame` was accepted by the provider.
    pub fn spend(&mut self, frame: &Frame) {
        self.credits.spend(frame.credit);
        self.inbound.spend(&frame.receipt);
        self.answer_is_due = false;
        self.greeting_is_due &= !frame.wants_answer;
        match &frame.body {
            Body::Segment(segment) => self.outbound.spend(segment, frame.wants_answer),
            Body::Link(Some(_)) => self.offer = Offer::Granted,
            Body::Link(None) => {}
        }
    }

    /// Checks `frame` against all that is known, and takes it whole or not at all.
    pub fn receive(&mut self, frame: &Frame) -> Result<(), Violation> {
        let mut next = *self;
        next.credits.receive(frame.credit)?;
        next.outbound.receive(&frame.receipt)?;
        if next.outbound.peer_capacity() != self.outbound.peer_capacity() {
            next.peer_landing = None;
        }
        match &frame.body {
            Body::Segment(segment) if segment.landed && self.offer != Offer::Granted => {
                return Err(Violation::NoLanding);
            }
            Body::Segment(segment) => next.inbound.receive(segment)?,
            Body::Link(grant) => next.peer_landing = grant.or(next.peer_landing),
        }
        next.answer_is_due |= frame.wants_answer;
        next.heard = true;
        next.may_send = true;
        *self = next;
        Ok(())
    }
}
