// SPDX-License-Identifier: GPL-2.0

//! Connection manager ids.
//!
//! C header: `include/rdma/rdma_cm.h`

use super::device::Device;
use crate::abstractions::net::{address::RawAddress, Net};
use crate::bindings;
use core::net::SocketAddr;
use core::ptr::NonNull;
use kernel::error::{from_err_ptr, to_result};
use kernel::prelude::*;
use kernel::sync::{Arc, ArcBorrow};
use kernel::types::ScopeGuard;

/// How long finding the peer's link address, or the route, may take: as long as ARP tries.
const RESOLVE_TIMEOUT_MS: c_ulong = 3000;

fn parse(stored: &bindings::__kernel_sockaddr_storage) -> Result<SocketAddr> {
    // SAFETY: rdma_cm zeroes an id, so all of it is initialised.
    unsafe { RawAddress::read(stored, size_of_val(stored)) }.parse()
}

/// What happens to an id.
pub enum Event<'a> {
    /// [`CmId::resolve`] has succeeded.
    Resolved,
    /// The connection is made. The connecting side gets the peer's private data.
    Established(&'a [u8]),
    /// The peer, or its connection manager, said no.
    Rejected(&'a [u8]),
    /// No connection could be made. A change of the peer's link address also sends this.
    Failed(Error),
    /// The connection is over.
    Disconnected,
    /// The device is going, and waits for the id to be dropped.
    DeviceRemoved,
}

/// Hears of an id's events, in process context and one at a time. It may sleep, but must not
/// drop the id, wait for that, or connect.
pub trait Handler: Send + Sync {
    /// Something has happened.
    fn event(self: ArcBorrow<'_, Self>, event: Event<'_>);

    /// A peer asks a listening id for a connection. Unless it is admitted, it is rejected.
    fn request(self: ArcBorrow<'_, Self>, _request: Request<'_>) {}
}

/// A peer's request for a connection.
///
/// # Invariants
///
/// `id` is new, its handler is running, and it has no owner until `admitted` is set.
pub struct Request<'a> {
    id: NonNull<bindings::rdma_cm_id>,
    admitted: &'a mut bool,
    /// What the peer sent, perhaps padded.
    pub private_data: &'a [u8],
}

impl Request<'_> {
    /// The device that it came through.
    pub fn device(&self) -> Result<Device> {
        // SAFETY: The id is live, and holds its device.
        unsafe { Device::try_get(self.id.as_ref().device) }
    }

    /// The local and the remote address.
    pub fn addresses(&self) -> Result<(SocketAddr, SocketAddr)> {
        // SAFETY: The id is live, and nothing changes it while its handler runs.
        unsafe {
            let addresses = &self.id.as_ref().route.addr;
            // RoCE's requests do not say which link a link-local address is on.
            let scoped = |stored| {
                parse(stored).map(|mut address| {
                    match &mut address {
                        SocketAddr::V6(v6) if v6.ip().is_unicast_link_local() => {
                            v6.set_scope_id(addresses.dev_addr.bound_dev_if as u32)
                        }
                        _ => {}
                    }
                    address
                })
            };
            Ok((scoped(&addresses.src_addr)?, scoped(&addresses.dst_addr)?))
        }
    }

    /// Says no, with `private_data` for a reason.
    pub fn reject(self, private_data: &[u8]) {
        let length = private_data.len().min(u8::MAX.into()) as u8;
        // SAFETY: The id is live, and the data is copied. Destroying the id rejects it anyway.
        unsafe {
            bindings::rdma_reject(
                self.id.as_ptr(),
                private_data.as_ptr().cast(),
                length,
                bindings::IB_CM_REJ_CONSUMER_DEFINED as u8,
            )
        };
    }

    /// Takes the id, to be accepted later. Its events go to `handler`. Dropping it before
    /// [`Handler::request`] returns would wait for ever.
    pub fn admit(self, handler: Arc<dyn Handler>) -> Result<CmId> {
        let handler = KBox::new(handler, GFP_KERNEL_ACCOUNT)?;
        // SAFETY: The id is live, and its next event waits for this one to end.
        unsafe { (*self.id.as_ptr()).context = CmId::context(&handler) };
        *self.admitted = true;
        Ok(CmId {
            raw: self.id,
            _handler: Some(handler),
        })
    }
}

