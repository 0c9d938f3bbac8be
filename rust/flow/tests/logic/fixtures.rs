// SPDX-License-Identifier: GPL-2.0

//! Links in known states, and frames to give them.

use proptest::prelude::*;
use sluice_flow::frame::*;
use sluice_flow::handshake::Hello;
use sluice_flow::link::{Link, Sizes};
use sluice_flow::plan::Pace;
use sluice_flow::sequence::Seq;

pub const BUFFERS: u32 = 14;
pub const ORDER: u8 = 14;
pub const WINDOW: u32 = 1 << ORDER;
pub const LANDING: Landing = Landing {
    address: 0x1000,
    key: 7,
};
pub const SIZES: Sizes = Sizes {
    hello: Hello {
        buffers: BUFFERS,
        buffer_size: 256,
        window_order: ORDER,
    },
    max_window_order: ORDER + 3,
    send_capacity: WINDOW,
    piece_size: 1024,
    pieces_per_write: 1,
};

/// An end that has met a peer like itself, and heard nothing yet.
pub fn silent_link(sizes: Sizes) -> Link {
    let mut link = Link::new(sizes);
    link.meet(&sizes.hello);
    link
}

/// An end that may send, and owes its peer nothing.
pub fn open_link() -> Link {
    let mut link = silent_link(SIZES);
    link.receive(&first_frame(Body::Link(None))).unwrap();
    link
}

/// A frame with the counters of a peer to which nothing has happened.
pub fn first_frame(body: Body) -> Frame {
    Frame {
        body,
        receipt: Receipt {
            ack: Seq::ORIGIN,
            limit: Seq::ORIGIN + WINDOW,
            window_order: ORDER,
        },
        credit: Seq(BUFFERS),
        wants_answer: false,
    }
}

pub fn segment(offset: u32, length: u32) -> Segment {
    Segment {
        sequence: Seq::ORIGIN + offset,
        length,
        landed: false,
        end: End::Open,
        bulk: false,
    }
}

pub fn carrying(segment: Segment) -> Frame {
    first_frame(Body::Segment(segment))
}

/// Sends all that can go, and returns its segments.
pub fn send_all(link: &mut Link) -> Vec<Segment> {
    let mut sent = Vec::new();
    link.spend_plan(1000, Pace::Flush, 1000, |planned| {
        sent.push(planned.segment)
    });
    sent
}

/// Every field, the private ones too.
pub fn snapshot(link: &Link) -> String {
    format!("{link:?}")
}

pub fn any_end() -> impl Strategy<Value = End> {
    prop::sample::select(vec![End::Open, End::Finished, End::Closed, End::Reset])
}
