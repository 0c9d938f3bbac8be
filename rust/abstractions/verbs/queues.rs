// SPDX-License-Identifier: GPL-2.0

//! The posting side of a queue pair.
//!
//! Who owns a send request:
//!
//! | state | slot | memory |
//! | --- | --- | --- |
//! | being built | the [`Permit`] | the caller's reference |
//! | accepted | its receipt, kept here | a reference kept here |
//! | refused | given back by [`Permit::spend`] | the caller's |
//! | it or a later one completed | the receipt, handed back | released |
//! | flushed | the receipt, handed back | kept until the queues are dropped |

use super::completion::{filled, Origin, Tag};
use super::device::Device;
use super::mapping::{Direction, Mapping};
use super::memory::Memory;
use super::provider::Port;
use super::send_ring::{Chain, SendRing};
use crate::abstractions::bh_lock::{new_bh_lock, BhLock};
use crate::bindings;
use core::ptr::NonNull;
use kernel::prelude::*;
use kernel::sync::Arc;

/// The sizes of a queue pair.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The slots of the send queue.
    pub send_depth: u32,
    /// The slots of the receive queue.
    pub receive_depth: u32,
    /// The number of receive buffers.
    pub buffers: u32,
    /// The size of each, a power of two.
    pub buffer_size: u32,
    /// The most pieces that one send request gathers.
    pub gather: u32,
}

/// The right to post send requests.
pub trait Permit {
    /// What stands for the slots while the provider has them.
    type Receipt;

    /// How many requests may be posted.
    fn slots(&self) -> u32;

    /// The provider accepted `accepted` requests, which is at least one.
    fn spend(self, accepted: u32) -> Self::Receipt;
}

/// Why a post did not go through whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PostError {
    /// The queue pair has failed, or left its connection.
    Stopped,
    /// The chain could not be built, and nothing was posted.
    Unbuilt(Error),
    /// The provider refused all but the first `accepted` requests.
    Refused {
        /// How many are live.
        accepted: u32,
    },
}

impl PostError {
    fn from_status(status: c_int, accepted: u32) -> Self {
        if status == ENOTCONN.to_errno() {
            Self::Stopped
        } else {
            Self::Refused { accepted }
        }
    }
}

/// One Send that has arrived. Its buffer is not posted while this exists.
pub struct Message<'a> {
    buffers: &'a Memory,
    start: usize,
    size: u32,
}

impl Message<'_> {
    /// How many bytes it has.
    pub fn size(&self) -> u32 {
        self.size
    }

    /// A copy of its first `N` bytes, padded with zeros.
    pub fn head<const N: usize>(&self) -> [u8; N] {
        let mut head = [0; N];
        self.buffers
            .read(self.start, &mut head[..N.min(self.size as usize)]);
        head
    }

    /// Copies all but its first `skip` bytes to `start` in `memory`.
    pub fn copy_tail(&self, skip: usize, memory: &Memory, start: usize) {
        let length = (self.size as usize).saturating_sub(skip);
        memory.copy(start, self.buffers, self.start.wrapping_add(skip), length);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    New,
    Live {
        qp: NonNull<bindings::ib_qp>,
        local_key: u32,
    },
    Stopped,
}

struct State<R> {
    stage: Stage,
    ring: SendRing,
    /// At the last accepted request of each post: its receipt, and whether it is signalled.
    receipts: KVVec<Option<(R, bool)>>,
    ends_unsignalled: bool,
}

// SAFETY: The pointers are to ib_core objects and owned memory, which belong to no thread.
unsafe impl<R: Send> Send for State<R> {}

/// A queue pair's two queues. Every method but `new` may be called in softirq, and so may `Drop`.
///
/// # Invariants
///
/// While the stage is `Live`, its queue pair exists on the device of `buffers`, and its endpoint
/// holds a reference to these queues. `Stopped` is final.
#[pin_data]
pub struct Queues<R> {
    #[pin]
    state: BhLock<State<R>>,
    buffers: Arc<Mapping>,
    receive_tags: KVVec<Tag>,
    pub(super) port: Port,
    pub(super) shape: Shape,
}

impl<R: Send + Unpin> Queues<R> {
    /// Allocates the queues' memory on the device's node. May sleep.
    pub fn new(device: &Device, shape: Shape) -> Result<Arc<Self>> {
        let buffers = Memory::new(
            shape.buffers as usize,
            shape.buffer_size as usize,
            device.node(),
        )?;
        let state = State {
            stage: Stage::New,
            ring: SendRing::new(device, &shape)?,
            receipts: filled(shape.send_depth, |_| None)?,
            ends_unsignalled: false,
        };
        Arc::pin_init(
            try_pin_init!(Self {
                state <- new_bh_lock!(state, c"sluice::Queues"),
                buffers: Mapping::new(device, buffers, Direction::FromDevice)?,
                receive_tags: Tag::table(shape.buffers, Origin::Receive)?,
                port: Port::new(&shape)?,
                shape,
            }),
            GFP_KERNEL_ACCOUNT,
        )
    }

    /// The device that they are for.
    pub fn device(&self) -> &Device {
        self.buffers.device()
    }

