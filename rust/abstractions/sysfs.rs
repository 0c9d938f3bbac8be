// SPDX-License-Identifier: GPL-2.0

//! Directories of read-only numbers under `/sys/kernel`.
//!
//! C header: `include/linux/kobject.h`

use crate::bindings;
use core::ptr::NonNull;
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::types::Opaque;

#[repr(C)]
struct NumberFile {
    attribute: Opaque<bindings::kobj_attribute>,
    read: fn() -> u64,
}

impl NumberFile {
    /// # Safety
    ///
    /// `attribute` must be the field of a live `Self`, and `page` a writable page.
    unsafe extern "C" fn show(
        _: *mut bindings::kobject,
        attribute: *mut bindings::kobj_attribute,
        page: *mut c_char,
    ) -> isize {
        // SAFETY: `attribute` is the first field of a live `Self`.
        let number = (unsafe { &*attribute.cast::<Self>() }.read)();
        // SAFETY: `page` is the one that sysfs gave.
        unsafe { bindings::shim_sysfs_emit_u64(page, number) as isize }
    }
}

/// A sysfs directory. `Drop` sleeps until its readers have left.
///
/// # Invariants
///
/// `kobject` is owned and added. `files` holds every file that was created in it.
pub struct Directory {
    kobject: NonNull<bindings::kobject>,
    files: KVec<Pin<KBox<NumberFile>>>,
    children: KVec<Directory>,
}

// SAFETY: A kobject may be used and removed from any thread.
unsafe impl Send for Directory {}
// SAFETY: There are no `&self` methods.
unsafe impl Sync for Directory {}

impl Directory {
    /// # Safety
    ///
    /// `parent` must be a live kobject.
    unsafe fn new(name: &CStr, parent: *mut bindings::kobject) -> Result<Self> {
        // SAFETY: `name` is a C string, which is copied, and `parent` is live.
        let kobject = unsafe { bindings::kobject_create_and_add(name.as_char_ptr(), parent) };
        Ok(Self {
            kobject: NonNull::new(kobject).ok_or(ENOMEM)?,
            files: KVec::new(),
            children: KVec::new(),
        })
    }

    /// Creates `/sys/kernel/NAME`.
    pub fn under_kernel(name: &CStr) -> Result<Self> {
        // SAFETY: `kernel_kobj` is set at boot and lives for ever.
        unsafe { Self::new(name, bindings::kernel_kobj) }
    }

    /// Creates a directory in this one.
    pub fn add_directory(&mut self, name: &CStr) -> Result<&mut Self> {
        // SAFETY: `self.kobject` is live.
        let child = unsafe { Self::new(name, self.kobject.as_ptr()) }?;
        self.children.push(child, GFP_KERNEL)?;
        self.children.last_mut().ok_or(ENOMEM)
    }

    /// Creates a file that anyone may read, holding what `read` returns.
    pub fn add_number(&mut self, name: &'static CStr, read: fn() -> u64) -> Result {
        let mut attribute = bindings::kobj_attribute::default();
        attribute.attr.name = name.as_char_ptr();
        attribute.attr.mode = 0o444;
        attribute.__bindgen_anon_1.show = Some(NumberFile::show);
        let file = KBox::pin(
            NumberFile {
                attribute: Opaque::new(attribute),
                read,
            },
            GFP_KERNEL,
        )?;
        let attribute = core::ptr::from_ref::<NumberFile>(&file).cast_mut().cast();
        self.files.push(file, GFP_KERNEL)?;
        // SAFETY: `attribute` is pinned in `self.files`, which outlives the directory.
        to_result(unsafe {
            bindings::shim_sysfs_attr_init(attribute);
            bindings::shim_sysfs_create_file(self.kobject.as_ptr(), attribute)
        })
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        self.children.clear();
        // SAFETY: The kobject is owned and added. Deleting it waits for running `show` calls,
        // so `files` may go afterwards.
        unsafe {
            bindings::kobject_del(self.kobject.as_ptr());
            bindings::kobject_put(self.kobject.as_ptr());
        }
    }
}
