// SPDX-License-Identifier: GPL-2.0

//! Counters that wrap.

/// A position in a stream, or a count of buffers, modulo 2^32. It has no order, only distances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seq(pub u32);

impl Seq {
    /// The position of a stream's first byte: 1 MiB short of the wrap, so that wrapping is
    /// an everyday event.
    pub const ORIGIN: Self = Self(0xfff0_0000);

    /// How far `self` is ahead of `earlier`.
    pub fn since(self, earlier: Self) -> u32 {
        self.0.wrapping_sub(earlier.0)
    }

    /// Where this position is in a ring of `size` bytes, a power of two.
    pub fn offset_in(self, size: u32) -> u32 {
        self.0 & size.wrapping_sub(1)
    }

    /// Whether counting from `first` to `last`, inclusive, passes `self`.
    pub fn is_between(self, first: Self, last: Self) -> bool {
        self.since(first) <= last.since(first)
    }
}

impl core::ops::Add<u32> for Seq {
    type Output = Self;

    fn add(self, count: u32) -> Self {
        Self(self.0.wrapping_add(count))
    }
}
