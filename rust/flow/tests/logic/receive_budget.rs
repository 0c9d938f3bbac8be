// SPDX-License-Identifier: GPL-2.0

//! Receives are deferred, never dropped.

use proptest::prelude::*;
use sluice_flow::handshake::BUFFERS;
use sluice_flow::receive_budget::ReceiveBudget;

/// Refills a queue that takes `room` buffers, and returns those that it took.
fn refill(budget: &mut ReceiveBudget, room: usize) -> Vec<u32> {
    let mut posted = Vec::new();
    let outcome =
        budget.refill(|index| (posted.len() < room).then(|| posted.push(index)).ok_or(()));
    assert_eq!(outcome.is_err(), budget.deferred() > 0);
    posted
}

#[test]
fn the_smallest_queue_keeps_a_drain_slot_and_satisfies_the_handshake() {
    let mut budget = ReceiveBudget::new(ReceiveBudget::MIN_DEPTH);
    assert_eq!(refill(&mut budget, 100), [0, 1, 2, 3, 4, 5]);
    assert_eq!(refill(&mut budget, 100), []);
    assert!(BUFFERS.contains(&budget.buffers()));
}

#[test]
fn a_refused_buffer_is_not_advertised_and_goes_first_next_time() {
    let mut budget = ReceiveBudget::new(7);
    assert_eq!(refill(&mut budget, 4), [0, 1, 2, 3]);
    assert_eq!((budget.posted(), budget.deferred()), (4, 2));
    budget.consumed();
    assert_eq!(refill(&mut budget, 100), [4, 5, 0]);
    assert_eq!((budget.posted(), budget.deferred()), (7, 0));
}

proptest! {
    #[test]
    fn every_buffer_is_in_the_queue_once_or_deferred(
        depth in 7..20u32,
        rounds in prop::collection::vec((0..20usize, 0..20usize), 0..50),
    ) {
        let mut budget = ReceiveBudget::new(depth);
        let (mut queue, mut total) = (Vec::new(), 0);
        for (room, filled) in rounds {
            for index in refill(&mut budget, room) {
                prop_assert!(index < depth - 1 && !queue.contains(&index));
                queue.push(index);
                total += 1;
            }
            queue.drain(..filled.min(queue.len())).for_each(|_| budget.consumed());
            prop_assert_eq!(budget.posted(), total);
            prop_assert_eq!(queue.len() as u32 + budget.deferred(), depth - 1);
        }
    }
}
