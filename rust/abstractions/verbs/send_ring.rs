// SPDX-License-Identifier: GPL-2.0

//! The work requests of a send queue, and what they keep alive.

use super::completion::{filled, Origin, Tag};
use super::device::Device;
use super::endpoint::Region;
use super::mapping::{Direction, Mapping, Span};
use super::memory::Memory;
use super::queues::Shape;
use crate::bindings;
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::types::Opaque;

/// The most pieces that one request gathers.
pub const MAX_GATHER: u32 = 8;
/// The most bytes that a Send carries ahead of its payload.
pub const MAX_HEAD: usize = 64;

#[repr(C)]
union AnyRequest {
    send: bindings::ib_send_wr,
    write: bindings::ib_rdma_wr,
    register: bindings::ib_reg_wr,
}

#[repr(C)]
struct Request {
    any: AnyRequest,
    pieces: [bindings::ib_sge; MAX_GATHER as usize],
}

/// One entry for each slot of the send queue, used in order.
///
/// # Invariants
///
/// The `in_flight` entries from `oldest` are those that the provider has accepted and not
/// retired. Their requests and heads are not changed, and `memory` holds what they read.
pub(super) struct SendRing {
    requests: KVVec<Opaque<Request>>,
    tags: KVVec<Tag>,
    memory: KVVec<Option<Arc<Mapping>>>,
    heads: Arc<Mapping>,
    gather: usize,
    oldest: usize,
    in_flight: usize,
}

impl SendRing {
    pub(super) fn new(device: &Device, shape: &Shape) -> Result<Self> {
        let head_bytes = shape.send_depth as usize * MAX_HEAD;
        let piece = head_bytes.next_power_of_two().min(PAGE_SIZE);
        let heads = Memory::new(head_bytes.div_ceil(piece), piece, device.node())?;
        Ok(Self {
            requests: filled(shape.send_depth, |_| Opaque::zeroed())?,
            tags: Tag::table(shape.send_depth, Origin::Send)?,
            memory: filled(shape.send_depth, |_| None)?,
            heads: Mapping::new(device, heads, Direction::ToDevice)?,
            gather: shape.gather.min(MAX_GATHER) as usize,
            oldest: 0,
            in_flight: 0,
        })
    }

    /// Brings a number below twice the depth back into the ring.
    fn wrap(&self, index: usize) -> usize {
        index.checked_sub(self.requests.len()).unwrap_or(index)
    }

    /// The index of the free entry that is `position` places from the first free one.
    pub(super) fn free_index(&self, position: usize) -> usize {
        self.wrap(self.oldest + self.in_flight + position)
    }

    pub(super) fn request(&self, index: usize) -> *mut bindings::ib_send_wr {
        self.requests[index].get().cast()
    }

    /// The provider accepted the next `count` entries, which a [`Chain`] had filled.
    pub(super) fn advance(&mut self, count: usize) {
        self.in_flight += count;
    }

    /// How many entries are in flight, up to and including `index`. Zero if that one is not.
    pub(super) fn in_flight_through(&self, index: usize) -> usize {
        let count = self.wrap(index + self.requests.len() - self.oldest) + 1;
        if count <= self.in_flight {
            count
        } else {
            0
        }
    }

    /// Retires the oldest entry, and returns its index.
    ///
    /// # Safety
    ///
    /// If `release_memory`, the device must be done with it. If not, no entry may be filled again.
    pub(super) unsafe fn retire(&mut self, release_memory: bool) -> Option<usize> {
        self.in_flight = self.in_flight.checked_sub(1)?;
        let index = self.oldest;
        self.oldest = self.wrap(index + 1);
        if release_memory {
            self.memory[index] = None;
        }
        Some(index)
    }
}

/// The requests of one doorbell, being put together. A method that fails adds nothing.
///
/// # Invariants
///
/// The first `length` free entries of `ring` hold a valid list. `length <= room`, and `ring`
/// has `room` free entries.
pub struct Chain<'a> {
    ring: &'a mut SendRing,
    local_key: u32,
    owner: usize,
    room: usize,
    length: usize,
}

