// SPDX-License-Identifier: GPL-2.0

//! What two hosts tell each other in the connection manager's private data.

use core::ops::RangeInclusive;
use zerocopy::byteorder::little_endian::U32;
use zerocopy::{FromBytes, IntoBytes};
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

const MAGIC: [u8; 4] = *b"SLCE";
const OLDEST_VERSION: u8 = 1;
const NEWEST_VERSION: u8 = 1;

/// How many receive buffers a host may have.
pub const BUFFERS: RangeInclusive<u32> = 6..=65_535;
/// How large they may be.
pub const BUFFER_SIZES: RangeInclusive<u32> = 256..=1 << 20;
/// How large a stream's receiving ring may be, as a power of two.
pub const WINDOW_ORDERS: RangeInclusive<u8> = 12..=30;

/// The private data of a request, a reply or a rejection. Its first seven bytes mean the same
/// in every version.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Message {
    magic: [u8; 4],
    oldest_version: u8,
    newest_version: u8,
    refusal: u8,
    window_order: u8,
    features: U32,
    buffers: U32,
    buffer_size: U32,
}

impl Message {
    /// The bytes to send.
    pub fn bytes(&self) -> &[u8] {
        self.as_bytes()
    }

    fn read(data: &[u8]) -> Result<Self, Refusal> {
        // RoCE and InfiniBand pad short data with zeros, so do the same for iWARP.
        let mut padded = [0; size_of::<Self>()];
        padded
            .iter_mut()
            .zip(data)
            .for_each(|(to, from)| *to = *from);
        match Self::read_from_bytes(&padded) {
            Ok(message) if message.magic == MAGIC => Ok(message),
            _ => Err(Refusal::Foreign),
        }
    }
}

/// Why two hosts do not connect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The other side speaks another protocol.
    Foreign = 1,
    /// They share no version.
    Version = 2,
    /// A size is out of range.
    Sizes = 3,
    /// The listener cannot take the connection.
    Unavailable = 4,
}

impl Refusal {
    /// The private data of a rejection.
    pub fn encode(self) -> Message {
        let no_sizes = Hello {
            buffers: 0,
            buffer_size: 0,
            window_order: 0,
        };
        Message {
            refusal: self as u8,
            ..no_sizes.encode()
        }
    }

    /// The reason in a rejection's private data.
    pub fn decode(data: &[u8]) -> Self {
        let code = Message::read(data).map_or(0, |message| message.refusal);
        [Self::Foreign, Self::Version, Self::Sizes]
            .into_iter()
            .find(|reason| *reason as u8 == code)
            .unwrap_or(Self::Unavailable)
    }
}

/// What one host can receive at the start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hello {
    /// The receives that it has posted, which is also the most credit it will ever extend.
    pub buffers: u32,
    /// The size of each, in bytes.
    pub buffer_size: u32,
    /// The first window of the data stream, as a power of two.
    pub window_order: u8,
}

impl Hello {
    /// The private data of a request or a reply.
    pub fn encode(&self) -> Message {
        Message {
            magic: MAGIC,
            oldest_version: OLDEST_VERSION,
            newest_version: NEWEST_VERSION,
            refusal: 0,
            window_order: self.window_order,
            // A feature is in use if both hosts offer it. None is defined.
            features: 0.into(),
            buffers: self.buffers.into(),
            buffer_size: self.buffer_size.into(),
        }
    }

    /// Checks the private data of a request or a reply.
    pub fn decode(data: &[u8]) -> Result<Self, Refusal> {
        let message = Message::read(data)?;
        // Both hosts work out the same version: the newest in both ranges.
        let version = message.newest_version.min(NEWEST_VERSION);
        if version < message.oldest_version.max(OLDEST_VERSION) {
            return Err(Refusal::Version);
        }
        let hello = Self {
            buffers: message.buffers.get(),
            buffer_size: message.buffer_size.get(),
            window_order: message.window_order,
        };
        let in_range = BUFFERS.contains(&hello.buffers)
            && BUFFER_SIZES.contains(&hello.buffer_size)
            && WINDOW_ORDERS.contains(&hello.window_order);
        in_range.then_some(hello).ok_or(Refusal::Sizes)
    }
}
