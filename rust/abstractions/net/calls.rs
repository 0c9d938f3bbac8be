// SPDX-License-Identifier: GPL-2.0

//! From the socket layer's function tables to a [`Protocol`].
//!
//! C headers: `include/linux/net.h`, `include/net/sock.h`

use super::address::RawAddress;
use super::protocol::Protocol;
use super::socket::{Domain, MessageFlags, Queue, Shutdown, Socket};
use crate::bindings;
use core::marker::PhantomData;
use core::net::SocketAddr;
use kernel::error::{from_result, to_result};
use kernel::iov::{IovIterDest, IovIterSource};
use kernel::prelude::*;
use kernel::types::ForeignOwnable;
use kernel::uaccess::UserSlice;

/// The C entry points.
///
/// # Safety
///
/// The socket layer calls each with the arguments that `struct proto` or `struct proto_ops`
/// documents. Every sock of the protocol is a `shim_sock`, which from a successful `init` until
/// `destroy` owns a `Pin<KBox<T>>`.
pub(super) struct Calls<T>(PhantomData<T>);

#[allow(clippy::missing_safety_doc)] // One contract covers them all; see above.
impl<T: Protocol> Calls<T> {
    /// All of `struct proto` but the name.
    pub(super) fn proto() -> bindings::proto {
        bindings::proto {
            owner: T::MODULE.as_ptr().cast(),
            obj_size: size_of::<bindings::shim_sock>() as u32,
            ipv6_pinfo_offset: core::mem::offset_of!(bindings::shim_sock, inet6) as u32,
            init: Some(Self::init),
            destroy: Some(Self::destroy),
            unhash: Some(Self::unhash),
            ..Default::default()
        }
    }

