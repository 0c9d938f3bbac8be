// SPDX-License-Identifier: GPL-2.0

//! Wait queues with no lock of the caller's, for conditions kept in atomics.
//!
//! C header: `include/linux/wait.h`

use crate::bindings;
use kernel::alloc::AllocError;
use kernel::prelude::*;
use kernel::task::{Task, MAX_SCHEDULE_TIMEOUT, TASK_INTERRUPTIBLE};
use kernel::types::Opaque;

/// The time left for a call to sleep, over however many sleeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeout(c_long);

impl Timeout {
    /// Do not sleep.
    pub const NONE: Self = Self(0);
    /// Sleep for as long as it takes.
    pub const FOREVER: Self = Self(MAX_SCHEDULE_TIMEOUT);

    /// At least `milliseconds`.
    pub fn from_millis(milliseconds: u32) -> Self {
        Self::from_jiffies(kernel::time::msecs_to_jiffies(milliseconds) as c_long)
    }

    pub(super) fn from_jiffies(jiffies: c_long) -> Self {
        Self(jiffies.max(0))
    }

    /// What a socket call returns for `error`. One with a timeout is not restarted, since that
    /// would start the clock again.
    pub fn errno(self, error: WaitError) -> Error {
        match error {
            WaitError::TimedOut => EAGAIN,
            WaitError::Interrupted if self == Self::FOREVER => ERESTARTSYS,
            WaitError::Interrupted => EINTR,
        }
    }
}

/// Why a wait ended early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitError {
    /// A signal is pending, or the task is exiting.
    Interrupted,
    /// The timeout ran out.
    TimedOut,
}

/// The current task's place in a wait queue.
pub struct Waiter<'a> {
    head: &'a Opaque<bindings::wait_queue_head>,
    entry: &'a Opaque<bindings::wait_queue_entry>,
}

impl Waiter<'_> {
    /// Stands in the queue at `head` while `wait` runs: at the back if `in_turn`, where a
    /// wake-up reaches one task only, and otherwise where every wake-up reaches it.
    ///
    /// # Safety
    ///
    /// `head` must be initialised.
    pub(super) unsafe fn enter<T>(
        head: &Opaque<bindings::wait_queue_head>,
        in_turn: bool,
        wait: impl FnOnce(&Waiter<'_>) -> T,
    ) -> T {
        let entry = core::pin::pin!(Opaque::new(bindings::wait_queue_entry {
            private: Task::current_raw().cast(),
            func: Some(bindings::woken_wake_function),
            ..Default::default()
        }));
        let add = if in_turn {
            bindings::add_wait_queue_exclusive
        } else {
            bindings::add_wait_queue
        };
        // SAFETY: `head` is initialised, and `entry` is pinned until it is removed below.
        unsafe { add(head.get(), entry.get()) };
        let outcome = wait(&Waiter {
            head,
            entry: &entry,
        });
        // SAFETY: `entry` is in this queue: `woken_wake_function` does not remove it.
        unsafe { bindings::remove_wait_queue(head.get(), entry.get()) };
        outcome
    }

    /// Whether nobody is ahead.
    pub fn is_first(&self) -> bool {
        // SAFETY: Both are initialised and outlive `self`.
        unsafe { bindings::shim_wait_is_first(self.head.get(), self.entry.get()) }
    }

    /// Sleeps interruptibly, unless woken since the last sleep. It may also return for no reason,
    /// so the caller checks its condition before each call.
    #[inline]
    pub fn sleep(&self, timeout: &mut Timeout) -> Result<(), WaitError> {
        if *timeout == Timeout::NONE {
            return Err(WaitError::TimedOut);
        }
        // No signal reaches a task that is exiting, so nothing could end its sleep.
        // SAFETY: There are no preconditions.
        if current!().signal_pending() || unsafe { bindings::shim_current_is_exiting() } {
            return Err(WaitError::Interrupted);
        }
        let state = TASK_INTERRUPTIBLE as u32;
        // SAFETY: `entry` is queued, and names the current task since `Waiter` is not `Sync`.
        timeout.0 = unsafe { bindings::wait_woken(self.entry.get(), state, timeout.0) };
        Ok(())
    }
}

/// Waiters in order of arrival.
///
/// # Invariants
///
/// The head is initialised.
pub struct WaitQueue(Pin<KBox<Opaque<bindings::wait_queue_head>>>);

// SAFETY: A wait queue has its own lock, and belongs to no task.
unsafe impl Send for WaitQueue {}
// SAFETY: As above.
unsafe impl Sync for WaitQueue {}

impl WaitQueue {
    /// An empty queue. May sleep.
    pub fn new() -> Result<Self, AllocError> {
        let head = KBox::pin(Opaque::uninit(), GFP_KERNEL_ACCOUNT)?;
        // SAFETY: `head` is valid for writes, and pinned.
        unsafe { bindings::shim_init_waitqueue_head(head.get()) };
        // INVARIANT: Just done.
        Ok(Self(head))
    }

    /// Stands at the back of the queue while `wait` runs.
    pub fn join<T>(&self, wait: impl FnOnce(&Waiter<'_>) -> T) -> T {
        // SAFETY: The head is initialised.
        unsafe { Waiter::enter(&self.0, true, wait) }
    }

    /// Wakes the waiter at the front. Any context.
    pub fn wake_first(&self) {
        // SAFETY: The head is initialised.
        unsafe { bindings::shim_wake_up(self.0.get()) }
    }
}
