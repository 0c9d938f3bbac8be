// SPDX-License-Identifier: GPL-2.0

//! A connection, and the one way to change its state.

use super::quota::{Quota, Share};
use super::reader::Reader;
use super::settings::{deadline, Settings, CONNECT_TIMEOUT_MS, MAX_CONNECTIONS};
use super::state::{News, Phase, State};
use super::writer::Writer;
use super::{Workers, WORKERS};
use crate::abstractions::bh_lock::{new_bh_lock, BhLock};
use crate::abstractions::global::Lease;
use crate::abstractions::net::socket::{Queue, Sock};
use crate::abstractions::timer::Timer;
use crate::abstractions::verbs::device::Device;
use crate::abstractions::verbs::memory::Memory;
use crate::flow::handshake::Hello;
use crate::flow::link::Link;
use crate::queue::Owner;
use core::net::SocketAddr;
use kernel::list::{impl_list_arc_safe, impl_list_item, AtomicTracker, ListLinks, TryNewListArc};
use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::sync::{new_mutex, Arc, ArcBorrow, Mutex};
use kernel::workqueue::{impl_has_work, new_work, Work};

static CONNECTIONS: Quota = Quota::new(&MAX_CONNECTIONS);

/// Who sends the request for a connection.
#[derive(Clone, Copy)]
pub(super) enum Dialer {
    /// The work item.
    Worker,
    /// The work item, which siw may keep for as long as a TCP connect takes.
    BlockingWorker,
    /// The task that called `connect`, since siw uses the namespace of whichever task asks.
    Caller,
}

/// Which end of the handshake a connection is.
#[derive(Clone, Copy)]
pub(super) enum Role {
    /// It asks.
    Connecting(Dialer),
    /// It answers a peer that said this.
    Accepting(Hello),
}

/// How a connection attempt stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    /// It goes on.
    Pending,
    /// It succeeded, whatever has happened since.
    Connected,
    /// It failed.
    Failed,
}

/// One end of a connection. Its last reference may be dropped in softirq: what sleeps when
/// dropped holds a reference itself, until the teardown work takes it out.
#[pin_data]
pub struct Connection {
    #[pin]
    pub(super) state: BhLock<State>,
    #[pin]
    pub(super) writer: Mutex<Writer>,
    #[pin]
    pub(super) reader: Mutex<Reader>,
    #[pin]
    pub(super) owner: Mutex<Option<Owner>>,

    pub(super) role: Role,
    pub(super) settings: Settings,
    pub(super) handshake_deadline: u64,
    /// This end's address.
    pub local: SocketAddr,
    /// The other end's.
    pub peer: SocketAddr,

    #[pin]
    pub(super) timer: Timer<Self>,
    #[pin]
    work: Work<Self>,
    workers: Lease<Workers>,
    _share: Share,
    #[pin]
    backlog_links: ListLinks,
    #[pin]
    in_backlog: AtomicTracker,
}

impl_has_work! {
    impl HasWork<Self> for Connection { self.work }
}
impl_list_arc_safe! {
    impl ListArcSafe<0> for Connection { tracked_by in_backlog: AtomicTracker; }
}
impl_list_item! {
    impl ListItem<0> for Connection { using ListLinks { self.backlog_links }; }
}

