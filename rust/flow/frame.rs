// SPDX-License-Identifier: GPL-2.0

//! Frames, and their encoding. `Documentation/protocol.md` is the specification.

use super::sequence::Seq;
use zerocopy::byteorder::little_endian::{U32, U64};
use zerocopy::{FromBytes, IntoBytes};
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

/// The bytes in front of a frame's payload.
pub const HEADER_SIZE: usize = size_of::<WireHeader>();
/// The most bytes that encoding gives and decoding needs: a header and a grant.
pub const MAX_HEAD_SIZE: usize = size_of::<WireHead>();

const KIND_DATA: u8 = 1;
const KIND_LANDED: u8 = 2;
const KIND_LINK: u8 = 3;
const KIND_GRANT: u8 = 4;

const FLAG_END: u8 = 0b0011;
const FLAG_ANSWER: u8 = 0b0100;
const FLAG_BULK: u8 = 0b1000;

const DATA_STREAM: u8 = 0;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct WireHeader {
    kind: u8,
    flags: u8,
    stream: u8,
    window_order: u8,
    sequence: U32,
    length: U32,
    ack: U32,
    limit: U32,
    credit: U32,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct WireHead {
    header: WireHeader,
    landing_address: U64,
    landing_key: U32,
}

/// How a peer broke the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    /// The frame's size does not match its header.
    Size,
    /// An unknown kind, flag or stream.
    Unknown,
    /// A frame was sent without a credit.
    NoCredit,
    /// Credit went backwards, or beyond the buffers that the peer has.
    Credit,
    /// An acknowledgement went backwards, or beyond what was sent.
    Ack,
    /// A window shrank, or exceeds the memory behind it.
    Window,
    /// Bytes out of sequence, or after the end.
    Sequence,
    /// Bytes beyond the window.
    Overrun,
    /// Bytes were announced in landing pages that were not granted.
    NoLanding,
}

/// How far a sender is done. It only ever rises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum End {
    /// More may follow.
    Open,
    /// No more bytes follow, but the sender still reads.
    Finished,
    /// No more bytes follow, and the sender's socket is closed.
    Closed,
    /// The sender's socket is closed, and bytes were thrown away.
    Reset,
}

/// Where the peer may write a stream's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Landing {
    /// The remote address of the ring's first byte.
    pub address: u64,
    /// Its remote key.
    pub key: u32,
}

/// A run of a stream's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// The position of the first byte.
    pub sequence: Seq,
    /// How many there are. Zero when the segment only carries `end`.
    pub length: u32,
    /// Whether they went ahead by RDMA Write, and are not in the frame.
    pub landed: bool,
    /// What follows them.
    pub end: End,
    /// Whether the sender could use a larger window, or landing pages.
    pub bulk: bool,
}

/// What a frame is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body {
    /// Stream bytes.
    Segment(Segment),
    /// Only the counters, and perhaps a grant of landing pages.
    Link(Option<Landing>),
}

/// What the receiving half of a stream tells the sending half.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    /// Every byte before this has arrived.
    pub ack: Seq,
    /// Bytes before this may be sent.
    pub limit: Seq,
    /// The size of the receiving ring, as a power of two.
    pub window_order: u8,
}

/// One Send, less its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// What it is for.
    pub body: Body,
    /// The state of the opposite direction.
    pub receipt: Receipt,
    /// How many receives its sender has ever posted on this path.
    pub credit: Seq,
    /// Whether its sender wants a frame back.
    pub wants_answer: bool,
}

/// An encoded [`Frame`].
pub struct Head {
    wire: WireHead,
    size: usize,
}

impl Head {
    /// The bytes to send, ahead of any payload.
    pub fn as_bytes(&self) -> &[u8] {
        &self.wire.as_bytes()[..self.size]
    }
}

impl Frame {
    /// Encodes everything but the payload.
    pub fn encode(&self) -> Head {
        let mut flags = if self.wants_answer { FLAG_ANSWER } else { 0 };
        let (mut sequence, mut length) = (0, 0);
        let mut landing = Landing { address: 0, key: 0 };
        let kind = match self.body {
            Body::Segment(segment) => {
                flags |= segment.end as u8 | if segment.bulk { FLAG_BULK } else { 0 };
                (sequence, length) = (segment.sequence.0, segment.length);
                if segment.landed {
                    KIND_LANDED
                } else {
                    KIND_DATA
                }
            }
            Body::Link(None) => KIND_LINK,
            Body::Link(Some(granted)) => {
                landing = granted;
                KIND_GRANT
            }
        };
        let header = WireHeader {
            kind,
            flags,
            stream: DATA_STREAM,
            window_order: self.receipt.window_order,
            sequence: sequence.into(),
            length: length.into(),
            ack: self.receipt.ack.0.into(),
            limit: self.receipt.limit.0.into(),
            credit: self.credit.0.into(),
        };
        Head {
            wire: WireHead {
                header,
                landing_address: landing.address.into(),
                landing_key: landing.key.into(),
            },
            size: if kind == KIND_GRANT {
                MAX_HEAD_SIZE
            } else {
                HEADER_SIZE
            },
        }
    }

    /// Decodes a Send of `size` bytes from a private copy of its start, padded with zeros.
    pub fn decode(head: &[u8; MAX_HEAD_SIZE], size: u32) -> Result<Self, Violation> {
        let wire = WireHead::read_from_bytes(head).map_err(|_| Violation::Size)?;
        let header = &wire.header;
        let payload = size
            .checked_sub(HEADER_SIZE as u32)
            .ok_or(Violation::Size)?;
        let length = header.length.get();
        let segment = |landed| {
            Body::Segment(Segment {
                sequence: Seq(header.sequence.get()),
                length,
                landed,
                end: [End::Open, End::Finished, End::Closed, End::Reset]
                    [usize::from(header.flags & FLAG_END)],
                bulk: header.flags & FLAG_BULK != 0,
            })
        };
        let landing = Landing {
            address: wire.landing_address.get(),
            key: wire.landing_key.get(),
        };
        let segment_flags = FLAG_ANSWER | FLAG_END | FLAG_BULK;
        let grant_size = (MAX_HEAD_SIZE - HEADER_SIZE) as u32;
        let (body, known_flags, expected_payload) = match header.kind {
            KIND_DATA => (segment(false), segment_flags, length),
            KIND_LANDED => (segment(true), segment_flags, 0),
            KIND_LINK => (Body::Link(None), FLAG_ANSWER, 0),
            KIND_GRANT => (Body::Link(Some(landing)), FLAG_ANSWER, grant_size),
            _ => return Err(Violation::Unknown),
        };
        if header.flags & !known_flags != 0 || header.stream != DATA_STREAM {
            return Err(Violation::Unknown);
        }
        if payload != expected_payload {
            return Err(Violation::Size);
        }
        Ok(Self {
            body,
            receipt: Receipt {
                ack: Seq(header.ack.get()),
                limit: Seq(header.limit.get()),
                window_order: header.window_order,
            },
            credit: Seq(header.credit.get()),
            wants_answer: header.flags & FLAG_ANSWER != 0,
        })
    }
}
