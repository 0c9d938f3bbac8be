// SPDX-License-Identifier: GPL-2.0

//! The two halves of a kernel socket, as a protocol sees them.
//!
//! C headers: `include/linux/net.h`, `include/net/sock.h`

use super::Net;
use crate::abstractions::wait::{Timeout, Waiter};
use crate::bindings;
use core::ptr::NonNull;
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::aref::AlwaysRefCounted;
use kernel::types::Opaque;

/// The bits that `poll` returns.
pub mod poll {
    use crate::bindings;

    /// A read would not block.
    pub const READABLE: u32 = bindings::SHIM_EPOLLIN;
    /// A write would not block.
    pub const WRITABLE: u32 = bindings::SHIM_EPOLLOUT;
    /// An error is pending.
    pub const ERROR: u32 = bindings::SHIM_EPOLLERR;
    /// Both directions are shut.
    pub const HUNG_UP: u32 = bindings::SHIM_EPOLLHUP;
    /// The incoming direction is shut.
    pub const READ_HUNG_UP: u32 = bindings::SHIM_EPOLLRDHUP;
}

/// Socket options, as level and name.
#[allow(missing_docs)]
pub mod option {
    use crate::bindings::{self, SOL_IP, SOL_IPV6, SOL_TCP};

    pub const IP_TOS: (u32, u32) = (SOL_IP, bindings::IP_TOS);
    pub const IPV6_TCLASS: (u32, u32) = (SOL_IPV6, bindings::IPV6_TCLASS);
    pub const IPV6_V6ONLY: (u32, u32) = (SOL_IPV6, bindings::IPV6_V6ONLY);
    pub const TCP_NODELAY: (u32, u32) = (SOL_TCP, bindings::TCP_NODELAY);
}

/// Which addresses a socket can use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Domain {
    /// It is an `AF_INET` socket.
    V4,
    /// It is an `AF_INET6` socket that takes mapped IPv4 addresses too.
    Dual,
    /// It is an `AF_INET6` socket that does not.
    V6Only,
}

/// Bytes that an `ioctl` can ask about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Queue {
    /// Those that have arrived and are not read.
    Unread,
    /// Those that are written and that the peer has not acknowledged.
    Unacknowledged,
    /// Those that are written and not sent.
    Unsent,
}

/// Which directions `shutdown` shuts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shutdown {
    /// Incoming.
    Read,
    /// Outgoing.
    Write,
    /// Both.
    Both,
}

/// The flags of a send or a receive.
#[derive(Clone, Copy)]
pub struct MessageFlags(pub(super) u32);

impl MessageFlags {
    /// Do not block.
    pub const DONT_WAIT: Self = Self(bindings::MSG_DONTWAIT);
    /// Urgent data.
    pub const OUT_OF_BAND: Self = Self(bindings::MSG_OOB);
    /// Leave the bytes to be read again.
    pub const PEEK: Self = Self(bindings::MSG_PEEK);
    /// Block until the buffer is full.
    pub const WAIT_ALL: Self = Self(bindings::MSG_WAITALL);
    /// Throw the bytes away.
    pub const TRUNCATE: Self = Self(bindings::MSG_TRUNC);
    /// Read the error queue.
    pub const ERROR_QUEUE: Self = Self(bindings::MSG_ERRQUEUE);

    /// Whether `flag` is set.
    pub fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }
}

/// A `struct sock`: the half that may outlive the file. While it lives, so do its namespace
/// and its protocol's module. Its methods may be called in softirq.
#[repr(transparent)]
pub struct Sock(Opaque<bindings::sock>);

// SAFETY: The methods use only fields that the C side accesses without the socket's lock.
unsafe impl Send for Sock {}
// SAFETY: As above.
unsafe impl Sync for Sock {}

// SAFETY: `sk_refcnt` keeps a sock alive.
unsafe impl AlwaysRefCounted for Sock {
    fn inc_ref(&self) {
        // SAFETY: The reference shows that the count is not zero.
        unsafe { bindings::shim_sock_hold(self.as_raw()) }
    }

    unsafe fn dec_ref(sock: NonNull<Self>) {
        // SAFETY: The caller gives up a reference.
        unsafe { bindings::shim_sock_put(sock.as_ptr().cast()) }
    }
}

impl Sock {
    pub(super) fn as_raw(&self) -> *mut bindings::sock {
        self.0.get()
    }

