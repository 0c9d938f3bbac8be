// SPDX-License-Identifier: GPL-2.0

//! A bound port, and the connections that wait on it to be accepted.

use super::connection::{Connection, Role};
use super::settings::set_traffic_class;
use super::totals::REQUESTS_REFUSED;
use super::{Workers, WORKERS};
use crate::abstractions::bh_lock::{new_bh_lock, BhLock};
use crate::abstractions::global::Lease;
use crate::abstractions::net::socket::{Sock, Socket};
use crate::abstractions::verbs::cm::{self, CmId, Event, Request};
use crate::flow::handshake::{Hello, Refusal};
use core::net::{Ipv4Addr, SocketAddr};
use kernel::list::{List, ListArc};
use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::sync::{new_mutex, Arc, ArcBorrow, Mutex};
use kernel::workqueue::{impl_has_work, new_work, Work, WorkItem};

/// Requests beyond the backlog wait unanswered, as TCP's would by being sent again. Past this
/// many they are refused.
const MAX_UNANSWERED: u32 = 256;

#[derive(Default)]
struct Line {
    connections: List<Connection>,
    length: u32,
}

impl Line {
    fn push(&mut self, connection: Arc<Connection>) {
        if let Ok(connection) = ListArc::try_from_arc(connection) {
            self.connections.push_back(connection);
            self.length += 1;
        }
    }

    /// The oldest connection whose peer has not given up.
    fn pop(&mut self) -> Option<Arc<Connection>> {
        loop {
            let connection = self.connections.pop_front()?.into_arc();
            self.length -= 1;
            if !connection.is_stillborn() {
                return Some(connection);
            }
        }
    }

    /// Forgets the stillborn connections at the front, which is where they time out.
    fn prune(&mut self) {
        while self
            .connections
            .iter()
            .next()
            .is_some_and(|oldest| oldest.is_stillborn())
        {
            self.connections.pop_front();
            self.length -= 1;
        }
    }
}

#[derive(Default)]
struct Backlog {
    answered: Line,
    unanswered: Line,
    limit: u32,
    /// `Some` while listening.
    sock: Option<ARef<Sock>>,
    device_is_gone: bool,
}

impl Backlog {
    fn answer_in_turn(&mut self) {
        self.answered.prune();
        while self.answered.length <= self.limit {
            let Some(connection) = self.unanswered.pop() else {
                return;
            };
            connection.as_arc_borrow().admit();
            self.answered.push(connection);
        }
    }
}

/// Holds an address, and may listen on it. It lasts until [`close`](Self::close).
#[pin_data]
pub struct Listener {
    /// The address, with its port chosen.
    pub address: SocketAddr,
    #[pin]
    ids: Mutex<[Option<CmId>; 2]>,
    #[pin]
    backlog: BhLock<Backlog>,
    #[pin]
    work: Work<Self>,
    workers: Lease<Workers>,
}

impl_has_work! {
    impl HasWork<Self> for Listener { self.work }
}

impl Listener {
    /// Takes `address` in the socket's namespace, and with `both_families` its port for all of
    /// IPv4 as well. May sleep.
    pub fn bind(socket: &Socket, address: SocketAddr, both_families: bool) -> Result<Arc<Self>> {
        let (id, this) = CmId::bind(socket.net(), address, |address, _| {
            let listener = try_pin_init!(Self {
                address,
                ids <- new_mutex!([None, None], "sluice::Listener::ids"),
                backlog <- new_bh_lock!(Backlog::default(), c"sluice::Listener::backlog"),
                work <- new_work!("sluice::Listener::work"),
                workers: WORKERS.lease()?,
            });
            Arc::pin_init(listener, GFP_KERNEL_ACCOUNT)
        })?;
        // An id of its own for IPv4, since rdma_cm cannot place the mapped addresses of siw.
        let ipv4 = both_families
            .then(|| {
                let wildcard = (Ipv4Addr::UNSPECIFIED, this.address.port()).into();
                CmId::bind(socket.net(), wildcard, |_, _| Ok(this.clone())).map(|(id, _)| id)
            })
            .transpose()?;
        *this.ids.lock() = [Some(id), ipv4];
        if this.backlog.lock().device_is_gone {
            this.close();
            return Err(ENODEV);
        }
        Ok(this)
    }

