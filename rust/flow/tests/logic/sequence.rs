// SPDX-License-Identifier: GPL-2.0

//! Distances and ranges across the wrap.

use proptest::prelude::*;
use sluice_flow::sequence::Seq;

proptest! {
    #[test]
    fn the_wrap_changes_no_distance_or_range(
        short_of_wrap in 0..100u32,
        span in 0..200u32,
        step in -200..400i32,
    ) {
        let first = Seq(u32::MAX - short_of_wrap);
        let point = first + step as u32;
        prop_assert_eq!((first + span).since(first), span);
        prop_assert_eq!(point.is_between(first, first + span), (0..=span as i32).contains(&step));
    }

    #[test]
    fn a_ring_offset_is_the_remainder(position: u32, order in 0..32u32) {
        prop_assert_eq!(Seq(position).offset_in(1 << order), position % (1 << order));
    }
}
