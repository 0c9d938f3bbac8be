// SPDX-License-Identifier: GPL-2.0

//! A smallest budget, and tasks that wait on it.

use crate::budget::{Class, Denied, InFlight, SendQueueBudget, MIN_DEPTH};
use crate::sync::Timeout;
use loom::sync::{Condvar, Mutex};
use loom::thread::{self, JoinHandle};
use std::sync::Arc;

/// The data slots of the smallest queue.
pub const LIMIT: u32 = 4;
const PREEMPTIONS: usize = 3;

pub type Budget = Arc<SendQueueBudget>;

loom::lazy_static! {
    static ref HAS_SLEPT: (Mutex<bool>, Condvar) = (Mutex::new(false), Condvar::new());
}

/// Runs `test` under each interleaving. It must give back all that it takes.
pub fn explore(test: impl Fn(&Budget) + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(PREEMPTIONS);
    model.check(move || {
        let budget = Arc::new(SendQueueBudget::new(MIN_DEPTH).unwrap());
        assert_eq!(budget.limit(Class::Data), LIMIT);
        test(&budget);
        for class in Class::ALL {
            assert_eq!((budget.taken(class), budget.waiters(class)), (0, 0));
        }
    });
}

pub fn post(budget: &Budget, class: Class, slots: u32) -> InFlight {
    budget.try_acquire(class, slots).unwrap().spend(slots)
}

pub fn spawn<T: 'static>(
    budget: &Budget,
    task: impl FnOnce(&Budget) -> T + 'static,
) -> JoinHandle<T> {
    let budget = budget.clone();
    thread::spawn(move || task(&budget))
}

/// A task that waits for slots and keeps them, so that it wakes nobody by returning them.
pub struct Sender(JoinHandle<Result<InFlight, Denied>>);

impl Sender {
    pub fn start(budget: &Budget, class: Class, slots: u32, mut timeout: Timeout) -> Self {
        Self(spawn(budget, move |budget| {
            Ok(budget.acquire(class, slots, &mut timeout)?.spend(slots))
        }))
    }

    /// Returns once the task stands in line for data slots. Once for each test.
    pub fn start_in_line(budget: &Budget, slots: u32) -> Self {
        let (has_slept, changed) = &*HAS_SLEPT;
        let tell = || {
            *HAS_SLEPT.0.lock().unwrap() = true;
            HAS_SLEPT.1.notify_one();
        };
        let sender = Self::start(budget, Class::Data, slots, Timeout::Watched(tell));
        let has_slept = has_slept.lock().unwrap();
        if !*has_slept {
            drop(changed.wait(has_slept).unwrap());
        }
        sender
    }

    pub fn outcome(self) -> Result<InFlight, Denied> {
        self.0.join().unwrap()
    }

    pub fn slots(self) -> InFlight {
        self.outcome().unwrap()
    }
}
