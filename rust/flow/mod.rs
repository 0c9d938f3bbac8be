// SPDX-License-Identifier: GPL-2.0

//! Flow control as pure logic: what may be sent, when, and what a peer may say.
//!
//! The kernel builds this directory as a module and Cargo builds it as a crate, so that the
//! source that runs is the source that the host tests check. Only [`sync`] differs.

#![forbid(unsafe_code)]

pub mod budget;
pub mod credits;
pub mod frame;
pub mod gate;
pub mod handshake;
pub mod inbound;
pub mod link;
pub mod outbound;
pub mod plan;
pub mod receive_budget;
pub mod sequence;

/// The kernel primitives that the budget is built on.
#[cfg(CONFIG_RUST)]
pub mod sync {
    pub use crate::abstractions::wait::{Timeout, WaitError, WaitQueue};
    pub use kernel::alloc::AllocError;
    pub use kernel::sync::atomic::{Atomic, Full, Relaxed};
}

#[cfg(not(CONFIG_RUST))]
#[path = "host/sync.rs"]
pub mod sync;

#[cfg(not(CONFIG_RUST))]
use std::sync as primitives;
