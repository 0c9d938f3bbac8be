// SPDX-License-Identifier: GPL-2.0

//! Adds a stream protocol to `AF_INET`.
//!
//! C header: `include/net/protocol.h`

use super::socket::{MessageFlags, Shutdown, Socket};
use super::{from_sockaddr, to_sockaddr};
use crate::bindings;
use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::net::SocketAddrV4;
use kernel::error::{from_result, to_result};
use kernel::iov::{IovIterDest, IovIterSource};
use kernel::prelude::*;
use kernel::types::{ForeignOwnable, Opaque};

/// The per-socket state of a protocol, and its socket calls. All run in process context, and
/// any number at once, except that `close` runs alone and last.
pub trait Protocol: Send + Sync + Sized + 'static {
    /// The name in `/proc/net/protocols`.
    const NAME: &'static CStr;
    /// The third argument of `socket`.
    const NUMBER: u16;
    /// The module that sockets keep loaded.
    const MODULE: &'static ThisModule;

    /// The state of a new socket.
    fn new() -> impl PinInit<Self>;
    /// `bind`.
    fn bind(&self, socket: &Socket, address: SocketAddrV4) -> Result;
    /// `listen`.
    fn listen(&self, socket: &Socket, backlog: u32) -> Result;
    /// `accept`, into `child` and its `state`, which nobody else can reach yet.
    fn accept(&self, socket: &Socket, flags: MessageFlags, state: &Self, child: &Socket) -> Result;
    /// `connect`.
    fn connect(&self, socket: &Socket, address: SocketAddrV4, flags: MessageFlags) -> Result;
    /// `getsockname`.
    fn local_address(&self) -> SocketAddrV4;
    /// `getpeername`. With `even_if_gone`, as `accept` asks, a connection that is over counts.
    fn peer_address(&self, even_if_gone: bool) -> Result<SocketAddrV4>;
    /// `sendmsg`. `EPIPE` is turned into the pending error, or raises `SIGPIPE`.
    fn send(
        &self,
        socket: &Socket,
        bytes: &mut IovIterSource<'_>,
        flags: MessageFlags,
    ) -> Result<usize>;
    /// `recvmsg`.
    fn receive(
        &self,
        socket: &Socket,
        bytes: &mut IovIterDest<'_>,
        flags: MessageFlags,
    ) -> Result<usize>;
    /// The bits of [`poll`](super::socket::poll) that hold. Must not sleep.
    fn poll(&self, socket: &Socket) -> u32;
    /// `shutdown`.
    fn shutdown(&self, socket: &Socket, how: Shutdown) -> Result;
    /// `setsockopt` of an integer, at any level but `SOL_SOCKET`.
    fn set_option(&self, level: u32, name: u32, value: i32) -> Result;
    /// `getsockopt` of an integer, at any level but `SOL_SOCKET`.
    fn option(&self, level: u32, name: u32) -> Result<i32>;
    /// The last reference to the socket is gone.
    fn close(&self, socket: &Socket);
}

struct Tables {
    proto: Opaque<bindings::proto>,
    switch: Opaque<bindings::inet_protosw>,
}

/// Keeps a [`Protocol`] available until the module is unloaded. `Drop` sleeps.
///
/// # Invariants
///
/// Both tables are registered.
pub struct Registration<T: Protocol>(ManuallyDrop<Pin<KBox<Tables>>>, PhantomData<T>);

// SAFETY: It may be unregistered from any thread.
unsafe impl<T: Protocol> Send for Registration<T> {}
// SAFETY: There are no `&self` methods.
unsafe impl<T: Protocol> Sync for Registration<T> {}

impl<T: Protocol> Registration<T> {
    /// Registers the protocol. Make this the last step of loading: sockets appear at once.
    pub fn new() -> Result<Self> {
        let mut proto = bindings::proto {
            owner: T::MODULE.as_ptr().cast(),
            obj_size: size_of::<bindings::shim_sock>() as u32,
            init: Some(Calls::<T>::init),
            destroy: Some(Calls::<T>::destroy),
            unhash: Some(Calls::<T>::unhash),
            ..Default::default()
        };
        // The name keeps its last byte, a zero.
        for (to, from) in proto.name.iter_mut().take(31).zip(T::NAME.to_bytes()) {
            *to = *from;
        }
        let tables = KBox::pin(
            Tables {
                proto: Opaque::new(proto),
                switch: Opaque::zeroed(),
            },
            GFP_KERNEL,
        )?;
        // SAFETY: The table is filled in, and pinned until it is unregistered.
        to_result(unsafe { bindings::proto_register(tables.proto.get(), 1) })?;
        // SAFETY: As above, and the operations are static.
        unsafe {
            tables.switch.get().write(bindings::inet_protosw {
                type_: bindings::SOCK_STREAM as u16,
                protocol: T::NUMBER,
                prot: tables.proto.get(),
                ops: Calls::<T>::OPERATIONS,
                ..Default::default()
            });
            bindings::inet_register_protosw(tables.switch.get());
        }
        Ok(Self(ManuallyDrop::new(tables), PhantomData))
    }
}

