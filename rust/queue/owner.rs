// SPDX-License-Identifier: GPL-2.0

//! Making a queue pair, and taking it down in order.

use super::gate::Membership;
use super::pair::{Handler, NotPosted, Pass, QueuePair};
use crate::abstractions::verbs::cm::CmId;
use crate::abstractions::verbs::device::Limits;
use crate::abstractions::verbs::endpoint::{Endpoint, Region};
use crate::abstractions::verbs::mapping::Mapping;
use crate::abstractions::verbs::queues::{Queues, Shape};
use crate::abstractions::verbs::send_ring::MAX_GATHER;
use crate::abstractions::wait::Timeout;
use crate::flow::budget::{self, Class, SendQueueBudget};
use crate::flow::receive_budget::ReceiveBudget;
use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::time::{delay::fsleep, Delta};

/// A head, and a payload that crosses the end of a piece.
const MIN_GATHER: u32 = 3;
/// How long teardown waits for the flush of a marker that holds the drain slot.
const DRAIN_SLOT_TIMEOUT_MS: u32 = 10_000;

/// The sizes that a protocol would like.
#[derive(Clone, Copy)]
pub struct Wanted {
    /// The whole send queue, reserves included.
    pub send_depth: u32,
    /// The whole receive queue, the drain marker's slot included.
    pub receive_depth: u32,
    /// The size of a receive buffer, a power of two.
    pub buffer_size: u32,
}

/// The nearest to `wanted` that a device with `limits` can give.
pub fn fit(wanted: Wanted, limits: Limits) -> Result<Shape> {
    // The two queues share a completion queue, which must hold both.
    let deepest = limits.queue_depth.min(limits.completions / 2);
    let (send_depth, receive_depth) = (
        wanted.send_depth.min(deepest),
        wanted.receive_depth.min(deepest),
    );
    if send_depth < budget::MIN_DEPTH
        || receive_depth < ReceiveBudget::MIN_DEPTH
        || limits.gather < MIN_GATHER
    {
        return Err(EOPNOTSUPP);
    }
    Ok(Shape {
        send_depth,
        receive_depth,
        buffers: ReceiveBudget::new(receive_depth).buffers(),
        buffer_size: wanted.buffer_size,
        gather: limits.gather.min(MAX_GATHER),
    })
}

/// The one owner of a [`QueuePair`]'s resources. Process context only: `Drop` stops,
/// disconnects, drains and frees, and must not run in the id's handler.
pub struct Owner {
    endpoint: Endpoint<QueuePair>,
    pair: Arc<QueuePair>,
    _membership: Membership,
}

impl Owner {
    /// Makes a queue pair on `id`, in a shape from [`fit`], with all of its receives posted.
    pub fn new(id: CmId, shape: Shape, handler: Arc<dyn Handler>) -> Result<Self> {
        let membership = Membership::new(id.device()?)?;
        let queues = Queues::new(&id.device()?, shape)?;
        let pair = QueuePair::new(
            SendQueueBudget::new(shape.send_depth)?,
            ReceiveBudget::new(shape.receive_depth),
            queues.clone(),
            membership.gate.clone(),
            handler,
        )?;
        let this = Self {
            endpoint: Endpoint::new(id, queues, pair.clone())?,
            pair,
            _membership: membership,
        };
        // The handshake promises every buffer. Refusals that persist end this.
        loop {
            match this.pair.as_arc_borrow().refill() {
                Ok(()) => return Ok(this),
                Err(NotPosted::Deferred { .. }) => fsleep(Delta::from_millis(2)),
                Err(NotPosted::Failed(error)) => return Err(error),
            }
        }
    }

    /// The part that may be shared.
    pub fn pair(&self) -> &Arc<QueuePair> {
        &self.pair
    }

    /// Asks the resolved peer for a connection.
    pub fn connect(&mut self, private_data: &[u8]) -> Result {
        self.endpoint.connect(private_data)
    }

    /// Accepts the peer's request.
    pub fn accept(&mut self, private_data: &[u8]) -> Result {
        self.endpoint.accept(private_data)
    }

    /// Completes an accepted connection, once a message has arrived on it.
    pub fn confirm(&mut self) {
        self.endpoint.confirm();
    }

    /// Prepares memory for this pair's peer, and no other, to write to until the pair is gone.
    pub fn expose(&mut self, mapping: Arc<Mapping>) -> Result<Region> {
        self.endpoint.expose(mapping)
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let budget = self.pair.budget();
        budget.close();
        self.endpoint.disconnect();
        // Without the slot ib_core would warn and not wait. Freeing is safe either way.
        if let Ok(permit) = budget.acquire(
            Class::Drain,
            1,
            &mut Timeout::from_millis(DRAIN_SLOT_TIMEOUT_MS),
        ) {
            self.endpoint.drain(Pass {
                permit,
                doorbell: &mut None,
            });
        }
    }
}
