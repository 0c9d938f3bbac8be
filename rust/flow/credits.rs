// SPDX-License-Identifier: GPL-2.0

//! Credits: the receives that each end of one path has posted for the other.

use super::frame::Violation;
use super::sequence::Seq;

/// Credits that only link frames may use.
const LINK_RESERVE: u32 = 3;
/// Credits that only the control stream and link frames may use.
const CONTROL_RESERVE: u32 = 1;
const RESERVED: u32 = LINK_RESERVE + CONTROL_RESERVE;

/// Both directions' credits, as totals since the path was made.
#[derive(Clone, Copy, Debug)]
pub struct Credits {
    peer_buffers: u32,
    peer_posted: Seq,
    sent: Seq,

    buffers: u32,
    posted: Seq,
    advertised: Seq,
    received: Seq,
}

impl Credits {
    /// This end has posted `buffers` receives and says so in the handshake.
    pub fn new(buffers: u32) -> Self {
        Self {
            peer_buffers: 0,
            peer_posted: Seq(0),
            sent: Seq(0),
            buffers,
            posted: Seq(buffers),
            advertised: Seq(buffers),
            received: Seq(0),
        }
    }

    /// The peer's handshake announced `buffers` receives.
    pub fn meet(&mut self, buffers: u32) {
        self.peer_buffers = buffers;
        self.peer_posted = Seq(buffers);
    }

    /// The frames that the peer has room for.
    pub fn available(&self) -> u32 {
        self.peer_posted.since(self.sent)
    }

    /// The receives that are posted and not yet advertised.
    pub fn owed(&self) -> u32 {
        self.posted.since(self.advertised)
    }

    /// Whether a frame of the data stream may go.
    pub fn allow_data(&self) -> bool {
        self.available() > RESERVED
    }

    /// Whether a link frame may go. The last credit must buy the peer one to answer with.
    pub fn allow_link(&self) -> bool {
        self.available() > 1 || (self.available() == 1 && self.owed() > 0)
    }

    /// Whether enough is owed to spend a link frame on it.
    ///
    /// Never for one credit, or each update would provoke the next. Always before the peer's
    /// data is down to the reserve.
    pub fn update_is_due(&self) -> bool {
        self.owed() >= (self.buffers.saturating_sub(RESERVED) / 2).max(2)
    }

    /// The total to put in the next frame.
    pub fn posted(&self) -> Seq {
        self.posted
    }

    /// Takes the total of posted receives from the receive budget.
    pub fn set_posted(&mut self, total: u32) {
        self.posted = Seq(total);
    }

    /// A frame that carries `credit` was accepted by the provider.
    pub fn spend(&mut self, credit: Seq) {
        self.sent = self.sent + 1;
        self.advertised = credit;
    }

    /// A frame that carries `credit` arrived.
    pub fn receive(&mut self, credit: Seq) -> Result<(), Violation> {
        if self.received == self.advertised {
            return Err(Violation::NoCredit);
        }
        if !credit.is_between(self.peer_posted, self.sent + self.peer_buffers) {
            return Err(Violation::Credit);
        }
        self.received = self.received + 1;
        self.peer_posted = credit;
        Ok(())
    }
}
