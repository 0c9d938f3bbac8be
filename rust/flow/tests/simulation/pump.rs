// SPDX-License-Identifier: GPL-2.0

//! Sending: turns plans and link frames into work requests.

use crate::adapter::{Request, Span};
use crate::connection::Connection;
use crate::coverage::Case;
use sluice_flow::budget::{Class, Permit};
use sluice_flow::frame::Landing;
use sluice_flow::plan::{Pace, Planned, Stall};

impl<'a> Connection<'a> {
    pub fn pump(&mut self) {
        self.send_stream(false, None);
    }

    pub fn flush(&mut self, permit: Option<Permit<'a>>) {
        self.send_stream(true, permit);
    }

    fn send_stream(&mut self, must_flush: bool, permit: Option<Permit<'a>>) {
        if self.is_over {
            return;
        }
        self.stall = self.ring_until_stalled(must_flush, permit);
        self.environment.note(match self.stall {
            Stall::Idle => return,
            Stall::Packing => Case::Packed,
            Stall::Slots => Case::StalledOnSlots,
            Stall::Credit => Case::StalledOnCredit,
            Stall::Window => Case::StalledOnWindow,
        });
    }

    fn ring_until_stalled(
        &mut self,
        mut must_flush: bool,
        mut permit: Option<Permit<'a>>,
    ) -> Stall {
        let budget = self.pair.budget;
        // Each doorbell takes a slot, and none comes back meanwhile.
        for _ in 0..=self.host.send_depth {
            let taken = budget.taken(Class::Data);
            let free = budget.limit(Class::Data) - taken;
            let slots = permit.as_ref().map_or(free, Permit::slots);
            let pace = if must_flush || taken == 0 {
                Pace::Flush
            } else {
                Pace::Pack
            };
            if let Err(stall) = self.link.next_frame(slots, pace) {
                return stall;
            }
            must_flush = false;
            if let Some(stall) = self.ring(slots, pace, permit.take()) {
                return stall;
            }
        }
        panic!("the pump rings without end");
    }

    fn ring(&mut self, slots: u32, pace: Pace, permit: Option<Permit<'a>>) -> Option<Stall> {
        let (budget, environment) = (self.pair.budget, self.environment);
        self.link.credits.set_posted(self.pair.receives.posted());
        let slots = self
            .link
            .plan(slots, pace)
            .map(|planned| planned.slots)
            .sum();
        let permit = match permit {
            Some(permit) => permit,
            None if self.writer_waits_for_slots => return Some(Stall::Slots),
            None => budget
                .try_acquire(Class::Data, slots)
                .expect("the plan fits"),
        };
        let mut chain = Vec::new();
        for planned in self.link.plan(slots, pace) {
            self.add_frame(&planned, &mut chain);
        }
        assert_eq!(chain.len() as u32, slots, "the plan miscounts its requests");

        let accepted = self.pair.post(permit, chain);
        let (mut frames, mut spent) = (0, 0);
        self.link.spend_plan(slots, pace, accepted, |planned| {
            (frames, spent) = (frames + 1, spent + planned.slots);
            environment.note_if(planned.segment.landed, Case::Chain);
            environment.note_if(planned.slots > 2, Case::ChainOfManyWrites);
        });
        environment.note_if(frames > 1, Case::FramesShareDoorbell);
        environment.note_if(spent < accepted, Case::WritesLostTheirSend);
        (accepted < slots).then_some(Stall::Idle)
    }

    fn add_frame(&self, planned: &Planned, chain: &mut Vec<Request>) {
        let span = |start, length| Span {
            ring: self.outbox.clone(),
            start,
            length,
        };
        let (head, segment) = (planned.frame.encode().as_bytes().to_vec(), planned.segment);
        if !segment.landed {
            let payload = span(segment.sequence, segment.length);
            return chain.push(Request::Send(head, Some(payload)));
        }
        let landing = self.link.peer_landing().expect("a chain has a grant");
        for write in self.link.writes(segment.sequence, segment.length) {
            let address = landing.address + u64::from(write.offset);
            let target = Landing { address, ..landing };
            chain.push(Request::Write(span(write.sequence, write.length), target));
        }
        chain.push(Request::Send(head, None));
    }

    fn post_link(&mut self, request: Request) -> bool {
        let permit = self.pair.budget.try_acquire(Class::Link, 1);
        permit.is_ok_and(|permit| self.pair.post(permit, vec![request]) == 1)
    }

    pub fn send_link_frame(&mut self) {
        if self.is_over {
            return;
        }
        if let Some(region) = self.unregistered.clone() {
            let landing = region.landing;
            if !self.post_link(Request::Register(region)) {
                return;
            }
            self.link.offer_landing(landing);
            self.unregistered = None;
        }
        self.link.credits.set_posted(self.pair.receives.posted());
        if let Some(frame) = self.link.next_link_frame() {
            if self.post_link(Request::Send(frame.encode().as_bytes().to_vec(), None)) {
                self.link.spend(&frame);
            }
        }
    }
}
