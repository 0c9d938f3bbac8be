// SPDX-License-Identifier: GPL-2.0

//! Posting under the budgets, and giving the slots back.

use super::gate::DeviceGate;
use super::totals::{COMPLETIONS, DOORBELLS, POST_FAILURES, WR_POSTED};
use crate::abstractions::bh_lock::{new_bh_lock, BhLock};
use crate::abstractions::verbs::endpoint::Completions;
use crate::abstractions::verbs::queues::{self, Message, PostError, Queues};
use crate::abstractions::verbs::send_ring::Chain;
use crate::flow::budget::{Class, InFlight, Permit, SendQueueBudget};
use crate::flow::gate::Doorbell;
use crate::flow::receive_budget::ReceiveBudget;
use kernel::list::{impl_list_arc_safe, impl_list_item, AtomicTracker, ListLinks, TryNewListArc};
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{Arc, ArcBorrow};

/// After this many refusals in a row, which take about 100 ms, a queue pair has failed.
const PERSISTENT_REFUSALS: u32 = 64;

/// The protocol on top of a [`QueuePair`]. All calls come in softirq, and may post.
pub trait Handler: Send + Sync {
    /// A message has arrived. Messages come in order and one at a time.
    fn received(self: ArcBorrow<'_, Self>, message: Message<'_>);
    /// A send has completed, and its slots are back in the budget.
    fn sent(self: ArcBorrow<'_, Self>);
    /// Receives were posted, or the gate has opened: what had to wait may be tried again.
    fn ready(self: ArcBorrow<'_, Self>);
    /// Nothing more can be sent or received. This may be called more than once.
    fn failed(self: ArcBorrow<'_, Self>, error: Error);
}

/// Why a post did not go through whole. The slots that were not used are back in the budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotPosted {
    /// Only the first `accepted` requests are live, because the gate is closed or the provider
    /// refused the next. [`Handler::ready`] will be called.
    Deferred {
        /// How many are live.
        accepted: u32,
    },
    /// The chain was invalid, or the queue pair is beyond use.
    Failed(Error),
}

/// What a post holds until its completion.
pub struct Receipt {
    slots: InFlight,
    doorbell: Option<Doorbell>,
}

/// A permit, with the gate's leave to ring.
pub(super) struct Pass<'a> {
    pub(super) permit: Permit<'a>,
    pub(super) doorbell: &'a mut Option<Doorbell>,
}

impl queues::Permit for Pass<'_> {
    type Receipt = Receipt;

    fn slots(&self) -> u32 {
        self.permit.slots()
    }

    fn spend(self, accepted: u32) -> Receipt {
        WR_POSTED.add(accepted);
        DOORBELLS.count();
        Receipt {
            slots: self.permit.spend(accepted),
            doorbell: self.doorbell.take(),
        }
    }
}

/// A queue pair that cannot be overrun. It may be used, and dropped, in softirq.
#[pin_data]
pub struct QueuePair {
    budget: SendQueueBudget,
    #[pin]
    receives: BhLock<ReceiveBudget>,
    queues: Arc<Queues<Receipt>>,
    gate: Arc<DeviceGate>,
    handler: Arc<dyn Handler>,
    send_refusals: Atomic<u32>,
    receive_refusals: Atomic<u32>,
    #[pin]
    links: ListLinks,
    #[pin]
    in_line: AtomicTracker,
}

impl_list_arc_safe! {
    impl ListArcSafe<0> for QueuePair { tracked_by in_line: AtomicTracker; }
}
impl_list_item! {
    impl ListItem<0> for QueuePair { using ListLinks { self.links }; }
}

impl QueuePair {
    pub(super) fn new(
        budget: SendQueueBudget,
        receives: ReceiveBudget,
        queues: Arc<Queues<Receipt>>,
        gate: Arc<DeviceGate>,
        handler: Arc<dyn Handler>,
    ) -> Result<Arc<Self>> {
        let pair = pin_init!(Self {
            budget,
            receives <- new_bh_lock!(receives, c"sluice::QueuePair::receives"),
            queues,
            gate,
            handler,
            send_refusals: Atomic::new(0),
            receive_refusals: Atomic::new(0),
            links <- ListLinks::new(),
            in_line <- AtomicTracker::new(),
        });
        Arc::pin_init(pair, GFP_KERNEL_ACCOUNT)
    }

    /// Where permits come from.
    pub fn budget(&self) -> &SendQueueBudget {
        &self.budget
    }

