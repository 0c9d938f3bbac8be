// SPDX-License-Identifier: GPL-2.0

//! loom runs the budget's own source under every interleaving, up to a number of preemptions.
//!
//! A lost wake-up shows as loom's "deadlock". `LOOM_MAX_PREEMPTIONS` raises the bound.

use loom::sync as primitives;

// The unit tests cover what needs no second thread.
#[allow(dead_code)]
#[path = "../../budget.rs"]
mod budget;
#[path = "../../host/sync.rs"]
mod sync;

mod closing;
mod harness;
mod limit;
mod order;
mod waking;
