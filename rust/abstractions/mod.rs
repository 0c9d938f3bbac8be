// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers for what the `kernel` crate lacks. All of the module's `unsafe` is here.
//!
//! Anything whose `Drop` sleeps says so. Such a value needs one owner in process context, and
//! must not be put where the last reference may die in softirq.

pub mod bh_lock;
pub mod counter;
pub mod global;
pub mod net;
pub mod parameter;
pub mod sysfs;
pub mod timer;
pub mod verbs;
pub mod wait;
pub mod workqueue;

use crate::bindings;

/// A random number that is cheap to get, in any context.
pub fn random() -> u32 {
    // SAFETY: There are no preconditions.
    unsafe { bindings::get_random_u32() }
}

/// Whether the caller runs in a softirq handler, as opposed to merely having disabled them.
#[cfg(sluice_test)]
pub fn in_softirq() -> bool {
    // SAFETY: There are no preconditions.
    unsafe { bindings::shim_in_serving_softirq() }
}