/// An `rdma_cm_id` in the TCP port space. Process context only. `Drop` sleeps until its handler
/// has returned.
///
/// # Invariants
///
/// `raw` is owned, and its context points at the contents of `_handler`, or is null if
/// there is none.
pub struct CmId {
    raw: NonNull<bindings::rdma_cm_id>,
    _handler: Option<KBox<Arc<dyn Handler>>>,
}

// SAFETY: An id may be used and destroyed from any thread.
unsafe impl Send for CmId {}

impl CmId {
    /// Creates an id in `net` that holds `address`, and then its handler with `make_handler`.
    ///
    /// That gets the address with its port chosen, and the device that the id is tied to, which
    /// is none for a wildcard or loopback address. A wildcard covers its own family only.
    pub fn bind<H: Handler + 'static>(
        net: &Net,
        address: SocketAddr,
        make_handler: impl FnOnce(SocketAddr, Result<Device>) -> Result<Arc<H>>,
    ) -> Result<(Self, Arc<H>)> {
        // SAFETY: The namespace is live, and `dispatch` allows for a null context.
        let raw = unsafe {
            bindings::shim_rdma_create_id(net.as_raw(), Some(Self::dispatch), core::ptr::null_mut())
        };
        let mut this = Self {
            raw: NonNull::new(from_err_ptr(raw)?).ok_or(ENOMEM)?,
            _handler: None,
        };
        // Holds back the news of a device's removal until there is a handler to hear it.
        // SAFETY: The id is live.
        unsafe { bindings::rdma_lock_handler(raw) };
        // SAFETY: The lock is held, and the guard is dropped before the id.
        let _locked = ScopeGuard::new(move || unsafe { bindings::rdma_unlock_handler(raw) });

        // SAFETY: The id is live and new, and the address is whole for its family.
        unsafe {
            to_result(bindings::rdma_set_afonly(raw, 1))?;
            to_result(bindings::rdma_bind_addr(
                raw,
                RawAddress::new(address).as_mut_ptr(),
            ))?;
        }
        // SAFETY: The id is live, and nothing else changes its address before it is resolved.
        let bound = parse(unsafe { &(*raw).route.addr.src_addr })?;
        let handler = make_handler(bound, this.device())?;
        let context = this._handler.insert(KBox::new(
            handler.clone() as Arc<dyn Handler>,
            GFP_KERNEL_ACCOUNT,
        )?);
        // SAFETY: The id is live, and its handler lock is held.
        unsafe { (*raw).context = Self::context(context) };
        Ok((this, handler))
    }

    fn context(handler: &Arc<dyn Handler>) -> *mut c_void {
        core::ptr::from_ref(handler).cast_mut().cast()
    }

    pub(super) fn as_raw(&self) -> *mut bindings::rdma_cm_id {
        self.raw.as_ptr()
    }

    /// The device that it is tied to.
    pub fn device(&self) -> Result<Device> {
        // SAFETY: The id is live and holds its device, if it has one. `resolve` never gives it one.
        unsafe { Device::try_get((*self.as_raw()).device) }
    }

    /// Sets the traffic class, before `listen` or `resolve`. Without this it is the device's.
    pub fn set_traffic_class(&mut self, class: u8) {
        // SAFETY: The id is live.
        unsafe { bindings::rdma_set_service_type(self.as_raw(), class.into()) }
    }

    /// Has [`Handler::request`] called for each peer that asks.
    pub fn listen(&mut self, backlog: u32) -> Result {
        // SAFETY: The id is live.
        to_result(unsafe { bindings::rdma_listen(self.as_raw(), backlog.try_into()?) })
    }

    /// Starts finding the way to `peer` from the id's device.
    pub fn resolve(&mut self, peer: SocketAddr) -> Result {
        self.device()?;
        let mut peer = RawAddress::new(peer);
        // SAFETY: The id is live and bound, and the address is whole for its family.
        to_result(unsafe {
            bindings::rdma_resolve_addr(
                self.as_raw(),
                core::ptr::null_mut(),
                peer.as_mut_ptr(),
                RESOLVE_TIMEOUT_MS,
            )
        })
    }

    /// # Safety
    ///
    /// rdma_cm must be the caller, for an id whose context is that of a `CmId`.
    unsafe extern "C" fn dispatch(
        id: *mut bindings::rdma_cm_id,
        event: *mut bindings::rdma_cm_event,
    ) -> c_int {
        // SAFETY: The caller promises it. A new id has the context of its listener, whose
        // destruction waits for this call.
        let (Some(handler), event) =
            (unsafe { ((*id).context.cast::<Arc<dyn Handler>>().as_ref(), &*event) })
        else {
            return 0;
        };
        let handler = handler.as_arc_borrow();
        // SAFETY: Events start zeroed, and those of a connected service fill in only `conn`,
        // whose private data is valid during the call.
        let private_data = unsafe {
            let parameters = &event.param.conn;
            match parameters.private_data.is_null() {
                true => &[],
                false => core::slice::from_raw_parts(
                    parameters.private_data.cast::<u8>(),
                    parameters.private_data_len.into(),
                ),
            }
        };
        let error = |otherwise| {
            if (-4095..0).contains(&event.status) {
                Error::from_errno(event.status)
            } else {
                otherwise
            }
        };
        handler.event(match event.event {
            bindings::RDMA_CM_EVENT_CONNECT_REQUEST => {
                let mut admitted = false;
                if let Some(id) = NonNull::new(id) {
                    handler.request(Request {
                        id,
                        admitted: &mut admitted,
                        private_data,
                    });
                }
                // Anything but zero makes rdma_cm destroy the new id.
                return if admitted { 0 } else { ECONNREFUSED.to_errno() };
            }
            bindings::RDMA_CM_EVENT_ADDR_RESOLVED => {
                // SAFETY: The id is live.
                match to_result(unsafe { bindings::rdma_resolve_route(id, RESOLVE_TIMEOUT_MS) }) {
                    Ok(()) => return 0,
                    Err(error) => Event::Failed(error),
                }
            }
            bindings::RDMA_CM_EVENT_ROUTE_RESOLVED => Event::Resolved,
            bindings::RDMA_CM_EVENT_ESTABLISHED => Event::Established(private_data),
            bindings::RDMA_CM_EVENT_REJECTED => Event::Rejected(private_data),
            bindings::RDMA_CM_EVENT_ADDR_ERROR | bindings::RDMA_CM_EVENT_ROUTE_ERROR => {
                Event::Failed(
                    Some(error(EHOSTUNREACH))
                        .filter(|error| *error != ETIMEDOUT)
                        .unwrap_or(EHOSTUNREACH),
                )
            }
            bindings::RDMA_CM_EVENT_UNREACHABLE | bindings::RDMA_CM_EVENT_CONNECT_ERROR => {
                Event::Failed(error(ECONNABORTED))
            }
            bindings::RDMA_CM_EVENT_DISCONNECTED => Event::Disconnected,
            bindings::RDMA_CM_EVENT_DEVICE_REMOVAL => Event::DeviceRemoved,
            _ => return 0,
        });
        0
    }
}

impl Drop for CmId {
    fn drop(&mut self) {
        // SAFETY: The id is owned. No event comes afterwards, so the handler may go.
        unsafe { bindings::rdma_destroy_id(self.as_raw()) }
    }
}