    /// Wakes readers.
    pub fn data_ready(&self) {
        // SAFETY: The sock is live, and its callbacks cope with having lost their file.
        unsafe { bindings::shim_sk_data_ready(self.as_raw()) }
    }

    /// Wakes writers.
    pub fn write_space(&self) {
        // SAFETY: As in `data_ready`.
        unsafe { bindings::shim_sk_write_space(self.as_raw()) }
    }

    /// Wakes everybody.
    pub fn state_change(&self) {
        // SAFETY: As in `data_ready`.
        unsafe { bindings::shim_sk_state_change(self.as_raw()) }
    }

    /// Wakes those who wait for an error.
    pub fn error_report(&self) {
        // SAFETY: As in `data_ready`.
        unsafe { bindings::sk_error_report(self.as_raw()) }
    }

    /// Leaves `error` for the next call, or for `SO_ERROR`.
    pub fn set_error(&self, error: Error) {
        // SAFETY: The sock is live.
        unsafe { bindings::shim_sk_set_err(self.as_raw(), -error.to_errno()) }
    }

    /// Whether an error is pending.
    pub fn has_error(&self) -> bool {
        // SAFETY: The sock is live.
        unsafe { bindings::shim_sk_err(self.as_raw()) != 0 }
    }

    /// Returns the pending error, once.
    pub fn take_error(&self) -> Result {
        // SAFETY: The sock is live.
        to_result(unsafe { bindings::shim_sock_error(self.as_raw()) })
    }
}

/// A `struct socket`: the half that a file or a kernel user holds, for the length of a call.
///
/// # Invariants
///
/// Its `sk` is a live sock, and stays so.
#[repr(transparent)]
pub struct Socket(Opaque<bindings::socket>);

impl Socket {
    /// # Safety
    ///
    /// `raw` and its `sk` must be live for `'a`.
    pub(super) unsafe fn from_raw<'a>(raw: *mut bindings::socket) -> &'a Self {
        // SAFETY: `Self` is transparent, and the caller promises the rest.
        unsafe { &*raw.cast() }
    }

    /// The other half.
    pub fn sock(&self) -> &Sock {
        // SAFETY: `sk` is live, and `Sock` is transparent.
        unsafe { &*(*self.0.get()).sk.cast() }
    }

    /// The namespace that it was made in.
    pub fn net(&self) -> &Net {
        // SAFETY: A user's sock holds its namespace; a kernel user must keep it alive for as
        // long as it makes calls. `Net` is transparent.
        unsafe { &*bindings::shim_sock_net(self.sock().as_raw()).cast() }
    }

    /// Runs `wait` where the wake-ups of [`Sock`] reach it.
    pub fn wait<T>(&self, wait: impl FnOnce(&Waiter<'_>) -> T) -> T {
        // SAFETY: The head is initialised with the socket, and `Opaque` is transparent.
        unsafe { Waiter::enter(&*(&raw const (*self.0.get()).wq.wait).cast(), false, wait) }
    }

    /// How long a send or a connect may block.
    pub fn send_timeout(&self, flags: MessageFlags) -> Timeout {
        self.timeout(flags, bindings::shim_sock_sndtimeo)
    }

    /// How long a receive or an accept may block.
    pub fn receive_timeout(&self, flags: MessageFlags) -> Timeout {
        self.timeout(flags, bindings::shim_sock_rcvtimeo)
    }

    fn timeout(
        &self,
        flags: MessageFlags,
        read: unsafe extern "C" fn(*mut bindings::sock) -> c_long,
    ) -> Timeout {
        if flags.has(MessageFlags::DONT_WAIT) {
            return Timeout::NONE;
        }
        // SAFETY: Both readers need only a live sock.
        Timeout::from_jiffies(unsafe { read(self.sock().as_raw()) })
    }

    /// How many bytes a reader wants at least: `SO_RCVLOWAT`.
    pub fn low_water(&self) -> u32 {
        // SAFETY: The sock is live.
        unsafe { bindings::shim_sk_rcvlowat(self.sock().as_raw()) }.max(1) as u32
    }

    /// How long closing may block, if `SO_LINGER` is on.
    pub fn linger(&self) -> Option<Timeout> {
        // SAFETY: The sock is live.
        let jiffies = unsafe { bindings::shim_sock_lingertime(self.sock().as_raw()) };
        (jiffies >= 0).then(|| Timeout::from_jiffies(jiffies))
    }
}
