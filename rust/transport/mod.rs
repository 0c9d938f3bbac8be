// SPDX-License-Identifier: GPL-2.0

//! Connections and listeners: streams of bytes over a budgeted queue pair.
//!
//! Lock order: a connection's writer or reader, its owner, rdma_cm's handler lock, a listener's
//! backlog, a connection's state, and then those of `queue`. Socket callbacks run after the
//! state's lock is released.

mod arrival;
mod closing;
mod connection;
mod establish;
mod listener;
mod pump;
mod quota;
mod reader;
pub mod settings;
mod state;
pub mod totals;
mod writer;

pub use connection::{Connection, Progress};
pub use listener::Listener;

use crate::abstractions::global::{Global, Published};
use crate::abstractions::workqueue::Workqueue;
use kernel::prelude::*;

/// Every connection and listener holds a lease, so unloading waits for them all.
static WORKERS: Global<Workers> = Global::new();

/// The module's workqueues.
pub struct Workers {
    general: Workqueue,
    /// For iWARP's connects, which on siw block for as long as TCP's and must hold up nothing else.
    dialing: Workqueue,
}

/// Makes connections possible, for as long as the result is kept.
pub fn start() -> Result<Published<Workers>> {
    WORKERS.publish(Workers {
        general: Workqueue::new(c"sluice")?,
        dialing: Workqueue::new(c"sluice_dial")?,
    })
}
