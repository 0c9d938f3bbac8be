// SPDX-License-Identifier: GPL-2.0

//! Socket addresses as C has them.

use crate::bindings::{self, sockaddr_in, sockaddr_in6};
use core::net::{Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
use kernel::prelude::*;

/// A `sockaddr_in6` may leave out its scope, which came later.
const SHORTEST_V6: usize = core::mem::offset_of!(sockaddr_in6, sin6_scope_id);

/// Room for an address of either family.
///
/// # Invariants
///
/// Every byte is initialised. Both variants are plain integers, so either may be read.
#[repr(C)]
pub(in crate::abstractions) union RawAddress {
    v4: sockaddr_in,
    v6: sockaddr_in6,
}

pub(super) fn to_in6(ip: &Ipv6Addr) -> bindings::in6_addr {
    bindings::in6_addr {
        in6_u: bindings::in6_addr__bindgen_ty_1 {
            u6_addr8: ip.octets(),
        },
    }
}

pub(super) fn from_in6(raw: &bindings::in6_addr) -> Ipv6Addr {
    // SAFETY: Every variant is 16 bytes of integers.
    Ipv6Addr::from(unsafe { raw.in6_u.u6_addr8 })
}

impl RawAddress {
    fn zeroed() -> Self {
        Self {
            v6: sockaddr_in6::default(),
        }
    }

    pub(in crate::abstractions) fn new(address: SocketAddr) -> Self {
        let (mut raw, port) = (Self::zeroed(), address.port().to_be());
        match address {
            SocketAddr::V4(address) => {
                raw.v4 = sockaddr_in {
                    sin_family: bindings::AF_INET as u16,
                    sin_port: port,
                    sin_addr: bindings::in_addr {
                        s_addr: address.ip().to_bits().to_be(),
                    },
                    ..Default::default()
                }
            }
            SocketAddr::V6(address) => {
                raw.v6 = sockaddr_in6 {
                    sin6_family: bindings::AF_INET6 as u16,
                    sin6_port: port,
                    sin6_flowinfo: 0,
                    sin6_addr: to_in6(address.ip()),
                    sin6_scope_id: address.scope_id(),
                }
            }
        }
        raw
    }

    /// As an `AF_INET6` socket shows it.
    pub(super) fn mapped(address: SocketAddr) -> Self {
        Self::new(match address {
            SocketAddr::V4(v4) => SocketAddr::new(v4.ip().to_ipv6_mapped().into(), v4.port()),
            v6 => v6,
        })
    }

    /// # Safety
    ///
    /// `from` must be valid for reading `size` initialised bytes.
    pub(in crate::abstractions) unsafe fn read<T>(from: *const T, size: usize) -> Self {
        let mut raw = Self::zeroed();
        // SAFETY: Both have that many bytes.
        unsafe {
            raw.as_mut_ptr::<u8>()
                .copy_from(from.cast(), size.min(size_of::<Self>()))
        };
        raw
    }

    pub(in crate::abstractions) fn as_mut_ptr<T>(&mut self) -> *mut T {
        core::ptr::from_mut(self).cast()
    }

    fn is_v6(&self) -> bool {
        // SAFETY: By the invariant.
        u32::from(unsafe { self.v6.sin6_family }) == bindings::AF_INET6
    }

    /// The bytes that its family uses.
    pub(super) fn size(&self) -> usize {
        if self.is_v6() {
            size_of::<sockaddr_in6>()
        } else {
            size_of::<sockaddr_in>()
        }
    }

    /// As a socket of one family takes it from a caller who gave `size` bytes.
    pub(super) fn parse_for(&self, is_v6: bool, size: usize) -> Result<SocketAddr> {
        if size
            < if is_v6 {
                SHORTEST_V6
            } else {
                size_of::<sockaddr_in>()
            }
        {
            return Err(EINVAL);
        }
        self.parse()
            .ok()
            .filter(|_| self.is_v6() == is_v6)
            .ok_or(EAFNOSUPPORT)
    }

    /// A mapped address comes out as IPv4.
    pub(in crate::abstractions) fn parse(&self) -> Result<SocketAddr> {
        // SAFETY: By the invariant.
        let (v4, v6) = unsafe { (&self.v4, &self.v6) };
        let (port, ip) = (u16::from_be(v4.sin_port), from_in6(&v6.sin6_addr));
        let ipv4 = match (u32::from(v4.sin_family), ip.to_ipv4_mapped()) {
            (bindings::AF_INET, _) => Ipv4Addr::from_bits(u32::from_be(v4.sin_addr.s_addr)),
            (bindings::AF_INET6, Some(ipv4)) => ipv4,
            (bindings::AF_INET6, None) => {
                let scope = if ip.is_unicast_link_local() {
                    v6.sin6_scope_id
                } else {
                    0
                };
                return Ok(SocketAddrV6::new(ip, port, 0, scope).into());
            }
            _ => return Err(EAFNOSUPPORT),
        };
        Ok(SocketAddrV4::new(ipv4, port).into())
    }
}
