// SPDX-License-Identifier: GPL-2.0

//! Any frame, in any state that frames and local calls can reach.

use crate::fixtures::*;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use sluice_flow::frame::{Body, End, Frame, Receipt, Segment, HEADER_SIZE};
use sluice_flow::link::Link;
use sluice_flow::plan::Pace;
use sluice_flow::sequence::Seq;
use std::cell::RefCell;
use std::collections::BTreeSet;

/// A frame, as distances from counters that are valid. Wholly random ones would never pass.
#[derive(Clone, Debug)]
struct Forgery {
    /// Sequence, acknowledgement, limit and credit.
    offsets: [u32; 4],
    order_offset: u8,
    length: u32,
    kind: u8,
    end: End,
    bulk: bool,
    wants_answer: bool,
}

#[derive(Clone, Debug)]
enum Step {
    Arrive(Forgery),
    Write(u32),
    Read(u32),
    Post { slots: u32, accepted: u32 },
    SendLinkFrame,
    RepostReceives,
    GrowInbox { succeeds: bool },
    GrowOutbox,
    Finish(End),
}

fn offset() -> impl Strategy<Value = u32> {
    let edges = vec![1, WINDOW, 1 << 30, 1 << 31, u32::MAX];
    prop_oneof![30 => Just(0), 2 => 0..300u32, 2 => prop::sample::select(edges), 1 => any::<u32>()]
}

fn forgery() -> impl Strategy<Value = Forgery> {
    let offsets = [offset(), offset(), offset(), offset()];
    let order_offset = prop_oneof![30 => Just(0), 2 => 0..20u8, 1 => any::<u8>()];
    let length = prop_oneof![offset(), 0..WINDOW, Just(WINDOW)];
    let end = prop_oneof![20 => Just(End::Open), 1 => any_end()];
    (
        offsets,
        order_offset,
        length,
        0..4u8,
        end,
        any::<(bool, bool)>(),
    )
        .prop_map(
            |(offsets, order_offset, length, kind, end, (bulk, wants_answer))| Forgery {
                offsets,
                order_offset,
                length,
                kind,
                end,
                bulk,
                wants_answer,
            },
        )
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        40 => forgery().prop_map(Step::Arrive),
        10 => (0..4 * WINDOW).prop_map(Step::Write),
        10 => (0..4 * WINDOW).prop_map(Step::Read),
        15 => (0..12u32, 0..16u32).prop_map(|(slots, accepted)| Step::Post { slots, accepted }),
        8 => Just(Step::SendLinkFrame),
        4 => Just(Step::RepostReceives),
        8 => any::<bool>().prop_map(|succeeds| Step::GrowInbox { succeeds }),
        1 => Just(Step::GrowOutbox),
        1 => any_end().prop_map(Step::Finish),
    ]
}

struct Victim {
    link: Link,
    frames_sent: u32,
    frames_received: u32,
}

impl Victim {
    fn forge(&self, forgery: &Forgery) -> Frame {
        let Forgery {
            offsets: [sequence, ack, limit, credit],
            length,
            kind,
            end,
            bulk,
            ..
        } = *forgery;
        let (sent, ring) = (
            self.link.outbound.sent(),
            self.link.outbound.peer_capacity(),
        );
        let sequence = self.link.inbound.receipt().ack + sequence;
        Frame {
            body: match kind {
                0 | 1 => Body::Segment(Segment {
                    sequence,
                    length,
                    landed: kind == 1,
                    end,
                    bulk,
                }),
                _ => Body::Link((kind == 2).then_some(LANDING)),
            },
            receipt: Receipt {
                ack: sent + ack,
                limit: sent + ring + limit,
                window_order: (ring.ilog2() as u8).wrapping_add(forgery.order_offset),
            },
            credit: Seq(self.frames_sent + BUFFERS) + credit,
            wants_answer: forgery.wants_answer,
        }
    }

