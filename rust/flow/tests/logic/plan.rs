// SPDX-License-Identifier: GPL-2.0

//! Packing, chains and partial posts. The sizes at which these begin are tuning, and not pinned.

use crate::fixtures::*;
use proptest::prelude::*;
use sluice_flow::frame::{Body, End, Frame};
use sluice_flow::link::{Link, Sizes};
use sluice_flow::plan::{Pace, Stall, SHORTEST_CHAIN};
use sluice_flow::sequence::Seq;

/// A link with `length` bytes to send, whose peer has `buffers` and perhaps landing pages.
fn loaded(length: u32, buffers: u32, has_landing: bool) -> Link {
    let mut sizes = SIZES;
    sizes.hello.buffers = buffers;
    let mut link = silent_link(sizes);
    let body = Body::Link(has_landing.then_some(LANDING));
    link.receive(&Frame {
        credit: Seq(buffers),
        ..first_frame(body)
    })
    .unwrap();
    link.outbound.grow(4 * WINDOW);
    link.outbound.write(length);
    link
}

fn stall(link: &Link, slots: u32, pace: Pace) -> Option<Stall> {
    link.next_frame(slots, pace).err()
}

#[test]
fn small_writes_are_packed_into_one_frame_until_a_flush() {
    let mut link = open_link();
    for _ in 0..10 {
        link.outbound.write(3);
        assert_eq!(stall(&link, 4, Pace::Pack), Some(Stall::Packing));
    }
    assert_eq!(send_all(&mut link), [segment(0, 30)]);
}

#[test]
fn packing_holds_back_neither_full_frames_nor_an_end() {
    for has_landing in [false, true] {
        assert_eq!(
            stall(&loaded(WINDOW, BUFFERS, has_landing), 4, Pace::Pack),
            None
        );
    }
    let mut link = loaded(3, BUFFERS, false);
    link.outbound.finish(End::Finished);
    let last = link.next_frame(4, Pace::Pack).unwrap().segment;
    assert_eq!((last.length, last.end), (3, End::Finished));
}

#[test]
fn each_limit_gives_its_own_stall() {
    assert_eq!(stall(&open_link(), 4, Pace::Flush), Some(Stall::Idle));
    assert_eq!(
        stall(&loaded(1, BUFFERS, false), 0, Pace::Flush),
        Some(Stall::Slots)
    );
    for (buffers, expected) in [(6, Stall::Credit), (1000, Stall::Window)] {
        let mut link = loaded(WINDOW + 1, buffers, false);
        send_all(&mut link);
        assert_eq!(stall(&link, 4, Pace::Flush), Some(expected));
    }
}

#[test]
fn a_close_waits_for_the_window_and_a_reset_does_not() {
    let mut link = loaded(WINDOW + 1, 1000, false);
    link.outbound.finish(End::Closed);
    assert!(send_all(&mut link).iter().all(|sent| sent.end == End::Open));
    link.outbound.finish(End::Reset);
    let sent: Vec<_> = send_all(&mut link)
        .iter()
        .map(|sent| (sent.length, sent.end))
        .collect();
    assert_eq!(sent, [(0, End::Reset)]);
    assert_eq!(stall(&link, 4, Pace::Flush), Some(Stall::Idle));
}

#[test]
fn a_thousand_credits_fill_a_small_queue_and_no_more() {
    let link = loaded(WINDOW, 1000, false);
    assert_eq!(
        link.plan(4, Pace::Flush)
            .map(|planned| planned.slots)
            .sum::<u32>(),
        4
    );
}

#[test]
fn a_chain_longer_than_the_queue_is_split() {
    let mut link = loaded(WINDOW, 1000, true);
    let whole = link.next_frame(1000, Pace::Flush).unwrap();
    assert!(whole.segment.landed && whole.slots > SHORTEST_CHAIN);
    let part = link.next_frame(SHORTEST_CHAIN, Pace::Flush).unwrap();
    assert!(part.segment.landed && part.segment.length < whole.segment.length);
    for _ in 0..WINDOW / SIZES.piece_size * 8 {
        link.spend_plan(SHORTEST_CHAIN, Pace::Flush, SHORTEST_CHAIN, |_| {});
    }
    assert_eq!(link.outbound.unsent(), 0);
}

fn any_load() -> impl Strategy<Value = (Link, u32, Pace)> {
    let link = (1..2 * WINDOW, 6..40u32, any::<bool>())
        .prop_map(|(length, buffers, has_landing)| loaded(length, buffers, has_landing));
    (
        link,
        0..40u32,
        prop_oneof![Just(Pace::Flush), Just(Pace::Pack)],
    )
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    /// The kernel plans once to size its permit, and again to fill it.
    #[test]
    fn a_plan_fits_its_slots_and_repeats_in_those_it_takes((link, slots, pace) in any_load()) {
        let frames = |slots| Vec::from_iter(link.plan(slots, pace).map(|planned| planned.frame));
        let taken = link.plan(slots, pace).map(|planned| planned.slots).sum::<u32>();
        prop_assert!(taken <= slots);
        prop_assert_eq!(frames(taken), frames(slots));
    }

    #[test]
    fn a_partial_post_costs_only_the_frames_whose_send_was_accepted(
        (before, slots, pace) in any_load(),
        accepted in 0..20u32,
    ) {
        let (mut requests, mut frames, mut next) = (0, 0, Seq::ORIGIN);
        for planned in before.plan(slots, pace) {
            requests += planned.slots;
            if requests <= accepted {
                prop_assert_eq!(planned.segment.sequence, next);
                (frames, next) = (frames + 1, next + planned.segment.length);
            }
        }
        let mut link = before;
        link.spend_plan(slots, pace, accepted, |_| {});
        prop_assert_eq!(link.outbound.sent(), next);
        prop_assert_eq!(link.credits.available(), before.credits.available() - frames);
        if frames == 0 {
            prop_assert_eq!(snapshot(&link), snapshot(&before));
        }
    }

    #[test]
    fn writes_cover_a_run_within_the_ring_and_the_gather_limit(
        start in prop_oneof![any::<u32>(), u32::MAX - WINDOW..],
        length in 0..=WINDOW,
        piece_order in 9..16u32,
        pieces_per_write in 1..=8u32,
    ) {
        let piece_size = 1 << piece_order;
        let link = silent_link(Sizes { piece_size, pieces_per_write, ..SIZES });
        let mut next = Seq(start);
        for write in link.writes(next, length) {
            prop_assert_eq!((write.sequence, write.offset), (next, next.0 % WINDOW));
            prop_assert!(write.offset + write.length <= WINDOW);
            prop_assert!(next.0 % piece_size + write.length <= piece_size * pieces_per_write);
            next = next + write.length;
        }
        prop_assert_eq!(next, Seq(start) + length);
    }
}
