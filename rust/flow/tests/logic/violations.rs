// SPDX-License-Identifier: GPL-2.0

//! Each way for a well-formed frame to break the protocol, beside the nearest frame that does not.

use crate::fixtures::*;
use sluice_flow::frame::{Body, End, Frame, Receipt, Segment, Violation};
use sluice_flow::link::Link;
use sluice_flow::sequence::Seq;

const BACK_ONE: u32 = u32::MAX;

#[track_caller]
fn refuses(mut link: Link, frame: Frame, violation: Violation) {
    let before = snapshot(&link);
    assert_eq!(link.receive(&frame), Err(violation), "{frame:?}");
    assert_eq!(snapshot(&link), before);
}

#[track_caller]
fn accepts(mut link: Link, frame: Frame) -> Link {
    assert_eq!(link.receive(&frame), Ok(()), "{frame:?}");
    link
}

fn after_sending_one_frame(length: u32) -> Link {
    let mut link = open_link();
    link.outbound.write(length);
    assert_eq!(send_all(&mut link).len(), 1);
    link
}

fn receipt(ack: u32, limit: u32, window_order: u8) -> Frame {
    let (ack, limit) = (Seq::ORIGIN + ack, Seq::ORIGIN + limit);
    Frame {
        receipt: Receipt {
            ack,
            limit,
            window_order,
        },
        ..first_frame(Body::Link(None))
    }
}

#[test]
fn a_frame_beyond_the_advertised_buffers_has_no_credit() {
    let frame = first_frame(Body::Link(None));
    let mut link = (0..BUFFERS).fold(silent_link(SIZES), |link, _| accepts(link, frame));
    refuses(link, frame, Violation::NoCredit);
    link.credits.set_posted(2 * BUFFERS);
    refuses(link, frame, Violation::NoCredit);
    link.spend(&link.next_link_frame().unwrap());
    accepts(link, frame);
}

#[test]
fn credit_neither_falls_nor_exceeds_the_peers_buffers() {
    let link = after_sending_one_frame(10);
    let granting = |credit| Frame {
        credit: Seq(credit),
        ..first_frame(Body::Link(None))
    };
    for credit in [0, 1, BUFFERS - 1, BUFFERS + 2, 1 << 31, u32::MAX] {
        refuses(link, granting(credit), Violation::Credit);
    }
    refuses(
        accepts(link, granting(BUFFERS + 1)),
        granting(BUFFERS),
        Violation::Credit,
    );
}

#[test]
fn an_ack_neither_falls_nor_passes_what_was_sent() {
    let mut link = after_sending_one_frame(10);
    link.outbound.write(10);
    for ack in [11, 1 << 31, BACK_ONE] {
        refuses(link, receipt(ack, WINDOW, ORDER), Violation::Ack);
    }
    let link = accepts(link, receipt(10, WINDOW, ORDER));
    refuses(link, receipt(9, WINDOW, ORDER), Violation::Ack);
}

#[test]
fn a_window_neither_shrinks_nor_exceeds_its_ring() {
    let link = after_sending_one_frame(10);
    for limit in [0, 9, WINDOW - 1, WINDOW + 11, 1 << 31, BACK_ONE] {
        refuses(link, receipt(10, limit, ORDER), Violation::Window);
    }
    accepts(link, receipt(10, WINDOW + 10, ORDER));
}

#[test]
fn a_ring_neither_shrinks_nor_exceeds_a_gigabyte() {
    for order in [0, ORDER - 1, 31, 32, 255] {
        refuses(open_link(), receipt(0, WINDOW, order), Violation::Window);
    }
    let link = accepts(open_link(), receipt(0, WINDOW, 30));
    refuses(link, receipt(0, WINDOW, 29), Violation::Window);
}

#[test]
fn a_gap_or_a_repeat_is_out_of_sequence() {
    let link = accepts(open_link(), carrying(segment(0, 10)));
    for offset in [0, 9, 11, 1 << 31, BACK_ONE] {
        refuses(link, carrying(segment(offset, 1)), Violation::Sequence);
    }
    accepts(link, carrying(segment(10, 1)));
}

#[test]
fn only_a_stronger_end_may_follow_an_end() {
    let ending = |end, length| {
        carrying(Segment {
            end,
            ..segment(0, length)
        })
    };
    let link = accepts(open_link(), ending(End::Finished, 0));
    refuses(link, ending(End::Finished, 1), Violation::Sequence);
    refuses(link, ending(End::Open, 0), Violation::Sequence);
    let link = accepts(link, ending(End::Closed, 0));
    refuses(link, ending(End::Finished, 0), Violation::Sequence);
}

#[test]
fn bytes_beyond_the_promised_window_are_an_overrun() {
    for length in [WINDOW + 1, 1 << 31, u32::MAX] {
        refuses(
            open_link(),
            carrying(segment(0, length)),
            Violation::Overrun,
        );
    }
    let mut link = accepts(open_link(), carrying(segment(0, WINDOW)));
    link.inbound.consume(WINDOW);
    refuses(link, carrying(segment(WINDOW, 1)), Violation::Overrun);
    link.spend(&link.next_link_frame().unwrap());
    accepts(link, carrying(segment(WINDOW, 1)));
}

#[test]
fn landed_bytes_need_a_sent_grant_for_the_present_ring() {
    let landed = carrying(Segment {
        landed: true,
        ..segment(0, 10)
    });
    let mut link = open_link();
    refuses(link, landed, Violation::NoLanding);
    link.offer_landing(LANDING);
    refuses(link, landed, Violation::NoLanding);
    link.spend(&link.next_link_frame().unwrap());
    accepts(link, landed);
    link.grow_window(WINDOW);
    accepts(link, landed);
    link.grow_window(2 * WINDOW);
    refuses(link, landed, Violation::NoLanding);
}
