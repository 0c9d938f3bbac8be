// SPDX-License-Identifier: GPL-2.0

//! [`Memory`] as a device sees it.

use super::device::Device;
use super::memory::Memory;
use super::provider::MappedPiece;
use crate::bindings;
use kernel::prelude::*;
use kernel::sync::Arc;

/// Who writes the bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// The CPU, for the device to read.
    ToDevice,
    /// The device, for the CPU to read.
    FromDevice,
}

impl Direction {
    pub(super) fn as_raw(self) -> bindings::dma_data_direction {
        match self {
            Self::ToDevice => bindings::DMA_TO_DEVICE,
            Self::FromDevice => bindings::DMA_FROM_DEVICE,
        }
    }
}

/// A DMA mapping, synchronised range by range. Whatever lets the device use it holds a
/// reference. It may be dropped in any context.
///
/// # Invariants
///
/// `pieces[i]` maps piece `i` of `memory` for `device` in `direction`.
pub struct Mapping {
    pieces: KVec<MappedPiece>,
    memory: Arc<Memory>,
    device: Device,
    direction: Direction,
}

impl Mapping {
    /// Maps all of `memory`. May sleep.
    pub fn new(device: &Device, memory: Arc<Memory>, direction: Direction) -> Result<Arc<Self>> {
        let pieces = KVec::with_capacity(memory.pieces().len(), GFP_KERNEL_ACCOUNT)?;
        let mut this = Self {
            pieces,
            memory,
            device: device.try_clone()?,
            direction,
        };
        let size = this.memory.piece_size();
        for piece in this.memory.pieces() {
            // SAFETY: The piece is from kmalloc, and `this` keeps it until it is unmapped.
            let mapped = unsafe { MappedPiece::map(device, *piece, size, direction) }?;
            this.pieces.push_within_capacity(mapped)?;
        }
        Ok(Arc::new(this, GFP_KERNEL_ACCOUNT)?)
    }

    /// The CPU's view.
    pub fn memory(&self) -> &Arc<Memory> {
        &self.memory
    }

    /// The device that it is mapped for.
    pub fn device(&self) -> &Device {
        &self.device
    }

    pub(super) fn check(&self, device: &Device, direction: Direction) -> Result {
        (self.device == *device && self.direction == direction)
            .then_some(())
            .ok_or(EINVAL)
    }

    /// Hands a range to the device, and gives the DMA address and length of each part.
    pub(super) fn give(
        &self,
        start: usize,
        length: usize,
    ) -> impl Iterator<Item = (u64, u32)> + '_ {
        self.memory.parts(start, length).map(|part| {
            let piece = &self.pieces[part.piece];
            // SAFETY: The part lies within the piece, which is mapped so for this device.
            unsafe {
                piece.sync_for_device(&self.device, part.offset, part.length, self.direction)
            };
            (piece.address() + part.offset as u64, part.length as u32)
        })
    }

    /// Makes what the device has written to a range visible to the CPU. Any context.
    pub fn take(&self, start: usize, length: usize) {
        if self.direction == Direction::FromDevice {
            for part in self.memory.parts(start, length) {
                // SAFETY: The part lies within the piece, which is mapped so for this device.
                unsafe {
                    self.pieces[part.piece].sync_for_cpu(&self.device, part.offset, part.length)
                };
            }
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        for piece in self.pieces.drain_all() {
            // SAFETY: These are the arguments that it was mapped with, and the device is done.
            unsafe { piece.unmap(&self.device, self.memory.piece_size(), self.direction) };
        }
    }
}

/// A range of a [`Mapping`].
#[derive(Clone, Copy)]
pub struct Span<'a> {
    /// What it is a range of.
    pub mapping: &'a Arc<Mapping>,
    /// Where it starts, modulo the size of the memory.
    pub start: usize,
    /// How long it is.
    pub length: usize,
}
