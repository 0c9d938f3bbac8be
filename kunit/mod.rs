// SPDX-License-Identifier: GPL-2.0

//! KUnit suites, on real queue pairs under the strict provider. Test builds only.
//!
//! They need an RDMA device for [`rig::ADDRESS`] in the initial namespace. A failed assertion
//! skips destructors, and one on another thread only logs. So each test gathers what it saw,
//! takes its connections down, and asserts last.

mod budget;
mod crowd;
mod history;
mod refusals;
mod rig;
mod streams;
mod strictness;

#[cfg(sluice_misuse)]
mod misuse;
