// SPDX-License-Identifier: GPL-2.0

//! A provider that holds the module to the rules of hardware, and injects faults. Test builds only.
//!
//! rxe and siw free slots early, round depths up and do no DMA, so they forgive what an adapter
//! does not. This sits in front of either, and keeps books of its own.

mod bounce;
mod port;

pub(super) use bounce::MappedPiece;
pub(super) use port::Port;

use crate::abstractions::counter::counters;
use crate::abstractions::parameter::{parameters, Parameter};
use kernel::prelude::*;

parameters! {
    REFUSE_NTH("strict_refuse_nth") = 0, 0..=1_000_000, "Refuse the Nth send request from now, and the rest of its chain";
    REFUSE_ONE_IN("strict_refuse_one_in") = 0, 0..=1_000_000, "Refuse one send request in N, and the rest of its chain";
    REFUSE_RECEIVE_ONE_IN("strict_refuse_receive_one_in") = 0, 0..=1_000_000, "Refuse one receive request in N";
    REFUSE_RECEIVES("strict_refuse_receives") = 0, 0..=1_000_000, "Refuse the next N receive requests";
    SHORTFALL("strict_shortfall") = 0, 0..=1_000_000, "Give send queues this many slots fewer than they asked for";
    NODE("strict_node") = 0, 0..=1024, "The NUMA node that every device claims to be on";
    FAIL_MAPPING_NTH("strict_fail_mapping_nth") = 0, 0..=1_000_000, "Fail the Nth DMA mapping from now";
    DELAY_US("strict_delay_us") = 0, 0..=1_000_000, "Deliver completions up to this many microseconds late";
    HOLD("strict_hold") = 0, 0..=1, "Deliver no completions";
    FIFO_DEPTH("strict_fifo_depth") = 0, 0..=1_000_000, "Drop doorbells beyond this many unanswered; 0 for no limit";
}

counters! {
    /// Posts that hardware would have refused or overrun a queue with.
    VIOLATIONS;
    /// Faults that were injected.
    INJECTED;
    /// Doorbells that did not fit the FIFO.
    DOORBELLS_DROPPED;
    /// Pieces that were mapped though they are not on the device's node.
    MAPPED_FAR;
    /// Pieces ever mapped.
    MAPPED;
    /// Pieces ever unmapped.
    UNMAPPED;
}

pub(super) fn node(_: &super::device::Device) -> c_int {
    // The allocator takes a node on trust.
    let node = NODE.get() as c_int;
    // SAFETY: There are no preconditions.
    if unsafe { crate::bindings::shim_node_online(node) } {
        node
    } else {
        0
    }
}

fn violation(rule: &str) {
    VIOLATIONS.count();
    pr_err!("strict provider: {rule}\n");
}

fn inject(now: bool) -> bool {
    INJECTED.add(now);
    now
}

fn one_in(parameter: &Parameter) -> bool {
    crate::abstractions::random().checked_rem(parameter.get()) == Some(0)
}
