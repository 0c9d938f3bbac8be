// SPDX-License-Identifier: GPL-2.0

//! A ring of bytes that the CPU and the adapter share.

use sluice_flow::sequence::Seq;
use std::cell::RefCell;
use std::rc::Rc;

#[derive(Clone)]
pub struct Ring(Rc<RefCell<Vec<u8>>>);

impl Ring {
    pub fn new(size: u32) -> Self {
        Self(Rc::new(RefCell::new(vec![0; size as usize])))
    }

    pub fn size(&self) -> u32 {
        self.0.borrow().len() as u32
    }

    pub fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    /// Where a run starts, and how much of it comes before the ring's end.
    fn split(&self, start: Seq, length: usize) -> (usize, usize) {
        let size = self.size() as usize;
        assert!(length <= size, "{length} bytes in a ring of {size}");
        let offset = start.0 as usize % size;
        (offset, length.min(size - offset))
    }

    pub fn write(&self, start: Seq, bytes: &[u8]) {
        let (offset, first) = self.split(start, bytes.len());
        let mut ring = self.0.borrow_mut();
        ring[offset..][..first].copy_from_slice(&bytes[..first]);
        ring[..bytes.len() - first].copy_from_slice(&bytes[first..]);
    }

    pub fn read(&self, start: Seq, length: u32) -> Vec<u8> {
        let (offset, first) = self.split(start, length as usize);
        let ring = self.0.borrow();
        [&ring[offset..][..first], &ring[..length as usize - first]].concat()
    }

    /// A larger ring, up to `limit`, with the same `length` bytes from `start`.
    pub fn grown(&self, limit: u32, start: Seq, length: u32) -> Self {
        let ring = Self::new((self.size() * 8).min(limit));
        ring.write(start, &self.read(start, length));
        ring
    }
}
