// SPDX-License-Identifier: GPL-2.0

//! The encoding of frames.

use crate::fixtures::{any_end, carrying, first_frame, segment, LANDING};
use proptest::prelude::*;
use sluice_flow::frame::*;
use sluice_flow::sequence::Seq;

fn padded(frame: &Frame) -> [u8; MAX_HEAD_SIZE] {
    let mut head = frame.encode().as_bytes().to_vec();
    head.resize(MAX_HEAD_SIZE, 0);
    head.try_into().unwrap()
}

fn wire_size(frame: &Frame) -> u32 {
    let payload = match frame.body {
        Body::Segment(segment) if !segment.landed => segment.length,
        _ => 0,
    };
    frame.encode().as_bytes().len() as u32 + payload
}

fn one_of_each_kind() -> [Frame; 4] {
    [
        carrying(segment(0, 100)),
        carrying(Segment {
            landed: true,
            ..segment(0, 100)
        }),
        first_frame(Body::Link(None)),
        first_frame(Body::Link(Some(LANDING))),
    ]
}

fn numbered(body: Body, wants_answer: bool) -> Vec<u8> {
    let receipt = Receipt {
        ack: Seq(0x3433_3231),
        limit: Seq(0x4443_4241),
        window_order: 20,
    };
    let frame = Frame {
        body,
        receipt,
        credit: Seq(0x5453_5251),
        wants_answer,
    };
    frame.encode().as_bytes().to_vec()
}

const COUNTERS: &[u8] = b"\x31\x32\x33\x34\x41\x42\x43\x44\x51\x52\x53\x54";

#[test]
fn a_segment_has_a_fixed_layout() {
    for (landed, end, bulk, wants_answer, kind, flags) in [
        (false, End::Open, false, false, 1, 0),
        (true, End::Finished, false, false, 2, 1),
        (false, End::Closed, false, true, 1, 6),
        (true, End::Reset, true, false, 2, 11),
    ] {
        let (sequence, length) = (Seq(0x1413_1211), 0x2423_2221);
        let body = Body::Segment(Segment {
            sequence,
            length,
            landed,
            end,
            bulk,
        });
        let run = b"\x11\x12\x13\x14\x21\x22\x23\x24";
        assert_eq!(
            numbered(body, wants_answer),
            [&[kind, flags, 0, 20][..], run, COUNTERS].concat()
        );
    }
}

#[test]
fn link_frames_and_grants_have_a_fixed_layout() {
    let link = [&[3, 4, 0, 20][..], &[0; 8], COUNTERS].concat();
    assert_eq!(numbered(Body::Link(None), true), link);

    let landing = Landing {
        address: 0x0807_0605_0403_0201,
        key: 0x0c0b_0a09,
    };
    let tail = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12];
    let grant = [&[4, 0, 0, 20][..], &[0; 8], COUNTERS, &tail].concat();
    assert_eq!(numbered(Body::Link(Some(landing)), false), grant);
}

#[test]
fn a_size_that_differs_from_the_header_is_refused() {
    for frame in one_of_each_kind() {
        let right = wire_size(&frame);
        for size in [
            0,
            1,
            HEADER_SIZE as u32 - 1,
            right - 1,
            right + 1,
            1 << 31,
            u32::MAX,
        ] {
            assert_eq!(
                Frame::decode(&padded(&frame), size),
                Err(Violation::Size),
                "{size}"
            );
        }
    }
}

#[test]
fn a_length_whose_sum_with_the_header_wraps_is_refused() {
    for length in [1 << 31, u32::MAX - HEADER_SIZE as u32 + 1, u32::MAX] {
        let head = padded(&carrying(segment(0, length)));
        for size in [length.wrapping_add(HEADER_SIZE as u32) % 256, 256] {
            assert_eq!(Frame::decode(&head, size), Err(Violation::Size));
        }
    }
}

#[test]
fn unknown_kinds_flags_and_streams_are_refused() {
    for frame in one_of_each_kind() {
        let is_link = matches!(frame.body, Body::Link(_));
        let segment_flags = [1, 2, 8].into_iter().filter(|_| is_link);
        let kinds = (5..=255).chain([0]).map(|kind| (0, kind));
        let flags = (16..=255).chain(segment_flags).map(|flags| (1, flags));
        let streams = (1..=255).map(|stream| (2, stream));
        for (offset, value) in kinds.chain(flags).chain(streams) {
            let mut head = padded(&frame);
            head[offset] = value;
            let decoded = Frame::decode(&head, wire_size(&frame));
            assert_eq!(decoded, Err(Violation::Unknown), "byte {offset} is {value}");
        }
    }
}

fn any_frame() -> impl Strategy<Value = Frame> {
    let segment = (any::<(u32, bool, bool)>(), 0..1u32 << 31, any_end()).prop_map(
        |((sequence, landed, bulk), length, end)| {
            Body::Segment(Segment {
                sequence: Seq(sequence),
                length,
                landed,
                end,
                bulk,
            })
        },
    );
    let link = any::<Option<(u64, u32)>>()
        .prop_map(|grant| Body::Link(grant.map(|(address, key)| Landing { address, key })));
    (
        prop_oneof![segment, link],
        any::<(u32, u32, u8, u32, bool)>(),
    )
        .prop_map(
            |(body, (ack, limit, window_order, credit, wants_answer))| Frame {
                body,
                receipt: Receipt {
                    ack: Seq(ack),
                    limit: Seq(limit),
                    window_order,
                },
                credit: Seq(credit),
                wants_answer,
            },
        )
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(4000))]

    #[test]
    fn every_frame_survives_the_wire(frame in any_frame()) {
        prop_assert_eq!(Frame::decode(&padded(&frame), wire_size(&frame)), Ok(frame));
    }

    /// Wholly random bytes would nearly all stop at the first check.
    #[test]
    fn damaged_bytes_are_refused_or_claim_exactly_their_size(
        frame in any_frame(),
        damage in prop::collection::vec((0..MAX_HEAD_SIZE, any::<u8>()), 0..40),
        size in prop::option::of(prop_oneof![0..64u32, any::<u32>()]),
    ) {
        let (mut head, size) = (padded(&frame), size.unwrap_or(wire_size(&frame)));
        damage.into_iter().for_each(|(offset, byte)| head[offset] = byte);
        if let Ok(decoded) = Frame::decode(&head, size) {
            prop_assert_eq!(wire_size(&decoded), size);
            prop_assert_eq!(&padded(&decoded)[..4], &head[..4]);
        }
    }
}
