// SPDX-License-Identifier: GPL-2.0

//! A spinlock that tasks may share with softirq.

use crate::bindings;
use kernel::bindings::{lock_class_key, spinlock_t};
use kernel::prelude::*;
use kernel::sync::lock::{spinlock::SpinLockBackend, Backend, Lock};

/// A spinlock that disables bottom halves while held.
pub type BhLock<T> = Lock<T, BhBackend>;

/// Creates a [`BhLock`] initialiser with a lock class of its own.
macro_rules! new_bh_lock {
    ($inner:expr, $name:literal $(,)?) => {
        $crate::abstractions::bh_lock::BhLock::new($inner, $name, ::kernel::static_lock_class!())
    };
}
pub(crate) use new_bh_lock;

/// The [`Backend`] of [`BhLock`].
pub struct BhBackend;

// SAFETY: `spin_lock_bh` gives mutual exclusion, and the default `relock` calls `lock`.
unsafe impl Backend for BhBackend {
    type State = spinlock_t;
    type GuardState = ();

    unsafe fn init(ptr: *mut spinlock_t, name: *const c_char, key: *mut lock_class_key) {
        // SAFETY: The requirements are the same as this function's.
        unsafe { SpinLockBackend::init(ptr, name, key) }
    }

    #[inline]
    unsafe fn lock(ptr: *mut spinlock_t) {
        // SAFETY: The caller promises an initialised lock.
        unsafe { bindings::shim_spin_lock_bh(ptr.cast()) }
    }

    #[inline]
    unsafe fn try_lock(ptr: *mut spinlock_t) -> Option<()> {
        // SAFETY: The caller promises an initialised lock.
        (unsafe { bindings::shim_spin_trylock_bh(ptr.cast()) } != 0).then_some(())
    }

    #[inline]
    unsafe fn unlock(ptr: *mut spinlock_t, _guard_state: &()) {
        // SAFETY: The caller owns the lock.
        unsafe { bindings::shim_spin_unlock_bh(ptr.cast()) }
    }

    #[inline]
    unsafe fn assert_is_held(ptr: *mut spinlock_t) {
        if cfg!(CONFIG_LOCKDEP) {
            // SAFETY: The requirements are the same as this function's.
            unsafe { SpinLockBackend::assert_is_held(ptr) }
        }
    }
}
