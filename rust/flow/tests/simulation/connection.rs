// SPDX-License-Identifier: GPL-2.0

//! One end's state, and what it does when its queue pair has news.

use crate::adapter::{Completion, Packet, Region};
use crate::coverage::Case;
use crate::environment::Environment;
use crate::queue_pair::QueuePair;
use crate::ring::Ring;
use crate::scenario::Host;
use sluice_flow::budget::{Class, SendQueueBudget};
use sluice_flow::frame::{Body, End, Frame, Segment, HEADER_SIZE, MAX_HEAD_SIZE};
use sluice_flow::handshake::Hello;
use sluice_flow::link::Link;
use sluice_flow::plan::Stall;

pub struct Connection<'a> {
    pub host: &'a Host,
    pub environment: &'a Environment,
    pub pair: QueuePair<'a>,
    pub link: Link,
    pub outbox: Ring,
    pub inbox: Ring,
    pub unregistered: Option<Region>,
    pub stall: Stall,
    /// Stands for a task in `acquire`, which one thread cannot run: it fails `try_acquire`.
    pub writer_waits_for_slots: bool,
    pub peer_finished: bool,
    pub is_closed: bool,
    pub is_over: bool,
}

impl<'a> Connection<'a> {
    pub fn new(
        host: &'a Host,
        peer: &Host,
        budget: &'a SendQueueBudget,
        environment: &'a Environment,
    ) -> Self {
        let mut link = Link::new(host.sizes);
        link.meet(&Hello::decode(peer.sizes.hello.encode().bytes()).unwrap());
        Self {
            host,
            environment,
            pair: QueuePair::new(host, budget, environment),
            outbox: Ring::new(link.outbound.capacity()),
            inbox: Ring::new(link.inbound.capacity()),
            link,
            unregistered: None,
            stall: Stall::Idle,
            writer_waits_for_slots: false,
            peer_finished: false,
            is_closed: false,
            is_over: false,
        }
    }

    /// The adapter's part of an arrival. The CPU hears of it when it polls.
    pub fn deliver(&mut self, packet: Packet) {
        match packet {
            _ if self.pair.is_stopped => {}
            Packet::Send(bytes) => self.pair.adapter.take_send(bytes),
            Packet::Write(bytes, target) => {
                let ring = self.pair.adapter.take_write(&bytes, target);
                assert!(ring.is(&self.inbox), "a Write went to a replaced ring");
            }
            Packet::Disconnect => self.end(),
        }
    }

    pub fn poll(&mut self) {
        match self.pair.adapter.poll() {
            Completion::Sent(through) => {
                self.pair.retire(through);
                self.serve_line();
                self.flush(None);
                self.send_link_frame();
                self.pair.signal_leftovers();
            }
            Completion::Received(_, message) => {
                if !self.is_over {
                    self.receive(&message);
                }
                self.pair.receives.consumed();
                self.pair.refill();
                self.pump();
                self.send_link_frame();
            }
        }
    }

    pub fn serve_line(&mut self) {
        // A pair that returns to the line does so because the gate has closed.
        if self.pair.gate.admit() {
            self.pair.refill();
            self.pump();
            self.send_link_frame();
            self.pair.signal_leftovers();
        }
    }

    fn receive(&mut self, message: &[u8]) {
        let mut head = [0; MAX_HEAD_SIZE];
        let length = message.len().min(MAX_HEAD_SIZE);
        head[..length].copy_from_slice(&message[..length]);
        let frame = Frame::decode(&head, message.len() as u32).expect("an honest frame decodes");
        let held = self.link.outbound.held();
        if let Err(violation) = self.link.receive(&frame) {
            panic!("{violation:?}: {frame:?} met {:?}", self.link);
        }
        let all_acked = held > 0 && self.link.outbound.held() == 0;
        let is_late = all_acked && self.pair.budget.taken(Class::Data) > 0;
        self.environment.note_if(is_late, Case::AckBeforeCompletion);
        if let Body::Segment(segment) = frame.body {
            self.take_bytes(&segment, &message[HEADER_SIZE..]);
            self.take_end(segment.end);
        }
    }

    fn take_bytes(&mut self, segment: &Segment, payload: &[u8]) {
        self.inbox.write(segment.sequence, payload);
        if segment.sequence.0.checked_add(segment.length).is_none() {
            self.environment.note(if segment.landed {
                Case::SequenceWrappedInChain
            } else {
                Case::SequenceWrapped
            });
        }
        if self.is_closed && segment.length > 0 {
            self.link.outbound.finish(End::Reset);
        }
    }

    fn take_end(&mut self, end: End) {
        self.environment.note(match end {
            End::Open => return,
            End::Finished => Case::ShutdownArrived,
            End::Closed => Case::CloseArrived,
            End::Reset => Case::ResetArrived,
        });
        self.peer_finished |= end != End::Reset;
        if end != End::Finished {
            self.end();
        }
    }

    fn end(&mut self) {
        self.is_over = true;
        self.stall = Stall::Idle;
        self.pair.budget.close();
    }

    pub fn shut_down(&mut self) {
        self.link.outbound.finish(End::Finished);
        self.flush(None);
    }

    pub fn close(&mut self, aborts: bool) {
        let is_lossy = aborts || self.link.inbound.unread() > 0;
        self.link
            .outbound
            .finish(if is_lossy { End::Reset } else { End::Closed });
        self.is_closed = true;
        self.flush(None);
    }
}
