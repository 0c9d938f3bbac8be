// SPDX-License-Identifier: GPL-2.0

//! Two queue pairs joined to each other, and the means to watch them.

use crate::abstractions::bh_lock::{new_bh_lock, BhLock};
use crate::abstractions::counter::Counter;
use crate::abstractions::in_softirq;
use crate::abstractions::net::Net;
use crate::abstractions::parameter::Parameter;
use crate::abstractions::timer::{now, MILLISECOND};
use crate::abstractions::verbs::cm::{self, CmId, Event, Request};
use crate::abstractions::verbs::device::Device;
use crate::abstractions::verbs::mapping::{Direction, Mapping, Span};
use crate::abstractions::verbs::memory::Memory;
use crate::abstractions::verbs::queues::Message;
use crate::abstractions::wait::Timeout;
use crate::abstractions::workqueue::Workqueue;
use crate::flow::budget::{Class, Permit, SendQueueBudget};
use crate::queue::{self, NotPosted, Owner, QueuePair, Wanted};
use core::net::{IpAddr, Ipv4Addr, SocketAddr};
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::sync::{Arc, ArcBorrow};
use kernel::time::{delay::fsleep, Delta};
use kernel::types::ScopeGuard;

/// Both ends' address, with any port.
pub const ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(203, 0, 113, 1)), 0);
/// How long to wait for what should happen.
pub const PATIENCE_MS: u32 = 20_000;
/// The slots that data has in a send queue of 7.
pub const DATA_SLOTS: u32 = 4;

/// Waits until `condition` holds, and returns whether it did.
pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let (deadline, mut pause) = (now() + u64::from(PATIENCE_MS) * MILLISECOND, 10);
    while !condition() {
        if now() > deadline {
            return false;
        }
        fsleep(Delta::from_micros(pause));
        pause = (pause * 2).min(2000);
    }
    true
}

/// As [`eventually`], for a step that a test cannot go on without.
pub fn wait_for(condition: impl FnMut() -> bool) -> Result {
    eventually(condition).then_some(()).ok_or(ETIMEDOUT)
}

/// Gives `parameter` a value until the result is dropped.
pub fn with(parameter: &'static Parameter, value: u32) -> ScopeGuard<(), impl FnOnce(())> {
    let old = parameter.get();
    parameter.set(value);
    ScopeGuard::new(move || parameter.set(old))
}

/// Returns a function that tells how far `counter` has moved.
pub fn watch(counter: &'static Counter) -> impl Fn() -> u64 {
    let start = counter.read();
    move || counter.read() - start
}

/// Threads, which are joined when this is dropped.
pub fn threads() -> Result<Workqueue> {
    Workqueue::new(c"sluice_kunit")
}

/// What has happened at one end.
#[derive(Clone, Copy, Default)]
pub struct Seen {
    pub is_resolved: bool,
    pub is_established: bool,
    pub error: Option<Error>,
    pub messages: u32,
    pub send_completions: u32,
    pub outside_softirq: u32,
    /// Markers that are to be posted as soon as the gate allows.
    pub markers_due: u32,
}

/// Both handlers of one end.
#[pin_data]
pub struct Probe {
    #[pin]
    seen: BhLock<Seen>,
    #[pin]
    pair: BhLock<Option<Arc<QueuePair>>>,
    #[pin]
    request: BhLock<Option<(CmId, Arc<Probe>)>>,
}

impl Probe {
    fn new() -> Result<Arc<Self>> {
        let probe = pin_init!(Self {
            seen <- new_bh_lock!(Seen::default(), c"sluice::Probe::seen"),
            pair <- new_bh_lock!(None, c"sluice::Probe::pair"),
            request <- new_bh_lock!(None, c"sluice::Probe::request"),
        });
        Arc::pin_init(probe, GFP_KERNEL)
    }

    fn post_due_marker(&self) {
        let Some(pair) = self.pair.lock().clone() else {
            return;
        };
        let mut seen = self.seen.lock();
        if let (1.., Ok(permit)) = (
            seen.markers_due,
            pair.budget().try_acquire(Class::Control, 1),
        ) {
            seen.markers_due -= u32::from(
                pair.as_arc_borrow()
                    .post(permit, |chain| chain.mark())
                    .is_ok(),
            );
        };
    }

    fn note(&self, count: fn(&mut Seen) -> &mut u32) {
        let mut seen = self.seen.lock();
        *count(&mut seen) += 1;
        seen.outside_softirq += u32::from(!in_softirq());
    }
}

impl cm::Handler for Probe {
    fn event(self: ArcBorrow<'_, Self>, event: Event<'_>) {
        let mut seen = self.seen.lock();
        seen.is_resolved |= matches!(event, Event::Resolved);
        seen.is_established |= matches!(event, Event::Established(_));
    }

    fn request(self: ArcBorrow<'_, Self>, request: Request<'_>) {
        let Ok(probe) = Probe::new() else { return };
        if let Ok(id) = request.admit(probe.clone()) {
            *self.request.lock() = Some((id, probe));
        }
    }
}

impl queue::Handler for Probe {
    fn received(self: ArcBorrow<'_, Self>, _: Message<'_>) {
        self.note(|seen| &mut seen.messages);
    }

    fn sent(self: ArcBorrow<'_, Self>) {
        self.note(|seen| &mut seen.send_completions);
    }

