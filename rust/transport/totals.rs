// SPDX-License-Identifier: GPL-2.0

//! What all connections have done.

use crate::abstractions::counter::counters;

counters! {
    /// Stream bytes posted, each once.
    BYTES_SENT;
    /// Stream bytes that arrived, each once.
    BYTES_RECEIVED;
    /// The sent bytes that went by RDMA Write.
    BYTES_CHAINED;
    /// Chains of RDMA Writes and a Send.
    CHAINS;
    /// Link frames sent.
    LINK_FRAMES;
    /// Times that a stream was deferred, or a task slept, for want of a slot.
    SQ_WAITS;
    /// Times that a stream was deferred for want of a credit.
    CREDIT_WAITS;
    /// Times that a stream was deferred for want of window.
    WINDOW_WAITS;
    /// Times that a task slept in a send or a receive, and was woken.
    WAKEUPS;
    /// Times that a connection moved to another path.
    FAILOVERS;
    /// Connections that began.
    OPENED;
    /// Connections whose teardown is complete.
    TORN_DOWN;
    /// Requests that a listener rejected.
    REQUESTS_REFUSED;
    /// Connections that ended because the peer broke the protocol.
    PROTOCOL_ERRORS;
}
