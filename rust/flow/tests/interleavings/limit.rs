// SPDX-License-Identifier: GPL-2.0

//! Racing senders never hold more than the queue has.

use crate::budget::{Class::Data, Denied};
use crate::harness::{explore, post, spawn, Budget, LIMIT};
use crate::sync::Timeout;
use loom::cell::UnsafeCell;
use std::rc::Rc;

#[test]
fn of_two_chains_that_do_not_both_fit_exactly_one_gets_slots() {
    explore(|budget| {
        let try_chain = |budget: &Budget| Ok(budget.try_acquire(Data, 3)?.spend(3));
        let rival = spawn(budget, try_chain);
        match (try_chain(budget), rival.join().unwrap()) {
            (Ok(slots), Err(Denied::Busy)) | (Err(Denied::Busy), Ok(slots)) => {
                assert_eq!(budget.taken(Data), 3);
                budget.complete(slots);
            }
            _ => panic!("both chains got slots, or neither"),
        }
    });
}

#[test]
fn a_race_denies_nobody_who_fits() {
    explore(|budget| {
        let earlier = post(budget, Data, 1);
        let completion = spawn(budget, |budget| budget.complete(earlier));
        let rival = spawn(budget, |budget| post(budget, Data, 1));
        let slots = [post(budget, Data, 2), rival.join().unwrap()];
        completion.join().unwrap();
        assert_eq!(budget.taken(Data), 3);
        slots.into_iter().for_each(|slots| budget.complete(slots));
    });
}

/// Any two of these chains share a slot, and loom fails unordered access to what it holds.
#[test]
fn a_slot_passes_from_one_holder_to_the_next() {
    explore(|budget| {
        let slot = Rc::new(UnsafeCell::new(()));
        let senders = [(); 2].map(|()| {
            let slot = slot.clone();
            spawn(budget, move |budget| {
                let _permit = budget.acquire(Data, 3, &mut Timeout::Forever).unwrap();
                slot.with_mut(|_| assert!(budget.taken(Data) <= LIMIT));
            })
        });
        if let Ok(_permit) = budget.try_acquire(Data, 2) {
            slot.with_mut(|_| ());
        }
        senders
            .into_iter()
            .for_each(|sender| sender.join().unwrap());
    });
}