    fn ready(self: ArcBorrow<'_, Self>) {
        if self.seen.lock().markers_due > 0 {
            self.post_due_marker();
        }
    }

    fn failed(self: ArcBorrow<'_, Self>, error: Error) {
        self.seen.lock().error.get_or_insert(error);
    }
}

/// The part of an end that threads share.
#[derive(Clone)]
pub struct End {
    pub pair: Arc<QueuePair>,
    probe: Arc<Probe>,
}

impl End {
    fn open(id: CmId, probe: Arc<Probe>, receive_depth: u32) -> Result<(Self, Owner)> {
        let wanted = Wanted {
            send_depth: 7,
            receive_depth,
            buffer_size: 256,
        };
        let shape = queue::fit(wanted, id.device()?.limits())?;
        let owner = Owner::new(id, shape, probe.clone())?;
        *probe.pair.lock() = Some(owner.pair().clone());
        Ok((
            Self {
                pair: owner.pair().clone(),
                probe,
            },
            owner,
        ))
    }

    pub fn seen(&self) -> Seen {
        *self.probe.seen.lock()
    }

    pub fn budget(&self) -> &SendQueueBudget {
        self.pair.budget()
    }

    /// Whether every slot is back.
    pub fn is_at_rest(&self) -> bool {
        Class::ALL
            .iter()
            .all(|class| self.budget().taken(*class) == 0)
    }

    /// Waits for `slots` of the data class.
    pub fn acquire(&self, slots: u32) -> Result<Permit<'_>> {
        let mut timeout = Timeout::from_millis(PATIENCE_MS);
        self.budget()
            .acquire(Class::Data, slots, &mut timeout)
            .map_err(|_| ETIMEDOUT)
    }

    /// Fills `permit` with markers.
    pub fn mark(&self, permit: Permit<'_>) -> Result<(), NotPosted> {
        let slots = permit.slots();
        self.pair
            .as_arc_borrow()
            .post(permit, |chain| (0..slots).try_for_each(|_| chain.mark()))
    }

    /// Posts one marker, now or when the gate lets it.
    pub fn mark_when_allowed(&self) {
        self.probe.seen.lock().markers_due += 1;
        self.probe.post_due_marker();
    }
}

/// Sends from the near end to the far one.
#[derive(Clone)]
pub struct Sender {
    pub end: End,
    pub source: Arc<Mapping>,
    key: u32,
}

impl Sender {
    /// Fills `permit` with Writes of 8 bytes each, and then one Send.
    pub fn send(&self, permit: Permit<'_>) -> Result<(), NotPosted> {
        let writes = permit.slots() as usize - 1;
        self.end.pair.as_arc_borrow().post(permit, |chain| {
            for start in (0..writes).map(|write| write * 8) {
                chain.write(
                    Span {
                        mapping: &self.source,
                        start,
                        length: 8,
                    },
                    start as u64,
                    self.key,
                )?;
            }
            chain.send(b"sluice", None)
        })
    }
}

/// A connection between two send queues of 7.
pub struct Wire {
    pub near: End,
    pub far: End,
    pub near_owner: Option<Owner>,
    far_owner: Owner,
    device: Device,
}

impl Wire {
    pub fn new(receive_depth: u32) -> Result<Self> {
        let mut address = ADDRESS;
        let (mut listening, listener) = CmId::bind(Net::initial(), ADDRESS, |bound, _| {
            address = bound;
            Probe::new()
        })?;
        listening.listen(1)?;
        let (mut id, probe) = CmId::bind(Net::initial(), ADDRESS, |_, _| Probe::new())?;
        let device = id.device()?;
        id.resolve(address)?;
        wait_for(|| probe.seen.lock().is_resolved)?;

        let (near, mut near_owner) = End::open(id, probe, receive_depth)?;
        near_owner.connect(&[])?;
        wait_for(|| listener.request.lock().is_some())?;
        let (id, probe) = listener.request.lock().take().ok_or(ENOENT)?;
        let (far, mut far_owner) = End::open(id, probe, receive_depth)?;
        far_owner.accept(&[])?;
        let wire = Self {
            near,
            far,
            near_owner: Some(near_owner),
            far_owner,
            device,
        };
        wait_for(|| wire.near.seen().is_established && wire.far.seen().is_established)?;
        Ok(wire)
    }

    /// Gives the near end a page at the far end to write to, and returns that page too.
    pub fn sender(&mut self) -> Result<(Sender, Arc<Mapping>)> {
        let page = |direction| {
            Mapping::new(
                &self.device,
                Memory::ring(PAGE_SIZE, self.device.node())?,
                direction,
            )
        };
        let (source, landing) = (page(Direction::ToDevice)?, page(Direction::FromDevice)?);
        let region = self.far_owner.expose(landing.clone())?;
        let permit = self.far.acquire(1)?;
        self.far
            .pair
            .as_arc_borrow()
            .post(permit, |chain| chain.register(&region))
            .map_err(|_| EIO)?;
        wait_for(|| self.far.is_at_rest())?;
        Ok((
            Sender {
                end: self.near.clone(),
                source,
                key: region.key(),
            },
            landing,
        ))
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        for end in [&self.near, &self.far] {
            *end.probe.pair.lock() = None;
        }
    }
}
