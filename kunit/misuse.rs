// SPDX-License-Identifier: GPL-2.0

//! Code that must not compile. Each comment names the error that its line has to give.

#![allow(dead_code)]

use crate::abstractions::verbs::send_ring::Chain;
use crate::flow::budget::{Class, InFlight, Permit, SendQueueBudget};
use crate::queue::QueuePair;
use kernel::sync::ArcBorrow;

fn post_without_a_permit(pair: ArcBorrow<'_, QueuePair>) {
    let _ = pair.post(|chain: &mut Chain<'_>| chain.mark()); // E0061
}

fn post_with_a_number_for_a_permit(pair: ArcBorrow<'_, QueuePair>) {
    let _ = pair.post(1, |chain| chain.mark()); // E0308
}

fn post_beneath_the_budget(pair: &QueuePair) {
    let _ = &pair.queues; // E0616
}

fn post_twice(pair: ArcBorrow<'_, QueuePair>, permit: Permit<'_>) {
    let _ = pair.post(permit, |chain| chain.mark());
    let _ = pair.post(permit, |chain| chain.mark()); // E0382
}

fn copy_a_permit(permit: Permit<'_>) {
    let _ = Clone::clone(&permit); // E0277
}

fn enlarge_a_permit(mut permit: Permit<'_>) {
    permit.slots += 1; // E0616
}

fn return_slots_twice(budget: &SendQueueBudget, in_flight: InFlight) {
    budget.complete(in_flight);
    budget.complete(in_flight); // E0382
}

fn outlive_the_budget(budget: SendQueueBudget) {
    let permit = budget.try_acquire(Class::Data, 1);
    drop(budget); // E0505
    drop(permit);
}