impl Connection {
    pub(super) fn new(
        role: Role,
        device: &Device,
        local: SocketAddr,
        peer: SocketAddr,
    ) -> Result<Arc<Self>> {
        let share = CONNECTIONS.take().ok_or(ENOBUFS)?;
        let settings = Settings::new(device)?;
        let mut link = Link::new(settings.sizes);
        let phase = match &role {
            Role::Connecting(_) => Phase::Resolving,
            Role::Accepting(hello) => {
                link.meet(hello);
                Phase::Requested
            }
        };
        let outbox = Memory::ring(link.outbound.capacity() as usize, device.node())?;
        let inbox = Memory::ring(link.inbound.capacity() as usize, device.node())?;
        let connection = try_pin_init!(Self {
            writer <- new_mutex!(Writer::new(outbox.clone(), &link.outbound), "sluice::Connection::writer"),
            reader <- new_mutex!(Reader::new(inbox.clone(), &link.inbound), "sluice::Connection::reader"),
            state <- new_bh_lock!(State::new(phase, link, outbox, inbox), c"sluice::Connection::state"),
            owner <- new_mutex!(None, "sluice::Connection::owner"),
            role,
            settings,
            handshake_deadline: deadline(&CONNECT_TIMEOUT_MS),
            local,
            peer,
            timer <- Timer::new(),
            work <- new_work!("sluice::Connection::work"),
            workers: WORKERS.lease()?,
            _share: share,
            backlog_links <- ListLinks::new(),
            in_backlog <- AtomicTracker::new(),
        });
        Arc::pin_init(connection, GFP_KERNEL_ACCOUNT)
    }

    /// Runs `change` under the lock, and then tells whom it concerns.
    #[inline]
    pub(super) fn update<T>(self: ArcBorrow<'_, Self>, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let outcome = change(&mut state);
        if state.news != News::default() {
            let (news, sock) = self.take_news(&mut state);
            drop(state);
            Self::tell(news, sock);
        }
        outcome
    }

    fn take_news(self: ArcBorrow<'_, Self>, state: &mut State) -> (News, Option<ARef<Sock>>) {
        let news = core::mem::take(&mut state.news);
        if news.work {
            let queue = match self.role {
                Role::Connecting(Dialer::BlockingWorker) if !state.was_open => {
                    &self.workers.dialing
                }
                _ => &self.workers.general,
            };
            queue.enqueue(Arc::from(self));
        }
        // A closed socket's sock keeps the module loaded while there are bytes to deliver.
        let is_done = state.phase == Phase::Over && state.close_deadline.is_some();
        (
            news,
            if is_done {
                state.sock.take()
            } else {
                state.sock.clone()
            },
        )
    }

    fn tell(news: News, sock: Option<ARef<Sock>>) {
        let Some(sock) = sock else { return };
        if news.error {
            sock.error_report();
        }
        if news.state_changed {
            sock.state_change();
        }
        if news.readable {
            sock.data_ready();
        }
        if news.writable {
            sock.write_space();
        }
    }

    /// Has `sock` told of all that happens from now on, and of an error that already has.
    pub fn attach(&self, sock: &Sock) {
        let mut state = self.state.lock();
        if let Some(error) = state.error {
            sock.set_error(error);
        }
        state.sock = Some(sock.into());
    }

    /// How the attempt to connect stands. Any context.
    pub fn progress(&self) -> Progress {
        let state = self.state.lock();
        match state.phase {
            _ if state.was_open => Progress::Connected,
            Phase::Over => Progress::Failed,
            _ => Progress::Pending,
        }
    }

    /// Whether the connection has failed, or both streams have ended. Any context.
    pub fn is_gone(&self) -> bool {
        let state = self.state.lock();
        state.error.is_some() || (state.peer_finished && state.cannot_send())
    }

    /// The bits for `poll`, but for a pending error. Any context.
    pub fn poll(&self, low_water: u32) -> u32 {
        self.state.lock().poll(low_water)
    }

    /// How many bytes are in `queue`. Any context.
    pub fn queued(self: ArcBorrow<'_, Self>, queue: Queue) -> u32 {
        self.update(|state| match queue {
            Queue::Unread => state.link.inbound.unread(),
            _ if state.phase == Phase::Over => 0,
            Queue::Unsent => state.link.outbound.unsent(),
            Queue::Unacknowledged => {
                // Programs poll this until it is zero, and nothing is acknowledged unasked.
                if state.link.outbound.held() > state.link.outbound.unsent() {
                    state.link.greet();
                    state.send_link_frame();
                }
                state.link.outbound.held()
            }
        })
    }
}
