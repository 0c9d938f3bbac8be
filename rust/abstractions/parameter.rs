// SPDX-License-Identifier: GPL-2.0

//! Module parameters that root can change in sysfs, within a range.
//!
//! C header: `include/linux/moduleparam.h`

use crate::bindings;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};

/// A number in `/sys/module/*/parameters/`. Define one with [`parameters!`].
pub struct Parameter {
    value: Atomic<u32>,
    min: u32,
    max: u32,
}

impl Parameter {
    #[doc(hidden)]
    pub const fn new(default: u32, min: u32, max: u32) -> Self {
        Self {
            value: Atomic::new(default),
            min,
            max,
        }
    }

    /// The present value, which is within the range. Any context.
    pub fn get(&self) -> u32 {
        self.value.load(Relaxed)
    }

    /// Changes the value as a write to sysfs would, but clamped.
    #[cfg(sluice_test)]
    pub fn set(&self, value: u32) {
        self.value.store(value.clamp(self.min, self.max), Relaxed);
    }

    /// Takes one off the value, unless it is zero. Returns what it was.
    #[cfg(sluice_test)]
    pub fn count_down(&self) -> u32 {
        let mut value = self.get();
        while value != 0 {
            match self.value.cmpxchg(value, value - 1, Relaxed) {
                Ok(_) => break,
                Err(current) => value = current,
            }
        }
        value
    }

    /// Calls `access` with a descriptor for the C library functions that points at `number`.
    fn lend(number: &mut u32, access: impl FnOnce(&bindings::kernel_param) -> c_int) -> c_int {
        let mut descriptor = bindings::kernel_param::default();
        descriptor.__bindgen_anon_1.arg = core::ptr::from_mut(number).cast();
        access(&descriptor)
    }

    /// # Safety
    ///
    /// `text` must be null or a C string, and `entry` must be an [`Entry`].
    unsafe extern "C" fn store(text: *const c_char, entry: *const bindings::kernel_param) -> c_int {
        // SAFETY: An `Entry` points at a static `Parameter`.
        let this = unsafe { &*(*entry).__bindgen_anon_1.arg.cast::<Self>() };
        let mut number = 0;
        let status = Self::lend(&mut number, |to| {
            // SAFETY: `text` is as the function takes it, and `to` points at a `u32`.
            unsafe { bindings::param_set_uint_minmax(text, to, this.min, this.max) }
        });
        if status == 0 {
            this.value.store(number, Relaxed);
        }
        status
    }

    /// # Safety
    ///
    /// `page` must be a writable page, and `entry` must be an [`Entry`].
    unsafe extern "C" fn show(page: *mut c_char, entry: *const bindings::kernel_param) -> c_int {
        // SAFETY: An `Entry` points at a static `Parameter`.
        let this = unsafe { &*(*entry).__bindgen_anon_1.arg.cast::<Self>() };
        // SAFETY: `page` is writable, and `from` points at a `u32`.
        Self::lend(&mut this.get(), |from| unsafe {
            bindings::param_get_uint(page, from)
        })
    }
}

/// A [`Parameter`]'s entry in the module's table.
#[doc(hidden)]
#[repr(transparent)]
pub struct Entry(bindings::kernel_param);

// SAFETY: It is never changed, and points only at statics that are `Sync`.
unsafe impl Sync for Entry {}

impl Entry {
    pub const fn new(
        name: &'static CStr,
        parameter: &'static Parameter,
        module: &'static ThisModule,
    ) -> Self {
        static OPERATIONS: bindings::kernel_param_ops = bindings::kernel_param_ops {
            flags: 0,
            set: Some(Parameter::store),
            get: Some(Parameter::show),
            free: None,
        };
        Self(bindings::kernel_param {
            name: kernel::str::as_char_ptr_in_const_context(name),
            mod_: module.as_ptr().cast(),
            ops: &OPERATIONS,
            perm: 0o644,
            level: -1,
            flags: 0,
            __bindgen_anon_1: bindings::kernel_param__bindgen_ty_1 {
                arg: core::ptr::from_ref(parameter).cast_mut().cast(),
            },
        })
    }
}

/// `text` as an array, for the `.modinfo` section.
#[doc(hidden)]
pub const fn modinfo<const N: usize>(text: &str) -> [u8; N] {
    match text.as_bytes().first_chunk() {
        Some(bytes) => *bytes,
        None => [0; N],
    }
}

/// Defines static [`Parameter`]s, each as `STATIC("name") = default, min..=max, "description";`.
macro_rules! parameters {
    ($($static:ident($name:literal) = $default:expr, $min:tt..=$max:tt, $about:literal;)*) => {$(
        #[doc = $about]
        pub static $static: $crate::abstractions::parameter::Parameter =
            $crate::abstractions::parameter::Parameter::new($default, $min, $max);

        #[allow(unsafe_code)]
        const _: () = {
            use $crate::abstractions::parameter::{modinfo, Entry};

            #[link_section = "__param"]
            #[used(compiler)]
            static ENTRY: Entry = Entry::new(::kernel::c_str!($name), &$static, $crate::THIS_MODULE);

            const ABOUT: &str = concat!("parm=", $name, ":", $about, "\0parmtype=", $name, ":uint\0");
            #[link_section = ".modinfo"]
            #[used(compiler)]
            static MODINFO: [u8; ABOUT.len()] = modinfo(ABOUT);
        };
    )*};
}
pub(crate) use parameters;
