// SPDX-License-Identifier: GPL-2.0

//! A workqueue of the module's own.
//!
//! C header: `include/linux/workqueue.h`

use crate::bindings;
use core::ptr::NonNull;
use kernel::prelude::*;
use kernel::workqueue::{Queue, RawWorkItem};

/// An unbound workqueue that makes progress under memory pressure. `Drop` sleeps until its
/// work is done. It takes no delayed work, which could outlive it.
///
/// # Invariants
///
/// The pointer is a workqueue that this value owns.
pub struct Workqueue(NonNull<bindings::workqueue_struct>);

// SAFETY: A workqueue may be used and destroyed from any thread.
unsafe impl Send for Workqueue {}
// SAFETY: As above.
unsafe impl Sync for Workqueue {}

impl Workqueue {
    /// Creates the queue. May sleep.
    pub fn new(name: &CStr) -> Result<Self> {
        // SAFETY: `name` is a C string, which is copied.
        NonNull::new(unsafe { bindings::shim_alloc_workqueue(name.as_char_ptr()) })
            .map(Self)
            .ok_or(ENOMEM)
    }

    /// Queues `work`, unless it is queued already. Any context.
    pub fn enqueue<W: RawWorkItem<0> + Send + 'static>(&self, work: W) {
        // SAFETY: The queue outlives the borrow, and `Drop` waits for the work.
        unsafe { Queue::from_raw(self.0.as_ptr().cast()) }.enqueue(work);
    }

    /// Runs `job` on the queue. May sleep.
    #[cfg(sluice_test)]
    pub fn spawn(&self, job: impl FnOnce() + Send + 'static) -> Result {
        // SAFETY: The queue outlives the borrow, and `Drop` waits for the job.
        Ok(unsafe { Queue::from_raw(self.0.as_ptr().cast()) }.try_spawn(GFP_KERNEL, job)?)
    }
}

impl Drop for Workqueue {
    fn drop(&mut self) {
        // SAFETY: This value owns the queue, and nobody can queue to it any more.
        unsafe { bindings::destroy_workqueue(self.0.as_ptr()) }
    }
}
