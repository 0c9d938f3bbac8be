// SPDX-License-Identifier: GPL-2.0

//! What a connection's lock protects.

use crate::abstractions::net::socket::{poll, Sock};
use crate::abstractions::verbs::cm::CmId;
use crate::abstractions::verbs::endpoint::Region;
use crate::abstractions::verbs::mapping::Mapping;
use crate::abstractions::verbs::memory::Memory;
use crate::flow::frame::End;
use crate::flow::link::Link;
use crate::flow::plan::Stall;
use crate::queue::QueuePair;
use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::sync::Arc;

/// How far a connection has come. It only moves down this list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// Connecting: looking for the way to the peer.
    Resolving,
    /// Connecting: the queue pair is to be made.
    Resolved,
    /// Connecting: waiting for the peer's answer.
    Dialed,
    /// Accepting: waiting for room in the backlog.
    Requested,
    /// Accepting: the queue pair is to be made.
    Admitted,
    /// Frames may flow.
    Open,
    /// None will any more. Bytes that arrived can still be read.
    Over,
}

/// What ties a stream to one queue pair and its device.
pub(super) struct Path {
    pub(super) pair: Arc<QueuePair>,
    /// The sending ring.
    pub(super) outbox: Arc<Mapping>,
    /// The receiving ring, once it is landing pages.
    pub(super) landing: Option<Arc<Mapping>>,
    /// Their registration, until it is posted.
    pub(super) unregistered: Option<Region>,
}

/// Who is to be told of a change, once the lock is released.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct News {
    pub(super) readable: bool,
    pub(super) writable: bool,
    pub(super) state_changed: bool,
    pub(super) error: bool,
    pub(super) work: bool,
}

pub(super) struct State {
    pub(super) phase: Phase,
    pub(super) link: Link,
    pub(super) path: Option<Path>,
    /// The id, until the queue pair's owner takes it. Never dropped under the lock.
    pub(super) id: Option<CmId>,
    /// Whether `connections` counts this one.
    pub(super) is_counted: bool,
    pub(super) was_open: bool,
    /// The last wait before repeating the greeting, in nanoseconds.
    pub(super) greeting_wait: u64,

    pub(super) outbox: Arc<Memory>,
    pub(super) inbox: Arc<Memory>,
    /// Why the stream last stopped sending.
    pub(super) stall: Stall,

    pub(super) sock: Option<ARef<Sock>>,
    pub(super) news: News,
    pub(super) writer_waits: bool,
    pub(super) read_is_shut: bool,
    /// Whether the peer's stream came to an orderly end.
    pub(super) peer_finished: bool,
    pub(super) error: Option<Error>,
    /// Once the socket is closed: when to give up on the peer.
    pub(super) close_deadline: Option<u64>,
}

impl State {
    pub(super) fn new(phase: Phase, link: Link, outbox: Arc<Memory>, inbox: Arc<Memory>) -> Self {
        Self {
            phase,
            link,
            path: None,
            id: None,
            is_counted: false,
            was_open: false,
            greeting_wait: 0,
            outbox,
            inbox,
            stall: Stall::Idle,
            sock: None,
            news: News::default(),
            writer_waits: false,
            read_is_shut: false,
            peer_finished: false,
            error: None,
            close_deadline: None,
        }
    }

    /// Stops all traffic, and has the queue pair torn down. Only the first call counts.
    pub(super) fn end(&mut self, outcome: Result) {
        if core::mem::replace(&mut self.phase, Phase::Over) == Phase::Over {
            return;
        }
        if let Err(error) = outcome {
            self.fail(error);
        }
        if let Some(path) = self.path.take() {
            path.pair.budget().close();
        }
        self.stall = Stall::Idle;
        self.news.state_changed = true;
        self.news.work = true;
    }

    /// Shuts both directions, and leaves `error` for the socket.
    pub(super) fn fail(&mut self, error: Error) {
        // As with TCP, a reset after the peer's last byte concerns only the writer.
        let error = if error == ECONNRESET && self.peer_finished {
            EPIPE
        } else {
            error
        };
        self.error = Some(error);
        if let Some(sock) = &self.sock {
            sock.set_error(error);
        }
        self.news.error = true;
        self.news.state_changed = true;
    }

    /// Whether no more bytes will come.
    pub(super) fn cannot_receive(&self) -> bool {
        self.read_is_shut || self.peer_finished || self.error.is_some()
    }

    /// Whether no more bytes may be written.
    pub(super) fn cannot_send(&self) -> bool {
        self.link.outbound.end() != End::Open || self.error.is_some()
    }

    /// Whether a write would not block. If it would, the socket will be told when that changes.
    pub(super) fn watch_writable(&mut self) -> bool {
        let is_writable =
            self.link.outbound.is_writable() || self.cannot_send() || self.phase == Phase::Over;
        self.writer_waits |= !is_writable;
        is_writable
    }

    /// Tells a waiting writer if there is room now.
    pub(super) fn check_writer(&mut self) {
        if self.writer_waits && self.link.outbound.is_writable() {
            self.writer_waits = false;
            self.news.writable = true;
        }
    }

    /// The bits for `poll`, but for a pending error.
    pub(super) fn poll(&mut self, low_water: u32) -> u32 {
        let bit = |holds: bool, bit: u32| if holds { bit } else { 0 };
        bit(self.link.inbound.is_readable(low_water), poll::READABLE)
            | bit(self.cannot_receive(), poll::READABLE | poll::READ_HUNG_UP)
            | bit(self.watch_writable(), poll::WRITABLE)
            | bit(self.cannot_receive() && self.cannot_send(), poll::HUNG_UP)
    }
}
