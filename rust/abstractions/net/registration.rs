// SPDX-License-Identifier: GPL-2.0

//! Adds a [`Protocol`] to `AF_INET` and `AF_INET6`.
//!
//! C header: `include/net/protocol.h`

use super::calls::Calls;
use super::protocol::Protocol;
use crate::bindings;
use core::mem::ManuallyDrop;
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::types::Opaque;

struct Tables {
    proto: Opaque<bindings::proto>,
    switch: Opaque<bindings::inet_protosw>,
}

/// One family's tables.
///
/// # Invariants
///
/// `proto` is registered. So is `switch` if there is a `withdraw`, which unregisters it.
struct Family {
    tables: ManuallyDrop<Pin<KBox<Tables>>>,
    withdraw: Option<unsafe extern "C" fn(*mut bindings::inet_protosw)>,
    module: &'static ThisModule,
}

impl Family {
    fn new<T: Protocol>(suffix: &[u8], operations: &'static bindings::proto_ops) -> Result<Self> {
        let mut proto = Calls::<T>::proto();
        // The name keeps its last byte, a zero.
        let name = [T::NAME.to_bytes(), suffix].into_iter().flatten();
        for (to, from) in proto.name.iter_mut().take(31).zip(name) {
            *to = *from;
        }
        let tables = KBox::pin(
            Tables {
                proto: Opaque::new(proto),
                switch: Opaque::zeroed(),
            },
            GFP_KERNEL,
        )?;
        let switch = bindings::inet_protosw {
            type_: bindings::SOCK_STREAM as u16,
            protocol: T::NUMBER,
            prot: tables.proto.get(),
            ops: operations,
            ..Default::default()
        };
        // SAFETY: Nobody else has the tables yet, and they are pinned until unregistered.
        to_result(unsafe {
            tables.switch.get().write(switch);
            bindings::proto_register(tables.proto.get(), 1)
        })?;
        Ok(Self {
            tables: ManuallyDrop::new(tables),
            withdraw: None,
            module: T::MODULE,
        })
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        if let Some(withdraw) = self.withdraw {
            // SAFETY: The switch is registered.
            unsafe { withdraw(self.tables.switch.get()) };
            // SAFETY: The module is this code's own, or outlives it.
            if unsafe { bindings::shim_module_is_live(self.module.as_ptr().cast()) } {
                // Socks may still point at the table, so it has to stay.
                return;
            }
        }
        // SAFETY: It is registered, and a module that is going has no socks. The box is not
        // used again. As for any modular protocol, this relies on no `inet_create` being stalled
        // between its lookup and its module reference for the whole of an unload.
        unsafe {
            bindings::proto_unregister(self.tables.proto.get());
            ManuallyDrop::drop(&mut self.tables);
        }
    }
}

/// Keeps a [`Protocol`] available until the module is unloaded. `Drop` sleeps.
pub struct Registration {
    _v4: Family,
    #[cfg(CONFIG_IPV6)]
    _v6: Family,
}

// SAFETY: It may be unregistered from any thread.
unsafe impl Send for Registration {}
// SAFETY: There are no `&self` methods.
unsafe impl Sync for Registration {}

impl Registration {
    /// Registers `T`. Make this the last step of loading: sockets appear at once.
    pub fn new<T: Protocol>() -> Result<Self> {
        let mut v4 = Family::new::<T>(b"", Calls::<T>::V4)?;
        #[cfg(CONFIG_IPV6)]
        let v6 = {
            let mut v6 = Family::new::<T>(b"v6", Calls::<T>::V6)?;
            // SAFETY: The switch is filled in, and pinned until it is withdrawn.
            to_result(unsafe { bindings::inet6_register_protosw(v6.tables.switch.get()) })?;
            v6.withdraw = Some(bindings::inet6_unregister_protosw);
            v6
        };
        // SAFETY: As above.
        unsafe { bindings::inet_register_protosw(v4.tables.switch.get()) };
        v4.withdraw = Some(bindings::inet_unregister_protosw);
        Ok(Self {
            _v4: v4,
            #[cfg(CONFIG_IPV6)]
            _v6: v6,
        })
    }
}
