// SPDX-License-Identifier: GPL-2.0

//! Network namespaces, addresses and sockets.

pub(super) mod address;
mod calls;
#[cfg(sluice_test)]
pub mod client;
pub mod protocol;
pub mod registration;
pub mod socket;

use crate::bindings;
use core::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV6};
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

    /// Whether `ip` is one of this namespace's own.
    pub fn has_address(&self, ip: IpAddr) -> bool {
        // SAFETY: The namespace is live.
        unsafe {
            match ip {
                IpAddr::V4(ip) => {
                    bindings::inet_addr_type(self.as_raw(), ip.to_bits().to_be())
                        == bindings::RTN_LOCAL
                }
                IpAddr::V6(ip) => {
                    bindings::shim_ipv6_chk_addr(self.as_raw(), &address::to_in6(&ip))
                }
            }
        }
    }

    /// The local address, with no port, that the routing table picks for reaching `peer`.
    pub fn source_for(&self, peer: SocketAddr) -> Result<SocketAddr> {
        match peer {
            SocketAddr::V4(peer) => self.source_for_v4(*peer.ip()).map(|ip| (ip, 0).into()),
            SocketAddr::V6(peer) => self.source_for_v6(peer).map(Into::into),
        }
    }

    fn source_for_v4(&self, peer: Ipv4Addr) -> Result<Ipv4Addr> {
        let mut flow = bindings::flowi4 {
            daddr: peer.to_bits().to_be(),
            ..Default::default()
        };
        // SAFETY: The namespace is live, and `flow` is initialised.
        let route = unsafe { bindings::shim_ip_route_output_key(self.as_raw(), &mut flow) };
        let route = from_err_ptr(route)?;
        // SAFETY: The lookup returned a reference to the route.
        unsafe { bindings::shim_ip_rt_put(route) };
        Ok(Ipv4Addr::from_bits(u32::from_be(flow.saddr)))
    }

    fn source_for_v6(&self, peer: SocketAddrV6) -> Result<SocketAddrV6> {
        if peer.ip().is_unicast_link_local() && peer.scope_id() == 0 {
            return Err(EINVAL);
        }
        let mut flow = bindings::flowi6 {
            daddr: address::to_in6(peer.ip()),
            ..Default::default()
        };
        flow.__fl_common.flowic_oif = peer.scope_id() as c_int;
        // SAFETY: The namespace is live, and `flow` is initialised.
        let route = unsafe { bindings::shim_ip6_dst_lookup_flow(self.as_raw(), &mut flow) };
        let route = from_err_ptr(route)?;
        // SAFETY: The lookup returned a reference to the route.
        unsafe { bindings::dst_release(route) };
        Ok(SocketAddrV6::new(
            address::from_in6(&flow.saddr),
            0,
            0,
            peer.scope_id(),
        ))
    }
}
