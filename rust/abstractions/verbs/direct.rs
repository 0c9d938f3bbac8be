// SPDX-License-Identifier: GPL-2.0

//! The provider, with nothing in between.

use super::device::Device;
use super::mapping::Direction;
use crate::bindings;
use core::ptr::NonNull;
use kernel::prelude::*;
#[cfg(not(sluice_test))]
use {
    super::completion::{Completion, Sink},
    super::queues::Shape,
    kernel::sync::Arc,
};

/// The device's NUMA node, or a negative number.
#[cfg(not(sluice_test))]
pub(super) fn node(device: &Device) -> c_int {
    // SAFETY: The device is live.
    unsafe { bindings::shim_ibdev_to_node(device.as_raw()) }
}

/// The DMA address of one contiguous piece of memory.
pub(super) struct MappedPiece(u64);

impl MappedPiece {
    /// # Safety
    ///
    /// `memory` must be `size` bytes from kmalloc, and stay allocated until it is unmapped.
    pub(super) unsafe fn map(
        device: &Device,
        memory: NonNull<u8>,
        size: usize,
        direction: Direction,
    ) -> Result<Self> {
        // SAFETY: The device is live, and the caller vouches for the memory.
        unsafe {
            let address = bindings::shim_ib_dma_map_single(
                device.as_raw(),
                memory.as_ptr().cast(),
                size,
                direction.as_raw(),
            );
            match bindings::shim_ib_dma_mapping_error(device.as_raw(), address) {
                0 => Ok(Self(address)),
                _ => Err(ENOMEM),
            }
        }
    }

    pub(super) fn address(&self) -> u64 {
        self.0
    }

    /// # Safety
    ///
    /// The range must be within the piece, which was mapped for `device` in `direction`.
    pub(super) unsafe fn sync_for_device(
        &self,
        device: &Device,
        offset: usize,
        length: usize,
        direction: Direction,
    ) {
        // SAFETY: The caller promises it.
        unsafe {
            bindings::shim_ib_dma_sync_for_device(
                device.as_raw(),
                self.0 + offset as u64,
                length,
                direction.as_raw(),
            )
        }
    }

    /// # Safety
    ///
    /// The range must be within the piece, which was mapped for `device` to write.
    pub(super) unsafe fn sync_for_cpu(&self, device: &Device, offset: usize, length: usize) {
        // SAFETY: The caller promises it.
        unsafe {
            bindings::shim_ib_dma_sync_for_cpu(device.as_raw(), self.0 + offset as u64, length)
        }
    }

    /// Unmaps with no sync, which would put a bounce buffer's bytes over those the CPU wrote.
    ///
    /// # Safety
    ///
    /// The arguments must be those it was mapped with, and the device must be done with it.
    pub(super) unsafe fn unmap(self, device: &Device, size: usize, direction: Direction) {
        // SAFETY: The caller promises it.
        unsafe {
            bindings::shim_ib_dma_unmap_without_sync(
                device.as_raw(),
                self.0,
                size,
                direction.as_raw(),
            )
        }
    }
}

/// The way to and from one queue pair.
pub(super) struct Port;

impl Port {
    /// Posts a list. On failure, gives the status and the first request that is not live, or null.
    ///
    /// # Safety
    ///
    /// `qp` must be live and the list valid. What the list points at must stay valid until its
    /// requests complete or `qp` is destroyed.
    pub(super) unsafe fn post_send(
        &self,
        qp: NonNull<bindings::ib_qp>,
        first: *mut bindings::ib_send_wr,
    ) -> Result<(), (c_int, *const bindings::ib_send_wr)> {
        // Some providers fail without saying where.
        let mut refused = first.cast_const();
        // SAFETY: The caller promises it.
        match unsafe { bindings::shim_ib_post_send(qp.as_ptr(), first, &mut refused) } {
            0 => Ok(()),
            status => Err((status, refused)),
        }
    }

    /// # Safety
    ///
    /// As for `post_send`, with a list of one.
    pub(super) unsafe fn post_receive(
        &self,
        qp: NonNull<bindings::ib_qp>,
        request: &bindings::ib_recv_wr,
    ) -> c_int {
        // SAFETY: The caller promises it.
        unsafe { bindings::shim_ib_post_recv(qp.as_ptr(), request) }
    }
}

// The moments at which the strict provider steps in.
#[cfg(not(sluice_test))]
impl Port {
    pub(super) fn new(_: &Shape) -> Result<Self> {
        Ok(Self)
    }

    pub(super) fn open(&self, _: Arc<dyn Sink>, _completion_entries: u32) {}

    pub(super) fn polled(&self, completion: Completion, sink: &dyn Sink) {
        sink.deliver(completion);
    }

    pub(super) fn stop(&self) {}

    pub(super) fn before_drain(&self) {}

    pub(super) fn close(&self) {}
}
