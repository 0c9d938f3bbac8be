// SPDX-License-Identifier: GPL-2.0

//! A limit on things that outlive their sockets, and so escape the limit on open files.

use crate::abstractions::parameter::Parameter;
use kernel::sync::atomic::{Atomic, Relaxed};

/// How many of something there are, and may be.
pub(super) struct Quota {
    used: Atomic<u32>,
    limit: &'static Parameter,
}

/// One unit of a [`Quota`], until it is dropped.
pub(super) struct Share(&'static Quota);

impl Quota {
    pub(super) const fn new(limit: &'static Parameter) -> Self {
        Self {
            used: Atomic::new(0),
            limit,
        }
    }

    pub(super) fn take(&'static self) -> Option<Share> {
        let (used, share) = (self.used.fetch_add(1, Relaxed), Share(self));
        (used < self.limit.get()).then_some(share)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.used.fetch_sub(1, Relaxed);
    }
}
