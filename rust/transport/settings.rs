// SPDX-License-Identifier: GPL-2.0

//! The parameters for new connections, and what they come to on a device.

use crate::abstractions::parameter::{parameters, Parameter};
use crate::abstractions::timer::{now, MILLISECOND};
use crate::abstractions::verbs::cm::CmId;
use crate::abstractions::verbs::device::Device;
use crate::abstractions::verbs::memory::PIECE_SIZE;
use crate::abstractions::verbs::queues::Shape;
use crate::flow::handshake::Hello;
use crate::flow::link::Sizes;
use crate::queue::{self, Wanted};
use kernel::prelude::*;

parameters! {
    SQ_DEPTH("sq_depth") = 31, 7..=16_384, "Slots in a send queue, reserves included";
    RQ_DEPTH("rq_depth") = 15, 7..=16_384, "Slots in a receive queue, reserves included";
    FRAME_SIZE("frame_size") = 4096, 256..=16_384, "Bytes in a receive buffer, rounded down to a power of two";
    SEND_BUFFER("send_buffer") = 1 << 20, 65_536..=67_108_864, "Bytes that a sending ring may grow to, rounded down to a power of two";
    RECEIVE_WINDOW("receive_window") = 1 << 20, 65_536..=67_108_864, "Bytes that a receiving ring may grow to, rounded down to a power of two";
    TRAFFIC_CLASS("traffic_class") = 0, 0..=255, "The traffic class of sockets that set none; 0 leaves it to the device";
    MAX_CONNECTIONS("max_connections") = 16_384, 1..=16_777_216, "Connection ends that may exist at once, closed and unaccepted ones included";
    CONNECT_TIMEOUT_MS("connect_timeout_ms") = 10_000, 100..=3_600_000, "How long a handshake may take";
    CLOSE_TIMEOUT_MS("close_timeout_ms") = 120_000, 100..=3_600_000, "How long a closed socket's bytes wait for a peer that takes none";
}

/// Both rings start at this size, so that light connections stay small.
const FIRST_RING_ORDER: u8 = 14;

/// The size that a ring of `capacity` grows to, given its `limit`.
pub(super) fn grown(capacity: u32, limit: u32) -> u32 {
    capacity.saturating_mul(8).min(limit)
}

/// When a timeout that starts now will end.
pub(super) fn deadline(milliseconds: &Parameter) -> u64 {
    now() + u64::from(milliseconds.get()) * MILLISECOND
}

/// Gives `id` a socket's traffic class, or the default if that is zero.
pub(super) fn set_traffic_class(id: &mut CmId, class: u8) {
    match if class == 0 {
        TRAFFIC_CLASS.get() as u8
    } else {
        class
    } {
        0 => {}
        class => id.set_traffic_class(class),
    }
}

/// One connection's sizes.
#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub(super) shape: Shape,
    pub(super) sizes: Sizes,
    pub(super) max_send_capacity: u32,
    /// Whether a grown receiving ring is offered as landing pages.
    pub(super) offers_landing: bool,
}

impl Settings {
    pub(super) fn new(device: &Device) -> Result<Self> {
        let limits = device.limits();
        let wanted = Wanted {
            send_depth: SQ_DEPTH.get(),
            receive_depth: RQ_DEPTH.get(),
            buffer_size: 1 << FRAME_SIZE.get().ilog2(),
        };
        let shape = queue::fit(wanted, limits)?;
        let offers_landing = limits.exposable >= 2 * PIECE_SIZE;
        let window = RECEIVE_WINDOW.get() as usize;
        let window = if offers_landing {
            window.min(limits.exposable)
        } else {
            window
        };
        let sizes = Sizes {
            hello: Hello {
                buffers: shape.buffers,
                buffer_size: shape.buffer_size,
                window_order: FIRST_RING_ORDER,
            },
            max_window_order: window.ilog2() as u8,
            send_capacity: 1 << FIRST_RING_ORDER,
            piece_size: PIECE_SIZE as u32,
            pieces_per_write: shape.gather,
        };
        Ok(Self {
            shape,
            sizes,
            max_send_capacity: 1 << SEND_BUFFER.get().ilog2(),
            offers_landing,
        })
    }
}
