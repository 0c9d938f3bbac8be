// SPDX-License-Identifier: GPL-2.0

//! What all queue pairs have done.

use crate::abstractions::counter::counters;

counters! {
    /// Send requests that a provider accepted.
    WR_POSTED;
    /// Calls of `ib_post_send` that posted something.
    DOORBELLS;
    /// Send and receive completions.
    COMPLETIONS;
    /// Posts that a budget allowed and a provider refused.
    POST_FAILURES;
    /// Times that a gate reached its high watermark.
    GATE_FULL;
    /// Times that a full gate fell to its low watermark.
    GATE_EMPTY;
    /// Times that a gate reopened after a refusal.
    GATE_RETRIES;
    /// Times that a queue pair joined the line at a gate.
    GATE_WAITS;
}
