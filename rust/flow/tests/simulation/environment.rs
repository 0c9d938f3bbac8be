// SPDX-License-Identifier: GPL-2.0

//! What all parts of one run share: its dice, its clock and its coverage.

use crate::coverage::{Case, Coverage};
use std::cell::{Cell, RefCell};
use std::ops::RangeBounds;

pub struct Environment {
    dice: RefCell<fastrand::Rng>,
    coverage: RefCell<Coverage>,
    /// In nanoseconds.
    pub now: Cell<u64>,
}

impl Environment {
    pub fn new(seed: u64) -> Self {
        Self {
            dice: RefCell::new(fastrand::Rng::with_seed(seed)),
            coverage: RefCell::default(),
            now: Cell::new(0),
        }
    }

    pub fn number(&self, range: impl RangeBounds<u32>) -> u32 {
        self.dice.borrow_mut().u32(range)
    }

    pub fn chance(&self, percent: u32) -> bool {
        self.number(0..100) < percent
    }

    pub fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.number(0..choices.len() as u32) as usize]
    }

    pub fn note(&self, case: Case) {
        self.coverage.borrow_mut().note(case);
    }

    pub fn note_if(&self, holds: bool, case: Case) {
        if holds {
            self.note(case);
        }
    }

    pub fn into_coverage(self) -> Coverage {
        self.coverage.into_inner()
    }
}
