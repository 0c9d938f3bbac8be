// SPDX-License-Identifier: GPL-2.0

//! The owner of a queue pair, and of all that must be destroyed in process context.

use super::cm::CmId;
use super::completion::{filled, Completion, Origin, Sink};
use super::mapping::{Direction, Mapping};
use super::queues::{Message, Permit, Queues};
use super::send_ring::MAX_GATHER;
use crate::bindings;
use core::ptr::NonNull;
use kernel::error::{from_err_ptr, to_result};
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::sync::{Arc, ArcBorrow};

/// What happens on a queue pair. The calls come in softirq, one at a time.
pub trait Completions: Send + Sync + Sized + 'static {
    /// See [`Permit::Receipt`].
    type Receipt: Send + Unpin;

    /// The provider is done with a post. This runs under the queues' lock, and is also called
    /// by the endpoint's `Drop` for posts that never completed.
    fn retire(&self, receipt: Self::Receipt);
    /// A send completion has been dealt with.
    fn sent(self: ArcBorrow<'_, Self>);
    /// A message has arrived.
    fn received(self: ArcBorrow<'_, Self>, message: Message<'_>);
    /// A request failed or was flushed. The queues stop after this.
    fn failed(&self, error: Error);
}

/// Memory that the peer may write to once [`Chain::register`](super::send_ring::Chain::register)
/// is posted, and until the endpoint is dropped. Its remote addresses start at zero.
///
/// # Invariants
///
/// `mr` lives as long as the queue pair of `queues`, whose identity is `owner`.
pub struct Region {
    mr: NonNull<bindings::ib_mr>,
    key: u32,
    owner: usize,
    /// Keeps `owner` from being reused.
    _queues: Arc<dyn Send + Sync>,
}

// SAFETY: The pointer is only ever handed to the provider.
unsafe impl Send for Region {}
// SAFETY: As above.
unsafe impl Sync for Region {}

impl Region {
    /// The remote key.
    pub fn key(&self) -> u32 {
        self.key
    }

    pub(super) fn raw_for(&self, owner: usize) -> Result<*mut bindings::ib_mr> {
        (self.owner == owner)
            .then_some(self.mr.as_ptr())
            .ok_or(EINVAL)
    }
}

/// An ib_core object, and the function that destroys it.
///
/// # Invariants
///
/// The object is owned, and by the time this is dropped nothing else refers to it.
struct Owned<T>(NonNull<T>, unsafe extern "C" fn(*mut T));

impl<T> Owned<T> {
    /// # Safety
    ///
    /// `raw` must be an error pointer or an object for `destroy`; see the invariants.
    unsafe fn new(raw: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Result<Self> {
        Ok(Self(
            NonNull::new(from_err_ptr(raw)?).ok_or(ENOMEM)?,
            destroy,
        ))
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariants.
        unsafe { (self.1)(self.0.as_ptr()) }
    }
}

struct Dispatcher<H: Completions> {
    queues: Arc<Queues<H::Receipt>>,
    handler: Arc<H>,
}

impl<H: Completions> Sink for Dispatcher<H> {
    fn polled(&self, completion: Completion) {
        self.queues.port.polled(completion, self);
    }

