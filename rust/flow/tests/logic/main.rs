// SPDX-License-Identifier: GPL-2.0

//! Unit and property tests of each part of `flow/`, on one thread.

mod budget;
mod credits;
mod fixtures;
mod frame;
mod gate;
mod handshake;
mod hostile_peer;
mod link;
mod plan;
mod receive_budget;
mod sequence;
mod violations;

/// The "never panics" properties mean little without the package's profile override.
#[test]
#[should_panic(expected = "overflow")]
fn arithmetic_is_checked_as_in_the_kernel() {
    std::hint::black_box(std::hint::black_box(u32::MAX) + 1);
}
