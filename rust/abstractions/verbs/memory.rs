// SPDX-License-Identifier: GPL-2.0

//! Rings of bytes that a device may be reading or writing.

use crate::abstractions::counter::counters;
use crate::bindings;
use core::alloc::Layout;
use core::ptr::NonNull;
use kernel::alloc::allocator::Kmalloc;
use kernel::alloc::{Allocator, NumaNode};
use kernel::iov::{IovIterDest, IovIterSource};
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::sync::Arc;

counters! {
    /// The bytes of [`Memory`] ever allocated.
    BYTES_ALLOCATED;
    /// The bytes of [`Memory`] ever freed.
    BYTES_FREED;
}

/// The size of the pieces of a large ring: as much as the page allocator gives reliably.
pub const PIECE_SIZE: usize = if PAGE_SIZE > 32 << 10 {
    PAGE_SIZE
} else {
    32 << 10
};

/// A physically contiguous part of a range.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub(super) piece: usize,
    pub(super) offset: usize,
    pub(super) length: usize,
}

/// Zeroed memory in equal, physically contiguous pieces. Offsets wrap around at the end.
///
/// Like user memory, it can change at any moment. So no reference to it is ever made, and C
/// does the copying: a race gives arbitrary bytes, and nothing worse. It may be dropped in any
/// context.
///
/// # Invariants
///
/// There is at least one piece. Each is owned, and was allocated with `layout`, whose size is a
/// power of two.
pub struct Memory {
    pieces: KVec<NonNull<u8>>,
    layout: Layout,
}

// SAFETY: The pieces are owned, and belong to no thread.
unsafe impl Send for Memory {}
// SAFETY: Races on the bytes are harmless; see above.
unsafe impl Sync for Memory {}

impl Memory {
    /// Allocates `count` pieces of `size` bytes, a power of two, on `node`. May sleep.
    pub fn new(count: usize, size: usize, node: NumaNode) -> Result<Arc<Self>> {
        if count == 0 || !size.is_power_of_two() {
            return Err(EINVAL);
        }
        let layout = Layout::from_size_align(size, size.min(PAGE_SIZE)).map_err(|_| EINVAL)?;
        let mut this = Self {
            pieces: KVec::with_capacity(count, GFP_KERNEL_ACCOUNT)?,
            layout,
        };
        for _ in 0..count {
            let piece =
                Kmalloc::alloc(layout, GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN, node)?;
            this.pieces.push_within_capacity(piece.cast())?;
            BYTES_ALLOCATED.add(size as u64);
        }
        Ok(Arc::new(this, GFP_KERNEL_ACCOUNT)?)
    }

    /// Allocates a ring of `size` bytes, a power of two, in pieces of up to [`PIECE_SIZE`].
    pub fn ring(size: usize, node: NumaNode) -> Result<Arc<Self>> {
        Self::new(size.div_ceil(PIECE_SIZE), size.min(PIECE_SIZE), node)
    }

    /// The size of the whole.
    pub fn size(&self) -> usize {
        self.pieces.len() * self.piece_size()
    }

    pub(super) fn piece_size(&self) -> usize {
        self.layout.size()
    }

    pub(super) fn pieces(&self) -> &[NonNull<u8>] {
        &self.pieces
    }

    /// Cuts a range at the ends of pieces. Every part lies within its piece.
    #[inline]
    pub(super) fn parts(&self, start: usize, mut left: usize) -> impl Iterator<Item = Part> {
        let (size, count) = (self.piece_size(), self.pieces.len());
        let mut piece = start >> size.trailing_zeros();
        let mut offset = start & size.wrapping_sub(1);
        core::iter::from_fn(move || {
            if left == 0 {
                return None;
            }
            let part = Part {
                piece: piece.checked_rem(count)?,
                offset,
                length: left.min(size - offset),
            };
            (piece, offset, left) = (part.piece + 1, 0, left - part.length);
            Some(part)
        })
    }

    /// Calls `copy` with each part's address, the bytes done so far and its length, for as long
    /// as it returns that length. Returns the sum.
    #[inline]
    fn transfer(
        &self,
        start: usize,
        length: usize,
        mut copy: impl FnMut(*mut c_void, usize, usize) -> usize,
    ) -> usize {
        let mut done = 0;
        for part in self.parts(start, length) {
            let address = self.pieces[part.piece].as_ptr().wrapping_add(part.offset);
            let copied = copy(address.cast(), done, part.length);
            done += copied;
            if copied < part.length {
                break;
            }
        }
        done
    }

    /// Copies up to `length` bytes in. Fewer means that `source` ended or faulted. May sleep.
    #[inline]
    pub fn fill(&self, start: usize, length: usize, source: &mut IovIterSource<'_>) -> usize {
        self.transfer(start, length, |to, _, length| {
            // SAFETY: `to` has `length` bytes, and `source` is a valid source iterator.
            unsafe { bindings::_copy_from_iter(to, length, source.as_raw().cast()) }
        })
    }

    /// Copies up to `length` bytes out. Fewer means that `sink` ended or faulted. May sleep.
    #[inline]
    pub fn pour(&self, start: usize, length: usize, sink: &mut IovIterDest<'_>) -> usize {
        self.transfer(start, length, |from, _, length| {
            // SAFETY: `from` has `length` initialised bytes, and `sink` is a valid destination.
            unsafe { bindings::_copy_to_iter(from, length, sink.as_raw().cast()) }
        })
    }

    /// Copies `bytes` in.
    pub fn write(&self, start: usize, bytes: &[u8]) {
        self.transfer(start, bytes.len(), |to, done, length| {
            // SAFETY: Both have `length` bytes, and no slice points into a piece.
            unsafe { kernel::bindings::memcpy(to, bytes[done..].as_ptr().cast(), length) };
            length
        });
    }

    /// Fills `bytes`.
    pub fn read(&self, start: usize, bytes: &mut [u8]) {
        self.transfer(start, bytes.len(), |from, done, length| {
            // SAFETY: Both have `length` bytes, and no slice points into a piece.
            unsafe { kernel::bindings::memcpy(bytes[done..].as_mut_ptr().cast(), from, length) };
            length
        });
    }

    /// Copies `length` bytes in from `source`.
    pub fn copy(&self, start: usize, source: &Self, source_start: usize, length: usize) {
        self.transfer(start, length, |to, done, length| {
            source.transfer(
                source_start.wrapping_add(done),
                length,
                |from, done, length| {
                    // SAFETY: The inner parts add up to the outer one, so both have `length` bytes.
                    unsafe { kernel::bindings::memmove(to.wrapping_byte_add(done), from, length) };
                    length
                },
            )
        });
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        BYTES_FREED.add(self.size() as u64);
        for piece in self.pieces.drain_all() {
            // SAFETY: It is owned and has this layout. A mapping would hold a reference to `self`.
            unsafe { Kmalloc::free(piece, self.layout) };
        }
    }
}
