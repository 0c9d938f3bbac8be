// SPDX-License-Identifier: GPL-2.0

//! The budgeted queue pair: the only caller of the post verbs. It knows no wire format.
//!
//! An [`Owner`] makes and destroys a [`QueuePair`] in process context. In between, anybody with
//! a permit from its budget may post, and a [`Handler`] hears what happens in softirq.
//!
//! Lock order: the handler's own locks, the receive budget, the queues, the gate. No lock is
//! held while the handler runs.

mod gate;
mod owner;
mod pair;
pub mod totals;

pub use gate::{start, Gates};
#[cfg(sluice_test)]
pub use gate::{HIGH_WATERMARK, LOW_WATERMARK};
pub use owner::{fit, Owner, Wanted};
pub use pair::{Handler, NotPosted, QueuePair};
