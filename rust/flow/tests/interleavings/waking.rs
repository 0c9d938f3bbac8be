// SPDX-License-Identifier: GPL-2.0

//! A waiter whose slots are free does not stay asleep, whoever else comes or goes.

use crate::budget::{Class::Data, Denied};
use crate::harness::{explore, post, spawn, Sender, LIMIT};
use crate::sync::{Timeout, WaitError};

#[test]
fn a_completion_wakes_a_waiter() {
    explore(|budget| {
        let all = post(budget, Data, LIMIT);
        let sender = Sender::start(budget, Data, 1, Timeout::Forever);
        budget.complete(all);
        budget.complete(sender.slots());
    });
}

#[test]
fn the_refund_of_a_partial_post_wakes_a_waiter() {
    explore(|budget| {
        let permit = budget.try_acquire(Data, LIMIT).unwrap();
        let sender = Sender::start(budget, Data, LIMIT - 1, Timeout::Forever);
        let accepted = permit.spend(1);
        budget.complete(sender.slots());
        budget.complete(accepted);
    });
}

#[test]
fn a_chain_gathers_its_slots_from_racing_completions() {
    explore(|budget| {
        let (first, second) = (post(budget, Data, 2), post(budget, Data, 2));
        let chain = Sender::start(budget, Data, 3, Timeout::Forever);
        let completion = spawn(budget, |budget| budget.complete(first));
        budget.complete(second);
        completion.join().unwrap();
        budget.complete(chain.slots());
    });
}

#[test]
fn one_completion_serves_every_waiter_that_fits() {
    explore(|budget| {
        let all = post(budget, Data, LIMIT);
        let senders = [1, 3].map(|slots| Sender::start(budget, Data, slots, Timeout::Forever));
        budget.complete(all);
        senders
            .map(Sender::slots)
            .into_iter()
            .for_each(|slots| budget.complete(slots));
    });
}

#[test]
fn an_interrupted_waiter_passes_on_the_wake_up_that_it_swallowed() {
    explore(|budget| {
        let all = post(budget, Data, LIMIT);
        let signal = Timeout::FailsAfter(0, WaitError::Interrupted);
        let quitter = Sender::start(budget, Data, 2, signal);
        let stayer = Sender::start(budget, Data, 2, Timeout::Forever);
        budget.complete(all);
        let kept = stayer.slots();
        match quitter.outcome() {
            Ok(slots) => budget.complete(slots),
            Err(denied) => assert_eq!(denied, Denied::Wait(WaitError::Interrupted)),
        }
        budget.complete(kept);
    });
}

/// No slot comes back here, so only the chain's leaving can wake the other.
#[test]
fn a_chain_that_times_out_makes_way_and_takes_nothing() {
    explore(|budget| {
        let most = post(budget, Data, LIMIT - 1);
        let chain = Sender::start(budget, Data, 2, Timeout::FailsAfter(0, WaitError::TimedOut));
        let single = budget
            .acquire(Data, 1, &mut Timeout::Forever)
            .unwrap()
            .spend(1);
        assert_eq!(
            chain.outcome().err(),
            Some(Denied::Wait(WaitError::TimedOut))
        );
        assert_eq!(budget.taken(Data), LIMIT);
        budget.complete(single);
        budget.complete(most);
    });
}
