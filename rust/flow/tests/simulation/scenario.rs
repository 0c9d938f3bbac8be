// SPDX-License-Identifier: GPL-2.0

//! The sizes, workloads and fault rates that a seed stands for.

use crate::environment::Environment;
use crate::world::Action;
use sluice_flow::gate::Watermarks;
use sluice_flow::handshake::Hello;
use sluice_flow::link::Sizes;
use sluice_flow::receive_budget::ReceiveBudget;
use sluice_flow::sequence::Seq;
use std::sync::LazyLock;

/// The bytes of a stream that come before its sequence number wraps.
pub const BEFORE_WRAP: u32 = Seq::ORIGIN.0.wrapping_neg();
const LONGEST_STREAM: u32 = BEFORE_WRAP + 300_000;

/// Streams are cut from this. It has no period, so a byte from another lap of a ring shows.
static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut noise = vec![0; 2 * LONGEST_STREAM as usize];
    fastrand::Rng::with_seed(0).fill(&mut noise);
    noise
});

/// What an application does after its last write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    StayOpen,
    Shutdown,
    CloseAfterReading,
    ShutdownThenCloseAfterReading,
    CloseAtOnce,
    /// Closes with a linger time of zero.
    Abort,
}

/// Percentages of the attempts that fail.
#[derive(Clone, Copy, Debug)]
pub struct Faults {
    pub refused_sends: u32,
    pub refused_receives: u32,
    pub failed_growth: u32,
    pub interrupted_waits: u32,
}

#[derive(Debug)]
pub struct Host {
    pub send_depth: u32,
    pub receive_depth: u32,
    pub sizes: Sizes,
    pub max_send_capacity: u32,
    pub offers_landing: bool,
    pub watermarks: Watermarks,
    /// How many doorbells other connections ring on the device.
    pub neighbour_doorbells: u32,
    pub neighbours_are_dead: bool,
    pub faults: Faults,

    stream_start: u32,
    pub stream_length: u32,
    pub longest_write: u32,
    pub longest_read: u32,
    pub reader_starts_stalled: bool,
    /// The percentage of calls after which a task does nothing until all else is at rest.
    pub pauses: u32,
    pub ending: Ending,
    /// How likely each action is to be picked. Uneven weights make anything late.
    pub weights: [u32; Action::ALL.len()],
}

impl Host {
    fn draw(dice: &Environment) -> Self {
        let receive_depth = dice.pick(&[7, 7, 7, 8, 9, 10, 15, 64, 1001]);
        let window_order = dice.pick(&[12, 13, 14]);
        let send_capacity = 1 << dice.pick(&[12, 13, 14]);
        let stream_length = match dice.number(0..10) {
            0 => dice.number(0..3),
            1 | 2 => dice.number(0..20_000),
            3 | 4 => dice.number(BEFORE_WRAP..=LONGEST_STREAM),
            _ => dice.number(0..300_000),
        };
        // Tiny calls are kept to short streams, to bound the number of steps.
        let call_size = || {
            dice.pick(&[1, 100, 3000, 70_000, 1 << 20])
                .max(stream_length / 500)
        };
        let rate = || dice.pick(&[0, 0, 3, 30]);
        let high = dice.pick(&[1, 2, 4, 32, 32]);
        Self {
            send_depth: dice.pick(&[7, 7, 7, 8, 9, 16, 31, 128]),
            receive_depth,
            sizes: Sizes {
                hello: Hello {
                    buffers: ReceiveBudget::new(receive_depth).buffers(),
                    buffer_size: dice.pick(&[256, 1024, 4096, 16_384]),
                    window_order,
                },
                max_window_order: window_order + dice.pick(&[0, 1, 3, 4, 6]),
                send_capacity,
                piece_size: dice.pick(&[1024, 4096, 32_768]),
                pieces_per_write: dice.pick(&[1, 3, 8]),
            },
            max_send_capacity: send_capacity << dice.pick(&[0, 2, 3, 6]),
            offers_landing: dice.chance(80),
            watermarks: Watermarks {
                high,
                low: dice.pick(&[0, high / 2, high, high + 5]),
            },
            neighbour_doorbells: dice.pick(&[0, 0, 40]),
            neighbours_are_dead: dice.chance(40),
            faults: Faults {
                refused_sends: rate(),
                refused_receives: rate(),
                failed_growth: dice.pick(&[0, 0, 50, 100]),
                interrupted_waits: rate(),
            },
            stream_start: dice.number(0..LONGEST_STREAM),
            stream_length,
            longest_write: call_size(),
            longest_read: call_size(),
            reader_starts_stalled: dice.chance(50),
            pauses: rate(),
            ending: match dice.number(0..12) {
                0 => Ending::CloseAfterReading,
                1 => Ending::ShutdownThenCloseAfterReading,
                2 => dice.pick(&[Ending::CloseAtOnce, Ending::Abort]),
                3..6 => Ending::Shutdown,
                _ => Ending::StayOpen,
            },
            weights: Action::ALL.map(|_| dice.pick(&[1, 8, 8, 64])),
        }
    }

    /// The bytes that this host's application sends.
    pub fn stream(&self) -> &'static [u8] {
        &NOISE[self.stream_start as usize..][..self.stream_length as usize]
    }
}

/// The connecting host, then the accepting one.
#[derive(Debug)]
pub struct Scenario(pub [Host; 2]);

impl Scenario {
    pub fn draw(dice: &Environment) -> Self {
        Self([Host::draw(dice), Host::draw(dice)])
    }
}