    fn deliver(&self, completion: Completion) {
        let handler = self.handler.as_arc_borrow();
        if let Err(error) = completion.outcome {
            // In this order, so that the cause is known before a poster finds the queues stopped.
            handler.failed(error);
            self.queues.stop();
        }
        match (completion.origin, completion.outcome) {
            (Origin::Send(index), _) => {
                // SAFETY: It succeeded, or the queues have just been stopped.
                unsafe {
                    self.queues
                        .retire_through(index, |receipt| handler.retire(receipt))
                };
                handler.sent();
            }
            (Origin::Receive(index), Ok(size)) => {
                handler.received(self.queues.message(index, size))
            }
            (Origin::Receive(_), Err(_)) => {}
        }
    }
}

/// A reliable queue pair with its own protection domain and softirq completion queue.
/// Process context only. `Drop` sleeps, and must not run in the id's handler.
///
/// # Invariants
///
/// `id` has a queue pair, which uses `cq` and `pd`. The context of `cq` is `sink`. The fields
/// are dropped in the order that they are declared, after the queue pair.
pub struct Endpoint<H: Completions> {
    regions: KVec<(Owned<bindings::ib_mr>, Arc<Mapping>)>,
    _cq: Owned<bindings::ib_cq>,
    pd: Owned<bindings::ib_pd>,
    leftovers: Leftovers<H>,
    _sink: KBox<Arc<dyn Sink>>,
    id: CmId,
}

// SAFETY: ib_core's objects may be used and destroyed from any thread.
unsafe impl<H: Completions> Send for Endpoint<H> {}

/// Hands back the receipts that no completion will, once the completion queue is gone.
struct Leftovers<H: Completions>(Arc<Dispatcher<H>>);

impl<H: Completions> Drop for Leftovers<H> {
    fn drop(&mut self) {
        self.0.queues.port.close();
        self.0
            .queues
            .retire_all(|receipt| self.0.handler.retire(receipt));
    }
}

impl<H: Completions> Endpoint<H> {
    /// Creates a queue pair on `id` for `queues`, which can then be posted to.
    pub fn new(id: CmId, queues: Arc<Queues<H::Receipt>>, handler: Arc<H>) -> Result<Self> {
        let device = id.device()?;
        if device != *queues.device() {
            return Err(EINVAL);
        }
        let shape = queues.shape;
        // A failure flushes every request, signalled or not.
        let entries = shape
            .send_depth
            .checked_add(shape.receive_depth)
            .ok_or(EINVAL)?;
        let dispatcher = Arc::new(Dispatcher { queues, handler }, GFP_KERNEL_ACCOUNT)?;
        let sink: KBox<Arc<dyn Sink>> =
            KBox::new(dispatcher.clone() as Arc<dyn Sink>, GFP_KERNEL_ACCOUNT)?;
        let context = core::ptr::from_ref::<Arc<dyn Sink>>(&sink)
            .cast_mut()
            .cast();

        // SAFETY: The device is live, and `Self` drops its parts in a safe order. So do these
        // locals: in reverse, and while nothing has been posted.
        let (pd, cq) = unsafe {
            let pd = bindings::__ib_alloc_pd(device.as_raw(), 0, c"sluice".as_char_ptr());
            let pd = Owned::new(pd, bindings::shim_ib_dealloc_pd)?;
            let cq = bindings::shim_ib_alloc_cq_any(device.as_raw(), context, entries.try_into()?);
            (pd, Owned::new(cq, bindings::ib_free_cq)?)
        };
        let mut attributes = bindings::ib_qp_init_attr {
            send_cq: cq.0.as_ptr(),
            recv_cq: cq.0.as_ptr(),
            cap: bindings::ib_qp_cap {
                max_send_wr: shape.send_depth,
                max_recv_wr: shape.receive_depth,
                max_send_sge: shape.gather.min(MAX_GATHER),
                max_recv_sge: 1,
                ..Default::default()
            },
            sq_sig_type: bindings::IB_SIGNAL_REQ_WR,
            qp_type: bindings::IB_QPT_RC,
            ..Default::default()
        };
        // SAFETY: All are live, and on one device. An id outside an endpoint has no queue pair.
        to_result(unsafe {
            bindings::rdma_create_qp(id.as_raw(), pd.0.as_ptr(), &mut attributes)
        })?;

        let this = Self {
            regions: KVec::new(),
            _cq: cq,
            pd,
            leftovers: Leftovers(dispatcher.clone()),
            _sink: sink,
            id,
        };
        this.queues().port.open(dispatcher, entries);
        // SAFETY: The domain is live and is the queue pair's. `Drop` stops the queues first.
        unsafe {
            let local_key = bindings::shim_ib_pd_local_dma_lkey(this.pd.0.as_ptr());
            this.queues()
                .start(NonNull::new(this.qp()).ok_or(EINVAL)?, local_key)?;
        }
        Ok(this)
    }

    fn queues(&self) -> &Arc<Queues<H::Receipt>> {
        &self.leftovers.0.queues
    }

    fn qp(&self) -> *mut bindings::ib_qp {
        // SAFETY: The id is live, and only this endpoint changes the field.
        unsafe { (*self.id.as_raw()).qp }
    }

    /// Asks the peer that the id was resolved to for a connection.
    pub fn connect(&mut self, private_data: &[u8]) -> Result {
        let mut parameters = Self::parameters(private_data)?;
        // SAFETY: The id is live, and the private data is copied.
        to_result(unsafe { bindings::rdma_connect(self.id.as_raw(), &mut parameters) })
    }

    /// Accepts the request that the id came with.
    pub fn accept(&mut self, private_data: &[u8]) -> Result {
        let mut parameters = Self::parameters(private_data)?;
        // SAFETY: As in `connect`, with the lock that `rdma_accept` needs.
        to_result(unsafe {
            bindings::rdma_lock_handler(self.id.as_raw());
            let status = bindings::rdma_accept(self.id.as_raw(), &mut parameters);
            bindings::rdma_unlock_handler(self.id.as_raw());
            status
        })
    }

