// SPDX-License-Identifier: GPL-2.0

//! A static that holds a value from module load to module unload.

use crate::bindings;
use core::cell::UnsafeCell;
use core::ops::Deref;
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Full, Relaxed, Release};

/// A place for one value, lent to any number of users.
///
/// # Invariants
///
/// `leases` counts the [`Lease`]s. While it is not zero, `value` is `Some` and only shared.
pub struct Global<T> {
    value: UnsafeCell<Option<T>>,
    was_published: Atomic<i32>,
    leases: Atomic<i32>,
}

// SAFETY: The value is shared by leases on any thread, and dropped by `Published` on any thread.
unsafe impl<T: Send + Sync> Sync for Global<T> {}

impl<T: Send + Sync> Global<T> {
    /// An empty place.
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self {
            value: UnsafeCell::new(None),
            was_published: Atomic::new(0),
            leases: Atomic::new(0),
        }
    }

    /// Fills the place. That can be done once.
    pub fn publish(&'static self, value: T) -> Result<Published<T>> {
        if self.was_published.xchg(1, Relaxed) != 0 {
            return Err(EBUSY);
        }
        // SAFETY: There has never been a lease, and nobody else gets here.
        unsafe { *self.value.get() = Some(value) };
        // INVARIANT: This is the lease that `Published` holds.
        self.leases.store(1, Release);
        Ok(Published(Some(Lease(self))))
    }

    /// Borrows the value, unless it is gone. Any context.
    pub fn lease(&'static self) -> Result<Lease<T>> {
        let mut leases = self.leases.load(Relaxed);
        while (1..i32::MAX).contains(&leases) {
            match self.leases.cmpxchg(leases, leases + 1, Acquire) {
                Ok(_) => return Ok(Lease(self)),
                Err(current) => leases = current,
            }
        }
        Err(ESHUTDOWN)
    }
}

/// A borrow of a [`Global`]'s value. It may be dropped in any context.
pub struct Lease<T: 'static>(&'static Global<T>);

impl<T> Deref for Lease<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: This lease is counted, so the value is there and only shared.
        unsafe { (*self.0.value.get()).as_ref().unwrap_unchecked() }
    }
}

impl<T> Drop for Lease<T> {
    fn drop(&mut self) {
        // Holds `Published::drop` back until this is past its last use of the static.
        let _rcu = kernel::sync::rcu::read_lock();
        if self.0.leases.fetch_sub(1, Full) == 1 {
            // SAFETY: The address is only hashed.
            unsafe { bindings::wake_up_var(self.0.leases.as_ptr().cast()) };
        }
    }
}

/// The ownership of a [`Global`]'s value. `Drop` sleeps until every lease has ended.
pub struct Published<T: 'static>(Option<Lease<T>>);

impl<T> Drop for Published<T> {
    fn drop(&mut self) {
        let Some(Lease(global)) = self.0 else { return };
        self.0 = None;
        // SAFETY: The counter is static, and every access to it is atomic.
        unsafe { bindings::shim_wait_until_zero(global.leases.as_ptr()) };
        // The last lease may have ended in a softirq that is still running this module's code.
        kernel::sync::rcu::synchronize_rcu();
        // SAFETY: There are no leases, and the count never rises from zero again.
        unsafe { *global.value.get() = None };
    }
}
