// SPDX-License-Identifier: GPL-2.0

//! Queues of exactly the depth asked for, whose slots come back only when a completion is polled.

use super::super::completion::{Completion, Origin, Sink, Tag};
use super::super::direct;
use super::super::queues::Shape;
use super::{inject, one_in, violation, DELAY_US, DOORBELLS_DROPPED, FIFO_DEPTH, HOLD};
use super::{REFUSE_NTH, REFUSE_ONE_IN, REFUSE_RECEIVES, REFUSE_RECEIVE_ONE_IN, SHORTFALL};
use crate::abstractions::bh_lock::{new_bh_lock, BhLock};
use crate::abstractions::random;
use crate::abstractions::timer::{now, Timed, Timer, MILLISECOND};
use crate::bindings::{self, ib_qp, ib_recv_wr, ib_send_wr};
use core::ptr::{null_mut, NonNull};
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{Arc, ArcBorrow};

/// The doorbells in the FIFO, which all queue pairs share. One leaves when it is answered.
static FIFO: Atomic<u32> = Atomic::new(0);

/// A send request that holds a slot.
struct Posted {
    origin: Origin,
    is_signalled: bool,
    holds_doorbell: bool,
}

struct Books {
    sends: KVVec<Posted>,
    receives: u32,
    completion_entries: u32,
    /// The ends of a list of accepted requests whose doorbell was dropped.
    unrung: Option<(*mut ib_send_wr, *mut ib_send_wr)>,
    late: KVVec<Completion>,
    sink: Option<Arc<dyn Sink>>,
    is_delivering: bool,
    is_stopped: bool,
}

// SAFETY: The pointers are into the send ring, and are followed only under its lock.
unsafe impl Send for Books {}

impl Books {
    fn check_completion_room(&self) {
        if self.sends.len() as u32 + self.receives > self.completion_entries {
            violation("the completion queue could overrun");
        }
    }

    fn free_sends(&mut self, count: usize) {
        let mut left = count;
        self.sends.retain(|posted| {
            let is_freed = left > 0;
            left = left.saturating_sub(1);
            FIFO.fetch_sub(u32::from(is_freed && posted.holds_doorbell), Relaxed);
            !is_freed
        });
    }

    fn settle(&mut self, completion: &Completion) {
        if let Origin::Receive(_) = completion.origin {
            self.receives = self.receives.saturating_sub(1);
        } else if let Some(at) = self
            .sends
            .iter()
            .position(|posted| posted.origin == completion.origin)
        {
            if self.sends[at].is_signalled || completion.outcome.is_err() {
                self.free_sends(at + 1);
            }
        }
    }
}

#[pin_data]
struct Adapter {
    #[pin]
    books: BhLock<Books>,
    #[pin]
    timer: Timer<Self>,
    shape: Shape,
}

impl Adapter {
    /// Delivers the late completions in order, unless they are held or somebody is at it already.
    fn deliver_late(self: ArcBorrow<'_, Self>) {
        let mut books = self.books.lock();
        if core::mem::replace(&mut books.is_delivering, true) {
            return;
        }
        while !books.late.is_empty() {
            if HOLD.get() != 0 && !books.is_stopped {
                self.expire_at(now() + MILLISECOND);
                break;
            }
            let (Ok(completion), Some(sink)) = (books.late.remove(0), books.sink.clone()) else {
                break;
            };
            books.settle(&completion);
            drop(books);
            sink.deliver(completion);
            books = self.books.lock();
        }
        books.is_delivering = false;
    }
}

impl Timed for Adapter {
    fn timer(&self) -> &Timer<Self> {
        &self.timer
    }

    fn expired(self: ArcBorrow<'_, Self>) {
        self.deliver_late();
    }
}

/// See [`direct::Port`], whose safety requirements these methods share. In addition, an accepted
/// list must be left alone until it is retired.
pub(in super::super) struct Port(Arc<Adapter>);

#[allow(clippy::missing_safety_doc)] // See above.
impl Port {
    pub(in super::super) fn new(shape: &Shape) -> Result<Self> {
        let books = Books {
            sends: KVVec::with_capacity(shape.send_depth as usize, GFP_KERNEL)?,
            receives: 0,
            completion_entries: 0,
            unrung: None,
            late: KVVec::with_capacity(
                shape.send_depth as usize + shape.receive_depth as usize,
                GFP_KERNEL,
            )?,
            sink: None,
            is_delivering: false,
            is_stopped: false,
        };
        let adapter = pin_init!(Adapter {
            books <- new_bh_lock!(books, c"sluice::strict::Adapter"),
            timer <- Timer::new(),
            shape: *shape,
        });
        Arc::pin_init(adapter, GFP_KERNEL).map(Self)
    }

    pub(in super::super) fn open(&self, sink: Arc<dyn Sink>, completion_entries: u32) {
        let mut books = self.0.books.lock();
        books.sink.get_or_insert(sink);
        books.completion_entries = completion_entries;
    }