    /// Tells the connection manager that a message has arrived, which stands in for the peer's
    /// last step of the handshake should that be lost. In softirq this would invert ib_cm's locks.
    pub fn confirm(&mut self) {
        // SAFETY: The id is live.
        unsafe { bindings::rdma_notify(self.id.as_raw(), bindings::IB_EVENT_COMM_EST) };
    }

    fn parameters(private_data: &[u8]) -> Result<bindings::rdma_conn_param> {
        Ok(bindings::rdma_conn_param {
            private_data: private_data.as_ptr().cast(),
            private_data_len: private_data.len().try_into()?,
            // rxe takes 7 to mean for ever.
            retry_count: 6,
            // Credits rule out a missing receive, so one is a fault and must show.
            rnr_retry_count: 0,
            ..Default::default()
        })
    }

    /// Prepares `mapping`, which is whole pages, to be written by the peer.
    ///
    /// It is kept until the queue pair is gone: siw can still be inside a Write when a
    /// deregistration returns, so nothing less makes freeing safe.
    pub fn expose(&mut self, mapping: Arc<Mapping>) -> Result<Region> {
        mapping.check(self.queues().device(), Direction::FromDevice)?;
        let memory = mapping.memory();
        if memory.piece_size() < PAGE_SIZE {
            return Err(EINVAL);
        }
        self.regions.reserve(1, GFP_KERNEL_ACCOUNT)?;
        let count = memory.pieces().len().try_into()?;
        let mut list = filled(count, |_| bindings::scatterlist::default())?;
        // SAFETY: The list has `count` entries, which is at least one.
        unsafe { kernel::bindings::sg_init_table(list.as_mut_ptr().cast(), count) };
        for (entry, (address, length)) in list.iter_mut().zip(mapping.give(0, memory.size())) {
            // SAFETY: `entry` is valid for writes.
            unsafe { bindings::shim_sg_set_dma(entry, address, length) };
        }

        let pages = (memory.size() / PAGE_SIZE).try_into()?;
        // SAFETY: The domain is live, and outlives `self.regions`.
        let mr = unsafe {
            let mr = bindings::ib_alloc_mr(self.pd.0.as_ptr(), bindings::IB_MR_TYPE_MEM_REG, pages);
            Owned::new(mr, bindings::shim_ib_dereg_mr)?
        };
        // SAFETY: The region is new, and the list describes mapped memory of its device.
        if unsafe {
            bindings::shim_ib_map_mr_sg_zbva(mr.0.as_ptr(), list.as_mut_ptr(), count as c_int)
        } != count as c_int
        {
            return Err(ENOMEM);
        }
        // SAFETY: The region is live, and nobody else has it yet.
        let key = unsafe { mr.0.as_ref() }.rkey;
        let region = Region {
            mr: mr.0,
            key,
            owner: self.queues().identity(),
            _queues: self.queues().clone(),
        };
        self.regions.push_within_capacity((mr, mapping))?;
        Ok(region)
    }

    /// Stops posting, tells the peer, and has everything in the queues flushed.
    pub fn disconnect(&mut self) {
        self.queues().stop();
        self.queues().port.stop();
        let mut attributes = bindings::ib_qp_attr {
            qp_state: bindings::IB_QPS_ERR,
            ..Default::default()
        };
        // SAFETY: Both are live. Either call may fail, if there is no connection or no device.
        unsafe {
            bindings::rdma_disconnect(self.id.as_raw());
            bindings::ib_modify_qp(self.qp(), &mut attributes, bindings::IB_QP_STATE as c_int);
        }
    }

    /// Waits until every completion has been delivered. ib_core posts a marker to each queue
    /// for that, and `permit` is the send queue's slot for it.
    pub fn drain<P>(&mut self, _permit: P)
    where
        P: Permit<Receipt = H::Receipt>,
    {
        self.queues().stop();
        self.queues().port.before_drain();
        // SAFETY: The queue pair is live, and nobody else posts to it.
        unsafe { bindings::ib_drain_qp(self.qp()) };
    }
}

impl<H: Completions> Drop for Endpoint<H> {
    fn drop(&mut self) {
        self.queues().stop();
        // SAFETY: The id has a queue pair, and nobody can post to it any more.
        unsafe { bindings::rdma_destroy_qp(self.id.as_raw()) };
        // ib_core's poller rearms the completion queue after the point that `ib_free_cq` waits
        // for. It runs in softirq, so a grace period sees out the run that ended the drain.
        kernel::sync::rcu::synchronize_rcu();
    }
}