    #[cfg(CONFIG_IPV6)]
    pub(super) const V6: &'static bindings::proto_ops = &bindings::proto_ops {
        family: bindings::AF_INET6 as c_int,
        ..*Self::V4
    };

    pub(super) const V4: &'static bindings::proto_ops = &bindings::proto_ops {
        family: bindings::AF_INET as c_int,
        owner: T::MODULE.as_ptr().cast(),
        release: Some(Self::release),
        bind: Some(Self::bind),
        connect: Some(Self::connect),
        socketpair: Some(bindings::sock_no_socketpair),
        accept: Some(Self::accept),
        getname: Some(Self::getname),
        poll: Some(Self::poll),
        ioctl: Some(Self::ioctl),
        #[cfg(CONFIG_COMPAT)]
        compat_ioctl: Some(Self::ioctl),
        listen: Some(Self::listen),
        shutdown: Some(Self::shutdown),
        setsockopt: Some(Self::setsockopt),
        getsockopt_iter: Some(Self::getsockopt),
        sendmsg: Some(Self::sendmsg),
        recvmsg: Some(Self::recvmsg),
        set_rcvlowat: Some(Self::set_rcvlowat),
        mmap: Some(bindings::sock_no_mmap),
        // SAFETY: The rest are optional function pointers.
        ..unsafe { core::mem::zeroed() }
    };

    unsafe fn slot(sk: *mut bindings::sock) -> *mut *mut c_void {
        // SAFETY: `sk` is a `shim_sock`.
        unsafe { &raw mut (*sk.cast::<bindings::shim_sock>()).protocol_state }
    }

    #[inline]
    unsafe fn parts<'a>(raw: *mut bindings::socket) -> (&'a T, &'a Socket) {
        // SAFETY: The socket layer keeps the socket and its initialised sock for the call.
        unsafe {
            (
                Pin::<KBox<T>>::borrow(*Self::slot((*raw).sk)).get_ref(),
                Socket::from_raw(raw),
            )
        }
    }

    unsafe fn is_v6(sk: *mut bindings::sock) -> bool {
        // SAFETY: The sock is live.
        unsafe { bindings::shim_sk_family(sk) == bindings::AF_INET6 as c_int }
    }

    unsafe fn address(
        raw: *mut bindings::socket,
        address: *mut bindings::sockaddr_unsized,
        size: c_int,
    ) -> Result<SocketAddr> {
        let size = size.try_into()?;
        // SAFETY: The socket has a sock, and `address` has `size` bytes.
        unsafe { RawAddress::read(address, size).parse_for(Self::is_v6((*raw).sk), size) }
    }

    fn blocking(file_flags: c_int) -> MessageFlags {
        match file_flags as u32 & bindings::SHIM_O_NONBLOCK {
            0 => MessageFlags(0),
            _ => MessageFlags::DONT_WAIT,
        }
    }

    unsafe extern "C" fn init(sk: *mut bindings::sock) -> c_int {
        // SAFETY: The sock is live.
        let domain = match unsafe { (Self::is_v6(sk), bindings::shim_ipv6_only_sock(sk)) } {
            (false, _) => Domain::V4,
            (true, false) => Domain::Dual,
            (true, true) => Domain::V6Only,
        };
        from_result(|| {
            let state = KBox::pin_init(T::new(domain), GFP_KERNEL_ACCOUNT)?;
            // SAFETY: Nobody else can reach the sock yet.
            unsafe { *Self::slot(sk) = state.into_foreign() };
            Ok(0)
        })
    }

    unsafe extern "C" fn destroy(sk: *mut bindings::sock) {
        // SAFETY: No call is running. The slot is null if `init` failed: socks start zeroed.
        unsafe {
            drop(Pin::<KBox<T>>::try_from_foreign(
                Self::slot(sk).replace(core::ptr::null_mut()),
            ));
            // `inet_sock_destruct` insists.
            bindings::shim_sk_set_state(sk, bindings::TCP_CLOSE as c_int);
        }
    }

    extern "C" fn unhash(_: *mut bindings::sock) {}

    unsafe extern "C" fn release(raw: *mut bindings::socket) -> c_int {
        // SAFETY: This is the last call on the socket. It has no sock if creation failed.
        unsafe {
            if !(*raw).sk.is_null() {
                let (this, socket) = Self::parts(raw);
                this.close(socket);
                Self::discard(raw);
            }
        }
        0
    }

    unsafe fn discard(raw: *mut bindings::socket) {
        // SAFETY: The socket owns a reference to its sock, which this gives up.
        unsafe { bindings::sk_common_release((&raw mut (*raw).sk).replace(core::ptr::null_mut())) }
    }

    unsafe extern "C" fn bind(
        raw: *mut bindings::socket,
        address: *mut bindings::sockaddr_unsized,
        size: c_int,
    ) -> c_int {
        // SAFETY: These are the socket layer's arguments.
        let ((this, socket), address) =
            unsafe { (Self::parts(raw), Self::address(raw, address, size)) };
        from_result(|| this.bind(socket, address?).map(|()| 0))
    }

    unsafe extern "C" fn connect(
        raw: *mut bindings::socket,
        address: *mut bindings::sockaddr_unsized,
        size: c_int,
        flags: c_int,
    ) -> c_int {
        // SAFETY: These are the socket layer's arguments.
        let ((this, socket), address) =
            unsafe { (Self::parts(raw), Self::address(raw, address, size)) };
        from_result(|| {
            this.connect(socket, address?, Self::blocking(flags))
                .map(|()| 0)
        })
    }

    unsafe extern "C" fn listen(raw: *mut bindings::socket, backlog: c_int) -> c_int {
        // SAFETY: This is the socket layer's argument.
        let (this, socket) = unsafe { Self::parts(raw) };
        from_result(|| {
            this.listen(socket, backlog.max(0) as u32)?;
            // SAFETY: The sock is live. `SO_ACCEPTCONN` reads this.
            unsafe {
                bindings::shim_sk_set_state(socket.sock().as_raw(), bindings::TCP_LISTEN as c_int)
            };
            Ok(0)
        })
    }

    unsafe extern "C" fn accept(
        raw: *mut bindings::socket,
        child: *mut bindings::socket,
        argument: *mut bindings::proto_accept_arg,
    ) -> c_int {
        // SAFETY: These are the socket layer's arguments.
        let ((this, socket), argument) = unsafe { (Self::parts(raw), &*argument) };
        let parent = socket.sock().as_raw();
        from_result(|| {
            // The sock comes first, so that no connection is dequeued and then lost.
            // SAFETY: The namespace and the protocol are those of a live sock.
            let sk = unsafe {
                bindings::sk_alloc(
                    socket.net().as_raw(),
                    bindings::shim_sk_family(parent),
                    kernel::bindings::GFP_KERNEL,
                    bindings::shim_sk_prot(parent),
                    argument.kern.into(),
                )
            };
            if sk.is_null() {
                return Err(ENOMEM);
            }
            // SAFETY: `sk` is new and zeroed, `child` has no sock yet, and `parent` is live.
            let accepted = to_result(unsafe {
                bindings::sock_init_data(child, sk);
                #[cfg(CONFIG_IPV6)]
                if Self::is_v6(sk) {
                    bindings::shim_sk_set_pinet6(sk);
                }
                bindings::shim_sk_copy_protocol(sk, parent);
                bindings::shim_sk_copy_rcvlowat(sk, parent);
                bindings::shim_sk_copy_timeouts(sk, parent);
                bindings::shim_sk_copy_linger(sk, parent);
                bindings::shim_security_sk_clone(sk, parent);
                Self::init(sk)
            })
            .and_then(|()| {
                // SAFETY: `child` now has an initialised sock.
                let (state, child) = unsafe { Self::parts(child) };
                this.accept(socket, Self::blocking(argument.flags), state, child)
            });
            if accepted.is_err() {
                // SAFETY: `child` owns `sk`. A kernel caller would not release it for us.
                unsafe { Self::discard(child) };
            }
            accepted.map(|()| 0)
        })
    }

    unsafe extern "C" fn getname(
        raw: *mut bindings::socket,
        name: *mut bindings::sockaddr,
        peer: c_int,
    ) -> c_int {
        // SAFETY: This is the socket layer's argument.
        let (this, _) = unsafe { Self::parts(raw) };
        from_result(|| {
            let address = match peer {
                0 => this.local_address(),
                _ => this.peer_address(peer == 2)?,
            };
            // SAFETY: The socket has a sock.
            let mut address = match (unsafe { Self::is_v6((*raw).sk) }, address) {
                (true, _) => RawAddress::mapped(address),
                (false, SocketAddr::V4(_)) => RawAddress::new(address),
                (false, SocketAddr::V6(_)) => return Err(EAFNOSUPPORT),
            };
            // SAFETY: `name` has room for an address of the socket's family.
            unsafe {
                name.cast::<u8>()
                    .copy_from(address.as_mut_ptr(), address.size())
            };
            Ok(address.size() as c_int)
        })
    }

    unsafe extern "C" fn poll(
        file: *mut bindings::file,
        raw: *mut bindings::socket,
        table: *mut bindings::poll_table_struct,
    ) -> u32 {
        // SAFETY: These are the socket layer's arguments.
        let (this, socket) = unsafe {
            bindings::shim_sock_poll_wait(file, raw, table);
            Self::parts(raw)
        };
        this.poll(socket)
    }

    unsafe extern "C" fn ioctl(raw: *mut bindings::socket, command: c_uint, to: c_ulong) -> c_int {
        // SAFETY: This is the socket layer's argument.
        let (this, _) = unsafe { Self::parts(raw) };
        let queue = match command {
            bindings::FIONREAD => Queue::Unread,
            bindings::TIOCOUTQ => Queue::Unacknowledged,
            bindings::SIOCOUTQNSD => Queue::Unsent,
            _ => return ENOIOCTLCMD.to_errno(),
        };
        let mut to = UserSlice::new(UserPtr::from_addr(to), size_of::<u32>()).writer();
        from_result(|| to.write(&this.queued(queue)?).map(|()| 0))
    }

    unsafe extern "C" fn shutdown(raw: *mut bindings::socket, how: c_int) -> c_int {
        // SAFETY: This is the socket layer's argument.
        let (this, socket) = unsafe { Self::parts(raw) };
        let how = match how as u32 {
            bindings::SHUT_RD => Shutdown::Read,
            bindings::SHUT_WR => Shutdown::Write,
            bindings::SHUT_RDWR => Shutdown::Both,
            _ => return EINVAL.to_errno(),
        };
        from_result(|| this.shutdown(socket, how).map(|()| 0))
    }

    unsafe extern "C" fn setsockopt(
        raw: *mut bindings::socket,
        level: c_int,
        name: c_int,
        from: bindings::sockptr_t,
        size: c_uint,
    ) -> c_int {
        // SAFETY: This is the socket layer's argument.
        let (this, _) = unsafe { Self::parts(raw) };
        let mut value = 0i32;
        if (size as usize) < size_of_val(&value) {
            return EINVAL.to_errno();
        }
        // SAFETY: `from` has at least that many bytes, or is a user pointer.
        if unsafe {
            bindings::shim_copy_from_sockptr((&raw mut value).cast(), &from, size_of_val(&value))
        } != 0
        {
            return EFAULT.to_errno();
        }
        from_result(|| {
            this.set_option(level as u32, name as u32, value)
                .map(|()| 0)
        })
    }

    unsafe extern "C" fn getsockopt(
        raw: *mut bindings::socket,
        level: c_int,
        name: c_int,
        to: *mut bindings::sockopt_t,
    ) -> c_int {
        // SAFETY: These are the socket layer's arguments, and `to` is this call's alone.
        let ((this, _), out) = unsafe {
            (
                Self::parts(raw),
                IovIterDest::from_raw((&raw mut (*to).iter_out).cast()),
            )
        };
        from_result(|| {
            let value = this.option(level as u32, name as u32)?.to_ne_bytes();
            let size = value.len().min(out.len());
            if out.copy_to_iter(&value[..size]) != size {
                return Err(EFAULT);
            }
            // SAFETY: As above.
            unsafe { (*to).optlen = size as c_int };
            Ok(0)
        })
    }

    unsafe extern "C" fn set_rcvlowat(sk: *mut bindings::sock, bytes: c_int) -> c_int {
        // SAFETY: The sock is live.
        unsafe {
            bindings::shim_sk_set_rcvlowat(sk, bytes.max(1));
            // Bytes that are there already may be enough now.
            bindings::shim_sk_data_ready(sk);
        }
        0
    }

    unsafe extern "C" fn sendmsg(
        raw: *mut bindings::socket,
        message: *mut bindings::msghdr,
        _: usize,
    ) -> c_int {
        // SAFETY: These are the socket layer's arguments, and `message` is this call's alone.
        let ((this, socket), bytes, flags) = unsafe {
            (
                Self::parts(raw),
                IovIterSource::from_raw((&raw mut (*message).msg_iter).cast()),
                (*message).msg_flags,
            )
        };
        match this.send(socket, bytes, MessageFlags(flags)) {
            // The socket layer has capped the size at `MAX_RW_COUNT`.
            Ok(size) => size as c_int,
            // SAFETY: The sock is live.
            Err(error) => unsafe {
                bindings::sk_stream_error(socket.sock().as_raw(), flags as c_int, error.to_errno())
            },
        }
    }

    unsafe extern "C" fn recvmsg(
        raw: *mut bindings::socket,
        message: *mut bindings::msghdr,
        _: usize,
        flags: c_int,
    ) -> c_int {
        // SAFETY: These are the socket layer's arguments, and `message` is this call's alone.
        let ((this, socket), bytes) = unsafe {
            (
                Self::parts(raw),
                IovIterDest::from_raw((&raw mut (*message).msg_iter).cast()),
            )
        };
        from_result(|| Ok(this.receive(socket, bytes, MessageFlags(flags as u32))? as c_int))
    }
}
