// SPDX-License-Identifier: GPL-2.0

//! The options above `SOL_SOCKET`.

use crate::abstractions::net::socket::option::{IPV6_TCLASS, IPV6_V6ONLY, IP_TOS, TCP_NODELAY};
use crate::abstractions::net::socket::Domain;
use core::net::SocketAddr;
use kernel::prelude::*;

/// The low bits of a traffic class belong to congestion notification.
const ECN_BITS: u8 = 0b11;

/// One socket's options. An accepted socket starts with its listener's.
#[derive(Clone, Copy)]
pub(super) struct Options {
    pub(super) domain: Domain,
    /// Only remembered: a lone message always goes at once.
    no_delay: bool,
    ipv4_class: u8,
    ipv6_class: u8,
}

impl Options {
    pub(super) fn new(domain: Domain) -> Self {
        Self {
            domain,
            no_delay: false,
            ipv4_class: 0,
            ipv6_class: 0,
        }
    }

    /// Whether the socket is kept from using `address`.
    pub(super) fn excludes(&self, address: SocketAddr) -> bool {
        self.domain == Domain::V6Only && address.is_ipv4()
    }

    /// The traffic class for a connection of one family or the other. Zero means the default.
    pub(super) fn traffic_class(&self, is_ipv4: bool) -> u8 {
        if is_ipv4 {
            self.ipv4_class
        } else {
            self.ipv6_class
        }
    }

    pub(super) fn set(&mut self, option: (u32, u32), value: i32, has_address: bool) -> Result {
        match (option, self.domain) {
            (TCP_NODELAY, _) => self.no_delay = value != 0,
            (IP_TOS, _) => self.ipv4_class = value as u8 & !ECN_BITS,
            (_, Domain::V4) => return Err(ENOPROTOOPT),
            (IPV6_TCLASS, _) if value == -1 => self.ipv6_class = 0,
            (IPV6_TCLASS, _) => self.ipv6_class = u8::try_from(value)? & !ECN_BITS,
            (IPV6_V6ONLY, _) if has_address => return Err(EINVAL),
            (IPV6_V6ONLY, _) => {
                self.domain = if value == 0 {
                    Domain::Dual
                } else {
                    Domain::V6Only
                }
            }
            _ => return Err(ENOPROTOOPT),
        }
        Ok(())
    }

    pub(super) fn get(&self, option: (u32, u32)) -> Result<i32> {
        match (option, self.domain) {
            (TCP_NODELAY, _) => Ok(self.no_delay.into()),
            (IP_TOS, _) => Ok(self.ipv4_class.into()),
            (IPV6_TCLASS, Domain::Dual | Domain::V6Only) => Ok(self.ipv6_class.into()),
            (IPV6_V6ONLY, Domain::Dual | Domain::V6Only) => {
                Ok((self.domain == Domain::V6Only).into())
            }
            _ => Err(ENOPROTOOPT),
        }
    }
}
