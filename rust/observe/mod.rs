// SPDX-License-Identifier: GPL-2.0

//! The totals in `/sys/kernel/sluice/stats/`. `Documentation/operating.md` describes each.

use crate::abstractions::counter::Counter;
use crate::abstractions::sysfs::Directory;
use crate::abstractions::verbs::memory::{BYTES_ALLOCATED, BYTES_FREED};
use crate::{queue, transport};
use kernel::prelude::*;

type File = (&'static CStr, fn() -> u64);

/// What has begun and not ended. Ends are read first, so that a race never hides anything.
fn gauge(begun: &Counter, ended: &Counter) -> u64 {
    let ended = ended.read();
    begun.read().saturating_sub(ended)
}

const FILES: &[File] = {
    use queue::totals::*;
    use transport::totals::*;
    &[
        (c"bytes_sent", || BYTES_SENT.read()),
        (c"bytes_received", || BYTES_RECEIVED.read()),
        (c"bytes_chained", || BYTES_CHAINED.read()),
        (c"chains", || CHAINS.read()),
        (c"link_frames", || LINK_FRAMES.read()),
        (c"wr_posted", || WR_POSTED.read()),
        (c"doorbells", || DOORBELLS.read()),
        (c"completions", || COMPLETIONS.read()),
        (c"wakeups", || WAKEUPS.read()),
        (c"post_failures", || POST_FAILURES.read()),
        (c"sq_waits", || SQ_WAITS.read()),
        (c"credit_waits", || CREDIT_WAITS.read()),
        (c"window_waits", || WINDOW_WAITS.read()),
        (c"gate_waits", || GATE_WAITS.read()),
        (c"gate_full", || GATE_FULL.read()),
        (c"gate_empty", || GATE_EMPTY.read()),
        (c"gate_retries", || GATE_RETRIES.read()),
        (c"failovers", || FAILOVERS.read()),
        (c"requests_refused", || REQUESTS_REFUSED.read()),
        (c"protocol_errors", || PROTOCOL_ERRORS.read()),
        (c"connections", || gauge(&OPENED, &TORN_DOWN)),
        (c"buffer_bytes", || gauge(&BYTES_ALLOCATED, &BYTES_FREED)),
    ]
};

#[cfg(not(sluice_test))]
const TEST_FILES: &[File] = &[];
#[cfg(sluice_test)]
const TEST_FILES: &[File] = {
    use crate::abstractions::verbs::strict::*;
    &[
        (c"strict_violations", || VIOLATIONS.read()),
        (c"strict_injected", || INJECTED.read()),
        (c"strict_doorbells_dropped", || DOORBELLS_DROPPED.read()),
        (c"strict_far_mappings", || MAPPED_FAR.read()),
        (c"strict_mappings", || gauge(&MAPPED, &UNMAPPED)),
    ]
};

/// Shows the totals, for as long as the result is kept.
pub fn publish_totals() -> Result<Directory> {
    let mut root = Directory::under_kernel(c"sluice")?;
    let stats = root.add_directory(c"stats")?;
    for (name, read) in [FILES, TEST_FILES].into_iter().flatten() {
        stats.add_number(name, *read)?;
    }
    Ok(root)
}
