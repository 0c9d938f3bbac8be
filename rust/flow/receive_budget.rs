// SPDX-License-Identifier: GPL-2.0

//! The receive queue's slots, and the order in which its buffers are posted.

/// Keeps a ring of buffers posted, and never more of them than the queue holds.
///
/// A reliable connection fills buffers in the order they were posted, so two counters say
/// where each one is. A buffer that is not in the queue is next in line; none can get lost.
#[derive(Clone, Debug)]
pub struct ReceiveBudget {
    buffers: u32,
    in_queue: u32,
    next: u32,
    posted: u32,
}

impl ReceiveBudget {
    /// The smallest receive queue: the drain marker, the reserved credits and two for data.
    pub const MIN_DEPTH: u32 = 7;

    /// A budget for a queue of `depth` slots, one of which is kept for the drain marker.
    pub fn new(depth: u32) -> Self {
        Self {
            buffers: depth.saturating_sub(1),
            in_queue: 0,
            next: 0,
            posted: 0,
        }
    }

    /// How many buffers the ring has.
    pub fn buffers(&self) -> u32 {
        self.buffers
    }

    /// How many buffers wait to be posted.
    pub fn deferred(&self) -> u32 {
        self.buffers - self.in_queue
    }

    /// How many posts have ever succeeded, wrapping. Only these may be advertised.
    pub fn posted(&self) -> u32 {
        self.posted
    }

    /// Records that the oldest buffer was filled and is free again.
    pub fn consumed(&mut self) {
        self.in_queue = self.in_queue.saturating_sub(1);
    }

    /// Calls `post` with the index of each free buffer. One that it fails stays next in line.
    pub fn refill<E>(&mut self, mut post: impl FnMut(u32) -> Result<(), E>) -> Result<(), E> {
        while self.in_queue < self.buffers {
            post(self.next)?;
            self.next = if self.next + 1 == self.buffers {
                0
            } else {
                self.next + 1
            };
            self.in_queue += 1;
            self.posted = self.posted.wrapping_add(1);
        }
        Ok(())
    }
}
