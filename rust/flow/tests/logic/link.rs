// SPDX-License-Identifier: GPL-2.0

//! When link frames are due, and how a window grows.

use crate::fixtures::*;
use sluice_flow::frame::{Body, Frame, Segment};
use sluice_flow::plan::{Pace, Stall};
use sluice_flow::sequence::Seq;

#[test]
fn the_accepting_end_is_silent_until_it_has_heard_a_frame() {
    let mut link = silent_link(SIZES);
    link.outbound.write(1);
    link.offer_landing(LANDING);
    assert_eq!(link.next_frame(4, Pace::Flush).err(), Some(Stall::Idle));
    assert_eq!((link.next_link_frame(), link.has_heard()), (None, false));
    link.receive(&first_frame(Body::Link(None))).unwrap();
    assert!(link.has_heard() && link.next_link_frame().is_some());
    assert_eq!(send_all(&mut link).len(), 1);
}

#[test]
fn a_greeting_draws_one_answer_and_the_answer_none() {
    let (mut caller, mut callee) = (silent_link(SIZES), silent_link(SIZES));
    caller.greet();
    let greeting = caller.next_link_frame().unwrap();
    caller.spend(&greeting);
    callee.receive(&greeting).unwrap();
    callee.credits.set_posted(BUFFERS + 1);
    let answer = callee.next_link_frame().unwrap();
    callee.spend(&answer);
    caller.receive(&answer).unwrap();
    caller.credits.set_posted(BUFFERS + 1);
    assert_eq!(
        (caller.next_link_frame(), callee.next_link_frame()),
        (None, None)
    );
}

#[test]
fn data_carries_the_answer_in_place_of_a_link_frame() {
    let mut link = open_link();
    link.receive(&Frame {
        wants_answer: true,
        ..carrying(segment(0, 1))
    })
    .unwrap();
    assert!(link.next_link_frame().is_some());
    link.outbound.write(1);
    send_all(&mut link);
    assert_eq!(link.next_link_frame(), None);
}

#[test]
fn a_growing_window_holds_still_until_it_is_used_up() {
    for capacity in [WINDOW, 8 * WINDOW] {
        let mut link = open_link();
        link.receive(&carrying(Segment {
            bulk: true,
            ..segment(0, WINDOW - 1)
        }))
        .unwrap();
        link.inbound.consume(WINDOW - 1);
        assert_eq!(link.inbound.receipt().limit, Seq::ORIGIN + WINDOW);
        assert!(!link.inbound.is_ready_to_grow());

        link.receive(&carrying(segment(WINDOW - 1, 1))).unwrap();
        assert!(link.inbound.is_ready_to_grow());
        link.grow_window(capacity);
        let receipt = link.next_link_frame().unwrap().receipt;
        assert_eq!(receipt.limit, link.inbound.read() + capacity);
        assert_eq!(1 << receipt.window_order, capacity);
    }
}

#[test]
fn a_grant_lapses_when_the_peers_ring_grows() {
    let mut link = open_link();
    link.receive(&first_frame(Body::Link(Some(LANDING))))
        .unwrap();
    let mut frame = first_frame(Body::Link(None));
    link.receive(&frame).unwrap();
    assert_eq!(link.peer_landing(), Some(LANDING));
    frame.receipt.window_order += 1;
    link.receive(&frame).unwrap();
    assert_eq!(link.peer_landing(), None);
}
