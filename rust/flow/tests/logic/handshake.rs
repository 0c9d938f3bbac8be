// SPDX-License-Identifier: GPL-2.0

//! The handshake's encoding, and each reason to refuse one.

use crate::fixtures::SIZES;
use proptest::prelude::*;
use sluice_flow::handshake::{Hello, Refusal, BUFFERS, BUFFER_SIZES, WINDOW_ORDERS};
use sluice_flow::link::Link;
use sluice_flow::plan::Pace;

const HELLO: Hello = Hello {
    buffers: 0x0102,
    buffer_size: 0x03_0405,
    window_order: 14,
};
const VERSIONS: usize = 4;
const FEATURES: usize = 8;

fn patched(offset: usize, bytes: &[u8]) -> Vec<u8> {
    let mut message = HELLO.encode().bytes().to_vec();
    message[offset..][..bytes.len()].copy_from_slice(bytes);
    message
}

fn passed_on(hello: Hello) -> Result<Hello, Refusal> {
    Hello::decode(hello.encode().bytes())
}

#[test]
fn a_hello_has_a_fixed_layout() {
    assert_eq!(
        HELLO.encode().bytes(),
        b"SLCE\x01\x01\0\x0e\0\0\0\0\x02\x01\0\0\x05\x04\x03\0"
    );
}

#[test]
fn each_refusal_has_a_fixed_layout_and_reaches_the_peer() {
    use Refusal::*;
    for (refusal, code) in [(Foreign, 1), (Version, 2), (Sizes, 3), (Unavailable, 4)] {
        let message = refusal.encode();
        assert_eq!(
            message.bytes(),
            [&b"SLCE\x01\x01"[..], &[code], &[0; 13]].concat()
        );
        assert_eq!(Refusal::decode(message.bytes()), refusal);
        assert!(Hello::decode(message.bytes()).is_err());
    }
}

#[test]
fn a_rejection_with_no_known_reason_means_unavailable() {
    for data in [vec![], vec![0; 148], patched(6, &[0]), patched(6, &[200])] {
        assert_eq!(Refusal::decode(&data), Refusal::Unavailable);
    }
}

#[test]
fn short_data_is_judged_as_if_padded_with_zeros() {
    let message = HELLO.encode();
    let cut = |length| Hello::decode(&message.bytes()[..length]);
    for length in 0..VERSIONS {
        assert_eq!(cut(length), Err(Refusal::Foreign));
    }
    assert_eq!(cut(VERSIONS), Err(Refusal::Version));
    assert_eq!(cut(VERSIONS + 3), Err(Refusal::Sizes));
}

#[test]
fn other_magic_is_foreign() {
    for offset in 0..VERSIONS {
        assert_eq!(Hello::decode(&patched(offset, b"x")), Err(Refusal::Foreign));
    }
}

#[test]
fn a_version_range_must_hold_version_one() {
    for oldest in 0..=255 {
        for newest in 0..=255 {
            let expected = (oldest..=newest).contains(&1).then_some(HELLO);
            let decoded = Hello::decode(&patched(VERSIONS, &[oldest, newest]));
            assert_eq!(
                decoded,
                expected.ok_or(Refusal::Version),
                "{oldest}..={newest}"
            );
        }
    }
}

#[test]
fn unknown_features_are_ignored() {
    assert_eq!(Hello::decode(&patched(FEATURES, &[0xff; 4])), Ok(HELLO));
}

#[test]
fn sizes_are_refused_just_outside_their_range_and_far_from_it() {
    let check = |hello, is_valid: bool| {
        assert_eq!(
            passed_on(hello),
            is_valid.then_some(hello).ok_or(Refusal::Sizes)
        );
    };
    for buffers in [0, 1, 5, 6, 65_535, 65_536, 1 << 31, u32::MAX] {
        check(Hello { buffers, ..HELLO }, matches!(buffers, 6 | 65_535));
    }
    for buffer_size in [0, 1, 255, 256, 1 << 20, (1 << 20) + 1, 1 << 31, u32::MAX] {
        check(
            Hello {
                buffer_size,
                ..HELLO
            },
            matches!(buffer_size, 256 | 0x10_0000),
        );
    }
    for window_order in 0..=255 {
        check(
            Hello {
                window_order,
                ..HELLO
            },
            (12..=30).contains(&window_order),
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    /// InfiniBand pads private data to a fixed size.
    #[test]
    fn a_hello_survives_the_wire_and_any_padding(
        buffers in BUFFERS,
        buffer_size in BUFFER_SIZES,
        window_order in WINDOW_ORDERS,
        padding in any::<Vec<u8>>(),
    ) {
        let hello = Hello { buffers, buffer_size, window_order };
        prop_assert_eq!(Hello::decode(&[hello.encode().bytes(), &padding].concat()), Ok(hello));
    }

    #[test]
    fn a_damaged_hello_is_refused_or_can_be_sent_to(
        damage in prop::collection::vec((0..20usize, any::<u8>()), 0..6),
    ) {
        let mut message = HELLO.encode().bytes().to_vec();
        damage.into_iter().for_each(|(offset, byte)| message[offset] = byte);
        if let Ok(hello) = Hello::decode(&message) {
            let mut link = Link::new(SIZES);
            link.meet(&hello);
            link.greet();
            link.outbound.write(SIZES.send_capacity);
            let planned = link.next_frame(1, Pace::Flush).unwrap();
            let size = planned.frame.encode().as_bytes().len() as u32 + planned.segment.length;
            prop_assert!(planned.segment.length > 0 && size <= hello.buffer_size);
        }
    }
}
