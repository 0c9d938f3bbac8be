// SPDX-License-Identifier: GPL-2.0

//! The handshake, from either end, and the work that needs process context.

use super::connection::{Connection, Dialer, Progress, Role};
use super::settings::set_traffic_class;
use super::state::{Path, Phase, State};
use super::totals::OPENED;
use crate::abstractions::net::socket::Socket;
use crate::abstractions::timer::{now, Timed, Timer, MILLISECOND};
use crate::abstractions::verbs::cm::{self, CmId, Event};
use crate::abstractions::verbs::mapping::{Direction, Mapping};
use crate::abstractions::wait::{Timeout, WaitError};
use crate::flow::handshake::{Hello, Refusal};
use crate::queue::Owner;
use core::net::SocketAddr;
use kernel::prelude::*;
use kernel::sync::{Arc, ArcBorrow};
use kernel::workqueue::WorkItem;

/// siw can miss a frame that comes right after its reply, until another follows. So the greeting
/// is repeated, first after this long, until the peer answers.
const FIRST_REPEAT: u64 = 50 * MILLISECOND;

fn errno(refusal: Refusal) -> Error {
    match refusal {
        Refusal::Foreign | Refusal::Sizes => EPROTO,
        Refusal::Version => EPROTONOSUPPORT,
        Refusal::Unavailable => ECONNREFUSED,
    }
}

impl Connection {
    /// Starts connecting from `local` to `peer`, on behalf of `socket`. May sleep.
    pub fn connect(
        socket: &Socket,
        local: SocketAddr,
        peer: SocketAddr,
        traffic_class: u8,
    ) -> Result<Arc<Self>> {
        let (mut id, this) = CmId::bind(socket.net(), local, |local, device| {
            let device = device?;
            let dialer = match (device.is_iwarp(), socket.net().is_initial()) {
                (false, _) => Dialer::Worker,
                (true, true) => Dialer::BlockingWorker,
                (true, false) => Dialer::Caller,
            };
            Self::new(Role::Connecting(dialer), &device, local, peer)
        })?;
        set_traffic_class(&mut id, traffic_class);
        id.resolve(peer)?;
        this.attach(socket.sock());
        this.as_arc_borrow().adopt(id);
        if let Role::Connecting(Dialer::Caller) = this.role {
            this.as_arc_borrow().dial_from_caller(socket)?;
        }
        Ok(this)
    }

    fn dial_from_caller(self: ArcBorrow<'_, Self>, socket: &Socket) -> Result {
        let mut timeout = Timeout::FOREVER;
        let resolved = socket.wait(|waiter| {
            while self.state.lock().phase == Phase::Resolving {
                waiter.sleep(&mut timeout)?;
            }
            Ok(())
        });
        match resolved
            .map_err(|error| timeout.errno(error))
            .and_then(|()| self.dial())
        {
            // A signal is no outcome of the attempt, and the call may be made again.
            Err(error) if error == ERESTARTSYS || error == EINTR => {
                self.abandon();
                self.release_address();
                return Err(error);
            }
            outcome => self.end_on_error(outcome),
        }
        Ok(())
    }

    fn dial(self: ArcBorrow<'_, Self>) -> Result {
        self.open_path(Phase::Resolved, Phase::Dialed, Owner::connect)
    }

    fn end_on_error(self: ArcBorrow<'_, Self>, outcome: Result) {
        if outcome.is_err() {
            self.update(|state| state.end(outcome));
        }
    }

    /// Sleeps until the attempt to connect has succeeded or failed.
    pub fn await_outcome(&self, socket: &Socket, timeout: &mut Timeout) -> Result<(), WaitError> {
        socket.wait(|waiter| {
            while self.progress() == Progress::Pending {
                waiter.sleep(timeout)?;
            }
            Ok(())
        })
    }

    /// Takes charge of `id`. From here on, only the teardown work frees the connection.
    pub(super) fn adopt(self: ArcBorrow<'_, Self>, id: CmId) {
        OPENED.count();
        self.update(|state| {
            state.id = Some(id);
            state.is_counted = true;
            // Its events may have come already, and the work found nothing to do.
            state.news.work = !matches!(state.phase, Phase::Resolving | Phase::Requested);
        });
        self.expire_at(self.handshake_deadline);
    }

    /// There is room in the backlog: answer the peer.
    pub(super) fn admit(self: ArcBorrow<'_, Self>) {
        self.update(|state| {
            if state.phase == Phase::Requested {
                state.phase = Phase::Admitted;
                state.news.work = true;
            }
        });
    }

