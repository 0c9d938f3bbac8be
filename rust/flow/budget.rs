// SPDX-License-Identifier: GPL-2.0

//! The send queue's slots, and the permits that stand for them.
//!
//! A slot is in exactly one of three hands: free in the [`SendQueueBudget`], reserved by a
//! [`Permit`], or [`InFlight`]. Neither type can be copied or made elsewhere, so no slot is
//! spent or returned twice.

use super::sync::{AllocError, Atomic, Full, Relaxed, Timeout, WaitError, WaitQueue};

/// The smallest send queue: one slot for each reserve, and room for a chain.
pub const MIN_DEPTH: u32 = 7;

/// Who a slot is for. No class can take another's slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// The data stream.
    Data,
    /// The control stream.
    Control,
    /// Link frames and memory registration.
    Link,
    /// The marker that shows all earlier requests to be done. Closing spares this class.
    Drain,
}

impl Class {
    /// Every class.
    pub const ALL: [Self; 4] = [Self::Data, Self::Control, Self::Link, Self::Drain];
}

/// Why no permit was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denied {
    /// Too few slots are free, or others are waiting for them.
    Busy,
    /// The class can never give that number of slots.
    Impossible,
    /// The budget is closed, or takes no more waiters.
    Closed,
    /// The wait was cut short.
    Wait(WaitError),
}

// One word holds a class's whole state, so that one cmpxchg checks all of it.
const TAKEN: u64 = u32::MAX as u64;
const ONE_WAITER: u64 = 1 << 32;
const DISMISSED: u64 = 1 << 62;
const CLOSED: u64 = 1 << 63;
const WAITERS: u64 = !(TAKEN | DISMISSED | CLOSED);

/// One class's part of the queue.
struct Share {
    limit: u32,
    state: Atomic<u64>,
    line: WaitQueue,
}

impl Share {
    fn new(limit: u32) -> Result<Self, AllocError> {
        Ok(Self {
            limit,
            state: Atomic::new(0),
            line: WaitQueue::new()?,
        })
    }

    /// Takes all of `slots` or none, either from the front of the line or from outside it.
    fn take(&self, slots: u32, is_in_line: bool) -> Result<(), Denied> {
        let (closed, yield_to) = if is_in_line {
            (CLOSED | DISMISSED, 0)
        } else {
            (CLOSED, WAITERS)
        };
        if slots == 0 || slots > self.limit {
            return Err(Denied::Impossible);
        }
        let mut state = self.state.load(Relaxed);
        loop {
            if state & closed != 0 {
                return Err(Denied::Closed);
            }
            if state & yield_to != 0 || (state & TAKEN) as u32 > self.limit - slots {
                return Err(Denied::Busy);
            }
            match self.state.cmpxchg(state, state + u64::from(slots), Full) {
                Ok(_) => return Ok(()),
                Err(current) => state = current,
            }
        }
    }

    fn give_back(&self, slots: u32) {
        if slots > 0 && self.state.fetch_sub(u64::from(slots), Full) & WAITERS != 0 {
            self.line.wake_first();
        }
    }

    fn send_waiters_away(&self, reason: u64) {
        let mut state = self.state.load(Relaxed);
        while let Err(current) = self.state.cmpxchg(state, state | reason, Full) {
            state = current;
        }
        // Each waiter wakes the next as it leaves.
        self.line.wake_first();
    }
}

/// The slots of one send queue. Every method but [`acquire`](Self::acquire) and
/// [`new`](Self::new) may be called in softirq.
pub struct SendQueueBudget {
    shares: [Share; 4],
}

impl SendQueueBudget {
    /// A budget for a queue of `depth` slots, reserves included.
    ///
    /// Below [`MIN_DEPTH`] the classes get what there is, data last.
    pub fn new(depth: u32) -> Result<Self, AllocError> {
        let mut left = depth;
        let mut reserve = |wanted: u32| {
            let slots = wanted.min(left);
            left -= slots;
            Share::new(slots)
        };
        let small_share = (depth / 8).clamp(1, 4);
        let drain = reserve(1)?;
        let link = reserve(small_share)?;
        let control = reserve(small_share)?;
        Ok(Self {
            shares: [reserve(depth)?, control, link, drain],
        })
    }