    pub(in super::super) unsafe fn post_send(
        &self,
        qp: NonNull<ib_qp>,
        first: *mut ib_send_wr,
    ) -> Result<(), (c_int, *const ib_send_wr)> {
        let books = &mut *self.0.books.lock();
        let (mut last, mut next) = (null_mut(), first);
        // SAFETY: The list is valid.
        while let Some(request) = unsafe { next.as_ref() } {
            if books.sends.len() + SHORTFALL.get() as usize >= self.0.shape.send_depth as usize {
                violation("the send queue is full");
                break;
            }
            if inject(REFUSE_NTH.count_down() == 1 || one_in(&REFUSE_ONE_IN)) {
                break;
            }
            // SAFETY: Every request of the send ring has a tag.
            let origin = unsafe { &*request.__bindgen_anon_1.wr_cqe.cast::<Tag>() }.origin;
            let is_signalled = request.send_flags & bindings::IB_SEND_SIGNALED as c_int != 0;
            let _ = books.sends.push_within_capacity(Posted {
                origin,
                is_signalled,
                holds_doorbell: false,
            });
            (last, next) = (next, request.next);
        }
        books.check_completion_room();
        if !last.is_null() {
            // SAFETY: `first` to `last` is a valid list, as is the unrung one.
            if let Err((status, refused)) = unsafe { Self::ring(books, qp, first, last) } {
                let mut unposted = refused;
                // SAFETY: It is null, or the tail of the list.
                while let Some(request) = unsafe { unposted.as_ref() } {
                    FIFO.fetch_sub(
                        u32::from(
                            books
                                .sends
                                .pop()
                                .is_some_and(|posted| posted.holds_doorbell),
                        ),
                        Relaxed,
                    );
                    unposted = request.next;
                }
                return Err((status, refused));
            }
        }
        match next.is_null() {
            true => Ok(()),
            false => Err((ENOMEM.to_errno(), next.cast_const())),
        }
    }

    /// A dropped doorbell goes unnoticed, and its requests wait for the queue pair's next one.
    unsafe fn ring(
        books: &mut Books,
        qp: NonNull<ib_qp>,
        mut first: *mut ib_send_wr,
        last: *mut ib_send_wr,
    ) -> Result<(), (c_int, *const ib_send_wr)> {
        // SAFETY: These requests are in the send ring, whose lock the caller holds.
        unsafe {
            (*last).next = null_mut();
            if let Some((unrung_first, unrung_last)) = books.unrung.take() {
                (*unrung_last).next = core::mem::replace(&mut first, unrung_first);
            }
        }
        let depth = FIFO_DEPTH.get();
        if FIFO.fetch_add(1, Relaxed) >= depth && depth != 0 {
            FIFO.fetch_sub(1, Relaxed);
            DOORBELLS_DROPPED.count();
            books.unrung = Some((first, last));
            return Ok(());
        }
        if let Some(posted) = books.sends.last_mut() {
            posted.holds_doorbell = true;
        }
        // SAFETY: The caller's promise covers both lists.
        unsafe { direct::Port.post_send(qp, first) }
    }

    pub(in super::super) unsafe fn post_receive(
        &self,
        qp: NonNull<ib_qp>,
        request: &ib_recv_wr,
    ) -> c_int {
        let mut books = self.0.books.lock();
        if books.receives == self.0.shape.receive_depth {
            violation("the receive queue is full");
            return ENOMEM.to_errno();
        }
        if inject(REFUSE_RECEIVES.count_down() > 0 || one_in(&REFUSE_RECEIVE_ONE_IN)) {
            return ENOMEM.to_errno();
        }
        // SAFETY: The caller promises it.
        let status = unsafe { direct::Port.post_receive(qp, request) };
        books.receives += u32::from(status == 0);
        books.check_completion_room();
        status
    }

    pub(in super::super) fn polled(&self, completion: Completion, _: &dyn Sink) {
        let adapter = self.0.as_arc_borrow();
        let mut books = adapter.books.lock();
        if books.late.push_within_capacity(completion).is_err() {
            violation("the completion queue overran");
        }
        let delay = random()
            .checked_rem(DELAY_US.get())
            .filter(|_| !books.is_stopped);
        drop(books);
        match delay {
            Some(microseconds) => adapter.expire_at(now() + u64::from(microseconds) * 1000),
            None => adapter.deliver_late(),
        }
    }

    pub(in super::super) fn stop(&self) {
        self.0.books.lock().is_stopped = true;
        self.0.as_arc_borrow().expire_at(now());
    }

    pub(in super::super) fn before_drain(&self) {
        let books = self.0.books.lock();
        if books.sends.len() >= self.0.shape.send_depth as usize
            || books.receives >= self.0.shape.receive_depth
        {
            violation("no slot is left for a drain marker");
        }
    }

    pub(in super::super) fn close(&self) {
        self.0.timer.shut_down();
        let mut books = self.0.books.lock();
        books.free_sends(usize::MAX);
        books.sink = None;
    }
}
