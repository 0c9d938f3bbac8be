// SPDX-License-Identifier: GPL-2.0

//! Sockets over RDMA that cannot overrun a queue.
//!
//! `Documentation/design.md` is the map. Each module uses only those declared after it.

// `pub` marks what one directory offers to those above it.
#![allow(unreachable_pub)]
#![deny(unsafe_code)]

#[cfg(sluice_test)]
#[path = "../kunit/mod.rs"]
mod kunit;

mod observe;
mod socket;

mod transport;

mod queue;

// Cargo's tests use parts that the kernel does not.
#[allow(dead_code)]
mod flow;

#[allow(unsafe_code)]
mod abstractions;

#[allow(unsafe_code)]
mod bindings;

use abstractions::global::Published;
use abstractions::net::registration::Registration;
use abstractions::sysfs::Directory;
use kernel::prelude::*;

module! {
    type: Sluice,
    name: "sluice",
    description: "Sockets over RDMA that cannot overrun a queue",
    license: "GPL",
}

const THIS_MODULE: &ThisModule = kernel::module::this_module::<Sluice>();

/// Dropped in this order: no new sockets, then wait for the last connection's teardown.
struct Sluice {
    _protocol: Registration,
    _workers: Published<transport::Workers>,
    _gates: Published<queue::Gates>,
    _sysfs: Directory,
}

impl kernel::Module for Sluice {
    fn init(_: &'static ThisModule) -> Result<Self> {
        Ok(Self {
            _sysfs: observe::publish_totals()?,
            _gates: queue::start()?,
            _workers: transport::start()?,
            _protocol: Registration::new::<socket::StreamSocket>()?,
        })
    }
}
