// SPDX-License-Identifier: GPL-2.0

//! A socket as kernel code uses one. Only the tests need it.

use super::{address::RawAddress, Net};
use crate::bindings;
use core::net::SocketAddr;
use core::ptr::null_mut;
use kernel::error::to_result;
use kernel::prelude::*;

const ADDRESS_SIZE: c_int = size_of::<RawAddress>() as c_int;

/// A blocking IPv4 stream socket in the initial namespace. `Drop` sleeps.
///
/// # Invariants
///
/// The pointer is a socket that this value owns.
pub struct KernelSocket(*mut bindings::socket);

// SAFETY: Socket calls may be made from any thread, and at the same time.
unsafe impl Send for KernelSocket {}
// SAFETY: As above.
unsafe impl Sync for KernelSocket {}

impl KernelSocket {
    /// A socket whose calls give up after `timeout_ms`.
    pub fn new(protocol: u16, timeout_ms: u32) -> Result<Self> {
        let mut raw = null_mut();
        let (family, kind) = (bindings::AF_INET as c_int, bindings::SOCK_STREAM as c_int);
        // SAFETY: The namespace lives for ever. On success `raw` is a socket with a sock.
        unsafe {
            to_result(bindings::sock_create_kern(
                Net::initial().as_raw(),
                family,
                kind,
                protocol.into(),
                &mut raw,
            ))?;
            bindings::shim_sock_set_timeouts(
                (*raw).sk,
                kernel::time::msecs_to_jiffies(timeout_ms) as c_long,
            );
        }
        Ok(Self(raw))
    }

    /// Listens on `address`, and returns it with its port chosen.
    pub fn listen(&self, address: SocketAddr) -> Result<SocketAddr> {
        let mut address = RawAddress::new(address);
        // SAFETY: The socket is live, and the address is whole for its family.
        unsafe {
            to_result(bindings::kernel_bind(
                self.0,
                address.as_mut_ptr(),
                ADDRESS_SIZE,
            ))?;
            to_result(bindings::kernel_listen(self.0, 1))?;
            to_result(bindings::kernel_getsockname(self.0, address.as_mut_ptr()))?;
            address.parse()
        }
    }

    /// `accept`.
    pub fn accept(&self) -> Result<Self> {
        let mut raw = null_mut();
        // SAFETY: The socket is live. On success `raw` is another.
        to_result(unsafe { bindings::kernel_accept(self.0, &mut raw, 0) }).map(|()| Self(raw))
    }

    /// `connect`.
    pub fn connect(&self, address: SocketAddr) -> Result {
        let mut address = RawAddress::new(address);
        // SAFETY: The socket is live, and the address is whole for its family.
        to_result(unsafe {
            bindings::kernel_connect(self.0, address.as_mut_ptr(), ADDRESS_SIZE, 0)
        })
    }

    /// Sends `bytes`, and returns how many went.
    pub fn send(&self, bytes: &[u8]) -> Result<usize> {
        let mut vector = bindings::kvec {
            iov_base: bytes.as_ptr().cast_mut().cast(),
            iov_len: bytes.len(),
        };
        let mut message = bindings::msghdr {
            msg_flags: bindings::MSG_NOSIGNAL,
            ..Default::default()
        };
        // SAFETY: The socket is live, and the vector is only read.
        let sent =
            unsafe { bindings::kernel_sendmsg(self.0, &mut message, &mut vector, 1, bytes.len()) };
        to_result(sent).map(|()| sent as usize)
    }

    /// Fills `bytes` unless the stream ends, and returns how many came.
    pub fn receive(&self, bytes: &mut [u8]) -> Result<usize> {
        let mut vector = bindings::kvec {
            iov_base: bytes.as_mut_ptr().cast(),
            iov_len: bytes.len(),
        };
        let (mut message, flags) = (bindings::msghdr::default(), bindings::MSG_WAITALL as c_int);
        // SAFETY: The socket is live, and the vector is writable.
        let received = unsafe {
            bindings::kernel_recvmsg(self.0, &mut message, &mut vector, 1, bytes.len(), flags)
        };
        to_result(received).map(|()| received as usize)
    }
}

impl Drop for KernelSocket {
    fn drop(&mut self) {
        // SAFETY: The socket is owned.
        unsafe { bindings::sock_release(self.0) }
    }
}