    /// How many receives have ever been posted, wrapping: all that may be promised to the peer.
    pub fn receives_posted(&self) -> u32 {
        self.receives.lock().posted()
    }

    /// Posts the requests that `build` adds, up to the permit's number, with one doorbell.
    /// `build` runs under a spinlock. The handler is not called from here.
    pub fn post(
        self: ArcBorrow<'_, Self>,
        permit: Permit<'_>,
        build: impl FnOnce(&mut Chain<'_>) -> Result,
    ) -> Result<(), NotPosted> {
        if !permit.is_from(&self.budget) {
            return Err(NotPosted::Failed(EINVAL));
        }
        let (gate, class) = (self.gate.as_arc_borrow(), permit.class());
        let mut doorbell = gate.ring(self, matches!(class, Class::Link | Class::Drain));
        if doorbell.is_none() {
            return Err(NotPosted::Deferred { accepted: 0 });
        }
        let outcome = self.queues.post(
            Pass {
                permit,
                doorbell: &mut doorbell,
            },
            build,
        );
        if let Some(unrung) = doorbell {
            gate.withdraw(unrung);
        }
        outcome.map_err(|error| self.judge(error, &self.send_refusals))?;
        // A marker is no progress.
        if class != Class::Drain {
            self.send_refusals.store(0, Relaxed);
        }
        Ok(())
    }

    /// Decides whether a failed post is worth another try, and arranges for that.
    fn judge(self: ArcBorrow<'_, Self>, error: PostError, refusals: &Atomic<u32>) -> NotPosted {
        match error {
            PostError::Stopped => NotPosted::Failed(ECONNRESET),
            PostError::Unbuilt(error) => NotPosted::Failed(error),
            PostError::Refused { accepted } => {
                POST_FAILURES.count();
                if refusals.fetch_add(1, Relaxed) >= PERSISTENT_REFUSALS - 1 {
                    self.queues.stop();
                    return NotPosted::Failed(EIO);
                }
                self.gate.as_arc_borrow().pause(self);
                NotPosted::Deferred { accepted }
            }
        }
    }

    /// Posts every free receive buffer.
    pub(super) fn refill(self: ArcBorrow<'_, Self>) -> Result<(), NotPosted> {
        let outcome = self.receives.lock().refill(|index| {
            self.queues
                .post_receive(index)
                .inspect(|()| self.receive_refusals.store(0, Relaxed))
        });
        outcome.map_err(|error| self.judge(error, &self.receive_refusals))
    }

    /// Signals the live part of a partly refused chain, whose slots would otherwise be lost
    /// until some later post, which might need them.
    fn signal_leftovers(self: ArcBorrow<'_, Self>) -> Result<(), NotPosted> {
        if !self.queues.ends_unsignalled() {
            return Ok(());
        }
        // If the slot is taken, its completion leads here again.
        let Ok(permit) = self.budget.try_acquire(Class::Drain, 1) else {
            return Ok(());
        };
        self.post(permit, |chain| chain.mark())
    }

    fn report(&self, outcome: Result<(), NotPosted>) {
        if let Err(NotPosted::Failed(error)) = outcome {
            self.failed(error);
        }
    }

    /// It is this pair's turn at the gate.
    pub(super) fn resume(self: ArcBorrow<'_, Self>) {
        self.report(self.refill());
        self.handler.as_arc_borrow().ready();
        self.report(self.signal_leftovers());
    }
}

impl Completions for QueuePair {
    type Receipt = Receipt;

    fn retire(&self, receipt: Receipt) {
        self.budget.complete(receipt.slots);
        if let Some(doorbell) = receipt.doorbell {
            self.gate.answer(doorbell);
        }
    }

    fn sent(self: ArcBorrow<'_, Self>) {
        COMPLETIONS.count();
        // Those in line have waited longer.
        self.gate.as_arc_borrow().serve_line();
        self.handler.as_arc_borrow().sent();
        self.report(self.signal_leftovers());
    }

    fn received(self: ArcBorrow<'_, Self>, message: Message<'_>) {
        COMPLETIONS.count();
        let handler = self.handler.as_arc_borrow();
        handler.received(message);
        self.receives.lock().consumed();
        self.report(self.refill());
        handler.ready();
    }

    fn failed(&self, error: Error) {
        self.handler.as_arc_borrow().failed(error);
        self.budget.close();
    }
}
