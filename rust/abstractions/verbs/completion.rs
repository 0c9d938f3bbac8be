// SPDX-License-Identifier: GPL-2.0

//! From a polled completion to the request that it belongs to.

use crate::bindings;
use kernel::prelude::*;
use kernel::sync::Arc;

/// Which queue a request is in, and where.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    Send(u32),
    Receive(u32),
}

/// What may be trusted of an `ib_wc`.
#[derive(Clone, Copy)]
pub(super) struct Completion {
    pub(super) origin: Origin,
    /// The bytes received, or what the failure means to a user.
    pub(super) outcome: Result<u32>,
}

/// Where a completion queue's completions go, in softirq and one at a time.
pub(super) trait Sink: Send + Sync {
    /// Takes a completion from ib_core.
    fn polled(&self, completion: Completion);
    /// Takes a completion from the provider layer.
    fn deliver(&self, completion: Completion);
}

/// What a request's `wr_cqe` points at. Nobody changes it.
#[repr(C)]
pub(super) struct Tag {
    cqe: bindings::ib_cqe,
    pub(super) origin: Origin,
}

impl Tag {
    /// A tag for each of `count` slots.
    pub(super) fn table(count: u32, origin: fn(u32) -> Origin) -> Result<KVVec<Self>> {
        let cqe = bindings::ib_cqe {
            done: Some(Self::done),
        };
        filled(count, |index| Self {
            cqe,
            origin: origin(index),
        })
    }

    pub(super) fn as_raw(&self) -> *mut bindings::ib_cqe {
        core::ptr::from_ref(self).cast_mut().cast()
    }

    /// # Safety
    ///
    /// The context of `cq` must point at an `Arc<dyn Sink>`, and `wc` must name a live `Tag`.
    unsafe extern "C" fn done(cq: *mut bindings::ib_cq, wc: *mut bindings::ib_wc) {
        // SAFETY: The caller promises it. `cqe` is the first field of the tag.
        let (sink, wc, tag) = unsafe {
            (
                &*bindings::shim_ib_cq_context(cq).cast::<Arc<dyn Sink>>(),
                &*wc,
                &*(*wc).__bindgen_anon_1.wr_cqe.cast::<Self>(),
            )
        };
        let outcome = match wc.status {
            bindings::IB_WC_SUCCESS => Ok(wc.byte_len),
            bindings::IB_WC_RETRY_EXC_ERR | bindings::IB_WC_RESP_TIMEOUT_ERR => Err(ETIMEDOUT),
            _ => Err(ECONNRESET),
        };
        sink.polled(Completion {
            origin: tag.origin,
            outcome,
        });
    }
}

/// A table with an entry for each of `count` slots.
pub(super) fn filled<T>(count: u32, mut entry: impl FnMut(u32) -> T) -> Result<KVVec<T>> {
    let mut table = KVVec::with_capacity(count as usize, GFP_KERNEL_ACCOUNT)?;
    for index in 0..count {
        table.push_within_capacity(entry(index))?;
    }
    Ok(table)
}
