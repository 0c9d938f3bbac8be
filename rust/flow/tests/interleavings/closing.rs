// SPDX-License-Identifier: GPL-2.0

//! Closing ends every wait but the drain marker's.

use crate::budget::{Class, Class::Data, Denied};
use crate::harness::{explore, post, spawn, Sender, LIMIT};
use crate::sync::Timeout;

fn closing_denies_waiters_in(classes: [Class; 2]) {
    explore(move |budget| {
        let all = [(Data, LIMIT), (Class::Control, 1), (Class::Link, 1)]
            .map(|(class, slots)| post(budget, class, slots));
        let senders = classes.map(|class| Sender::start(budget, class, 1, Timeout::Forever));
        budget.close();
        for sender in senders {
            assert_eq!(sender.outcome().err(), Some(Denied::Closed));
        }
        all.into_iter().for_each(|slots| budget.complete(slots));
    });
}

#[test]
fn closing_wakes_a_whole_line() {
    closing_denies_waiters_in([Data, Data]);
}

#[test]
fn closing_wakes_the_reserved_classes() {
    closing_denies_waiters_in([Class::Control, Class::Link]);
}

#[test]
fn dismissal_sends_the_line_away_and_leaves_the_slots_usable() {
    explore(|budget| {
        let all = post(budget, Data, LIMIT);
        let senders = [1, 1].map(|slots| Sender::start(budget, Data, slots, Timeout::Forever));
        budget.dismiss_waiters(Data);
        for sender in senders {
            assert_eq!(sender.outcome().err(), Some(Denied::Closed));
        }
        budget.complete(all);
        assert!(budget.try_acquire(Data, LIMIT).is_ok());
    });
}

#[test]
fn closing_spares_the_drain_marker() {
    explore(|budget| {
        let earlier = post(budget, Class::Drain, 1);
        let teardown = Sender::start(budget, Class::Drain, 1, Timeout::Forever);
        budget.close();
        budget.complete(earlier);
        budget.complete(teardown.slots());
    });
}

#[test]
fn closing_holds_against_a_racing_completion() {
    explore(|budget| {
        let earlier = post(budget, Data, 1);
        let completion = spawn(budget, |budget| budget.complete(earlier));
        budget.close();
        completion.join().unwrap();
        assert_eq!(budget.try_acquire(Data, 1).err(), Some(Denied::Closed));
    });
}
