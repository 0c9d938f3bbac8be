// SPDX-License-Identifier: GPL-2.0

//! One end of a reliable connection, with hardware's rules. Breaking one is a panic.

use crate::environment::Environment;
use crate::ring::Ring;
use crate::scenario::Host;
use sluice_flow::frame::Landing;
use sluice_flow::sequence::Seq;
use std::collections::VecDeque;

/// Memory that is read when its request is transmitted, not when it is posted.
pub struct Span {
    pub ring: Ring,
    pub start: Seq,
    pub length: u32,
}

impl Span {
    fn read(&self) -> Vec<u8> {
        self.ring.read(self.start, self.length)
    }
}

#[derive(Clone)]
pub struct Region {
    pub ring: Ring,
    pub landing: Landing,
}

pub enum Request {
    Send(Vec<u8>, Option<Span>),
    Write(Span, Landing),
    Register(Region),
    Marker,
}

pub enum Packet {
    Send(Vec<u8>),
    Write(Vec<u8>, Landing),
    Disconnect,
}

pub enum Completion {
    /// All requests are done, up to this number of those ever posted.
    Sent(u64),
    /// This buffer holds these bytes.
    Received(u32, Vec<u8>),
}

pub struct Adapter<'a> {
    host: &'a Host,
    environment: &'a Environment,
    /// Requests, and the number of each that is signalled.
    untransmitted: VecDeque<(Request, Option<u64>)>,
    uncompleted: VecDeque<u64>,
    posted: u64,
    retired: u64,
    empty_buffers: VecDeque<u32>,
    /// By index: whether a buffer is posted, or filled and not yet polled.
    owns_buffer: Vec<bool>,
    completions: VecDeque<Completion>,
    regions: Vec<Region>,
    pub wire: VecDeque<Packet>,
}

impl<'a> Adapter<'a> {
    pub fn new(host: &'a Host, environment: &'a Environment) -> Self {
        Self {
            host,
            environment,
            untransmitted: VecDeque::new(),
            uncompleted: VecDeque::new(),
            posted: 0,
            retired: 0,
            empty_buffers: VecDeque::new(),
            // The last slot is the drain marker's.
            owns_buffer: vec![false; host.receive_depth as usize - 1],
            completions: VecDeque::new(),
            regions: Vec::new(),
            wire: VecDeque::new(),
        }
    }

    pub fn requests_posted(&self) -> u64 {
        self.posted
    }

    pub fn slots_in_use(&self) -> u32 {
        (self.posted - self.retired) as u32
    }

    pub fn empty_buffers(&self) -> u32 {
        self.empty_buffers.len() as u32
    }

    /// Posts a chain whose last request is signalled, and returns how many were accepted.
    pub fn post_send(&mut self, chain: Vec<Request>) -> u32 {
        let length = chain.len() as u32;
        let fits = self.slots_in_use() + length <= self.host.send_depth;
        assert!(fits, "the send queue is overrun");
        let accepted = if self.environment.chance(self.host.faults.refused_sends) {
            self.environment.number(0..length)
        } else {
            length
        };
        for (request, position) in chain.into_iter().zip(1..=accepted) {
            self.posted += 1;
            let signal = (position == length).then_some(self.posted);
            self.untransmitted.push_back((request, signal));
        }
        accepted
    }

    pub fn post_receive(&mut self, index: u32, refused_percent: u32) -> Result<(), ()> {
        let is_owned = &mut self.owns_buffer[index as usize];
        assert!(!*is_owned, "buffer {index} is posted twice");
        if self.environment.chance(refused_percent) {
            return Err(());
        }
        *is_owned = true;
        self.empty_buffers.push_back(index);
        Ok(())
    }

    pub fn can_transmit(&self) -> bool {
        !self.untransmitted.is_empty()
    }

    pub fn transmit(&mut self) {
        let (request, signal) = self.untransmitted.pop_front().unwrap();
        self.uncompleted.extend(signal);
        match request {
            Request::Send(mut bytes, payload) => {
                bytes.append(&mut payload.map_or(Vec::new(), |span| span.read()));
                self.wire.push_back(Packet::Send(bytes));
            }
            Request::Write(span, target) => {
                let sizes = self.host.sizes;
                let reach = span.start.0 % sizes.piece_size + span.length;
                let pieces = reach.div_ceil(sizes.piece_size);
                assert!(pieces <= sizes.pieces_per_write, "{pieces} to gather");
                self.wire.push_back(Packet::Write(span.read(), target));
            }
            Request::Register(region) => self.regions.push(region),
            Request::Marker => {}
        }
    }

    pub fn can_complete(&self) -> bool {
        !self.uncompleted.is_empty()
    }

    /// As on iWARP, this may come before delivery, or long after the peer's answer.
    pub fn complete(&mut self) {
        let through = self.uncompleted.pop_front().unwrap();
        self.completions.push_back(Completion::Sent(through));
    }

    pub fn take_send(&mut self, bytes: Vec<u8>) {
        let index = self.empty_buffers.pop_front().expect("receiver not ready");
        let fits = bytes.len() as u32 <= self.host.sizes.hello.buffer_size;
        assert!(fits, "a Send of {} bytes overflows its buffer", bytes.len());
        self.completions
            .push_back(Completion::Received(index, bytes));
    }

    /// Returns the ring that was written to.
    pub fn take_write(&self, bytes: &[u8], target: Landing) -> &Ring {
        let mut regions = self.regions.iter();
        let region = regions
            .find(|region| region.landing.key == target.key)
            .expect("a Write under an unregistered key");
        let offset = target.address - region.landing.address;
        let fits = offset + bytes.len() as u64 <= region.ring.size().into();
        assert!(fits, "a Write goes beyond its region");
        region.ring.write(Seq(offset as u32), bytes);
        &region.ring
    }

    pub fn can_poll(&self) -> bool {
        !self.completions.is_empty()
    }

    pub fn poll(&mut self) -> Completion {
        let completion = self.completions.pop_front().unwrap();
        match completion {
            Completion::Sent(through) => self.retired = through,
            Completion::Received(index, _) => self.owns_buffer[index as usize] = false,
        }
        completion
    }

    /// Throws away all that has not left yet, and tells the peer.
    pub fn disconnect(&mut self) {
        self.untransmitted.clear();
        self.uncompleted.clear();
        self.completions.clear();
        self.retired = self.posted;
        self.wire.push_back(Packet::Disconnect);
    }
}
