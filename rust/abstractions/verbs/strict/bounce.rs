// SPDX-License-Identifier: GPL-2.0

//! DMA through a bounce buffer: the device and the CPU see each other's bytes only on a sync.

use super::super::device::Device;
use super::super::direct;
use super::super::mapping::Direction;
use super::{inject, FAIL_MAPPING_NTH, MAPPED, MAPPED_FAR, UNMAPPED};
use core::alloc::Layout;
use core::ptr::NonNull;
use kernel::alloc::allocator::Kmalloc;
use kernel::alloc::Allocator;
use kernel::bindings::{memcpy, memset};
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;

const POISON: c_int = 0x6b;

/// See [`direct::MappedPiece`], whose safety requirements these methods share.
///
/// # Invariants
///
/// `bounce` is owned, has `layout`, and is mapped by `mapped`. `original` is as large.
pub(in super::super) struct MappedPiece {
    mapped: direct::MappedPiece,
    original: NonNull<u8>,
    bounce: NonNull<u8>,
    layout: Layout,
}

// SAFETY: Both buffers are used as `Memory` is: only by copying in C.
unsafe impl Send for MappedPiece {}
// SAFETY: As above.
unsafe impl Sync for MappedPiece {}

#[allow(clippy::missing_safety_doc)] // See above.
impl MappedPiece {
    pub(in super::super) unsafe fn map(
        device: &Device,
        original: NonNull<u8>,
        size: usize,
        direction: Direction,
    ) -> Result<Self> {
        if inject(FAIL_MAPPING_NTH.count_down() == 1) {
            return Err(ENOMEM);
        }
        let layout = Layout::from_size_align(size, size.min(PAGE_SIZE)).map_err(|_| EINVAL)?;
        let bounce = Kmalloc::alloc(layout, GFP_KERNEL, device.node())?.cast::<u8>();
        // SAFETY: Both buffers have `size` bytes, and `bounce` is kept until it is unmapped.
        let mapped = unsafe {
            memcpy(bounce.as_ptr().cast(), original.as_ptr().cast(), size);
            direct::MappedPiece::map(device, bounce, size, direction)
                .inspect_err(|_| Kmalloc::free(bounce, layout))?
        };
        MAPPED.count();
        // SAFETY: `original` is from kmalloc.
        let node = unsafe { crate::bindings::shim_node_of(original.as_ptr().cast()) };
        MAPPED_FAR.add(node != super::node(device));
        Ok(Self {
            mapped,
            original,
            bounce,
            layout,
        })
    }

    pub(in super::super) fn address(&self) -> u64 {
        self.mapped.address()
    }

    pub(in super::super) unsafe fn sync_for_device(
        &self,
        device: &Device,
        offset: usize,
        length: usize,
        direction: Direction,
    ) {
        // SAFETY: The range is within both buffers.
        unsafe {
            if direction == Direction::ToDevice {
                memcpy(
                    self.bounce.add(offset).as_ptr().cast(),
                    self.original.add(offset).as_ptr().cast(),
                    length,
                );
            }
            self.mapped
                .sync_for_device(device, offset, length, direction);
        }
    }

    pub(in super::super) unsafe fn sync_for_cpu(
        &self,
        device: &Device,
        offset: usize,
        length: usize,
    ) {
        // SAFETY: The range is within both buffers.
        unsafe {
            self.mapped.sync_for_cpu(device, offset, length);
            memcpy(
                self.original.add(offset).as_ptr().cast(),
                self.bounce.add(offset).as_ptr().cast(),
                length,
            );
        }
    }

    pub(in super::super) unsafe fn unmap(self, device: &Device, size: usize, direction: Direction) {
        // SAFETY: The device is done with `bounce`, which is owned and has `size` bytes.
        unsafe {
            self.mapped.unmap(device, size, direction);
            memset(self.bounce.as_ptr().cast(), POISON, size);
            Kmalloc::free(self.bounce, self.layout);
        }
        UNMAPPED.count();
    }
}
