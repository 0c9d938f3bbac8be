// SPDX-License-Identifier: GPL-2.0

//! The send queue's classes and permits.

use proptest::prelude::*;
use sluice_flow::budget::{Class, Denied, SendQueueBudget, MIN_DEPTH};
use sluice_flow::plan::SHORTEST_CHAIN;
use sluice_flow::sync::{Timeout, WaitError};

fn budget(depth: u32) -> SendQueueBudget {
    SendQueueBudget::new(depth).unwrap()
}

fn limits(depth: u32) -> [u32; 4] {
    let budget = budget(depth);
    Class::ALL.map(|class| budget.limit(class))
}

/// Turns a sleep, which would hang the test, into an error.
fn no_sleep() -> Timeout {
    Timeout::FailsAfter(0, WaitError::TimedOut)
}

#[test]
fn the_smallest_queue_has_one_slot_for_each_reserve() {
    assert_eq!(limits(7), [4, 1, 1, 1]);
}

#[test]
fn the_classes_share_out_exactly_the_depth() {
    for depth in (0..=300).chain([16_384, 1 << 31, u32::MAX]) {
        let [data, reserves @ ..] = limits(depth);
        assert_eq!(data + reserves.iter().sum::<u32>(), depth);
        if depth >= MIN_DEPTH {
            assert!(data >= SHORTEST_CHAIN.max(depth / 2), "depth {depth}");
            assert!(!reserves.contains(&0), "depth {depth}");
        }
    }
}

#[test]
fn what_a_class_can_never_give_is_denied_without_waiting() {
    let budget = budget(31);
    for class in Class::ALL {
        for slots in [0, budget.limit(class) + 1, 1 << 31, u32::MAX] {
            assert_eq!(
                budget.try_acquire(class, slots).err(),
                Some(Denied::Impossible)
            );
            assert_eq!(
                budget.acquire(class, slots, &mut no_sleep()).err(),
                Some(Denied::Impossible)
            );
        }
    }
}

#[test]
fn a_wait_that_is_cut_short_says_why_and_leaves_no_trace() {
    let budget = budget(7);
    let _most = budget.try_acquire(Class::Data, 3).unwrap();
    for error in [WaitError::Interrupted, WaitError::TimedOut] {
        let outcome = budget.acquire(Class::Data, 2, &mut Timeout::FailsAfter(0, error));
        assert_eq!(outcome.err(), Some(Denied::Wait(error)));
        assert_eq!(budget.try_acquire(Class::Data, 1).err(), None);
    }
}

#[test]
fn a_permit_knows_its_budget_class_and_size() {
    let (own, other) = (budget(31), budget(31));
    let permit = own.try_acquire(Class::Link, 2).unwrap();
    assert!(permit.is_from(&own) && !permit.is_from(&other));
    assert_eq!((permit.class(), permit.slots()), (Class::Link, 2));
    assert_eq!(permit.spend(1).class(), Class::Link);
}

#[test]
fn only_completion_returns_posted_slots() {
    let budget = budget(7);
    let _ = budget.try_acquire(Class::Data, 4).unwrap().spend(3);
    assert_eq!(budget.taken(Class::Data), 3);
}

#[test]
fn a_closed_budget_takes_slots_back_and_gives_only_the_drain_slot() {
    let budget = budget(7);
    let in_flight = budget.try_acquire(Class::Data, 4).unwrap().spend(4);
    budget.close();
    budget.close();
    budget.complete(in_flight);
    assert_eq!(budget.taken(Class::Data), 0);
    for class in Class::ALL {
        let expected = (class != Class::Drain).then_some(Denied::Closed);
        assert_eq!(budget.try_acquire(class, 1).err(), expected);
        assert_eq!(budget.acquire(class, 1, &mut no_sleep()).err(), expected);
    }
}

proptest! {
    #[test]
    fn each_class_counts_its_own_permits_and_posts(
        depth in 7..40u32,
        steps in prop::collection::vec((0..5u8, 0..4usize, 1..6u32), 0..200),
    ) {
        let budget = budget(depth);
        let (mut permits, mut posts, mut taken) = (Vec::new(), Vec::new(), [0; 4]);
        for (action, index, count) in steps {
            match action {
                0 | 1 => {
                    let class = Class::ALL[index];
                    let permit = budget.try_acquire(class, count);
                    prop_assert_eq!(permit.is_ok(), taken[index] + count <= budget.limit(class));
                    taken[index] += if permit.is_ok() { count } else { 0 };
                    permits.extend(permit);
                }
                2 if index < permits.len() => {
                    let permit = permits.remove(index);
                    taken[permit.class() as usize] -= permit.slots();
                }
                3 if index < permits.len() => {
                    let (permit, accepted) = (permits.remove(index), count - 1);
                    let live = accepted.min(permit.slots());
                    taken[permit.class() as usize] -= permit.slots() - live;
                    posts.push((permit.spend(accepted), live));
                }
                4 if index < posts.len() => {
                    let (in_flight, live) = posts.remove(index);
                    taken[in_flight.class() as usize] -= live;
                    budget.complete(in_flight);
                }
                _ => {}
            }
            prop_assert_eq!(Class::ALL.map(|class| budget.taken(class)), taken);
        }
    }
}