    /// Whether it ended before the peer was heard from.
    pub(super) fn is_stillborn(&self) -> bool {
        let state = self.state.lock();
        state.phase == Phase::Over && !state.link.has_heard()
    }

    /// If in phase `from`, makes the queue pair, moves on `to`, and has it `speak` to the peer.
    fn open_path(
        self: ArcBorrow<'_, Self>,
        from: Phase,
        to: Phase,
        speak: impl FnOnce(&mut Owner, &[u8]) -> Result,
    ) -> Result {
        let mut slot = self.owner.lock();
        let Some((id, outbox)) = self.update(|state| {
            let is_due = state.phase == from;
            Some((state.id.take_if(|_| is_due)?, state.outbox.clone()))
        }) else {
            return Ok(());
        };
        let outbox = Mapping::new(&id.device()?, outbox, Direction::ToDevice)?;
        let owner = slot.insert(Owner::new(
            id,
            self.settings.shape,
            Arc::<Self>::from(self),
        )?);
        let path = Path {
            pair: owner.pair().clone(),
            outbox,
            landing: None,
            unregistered: None,
        };
        self.update(|state| {
            if state.phase != from {
                return Err(ECONNABORTED);
            }
            (state.phase, state.path, state.was_open) = (to, Some(path), to == Phase::Open);
            Ok(())
        })?;
        speak(owner, self.settings.sizes.hello.encode().bytes())
    }

    fn established(self: ArcBorrow<'_, Self>, state: &mut State, reply: &[u8]) {
        match Hello::decode(reply) {
            Ok(hello) => {
                state.link.meet(&hello);
                (state.phase, state.was_open) = (Phase::Open, true);
                state.news.state_changed = true;
                state.news.writable = true;
                state.link.greet();
                state.send_link_frame();
                self.expire_at(now() + FIRST_REPEAT);
            }
            Err(refusal) => state.end(Err(errno(refusal))),
        }
    }

    /// Gives up on a silent peer, or greets it again. Returns when to look next.
    fn check_handshake(&self, state: &mut State, now: u64) -> Option<u64> {
        if now >= self.handshake_deadline {
            state.end(Err(ETIMEDOUT));
            return None;
        }
        if state.phase != Phase::Open || matches!(self.role, Role::Accepting(_)) {
            return Some(self.handshake_deadline);
        }
        state.link.greet();
        state.send_link_frame();
        // Each repeat costs a credit, so each wait is four times the last.
        state.greeting_wait = state.greeting_wait.max(FIRST_REPEAT).saturating_mul(4);
        Some(self.handshake_deadline.min(now + state.greeting_wait))
    }
}

impl cm::Handler for Connection {
    fn event(self: ArcBorrow<'_, Self>, event: Event<'_>) {
        self.update(|state| match (event, state.phase) {
            (Event::Resolved, Phase::Resolving) => {
                state.phase = Phase::Resolved;
                state.news.work = true;
                state.news.state_changed = matches!(self.role, Role::Connecting(Dialer::Caller));
            }
            (Event::Established(reply), Phase::Dialed) => self.established(state, reply),
            (Event::Resolved | Event::Established(_), _) => {}
            // A path that is in use finds out for itself whether it still works.
            (Event::Failed(_), Phase::Open) => {}
            (Event::Failed(error), _) => state.end(Err(error)),
            (Event::Rejected(reason), Phase::Dialed) => {
                state.end(Err(errno(Refusal::decode(reason))))
            }
            (Event::Rejected(_) | Event::Disconnected, _) => state.end(Err(ECONNRESET)),
            (Event::DeviceRemoved, _) => state.end(Err(ENODEV)),
        });
    }
}

impl Timed for Connection {
    fn timer(&self) -> &Timer<Self> {
        &self.timer
    }

    fn expired(self: ArcBorrow<'_, Self>) {
        let now = now();
        let next = self.update(|state| match state.phase {
            Phase::Over => None,
            _ if !state.link.has_heard() => self.check_handshake(state, now),
            _ => state.check_close_deadline(now),
        });
        if let Some(next) = next {
            self.expire_at(next);
        }
    }
}

impl WorkItem for Connection {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let this = this.as_arc_borrow();
        match this.role {
            Role::Connecting(Dialer::Caller) => {}
            Role::Connecting(_) => this.end_on_error(this.dial()),
            Role::Accepting(_) if this.state.lock().link.has_heard() => {
                this.owner.lock().iter_mut().for_each(Owner::confirm);
            }
            Role::Accepting(_) => {
                this.end_on_error(this.open_path(Phase::Admitted, Phase::Open, Owner::accept))
            }
        }
        this.tear_down_if_over();
    }
}
