// SPDX-License-Identifier: GPL-2.0

//! Per-CPU counters: exact, and with no shared cache line.

use crate::bindings;
use kernel::types::Opaque;

/// A per-CPU total. Any context. Define one with [`counters!`].
///
/// # Invariants
///
/// It is a static in the per-CPU section, so its address is only a per-CPU pointer.
#[repr(transparent)]
pub struct Counter(Opaque<u64>);

// SAFETY: Each CPU changes only its own copy, with an interrupt-safe operation.
unsafe impl Sync for Counter {}

impl Counter {
    /// # Safety
    ///
    /// The result must initialise a static in the per-CPU section.
    #[doc(hidden)]
    pub const unsafe fn new() -> Self {
        Self(Opaque::new(0))
    }

    /// Adds `amount`.
    pub fn add(&self, amount: impl Into<u64>) {
        // SAFETY: The address is a per-CPU pointer.
        unsafe { bindings::shim_this_cpu_add(self.0.get(), amount.into()) }
    }

    /// Adds one.
    pub fn count(&self) {
        self.add(1u64);
    }

    /// The sum over all CPUs.
    pub fn read(&self) -> u64 {
        // SAFETY: There are no preconditions.
        let cpus = unsafe { bindings::shim_nr_cpu_ids() };
        (0..cpus)
            // SAFETY: The address is a per-CPU pointer, and `cpu` is below `nr_cpu_ids`.
            .map(|cpu| unsafe { bindings::shim_per_cpu_read(self.0.get(), cpu) })
            .fold(0, u64::wrapping_add)
    }
}

/// Defines static [`Counter`]s.
macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[allow(unsafe_code)]
        #[link_section = ".data..percpu"]
        pub static $name: $crate::abstractions::counter::Counter =
            // SAFETY: This is a static in the per-CPU section.
            unsafe { $crate::abstractions::counter::Counter::new() };
    )*};
}
pub(crate) use counters;