    /// Starts listening, or changes the backlog. After an error, only closing is left. May sleep.
    pub fn listen(&self, sock: &Sock, limit: u32, class_if_ipv4: impl Fn(bool) -> u8) -> Result {
        let mut ids = self.ids.lock();
        if ids[0].is_none() {
            return Err(ENODEV);
        }
        let mut backlog = self.backlog.lock();
        backlog.limit = limit;
        backlog.answer_in_turn();
        // rdma_cm would take a loopback address for a wildcard, and let the fabric in.
        if backlog.sock.replace(sock.into()).is_some() || self.address.ip().is_loopback() {
            return Ok(());
        }
        drop(backlog);
        let is_ipv4 = [self.address.is_ipv4(), true];
        ids.iter_mut()
            .flatten()
            .zip(is_ipv4)
            .try_for_each(|(id, is_ipv4)| {
                set_traffic_class(id, class_if_ipv4(is_ipv4));
                // Not the user's number: iWARP allocates for each place, and ours is the real backlog.
                id.listen(MAX_UNANSWERED)
            })
    }

    /// Whether [`listen`](Self::listen) has succeeded. Any context.
    pub fn is_listening(&self) -> bool {
        self.backlog.lock().sock.is_some()
    }

    /// Whether [`accept`](Self::accept) has something other than `None` to return. Any context.
    pub fn is_ready(&self) -> bool {
        let mut backlog = self.backlog.lock();
        backlog.answer_in_turn();
        backlog.answered.length > 0 || backlog.device_is_gone
    }

    /// Takes the oldest connection. Any context.
    pub fn accept(&self) -> Result<Option<Arc<Connection>>> {
        let mut backlog = self.backlog.lock();
        if backlog.sock.is_none() {
            return Err(EINVAL);
        }
        backlog.answer_in_turn();
        let mut connection = None;
        // Peers may give up meanwhile, and let others in of whom nobody else will tell.
        while connection.is_none() && backlog.answered.length > 0 {
            connection = backlog.answered.pop();
            backlog.answer_in_turn();
        }
        if connection.is_none() && backlog.device_is_gone {
            Err(ENODEV)
        } else {
            Ok(connection)
        }
    }

    /// Frees the address, and resets the connections that were not accepted. May sleep.
    pub fn close(&self) {
        self.destroy_ids();
        // No request is on its way in any more.
        let mut backlog = core::mem::take(&mut *self.backlog.lock());
        while let Some(connection) = backlog.answered.pop().or_else(|| backlog.unanswered.pop()) {
            connection.as_arc_borrow().abandon();
        }
        if let Some(sock) = backlog.sock {
            sock.state_change();
        }
    }

    fn destroy_ids(&self) {
        // Under the lock, so that a second caller also waits until the ids are gone.
        *self.ids.lock() = [None, None];
    }

    fn tell_socket(&self) {
        let sock = self.backlog.lock().sock.clone();
        if let Some(sock) = sock {
            sock.data_ready();
        }
    }

    fn consider(&self, request: &Request<'_>) -> Result<Arc<Connection>, Refusal> {
        let hello = Hello::decode(request.private_data)?;
        let (local, peer) = request.addresses().map_err(|_| Refusal::Unavailable)?;
        let mut backlog = self.backlog.lock();
        backlog.unanswered.prune();
        if backlog.unanswered.length >= MAX_UNANSWERED {
            return Err(Refusal::Unavailable);
        }
        drop(backlog);
        request
            .device()
            .and_then(|device| Connection::new(Role::Accepting(hello), &device, local, peer))
            .map_err(|_| Refusal::Unavailable)
    }
}

impl cm::Handler for Listener {
    fn event(self: ArcBorrow<'_, Self>, event: Event<'_>) {
        if let Event::DeviceRemoved = event {
            self.backlog.lock().device_is_gone = true;
            self.workers.general.enqueue(Arc::from(self));
        }
    }

    fn request(self: ArcBorrow<'_, Self>, request: Request<'_>) {
        let connection = match self.consider(&request) {
            Ok(connection) => connection,
            Err(refusal) => {
                REQUESTS_REFUSED.count();
                return request.reject(refusal.encode().bytes());
            }
        };
        let Ok(id) = request.admit(connection.clone()) else {
            return REQUESTS_REFUSED.count();
        };
        connection.as_arc_borrow().adopt(id);
        let mut backlog = self.backlog.lock();
        backlog.unanswered.push(connection);
        backlog.answer_in_turn();
        drop(backlog);
        self.tell_socket();
    }
}

impl WorkItem for Listener {
    type Pointer = Arc<Self>;

    /// Lets the device go, with no help from the application.
    fn run(this: Arc<Self>) {
        this.destroy_ids();
        this.tell_socket();
    }
}
