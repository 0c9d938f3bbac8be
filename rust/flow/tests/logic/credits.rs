// SPDX-License-Identifier: GPL-2.0

//! The reserved credits, and when credit is returned.

use sluice_flow::credits::Credits;

fn credits(buffers: u32) -> Credits {
    let mut credits = Credits::new(buffers);
    credits.meet(buffers);
    credits
}

fn spend_while(credits: &mut Credits, is_allowed: fn(&Credits) -> bool) -> u32 {
    let before = credits.available();
    for _ in 0..=before {
        if is_allowed(credits) {
            credits.spend(credits.posted());
        }
    }
    before - credits.available()
}

#[test]
fn the_smallest_queue_has_two_credits_for_data() {
    assert_eq!(spend_while(&mut credits(6), Credits::allow_data), 2);
}

#[test]
fn the_last_credit_goes_only_to_a_frame_that_grants_credit() {
    let mut credits = credits(6);
    assert_eq!(spend_while(&mut credits, Credits::allow_link), 5);
    credits.set_posted(7);
    assert_eq!(spend_while(&mut credits, Credits::allow_link), 1);
    credits.set_posted(8);
    assert!(!credits.allow_link());
}

#[test]
fn an_update_is_never_due_for_one_credit_and_always_before_data_starves() {
    for buffers in (6..100).chain([1000, 65_535]) {
        let (mut sender, mut receiver) = (credits(buffers), credits(buffers));
        receiver.set_posted(buffers + 1);
        assert!(!receiver.update_is_due(), "{buffers} buffers");
        receiver.set_posted(buffers + spend_while(&mut sender, Credits::allow_data));
        assert!(receiver.update_is_due(), "{buffers} buffers");
        receiver.spend(receiver.posted());
        assert_eq!(receiver.owed(), 0);
    }
}
