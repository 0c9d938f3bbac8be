// SPDX-License-Identifier: GPL-2.0

//! RDMA devices.

use crate::bindings;
use core::ptr::NonNull;
use kernel::alloc::NumaNode;
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;

/// What a device can do.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The deepest send or receive queue.
    pub queue_depth: u32,
    /// The largest completion queue.
    pub completions: u32,
    /// The most pieces of memory that one send request gathers.
    pub gather: u32,
    /// The most bytes that can be exposed to a peer under one key while the CPU also writes to
    /// them. Zero if that cannot be done.
    pub exposable: usize,
}

/// A device that is held registered. Its removal waits for this, so hold it only for as long as
/// a [`CmId`](super::cm::CmId) that will be told. It may be dropped in any context.
///
/// # Invariants
///
/// The pointer holds a count from `ib_device_try_get`.
#[derive(PartialEq, Eq)]
pub struct Device(NonNull<bindings::ib_device>);

// SAFETY: ib_core's devices may be used from any thread.
unsafe impl Send for Device {}
// SAFETY: As above.
unsafe impl Sync for Device {}

impl Device {
    /// # Safety
    ///
    /// `raw` must be null or a live device.
    pub(super) unsafe fn try_get(raw: *mut bindings::ib_device) -> Result<Self> {
        // SAFETY: The device is live.
        let held = NonNull::new(raw).filter(|_| unsafe { bindings::shim_ib_device_try_get(raw) });
        held.map(Self).ok_or(ENODEV)
    }

    pub(super) fn as_raw(&self) -> *mut bindings::ib_device {
        self.0.as_ptr()
    }

    /// Another hold on the same device.
    pub fn try_clone(&self) -> Result<Self> {
        // SAFETY: `self` keeps the device live.
        unsafe { Self::try_get(self.as_raw()) }
    }

    /// Tells devices apart for as long as they are held.
    pub fn identity(&self) -> usize {
        self.as_raw().addr()
    }

    /// Whether it speaks iWARP.
    pub fn is_iwarp(&self) -> bool {
        // SAFETY: The device is live.
        unsafe { bindings::shim_ib_device_is_iwarp(self.as_raw()) }
    }

    /// Where its memory should be.
    pub fn node(&self) -> NumaNode {
        NumaNode::new(super::provider::node(self)).unwrap_or(NumaNode::NO_NODE)
    }

    /// What it can do.
    pub fn limits(&self) -> Limits {
        // SAFETY: The device is live, and its attributes are fixed at registration.
        let attributes = unsafe { &*bindings::shim_ib_device_attrs(self.as_raw()) };
        let registers =
            attributes.device_cap_flags & bindings::IB_DEVICE_MEM_MGT_EXTENSIONS as u64 != 0;
        // Without coherence, the CPU and the device cannot write to the same cache line.
        // SAFETY: The device is live.
        let is_coherent = unsafe { bindings::shim_ib_dma_is_coherent(self.as_raw()) };
        let pages = if registers && is_coherent {
            attributes.max_fast_reg_page_list_len
        } else {
            0
        };
        Limits {
            queue_depth: attributes.max_qp_wr,
            completions: attributes.max_cqe,
            gather: attributes.max_send_sge,
            exposable: (pages as usize).saturating_mul(PAGE_SIZE),
        }
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: This value holds a count.
        unsafe { bindings::ib_device_put(self.as_raw()) }
    }
}
