// SPDX-License-Identifier: GPL-2.0

//! Once a chain stands in line, single sends cannot starve it.

use crate::budget::{Class, Class::Data, Denied};
use crate::harness::{explore, post, Sender, LIMIT};
use crate::sync::{Timeout, WaitError};

#[test]
fn try_acquire_does_not_pass_a_waiting_chain() {
    explore(|budget| {
        let (first, second) = (post(budget, Data, 1), post(budget, Data, 1));
        let chain = Sender::start_in_line(budget, LIMIT);
        for earlier in [first, second] {
            budget.complete(earlier);
            // The chain either waits still, or holds every slot.
            assert_eq!(budget.try_acquire(Data, 1).err(), Some(Denied::Busy));
        }
        budget.complete(chain.slots());
    });
}

/// Were the single send to go first, it would keep its slot and the chain would wait for ever.
#[test]
fn a_later_acquire_does_not_pass_a_waiting_chain() {
    explore(|budget| {
        let earlier = post(budget, Data, 1);
        let chain = Sender::start_in_line(budget, LIMIT);
        let single = Sender::start(budget, Data, 1, Timeout::Forever);
        budget.complete(earlier);
        budget.complete(chain.slots());
        budget.complete(single.slots());
    });
}

#[test]
fn a_waiter_that_gives_up_behind_a_chain_leaves_it_first() {
    explore(|budget| {
        let earlier = post(budget, Data, 1);
        let chain = Sender::start_in_line(budget, LIMIT);
        let signal = Timeout::FailsAfter(0, WaitError::Interrupted);
        let single = Sender::start(budget, Data, 1, signal);
        budget.complete(earlier);
        assert_eq!(
            single.outcome().err(),
            Some(Denied::Wait(WaitError::Interrupted))
        );
        budget.complete(chain.slots());
    });
}

#[test]
fn a_waiting_chain_holds_up_no_other_class() {
    explore(|budget| {
        let all = post(budget, Data, LIMIT);
        let chain = Sender::start_in_line(budget, 2);
        for class in [Class::Control, Class::Link, Class::Drain] {
            assert_eq!(budget.try_acquire(class, 1).err(), None);
        }
        budget.complete(all);
        budget.complete(chain.slots());
    });
}