    /// Posts what `build` adds, with one doorbell and the last request signalled. `build` runs
    /// under a spinlock. Returns how many requests there were.
    pub fn post<P: Permit<Receipt = R>>(
        &self,
        permit: P,
        build: impl FnOnce(&mut Chain<'_>) -> Result,
    ) -> Result<u32, PostError> {
        // A completion may come before the post returns, and waits here for its receipt.
        let state = &mut *self.state.lock();
        let Stage::Live { qp, local_key } = state.stage else {
            return Err(PostError::Stopped);
        };
        let mut chain = Chain::new(&mut state.ring, local_key, self.identity(), permit.slots());
        build(&mut chain).map_err(PostError::Unbuilt)?;
        let length = chain.finish();
        if length == 0 {
            return Ok(0);
        }

        let request = |position| state.ring.request(state.ring.free_index(position));
        // SAFETY: The queue pair is live, and the list is valid. The ring keeps what it points at
        // from here on, except for a region, which lives as long as the queue pair.
        let outcome = unsafe { self.port.post_send(qp, request(0)) };
        let accepted = match outcome {
            Ok(()) => length,
            Err((_, refused)) => (0..length)
                .find(|at| core::ptr::eq(request(*at), refused))
                .unwrap_or(length),
        };
        if let Some(last) = accepted.checked_sub(1) {
            let index = state.ring.free_index(last);
            state.receipts[index] = Some((permit.spend(accepted as u32), accepted == length));
            state.ends_unsignalled = accepted < length;
            state.ring.advance(accepted);
        }
        outcome
            .map(|()| length as u32)
            .map_err(|(status, _)| PostError::from_status(status, accepted as u32))
    }

    /// Whether a partial post has left requests that no completion will retire.
    pub fn ends_unsignalled(&self) -> bool {
        self.state.lock().ends_unsignalled
    }

    /// Posts receive buffer number `index`.
    pub fn post_receive(&self, index: u32) -> Result<(), PostError> {
        let tag = self
            .receive_tags
            .get(index as usize)
            .ok_or(PostError::Unbuilt(EINVAL))?;
        let size = self.shape.buffer_size as usize;
        let state = self.state.lock();
        let Stage::Live { qp, local_key } = state.stage else {
            return Err(PostError::Stopped);
        };
        let (addr, length) = self
            .buffers
            .give(index as usize * size, size)
            .next()
            .unwrap_or_default();
        let mut piece = bindings::ib_sge {
            addr,
            length,
            lkey: local_key,
        };
        let mut request = bindings::ib_recv_wr {
            sg_list: &mut piece,
            num_sge: 1,
            ..Default::default()
        };
        request.__bindgen_anon_1.wr_cqe = tag.as_raw();
        // SAFETY: The queue pair is live, and is destroyed before the buffers and the tags.
        match unsafe { self.port.post_receive(qp, &request) } {
            0 => Ok(()),
            status => Err(PostError::from_status(status, 0)),
        }
    }

    pub(super) fn identity(&self) -> usize {
        core::ptr::from_ref(self).addr()
    }

    /// # Safety
    ///
    /// `qp` must be on this device, with `local_key` from its protection domain. On success, the
    /// caller must call `stop` and destroy `qp` before letting go of the queues.
    pub(super) unsafe fn start(&self, qp: NonNull<bindings::ib_qp>, local_key: u32) -> Result {
        let mut state = self.state.lock();
        if state.stage != Stage::New {
            return Err(EBUSY);
        }
        state.stage = Stage::Live { qp, local_key };
        Ok(())
    }

    /// Refuses all later posts.
    pub fn stop(&self) {
        self.state.lock().stage = Stage::Stopped;
    }

    /// The message that a successful completion announces in buffer `index`.
    pub(super) fn message(&self, index: u32, size: u32) -> Message<'_> {
        let start = index as usize * self.shape.buffer_size as usize;
        let size = size.min(self.shape.buffer_size);
        self.buffers.take(start, size as usize);
        Message {
            buffers: self.buffers.memory(),
            start,
            size,
        }
    }

    /// If send request `index` is in flight and signalled, retires it and those before it, and
    /// hands their receipts to `each`, under the lock.
    ///
    /// # Safety
    ///
    /// Unless the queues are stopped, the request must have completed with success.
    pub(super) unsafe fn retire_through(&self, index: u32, each: impl FnMut(R)) {
        let state = &mut *self.state.lock();
        if matches!(state.receipts.get(index as usize), Some(Some((_, true)))) {
            let count = state.ring.in_flight_through(index as usize);
            // SAFETY: Requests complete in order.
            unsafe { state.retire(count, each) };
        }
    }

    /// Stops the queues, and hands every receipt that is left to `each`.
    pub(super) fn retire_all(&self, each: impl FnMut(R)) {
        let state = &mut *self.state.lock();
        state.stage = Stage::Stopped;
        // SAFETY: The queues are stopped.
        unsafe { state.retire(usize::MAX, each) };
    }
}

impl<R> State<R> {
    /// # Safety
    ///
    /// Unless the stage is `Stopped`, the device must be done with the oldest `count` requests.
    unsafe fn retire(&mut self, count: usize, mut each: impl FnMut(R)) {
        // siw flushes a late post ahead of earlier ones, so a flush proves nothing about them.
        let release_memory = self.stage != Stage::Stopped;
        // SAFETY: The caller promises the one case, and nothing is filled again in the other.
        for index in (0..count).map_while(|_| unsafe { self.ring.retire(release_memory) }) {
            if let Some((receipt, _)) = self.receipts[index].take() {
                each(receipt);
            }
        }
    }
}