impl<'a> Chain<'a> {
    pub(super) fn new(ring: &'a mut SendRing, local_key: u32, owner: usize, slots: u32) -> Self {
        let room = (ring.requests.len() - ring.in_flight).min(slots as usize);
        Self {
            ring,
            local_key,
            owner,
            room,
            length: 0,
        }
    }

    /// Signals the last request, and returns how many there are.
    pub(super) fn finish(self) -> usize {
        if let Some(last) = self.length.checked_sub(1) {
            // SAFETY: The entry is filled and not in flight.
            unsafe {
                (*self.ring.request(self.ring.free_index(last))).send_flags |=
                    bindings::IB_SEND_SIGNALED as c_int
            };
        }
        self.length
    }

    /// Appends a request that reads `head` and then `payload`, and returns it to be completed.
    fn push(
        &mut self,
        opcode: bindings::ib_wr_opcode,
        head: &[u8],
        payload: Option<Span<'_>>,
    ) -> Result<&mut AnyRequest> {
        if self.length == self.room {
            return Err(ENOSPC);
        }
        if head.len() > MAX_HEAD {
            return Err(EMSGSIZE);
        }
        let ring = &mut *self.ring;
        let index = ring.free_index(self.length);
        if let Some(span) = payload {
            span.mapping
                .check(ring.heads.device(), Direction::ToDevice)?;
        }
        // SAFETY: The entry is free, so only this chain uses it. Zero bytes are a valid `Request`.
        let request = unsafe { &mut *ring.requests[index].get() };

        ring.heads.memory().write(index * MAX_HEAD, head);
        let payload_parts = payload
            .iter()
            .flat_map(|span| span.mapping.give(span.start, span.length));
        let mut count = 0;
        for (addr, length) in
            Iterator::chain(ring.heads.give(index * MAX_HEAD, head.len()), payload_parts)
        {
            *request.pieces[..ring.gather]
                .get_mut(count)
                .ok_or(EMSGSIZE)? = bindings::ib_sge {
                addr,
                length,
                lkey: self.local_key,
            };
            count += 1;
        }
        ring.memory[index] = payload.map(|span| span.mapping.clone());

        let mut wr = bindings::ib_send_wr {
            sg_list: request.pieces.as_mut_ptr(),
            num_sge: count as c_int,
            opcode,
            ..Default::default()
        };
        // Unsignalled requests are tagged too: the first failure is the one that tells the cause.
        wr.__bindgen_anon_1.wr_cqe = ring.tags[index].as_raw();
        request.any.write = bindings::ib_rdma_wr {
            wr,
            remote_addr: 0,
            rkey: 0,
        };
        if let Some(previous) = self.length.checked_sub(1) {
            // SAFETY: That is another free entry, which this chain has filled.
            unsafe { (*ring.request(ring.free_index(previous))).next = ring.request(index) };
        }
        self.length += 1;
        Ok(&mut request.any)
    }

    /// Adds a Send of a copy of `head`, followed by `payload`.
    pub fn send(&mut self, head: &[u8], payload: Option<Span<'_>>) -> Result {
        self.push(bindings::IB_WR_SEND, head, payload).map(drop)
    }

    /// Adds an RDMA Write of `source` to the peer's `address` under `key`.
    pub fn write(&mut self, source: Span<'_>, address: u64, key: u32) -> Result {
        let request = self.push(bindings::IB_WR_RDMA_WRITE, &[], Some(source))?;
        request.write.remote_addr = address;
        request.write.rkey = key;
        Ok(())
    }

    /// Adds a request that does nothing but complete: an RDMA Write of no bytes.
    pub fn mark(&mut self) -> Result {
        self.push(bindings::IB_WR_RDMA_WRITE, &[], None).map(drop)
    }

    /// Adds the request that lets the peer write to `region`.
    pub fn register(&mut self, region: &Region) -> Result {
        let mr = region.raw_for(self.owner)?;
        let request = self.push(bindings::IB_WR_REG_MR, &[], None)?;
        request.register.mr = mr;
        request.register.key = region.key();
        request.register.access =
            (bindings::IB_ACCESS_LOCAL_WRITE | bindings::IB_ACCESS_REMOTE_WRITE) as c_int;
        Ok(())
    }
}