    fn receive(&mut self, frame: &Frame) -> String {
        let before = self.link;
        match self.link.receive(frame) {
            Ok(()) => {
                self.frames_received += 1;
                let is_landed = matches!(frame.body, Body::Segment(Segment { landed: true, .. }));
                (if is_landed { "Landed" } else { "Accepted" }).into()
            }
            Err(violation) => {
                assert_eq!(snapshot(&self.link), snapshot(&before));
                format!("{violation:?}")
            }
        }
    }

    fn post(&mut self, slots: u32, accepted: u32) {
        let before = self.link;
        self.link
            .spend_plan(slots, Pace::Flush, accepted, |planned| {
                self.frames_sent += 1;
                let Segment {
                    sequence,
                    length,
                    landed,
                    ..
                } = planned.segment;
                assert!(length <= before.outbound.written().since(sequence));
                if landed {
                    let ring = before.outbound.peer_capacity();
                    assert!(before
                        .writes(sequence, length)
                        .all(|write| write.offset + write.length <= ring));
                } else {
                    assert!(length + HEADER_SIZE as u32 <= SIZES.hello.buffer_size);
                }
            });
    }

    /// Returns what became of a frame, if the step was one.
    fn take(&mut self, step: &Step) -> Option<String> {
        let link = &mut self.link;
        match *step {
            Step::Arrive(ref forgery) => return Some(self.receive(&self.forge(forgery))),
            Step::Write(length) if link.outbound.end() == End::Open => link.outbound.write(length),
            Step::Read(length) => link.inbound.consume(length),
            Step::Post { slots, accepted } => self.post(slots, accepted),
            Step::SendLinkFrame => {
                link.spend(&link.next_link_frame()?);
                self.frames_sent += 1;
            }
            Step::RepostReceives => link.credits.set_posted(BUFFERS + self.frames_received),
            Step::GrowInbox { succeeds } if link.inbound.is_ready_to_grow() => {
                link.grow_window(link.inbound.capacity() << u32::from(succeeds));
                if succeeds {
                    link.offer_landing(LANDING);
                }
            }
            Step::GrowOutbox => link.outbound.grow(8 * WINDOW),
            Step::Finish(end) => link.outbound.finish(end),
            Step::Write(_) | Step::GrowInbox { .. } => {}
        }
        None
    }

    /// What the kernel's copies rely on to stay inside their rings.
    fn check(&self) {
        let Link {
            inbound,
            outbound,
            credits,
            ..
        } = &self.link;
        let promised = inbound.receipt().limit.since(inbound.read());
        assert!(inbound.unread() <= promised && promised <= inbound.capacity());
        assert!(inbound.capacity() <= inbound.max_capacity());
        assert!(outbound.unsent() <= outbound.held() && outbound.held() <= outbound.capacity());
        assert!(outbound.sendable() <= outbound.peer_capacity());
        assert!(credits.available() <= BUFFERS && credits.owed() <= BUFFERS);
    }
}

#[test]
fn no_frame_panics_or_breaks_a_bound_and_a_refused_one_changes_nothing() {
    let outcomes = RefCell::new(BTreeSet::new());
    let run = |steps: Vec<Step>| {
        let mut victim = Victim {
            link: silent_link(SIZES),
            frames_sent: 0,
            frames_received: 0,
        };
        for step in &steps {
            outcomes.borrow_mut().extend(victim.take(step));
            victim.check();
        }
        Ok(())
    };
    let config = ProptestConfig {
        source_file: Some(file!()),
        ..ProptestConfig::with_cases(1000)
    };
    TestRunner::new(config)
        .run(&prop::collection::vec(step(), 0..200), run)
        .unwrap();

    let all = [
        "Accepted",
        "Ack",
        "Credit",
        "Landed",
        "NoCredit",
        "NoLanding",
        "Overrun",
        "Sequence",
        "Window",
    ];
    assert_eq!(
        Vec::from_iter(outcomes.into_inner()),
        all,
        "some outcome was never reached"
    );
}