impl<T: Protocol> Drop for Registration<T> {
    fn drop(&mut self) {
        // SAFETY: It is registered.
        unsafe { bindings::inet_unregister_protosw(self.0.switch.get()) };
        // SAFETY: The module is this code's own, or outlives it.
        if unsafe { bindings::shim_module_is_live(T::MODULE.as_ptr().cast()) } {
            // Socks may still point at the table, so it has to stay.
            return;
        }
        // SAFETY: It is registered, and a module that is going has no socks. The box is not
        // used again. As for any modular protocol, this relies on no `inet_create` being stalled
        // between its lookup and its module reference for the whole of an unload.
        unsafe {
            bindings::proto_unregister(self.0.proto.get());
            ManuallyDrop::drop(&mut self.0);
        }
    }
}

/// The C entry points.
///
/// # Safety
///
/// The socket layer calls each with the arguments that `struct proto` or `struct proto_ops`
/// documents. Every sock of the protocol is a `shim_sock`, which from a successful `init` until
/// `destroy` owns a `Pin<KBox<T>>`.
struct Calls<T>(PhantomData<T>);

#[allow(clippy::missing_safety_doc)] // One contract covers them all; see above.
impl<T: Protocol> Calls<T> {
    const OPERATIONS: &'static bindings::proto_ops = &bindings::proto_ops {
        family: bindings::AF_INET as c_int,
        owner: T::MODULE.as_ptr().cast(),
        release: Some(Self::release),
        bind: Some(Self::bind),
        connect: Some(Self::connect),
        socketpair: Some(bindings::sock_no_socketpair),
        accept: Some(Self::accept),
        getname: Some(Self::getname),
        poll: Some(Self::poll),
        ioctl: Some(bindings::sock_no_ioctl),
        listen: Some(Self::listen),
        shutdown: Some(Self::shutdown),
        setsockopt: Some(Self::setsockopt),
        getsockopt_iter: Some(Self::getsockopt),
        sendmsg: Some(Self::sendmsg),
        recvmsg: Some(Self::recvmsg),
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

    unsafe fn address(raw: *mut bindings::sockaddr_unsized, size: c_int) -> Result<SocketAddrV4> {
        if size < size_of::<bindings::sockaddr_in>() as c_int {
            return Err(EINVAL);
        }
        // SAFETY: `raw` has `size` bytes.
        unsafe { from_sockaddr(raw) }
    }

    fn blocking(file_flags: c_int) -> MessageFlags {
        match file_flags as u32 & bindings::SHIM_O_NONBLOCK {
            0 => MessageFlags(0),
            _ => MessageFlags::DONT_WAIT,
        }
    }

    unsafe extern "C" fn init(sk: *mut bindings::sock) -> c_int {
        from_result(|| {
            let state = KBox::pin_init(T::new(), GFP_KERNEL_ACCOUNT)?;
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
        let ((this, socket), address) = unsafe { (Self::parts(raw), Self::address(address, size)) };
        from_result(|| this.bind(socket, address?).map(|()| 0))
    }

    unsafe extern "C" fn connect(
        raw: *mut bindings::socket,
        address: *mut bindings::sockaddr_unsized,
        size: c_int,
        flags: c_int,
    ) -> c_int {
        // SAFETY: These are the socket layer's arguments.
        let ((this, socket), address) = unsafe { (Self::parts(raw), Self::address(address, size)) };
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
                    bindings::AF_INET as c_int,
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
                bindings::shim_sk_set_protocol(sk, T::NUMBER);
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
            // SAFETY: `name` has room for an address of the socket's family.
            unsafe {
                name.cast::<bindings::sockaddr_in>()
                    .write_unaligned(to_sockaddr(address))
            };
            Ok(size_of::<bindings::sockaddr_in>() as c_int)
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
