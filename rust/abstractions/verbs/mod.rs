// SPDX-License-Identifier: GPL-2.0

//! Reliable connections over ib_core and rdma_cm.
//!
//! A [`cm::CmId`] finds a device. [`queues::Queues`] hold what the work requests point at, and
//! can be shared with softirq. An [`endpoint::Endpoint`] joins the two with a queue pair, and
//! owns everything whose destruction sleeps.

pub mod cm;
pub mod completion;
pub mod device;
pub mod endpoint;
pub mod mapping;
pub mod memory;
pub mod queues;
pub mod send_ring;

mod direct;
#[cfg(sluice_test)]
pub mod strict;

// Posts, mappings and completions all pass through `provider`.
#[cfg(not(sluice_test))]
use direct as provider;
#[cfg(sluice_test)]
use strict as provider;
