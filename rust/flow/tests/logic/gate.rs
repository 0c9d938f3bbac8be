// SPDX-License-Identifier: GPL-2.0

//! The doorbell gate's three events, and ageing. Time is an argument, never a clock.

use proptest::prelude::*;
use sluice_flow::gate::{Doorbell, Event, Gate, Watermarks};

const MARKS: Watermarks = Watermarks { high: 4, low: 2 };
const MICROSECOND: u64 = 1000;
const MILLISECOND: u64 = 1000 * MICROSECOND;

fn update(gate: &mut Gate, now: u64, marks: Watermarks) -> Vec<Event> {
    let mut events = Vec::new();
    gate.update(now, marks, |event| events.push(event));
    events
}

fn filled(now: u64, marks: Watermarks) -> (Gate, Vec<Doorbell>) {
    let (mut gate, mut doorbells) = (Gate::default(), Vec::new());
    for _ in 0..marks.high {
        assert_eq!(update(&mut gate, now, marks), []);
        assert!(gate.is_open());
        doorbells.push(gate.ring());
    }
    assert_eq!(update(&mut gate, now, marks), [Event::Full]);
    assert!(!gate.is_open());
    (gate, doorbells)
}

#[test]
fn it_closes_at_the_high_mark_and_opens_at_the_low_one() {
    let (mut gate, mut doorbells) = filled(0, MARKS);
    doorbells.push(gate.ring());
    assert_eq!(update(&mut gate, 0, MARKS), []);
    for (doorbell, left) in doorbells.into_iter().zip((0..5).rev()) {
        gate.answer(doorbell);
        let expected = Vec::from_iter((left == MARKS.low).then_some(Event::Empty));
        assert_eq!(update(&mut gate, 0, MARKS), expected);
        assert_eq!(
            (gate.unanswered(), gate.is_open()),
            (left, left <= MARKS.low)
        );
    }
}

#[test]
fn a_low_mark_at_or_above_the_high_one_opens_just_below_it() {
    for (high, low) in [(1, 1), (4, 4), (4, 5), (4, u32::MAX)] {
        let marks = Watermarks { high, low };
        let (mut gate, mut doorbells) = filled(0, marks);
        assert_eq!(update(&mut gate, 0, marks), []);
        gate.answer(doorbells.remove(0));
        assert_eq!(update(&mut gate, 0, marks), [Event::Empty]);
    }
}

#[test]
fn a_late_answer_counts_once_and_never_against_a_newer_doorbell() {
    let (mut gate, mut old) = filled(0, MARKS);
    update(&mut gate, 70 * MILLISECOND, MARKS);
    gate.answer(old.remove(0));
    assert_eq!(gate.unanswered(), 3);
    let _newer = gate.ring();
    update(&mut gate, 140 * MILLISECOND, MARKS);
    let _newest = gate.ring();
    old.into_iter().for_each(|doorbell| gate.answer(doorbell));
    assert_eq!(gate.unanswered(), 2);
}

#[test]
fn a_long_silence_forgets_everything_at_once() {
    let (mut gate, _dead) = filled(0, MARKS);
    assert_eq!(update(&mut gate, 1000 * MILLISECOND, MARKS), [Event::Empty]);
    assert_eq!(gate.unanswered(), 0);
}

#[test]
fn a_refusal_pauses_for_every_length_from_1000_to_2023_microseconds() {
    let now = 5 * MILLISECOND;
    let pause = |random| {
        let mut gate = Gate::default();
        gate.pause(now, random);
        let end = gate.next_change();
        assert_eq!(update(&mut gate, end - 1, MARKS), []);
        assert!(!gate.is_open());
        assert_eq!(update(&mut gate, end, MARKS), [Event::Retry]);
        assert!(gate.is_open());
        (end - now) / MICROSECOND
    };
    let lengths: std::collections::BTreeSet<_> = (0..5000).chain([u32::MAX]).map(pause).collect();
    assert!(lengths.into_iter().eq(1000..=2023));
}

#[test]
fn more_refusals_do_not_prolong_a_pause() {
    let mut gate = Gate::default();
    gate.pause(0, 0);
    let end = gate.next_change();
    gate.pause(end - 1, 500);
    assert_eq!(update(&mut gate, end, MARKS), [Event::Retry]);
}

#[test]
fn the_end_of_a_pause_does_not_open_a_full_gate() {
    let (mut gate, _doorbells) = filled(0, MARKS);
    gate.pause(0, 0);
    assert_eq!(update(&mut gate, 3 * MILLISECOND, MARKS), [Event::Retry]);
    assert!(!gate.is_open());
    assert!(gate.next_change() > 3 * MILLISECOND);
}

proptest! {
    #[test]
    fn a_dead_peer_holds_it_shut_for_67_to_134_milliseconds(rung in 0..1u64 << 62) {
        let (mut gate, _dead) = filled(rung, MARKS);
        let first = gate.next_change();
        prop_assert_eq!(update(&mut gate, first, MARKS), []);
        let second = gate.next_change();
        prop_assert_eq!(update(&mut gate, second, MARKS), [Event::Empty]);
        prop_assert!((67..=134).contains(&((second - rung) / MILLISECOND)));
    }
}
