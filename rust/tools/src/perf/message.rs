// SPDX-License-Identifier: GPL-2.0

//! The contents of a message, and the check of them.
//!
//! Each 8-byte word is a function of the message's sequence number and of the
//! word's place, so data that is lost, repeated, shifted or stale does not match.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

const WORD: usize = size_of::<u64>();

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Verify {
    /// Both ends, and 8 bytes in every 4 KiB
    Stamps,
    /// All of it, which adds to the measured cost
    EveryByte,
}

/// A buffer that holds one message after another, all of one size.
pub struct Message {
    pub bytes: Vec<u8>,
    /// Distance from one written and checked word to the next.
    stride: usize,
}

impl Message {
    pub fn new(size: usize, verify: Verify) -> Self {
        Self {
            // Not zeros: untouched pages would all be the kernel's one zero page.
            bytes: vec![0xa5; size],
            stride: match verify {
                Verify::Stamps => 4096,
                Verify::EveryByte => WORD,
            },
        }
    }

    /// Makes this the message numbered `sequence`.
    #[inline(always)]
    pub fn stamp(&mut self, sequence: u64) {
        let size = self.bytes.len();
        let Some(last) = size.checked_sub(WORD) else {
            return self.bytes.copy_from_slice(&word(sequence, 0)[..size]);
        };
        let mut offset = 0;
        while offset < last {
            self.bytes[offset..offset + WORD].copy_from_slice(&word(sequence, offset));
            offset += self.stride;
        }
        self.bytes[last..].copy_from_slice(&word(sequence, last));
    }

    /// Checks that this is the message numbered `sequence`. The error is the
    /// offset of the first wrong word.
    #[inline(always)]
    pub fn check(&self, sequence: u64) -> Result<(), usize> {
        let require = |holds: bool, offset| if holds { Ok(()) } else { Err(offset) };
        let Some(last) = self.bytes.len().checked_sub(WORD) else {
            return require(word(sequence, 0).starts_with(&self.bytes), 0);
        };
        let whole = |offset: usize| self.bytes[offset..offset + WORD] == word(sequence, offset);
        let mut offset = 0;
        while offset + WORD <= last {
            require(whole(offset), offset)?;
            offset += self.stride;
        }
        // With a size that is no multiple of 8, the last word covers part of the one before.
        if offset < last {
            let uncovered = &self.bytes[offset..last];
            require(word(sequence, offset).starts_with(uncovered), offset)?;
        }
        require(whole(last), last)
    }
}

#[inline]
fn word(sequence: u64, offset: usize) -> [u8; WORD] {
    // Large odd factors: the next message differs in every byte, the first included.
    let by_message = sequence.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let by_place = (offset as u64).wrapping_mul(0xd6e8_feb8_6659_fd93);
    by_message.wrapping_add(by_place).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes() -> impl Iterator<Item = usize> {
        (1..=33).chain(4095..=4113).chain([8195])
    }

    /// The offsets at which a flipped bit fails the check.
    fn guarded_offsets(size: usize, verify: Verify) -> Vec<usize> {
        let mut message = Message::new(size, verify);
        message.stamp(5);
        let is_guarded = |&offset: &usize| {
            message.bytes[offset] ^= 1;
            let caught = message.check(5).is_err();
            message.bytes[offset] ^= 1;
            caught
        };
        (0..size).filter(is_guarded).collect()
    }

    #[test]
    fn passes_under_its_own_number_only() {
        for verify in [Verify::Stamps, Verify::EveryByte] {
            for size in sizes() {
                let mut message = Message::new(size, verify);
                message.stamp(5);
                assert_eq!(message.check(5), Ok(()), "size {size}");
                assert_eq!(message.check(4), Err(0), "size {size}");
                assert_eq!(message.check(6), Err(0), "size {size}");
            }
        }
    }

    #[test]
    fn stamps_guard_both_ends_and_every_page() {
        for size in sizes() {
            let stamped = |offset: &usize| offset % 4096 < WORD || offset + WORD >= size;
            let expected: Vec<_> = (0..size).filter(stamped).collect();
            assert_eq!(guarded_offsets(size, Verify::Stamps), expected);
        }
    }

    #[test]
    fn every_byte_guards_every_byte() {
        for size in (1..=33).chain([4099]) {
            assert_eq!(guarded_offsets(size, Verify::EveryByte).len(), size);
        }
    }

    #[test]
    fn swapped_pages_are_caught() {
        let mut message = Message::new(4 * 4096, Verify::Stamps);
        message.stamp(0);
        message.bytes[4096..3 * 4096].rotate_left(4096);
        assert_eq!(message.check(0), Err(4096));
    }
}
