// SPDX-License-Identifier: GPL-2.0

//! Network namespaces, addresses and sockets.

#[cfg(sluice_test)]
pub mod client;
pub mod protocol;
pub mod socket;

use crate::bindings;
use core::net::{Ipv4Addr, SocketAddrV4};
use kernel::error::from_err_ptr;
use kernel::prelude::*;
use kernel::types::Opaque;

/// A network namespace.
#[repr(transparent)]
pub struct Net(Opaque<bindings::net>);

impl Net {
    /// The initial namespace, in which kernel threads live.
    pub fn initial() -> &'static Self {
        // SAFETY: `init_net` lives for ever, and `Self` is transparent.
        unsafe { &*bindings::shim_init_net().cast() }
    }

    pub(super) fn as_raw(&self) -> *mut bindings::net {
        self.0.get()
    }

    /// Whether this is [`initial`](Self::initial).
    pub fn is_initial(&self) -> bool {
        core::ptr::eq(self, Self::initial())
    }

    /// Whether `address` is one of this namespace's own.
    pub fn has_address(&self, address: Ipv4Addr) -> bool {
        // SAFETY: The namespace is live.
        unsafe {
            bindings::inet_addr_type(self.as_raw(), address.to_bits().to_be())
                == bindings::RTN_LOCAL
        }
    }

    /// The local address that the routing table picks for reaching `destination`.
    pub fn source_for(&self, destination: Ipv4Addr) -> Result<Ipv4Addr> {
        let mut flow = bindings::flowi4 {
            daddr: destination.to_bits().to_be(),
            ..Default::default()
        };
        // SAFETY: The namespace is live, and `flow` is initialised.
        let route = unsafe { bindings::shim_ip_route_output_key(self.as_raw(), &mut flow) };
        let route = from_err_ptr(route)?;
        // SAFETY: The lookup returned a reference to the route.
        unsafe { bindings::shim_ip_rt_put(route) };
        Ok(Ipv4Addr::from_bits(u32::from_be(flow.saddr)))
    }
}

pub(super) fn to_sockaddr(address: SocketAddrV4) -> bindings::sockaddr_in {
    bindings::sockaddr_in {
        sin_family: bindings::AF_INET as u16,
        sin_port: address.port().to_be(),
        sin_addr: bindings::in_addr {
            s_addr: address.ip().to_bits().to_be(),
        },
        ..Default::default()
    }
}

/// # Safety
///
/// `raw` must be valid for reading a `sockaddr_in`, though it need not be aligned.
pub(super) unsafe fn from_sockaddr<T>(raw: *const T) -> Result<SocketAddrV4> {
    // SAFETY: The caller promises it.
    let raw = unsafe { raw.cast::<bindings::sockaddr_in>().read_unaligned() };
    if u32::from(raw.sin_family) != bindings::AF_INET {
        return Err(EAFNOSUPPORT);
    }
    let ip = Ipv4Addr::from_bits(u32::from_be(raw.sin_addr.s_addr));
    Ok(SocketAddrV4::new(ip, u16::from_be(raw.sin_port)))
}