    fn share(&self, class: Class) -> &Share {
        &self.shares[class as usize]
    }

    /// The most slots that `class` can hold.
    pub fn limit(&self, class: Class) -> u32 {
        self.share(class).limit
    }

    /// The slots of `class` that are reserved or in flight.
    pub fn taken(&self, class: Class) -> u32 {
        (self.share(class).state.load(Relaxed) & TAKEN) as u32
    }

    /// How many tasks wait for slots of `class`.
    pub fn waiters(&self, class: Class) -> u32 {
        ((self.share(class).state.load(Relaxed) & WAITERS) / ONE_WAITER) as u32
    }

    /// Reserves `slots` without sleeping. Fails while anyone waits in the same class.
    pub fn try_acquire(&self, class: Class, slots: u32) -> Result<Permit<'_>, Denied> {
        self.share(class).take(slots, false)?;
        Ok(Permit {
            budget: self,
            class,
            slots,
        })
    }

    /// Reserves `slots`, sleeping interruptibly behind those who came first.
    ///
    /// While it waits, [`try_acquire`](Self::try_acquire) fails for everyone else. So however
    /// it returns, the caller must go on to do the work that they had to leave.
    // Out of line, so that a sleeping sender's stack names it.
    #[inline(never)]
    pub fn acquire(
        &self,
        class: Class,
        slots: u32,
        timeout: &mut Timeout,
    ) -> Result<Permit<'_>, Denied> {
        match self.try_acquire(class, slots) {
            Err(Denied::Busy) => {}
            settled => return settled,
        }
        let share = self.share(class);
        let taken = share.line.join(|waiter| {
            // Announce, then look: whoever returns slots after the look sees the announcement.
            share.state.fetch_add(ONE_WAITER, Full);
            loop {
                if waiter.is_first() {
                    match share.take(slots, true) {
                        Err(Denied::Busy) => {}
                        settled => return settled,
                    }
                }
                waiter.sleep(timeout).map_err(Denied::Wait)?;
            }
        });
        // Slots may be left over, or this task may have swallowed a wake-up.
        if share.state.fetch_sub(ONE_WAITER, Full) & WAITERS != ONE_WAITER {
            share.line.wake_first();
        }
        taken.map(|()| Permit {
            budget: self,
            class,
            slots,
        })
    }

    /// Returns slots whose signalled request has completed or been flushed.
    pub fn complete(&self, in_flight: InFlight) {
        self.share(in_flight.class).give_back(in_flight.slots);
    }

    /// Denies every waiter and all later requests, except those of [`Class::Drain`].
    pub fn close(&self) {
        for class in [Class::Data, Class::Control, Class::Link] {
            self.share(class).send_waiters_away(CLOSED);
        }
    }

    /// Denies all who wait in `class`, now or later, but still gives slots that need no wait.
    pub fn dismiss_waiters(&self, class: Class) {
        self.share(class).send_waiters_away(DISMISSED);
    }
}

/// The right to post a number of work requests. Dropping it returns the slots.
#[must_use]
pub struct Permit<'a> {
    budget: &'a SendQueueBudget,
    class: Class,
    slots: u32,
}

impl Permit<'_> {
    /// How many requests it covers.
    pub fn slots(&self) -> u32 {
        self.slots
    }

    /// Whose slots they are.
    pub fn class(&self) -> Class {
        self.class
    }

    /// Whether it came from `budget`.
    pub fn is_from(&self, budget: &SendQueueBudget) -> bool {
        core::ptr::eq(self.budget, budget)
    }

    /// Records that the provider accepted `posted` requests, and returns the other slots.
    pub fn spend(mut self, posted: u32) -> InFlight {
        let slots = posted.min(self.slots);
        self.slots -= slots;
        InFlight {
            class: self.class,
            slots,
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.budget.share(self.class).give_back(self.slots);
    }
}

/// Slots that the provider holds. Only [`SendQueueBudget::complete`] returns them.
#[must_use]
pub struct InFlight {
    class: Class,
    slots: u32,
}

impl InFlight {
    /// Whose slots they are.
    pub fn class(&self) -> Class {
        self.class
    }
}
