// SPDX-License-Identifier: GPL-2.0

//! What a connection does, in softirq, when its queue pair has news.

use super::connection::Connection;
use super::settings::{deadline, CLOSE_TIMEOUT_MS};
use super::state::{Phase, State};
use super::totals::{BYTES_RECEIVED, PROTOCOL_ERRORS};
use crate::abstractions::verbs::queues::Message;
use crate::flow::frame::{Body, End, Frame, Segment, Violation, HEADER_SIZE};
use crate::queue;
use kernel::prelude::*;
use kernel::sync::ArcBorrow;

impl State {
    fn receive(&mut self, message: &Message<'_>) -> Result<(), Violation> {
        if self.phase != Phase::Open {
            return Err(Violation::Sequence);
        }
        let frame = Frame::decode(&message.head(), message.size())?;
        let before = self.link.outbound;
        // The first frame confirms the handshake.
        self.news.work |= !self.link.has_heard();
        self.link.receive(&frame)?;

        if self.close_deadline.is_some() && self.link.outbound.has_advanced_from(&before) {
            self.close_deadline = Some(deadline(&CLOSE_TIMEOUT_MS));
        }
        self.check_writer();
        if let Body::Segment(segment) = &frame.body {
            self.take_bytes(segment, message);
            self.take_end(segment.end);
        }
        Ok(())
    }

    fn take_bytes(&mut self, segment: &Segment, message: &Message<'_>) {
        if segment.length == 0 {
            return;
        }
        let start = segment.sequence.0 as usize;
        match self.path.as_ref().and_then(|path| path.landing.as_ref()) {
            Some(landing) if segment.landed => landing.take(start, segment.length as usize),
            _ => message.copy_tail(HEADER_SIZE, &self.inbox, start),
        }
        BYTES_RECEIVED.add(segment.length);
        self.news.readable = true;
        // Nobody will read them, and the peer must not wait for that.
        if self.close_deadline.is_some() {
            self.link.outbound.finish(End::Reset);
        }
    }

    fn take_end(&mut self, end: End) {
        if matches!(end, End::Finished | End::Closed) {
            self.peer_finished = true;
            self.news.state_changed = true;
            self.news.readable = true;
        }
        match end {
            End::Open | End::Finished => {}
            End::Closed if self.link.outbound.held() == 0 => self.end(Ok(())),
            End::Closed | End::Reset => self.end(Err(ECONNRESET)),
        }
    }
}

impl queue::Handler for Connection {
    fn received(self: ArcBorrow<'_, Self>, message: Message<'_>) {
        self.update(|state| {
            if state.phase != Phase::Over && state.receive(&message).is_err() {
                PROTOCOL_ERRORS.count();
                state.end(Err(EPROTO));
            }
        });
    }

    fn sent(self: ArcBorrow<'_, Self>) {
        self.update(|state| {
            state.flush(None);
            state.send_link_frame();
        });
    }

    fn ready(self: ArcBorrow<'_, Self>) {
        self.update(|state| {
            state.pump();
            state.send_link_frame();
        });
    }

    fn failed(self: ArcBorrow<'_, Self>, error: Error) {
        self.update(|state| {
            // A rejection flushes the queues first, and gives its reason afterwards.
            if state.phase != Phase::Dialed {
                state.end(Err(error));
            }
        });
    }
}
