// SPDX-License-Identifier: GPL-2.0

//! The kernel's primitives, by signature, for Cargo builds.
//!
//! The parent module chooses what `primitives` is: `std::sync` or `loom::sync`.

use super::primitives::atomic::{fence, AtomicU64, Ordering};
use super::primitives::{Condvar, Mutex};
use std::collections::VecDeque;
use std::marker::PhantomData;

/// No ordering.
pub struct Relaxed;
/// A full barrier on both sides of an operation that succeeds.
pub struct Full;

/// An allocation failed.
#[derive(Debug)]
pub struct AllocError;

/// An atomic integer.
pub struct Atomic<T>(AtomicU64, PhantomData<T>);

impl Atomic<u64> {
    /// Starts at `value`.
    pub fn new(value: u64) -> Self {
        Self(AtomicU64::new(value), PhantomData)
    }

    /// Reads the value.
    pub fn load(&self, _: Relaxed) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    /// Replaces `old` with `new`, or returns what is there instead.
    pub fn cmpxchg(&self, old: u64, new: u64, _: Full) -> Result<u64, u64> {
        let old = self
            .0
            .compare_exchange(old, new, Ordering::AcqRel, Ordering::Relaxed)?;
        fence(Ordering::SeqCst);
        Ok(old)
    }

    /// Adds, and returns the previous value.
    pub fn fetch_add(&self, value: u64, _: Full) -> u64 {
        let old = self.0.fetch_add(value, Ordering::AcqRel);
        fence(Ordering::SeqCst);
        old
    }

    /// Subtracts, and returns the previous value.
    pub fn fetch_sub(&self, value: u64, order: Full) -> u64 {
        self.fetch_add(value.wrapping_neg(), order)
    }
}

/// How long a wait may go on. Host tests count sleeps, not time.
#[derive(Clone, Copy)]
pub enum Timeout {
    /// Until woken.
    Forever,
    /// Until woken. Each sleep first calls this, so a test can tell that the waiter is in line.
    Watched(fn()),
    /// After this many sleeps, the next one fails with this error.
    FailsAfter(u32, WaitError),
}

/// Why a wait ended early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitError {
    /// A signal is pending.
    Interrupted,
    /// The timeout ran out.
    TimedOut,
}

#[derive(Default)]
struct Line {
    /// Each waiter's number, and whether it has been woken since it last slept.
    waiters: VecDeque<(u64, bool)>,
    arrivals: u64,
}

/// Waiters in order of arrival.
pub struct WaitQueue {
    line: Mutex<Line>,
    woken: Condvar,
}

/// A place in a [`WaitQueue`].
pub struct Waiter<'a> {
    queue: &'a WaitQueue,
    number: u64,
}

impl WaitQueue {
    /// An empty queue.
    pub fn new() -> Result<Self, AllocError> {
        Ok(Self {
            line: Mutex::new(Line::default()),
            woken: Condvar::new(),
        })
    }

    /// Stands at the back of the queue while `wait` runs.
    pub fn join<T>(&self, wait: impl FnOnce(&Waiter<'_>) -> T) -> T {
        let mut line = self.line.lock().unwrap();
        let number = line.arrivals;
        line.arrivals += 1;
        line.waiters.push_back((number, false));
        drop(line);
        let outcome = wait(&Waiter {
            queue: self,
            number,
        });
        self.line
            .lock()
            .unwrap()
            .waiters
            .retain(|waiter| waiter.0 != number);
        outcome
    }

    /// Wakes the waiter at the front.
    pub fn wake_first(&self) {
        if let Some(first) = self.line.lock().unwrap().waiters.front_mut() {
            first.1 = true;
            self.woken.notify_all();
        }
    }
}

impl Waiter<'_> {
    /// Whether nobody is ahead.
    pub fn is_first(&self) -> bool {
        self.queue.line.lock().unwrap().waiters[0].0 == self.number
    }

    /// Sleeps, unless woken since the last sleep.
    pub fn sleep(&self, timeout: &mut Timeout) -> Result<(), WaitError> {
        match timeout {
            Timeout::Forever => {}
            Timeout::Watched(tell) => tell(),
            Timeout::FailsAfter(sleeps, error) => *sleeps = sleeps.checked_sub(1).ok_or(*error)?,
        }
        let mut line = self.queue.line.lock().unwrap();
        loop {
            let place = line
                .waiters
                .iter_mut()
                .find(|waiter| waiter.0 == self.number)
                .unwrap();
            if std::mem::take(&mut place.1) {
                return Ok(());
            }
            line = self.queue.woken.wait(line).unwrap();
        }
    }
}
