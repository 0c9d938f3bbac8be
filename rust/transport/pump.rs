// SPDX-License-Identifier: GPL-2.0

//! Sending: whoever holds the lock, task or softirq, posts the oldest unsent bytes.

use super::state::{Path, State};
use super::totals::{
    BYTES_CHAINED, BYTES_SENT, CHAINS, CREDIT_WAITS, LINK_FRAMES, SQ_WAITS, WINDOW_WAITS,
};
use crate::abstractions::verbs::mapping::Span;
use crate::abstractions::verbs::send_ring::Chain;
use crate::flow::budget::{Class, Denied, Permit};
use crate::flow::frame::Landing;
use crate::flow::link::Link;
use crate::flow::plan::{Pace, Planned, Stall};
use crate::flow::sequence::Seq;
use crate::queue::NotPosted;
use kernel::prelude::*;

/// How many of `requests` are live after a post.
fn accepted(outcome: Result<(), NotPosted>, requests: u32) -> Result<u32> {
    match outcome {
        Ok(()) => Ok(requests),
        Err(NotPosted::Deferred { accepted }) => Ok(accepted),
        Err(NotPosted::Failed(error)) => Err(error),
    }
}

impl Path {
    fn try_acquire(&self, class: Class, slots: u32) -> Result<Option<Permit<'_>>> {
        match self.pair.budget().try_acquire(class, slots) {
            Err(Denied::Closed) => Err(ECONNRESET),
            outcome => Ok(outcome.ok()),
        }
    }
    /// Rings doorbells until the stream stalls, the first with `permit` if there is one.
    #[inline]
    fn send_stream<'a>(
        &'a self,
        link: &mut Link,
        mut must_flush: bool,
        mut permit: Option<Permit<'a>>,
    ) -> Result<Stall> {
        let budget = self.pair.budget();
        loop {
            let taken = budget.taken(Class::Data);
            let slots = permit
                .as_ref()
                .map_or(budget.limit(Class::Data) - taken, Permit::slots);
            let pace = if must_flush || taken == 0 {
                Pace::Flush
            } else {
                Pace::Pack
            };
            if let Err(stall) = link.next_frame(slots, pace) {
                return Ok(stall);
            }
            // If the slots run out first, the rest is packed until the next completion.
            must_flush = false;
            if let Some(stall) = self.ring(link, slots, pace, permit.take())? {
                return Ok(stall);
            }
        }
    }

    /// Posts the frames that fit in `slots` with one doorbell. Says why, if that fell short.
    #[inline(never)]
    fn ring(
        &self,
        link: &mut Link,
        slots: u32,
        pace: Pace,
        permit: Option<Permit<'_>>,
    ) -> Result<Option<Stall>> {
        link.credits.set_posted(self.pair.receives_posted());
        let slots = link.plan(slots, pace).map(|planned| planned.slots).sum();
        let Some(permit) = permit.map_or_else(
            || self.try_acquire(Class::Data, slots),
            |permit| Ok(Some(permit)),
        )?
        else {
            return Ok(Some(Stall::Slots));
        };
        let outcome = self.pair.as_arc_borrow().post(permit, |chain| {
            link.plan(slots, pace)
                .try_for_each(|planned| self.add_frame(link, &planned, chain))
        });
        link.spend_plan(slots, pace, accepted(outcome, slots)?, |planned| {
            BYTES_SENT.add(planned.segment.length);
            if planned.segment.landed {
                BYTES_CHAINED.add(planned.segment.length);
                CHAINS.count();
            }
        });
        // The gate will call back, and keeps its own count.
        Ok(outcome.err().map(|_| Stall::Idle))
    }

    fn add_frame(&self, link: &Link, planned: &Planned, chain: &mut Chain<'_>) -> Result {
        let span = |sequence: Seq, length: u32| Span {
            mapping: &self.outbox,
            start: sequence.0 as usize,
            length: length as usize,
        };
        let (head, segment) = (planned.frame.encode(), planned.segment);
        let Some(landing) = link.peer_landing().filter(|_| segment.landed) else {
            return chain.send(
                head.as_bytes(),
                Some(span(segment.sequence, segment.length)),
            );
        };
        for write in link.writes(segment.sequence, segment.length) {
            let address = landing.address.wrapping_add(write.offset.into());
            chain.write(span(write.sequence, write.length), address, landing.key)?;
        }
        chain.send(head.as_bytes(), None)
    }

    /// Posts one request in a link slot, if one is free. Returns whether it is live.
    fn post_link(&self, build: impl FnOnce(&mut Chain<'_>) -> Result) -> Result<bool> {
        match self.try_acquire(Class::Link, 1)? {
            Some(permit) => Ok(accepted(self.pair.as_arc_borrow().post(permit, build), 1)? == 1),
            None => Ok(false),
        }
    }

    fn send_link_frame(&mut self, link: &mut Link) -> Result {
        if let Some(region) = &self.unregistered {
            if !self.post_link(|chain| chain.register(region))? {
                return Ok(());
            }
            // The send queue keeps the grant behind the registration.
            link.offer_landing(Landing {
                address: 0,
                key: region.key(),
            });
            self.unregistered = None;
        }
        link.credits.set_posted(self.pair.receives_posted());
        if let Some(frame) = link.next_link_frame() {
            if self.post_link(|chain| chain.send(frame.encode().as_bytes(), None))? {
                link.spend(&frame);
                LINK_FRAMES.count();
            }
        }
        Ok(())
    }
}

impl State {
    #[inline]
    fn send_stream(&mut self, must_flush: bool, permit: Option<Permit<'_>>) {
        let Some(path) = &self.path else { return };
        match path.send_stream(&mut self.link, must_flush, permit) {
            Ok(stall) if stall == self.stall => {}
            Ok(stall) => {
                self.stall = stall;
                match stall {
                    Stall::Slots => SQ_WAITS.count(),
                    Stall::Credit => CREDIT_WAITS.count(),
                    Stall::Window => WINDOW_WAITS.count(),
                    Stall::Idle | Stall::Packing => {}
                }
            }
            Err(error) => self.end(Err(error)),
        }
    }

    /// Sends the stream's bytes, but for a short frame that a coming completion will send.
    #[inline]
    pub(super) fn pump(&mut self) {
        self.send_stream(false, None);
    }

    /// Sends the stream's bytes, short frame and all.
    pub(super) fn flush(&mut self, permit: Option<Permit<'_>>) {
        self.send_stream(true, permit);
    }

    /// Tells the peer what it needs to know, if no frame of the stream has.
    pub(super) fn send_link_frame(&mut self) {
        if let Some(Err(error)) = self
            .path
            .as_mut()
            .map(|path| path.send_link_frame(&mut self.link))
        {
            self.end(Err(error));
        }
    }
}
