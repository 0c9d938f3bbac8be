// SPDX-License-Identifier: GPL-2.0

//! A high-resolution timer that softirq may set, and whose owner may die in softirq.
//!
//! C header: `include/linux/hrtimer.h`

use super::bh_lock::{new_bh_lock, BhLock};
use crate::bindings;
use kernel::prelude::*;
use kernel::sync::{Arc, ArcBorrow};
use kernel::types::Opaque;

/// Nanoseconds in a millisecond.
pub const MILLISECOND: u64 = 1_000_000;

/// The monotonic clock, in nanoseconds.
pub fn now() -> u64 {
    // SAFETY: There are no preconditions.
    unsafe { bindings::shim_ktime_get_ns() }
}

/// The owner of a [`Timer`].
pub trait Timed: Send + Sync + Sized + 'static {
    /// The timer.
    fn timer(&self) -> &Timer<Self>;

    /// Runs in softirq when the time has come.
    fn expired(self: ArcBorrow<'_, Self>);

    /// Has [`expired`](Self::expired) called at `time` on the clock of [`now`], unless it is due
    /// earlier or the timer is shut down. Any context but hardirq.
    fn expire_at(self: ArcBorrow<'_, Self>, time: u64) {
        let timer = self.timer();
        let mut state = timer.state.lock();
        if state.is_shut_down || (state.owner.is_some() && state.due <= time) {
            return;
        }
        state.owner.get_or_insert_with(|| self.into());
        state.due = time;
        // SAFETY: The timer is initialised. It is borrowed from `self`, of which `state.owner`
        // holds a shared reference until the timer has fired or been cancelled.
        unsafe { bindings::shim_hrtimer_start(timer.raw.get(), time) };
    }
}

struct State<T> {
    owner: Option<Arc<T>>,
    due: u64,
    is_shut_down: bool,
}

/// A timer that keeps its owner alive while it is set, and so needs no `Drop`.
///
/// # Invariants
///
/// `raw` is initialised. While it is queued, `state.owner` is `Some`.
#[pin_data]
#[repr(C)]
pub struct Timer<T> {
    #[pin]
    raw: Opaque<bindings::hrtimer>,
    #[pin]
    state: BhLock<State<T>>,
}

// SAFETY: The hrtimer functions may be called from any thread, and `T` is only shared.
unsafe impl<T: Send + Sync> Send for Timer<T> {}
// SAFETY: As above.
unsafe impl<T: Send + Sync> Sync for Timer<T> {}

impl<T: Timed> Timer<T> {
    /// A timer that is not set.
    pub fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            raw <- Opaque::ffi_init(|raw| {
                // SAFETY: `raw` is valid for writes, and pinned.
                unsafe {
                    bindings::hrtimer_setup(
                        raw,
                        Some(Self::fire),
                        kernel::bindings::CLOCK_MONOTONIC as c_int,
                        bindings::HRTIMER_MODE_ABS_SOFT,
                    )
                }
            }),
            state <- new_bh_lock!(State { owner: None, due: 0, is_shut_down: false }, c"sluice::Timer"),
        })
    }

    /// Stops the timer for good, and waits for a running callback. Process context.
    pub fn shut_down(&self) {
        self.state.lock().is_shut_down = true;
        // SAFETY: The timer is initialised.
        unsafe { bindings::hrtimer_cancel(self.raw.get()) };
        // INVARIANT: It is not queued, and `is_shut_down` keeps it so.
        let _owner = self.state.lock().owner.take();
    }

    /// # Safety
    ///
    /// `raw` must be the field of a `Self` whose timer has just been dequeued.
    unsafe extern "C" fn fire(raw: *mut bindings::hrtimer) -> bindings::hrtimer_restart {
        let owner = {
            // SAFETY: `raw` is the first field, and `state.owner` keeps `Self` alive.
            let mut state = unsafe { &*raw.cast::<Self>() }.state.lock();
            // SAFETY: As above.
            let was_set_again = unsafe { bindings::shim_hrtimer_is_queued(raw) };
            // INVARIANT: Setting it takes the lock, so it stays unqueued.
            state.owner.take_if(|_| !was_set_again)
        };
        if let Some(owner) = owner {
            owner.as_arc_borrow().expired();
        }
        // The hrtimer core does not touch a timer that is not restarted, so it may be gone.
        bindings::HRTIMER_NORESTART
    }
}
