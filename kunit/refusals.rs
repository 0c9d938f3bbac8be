// SPDX-License-Identifier: GPL-2.0

//! What happens when the provider says no, or says nothing.

use super::rig::{eventually, wait_for, watch, with, Wire, DATA_SLOTS};
use super::streams::transfer;
use crate::abstractions::timer::now;
use crate::abstractions::verbs::memory::{BYTES_ALLOCATED, BYTES_FREED};
use crate::abstractions::verbs::strict::*;
use crate::flow::budget::Class;
use crate::queue::totals::{GATE_EMPTY, GATE_FULL, GATE_RETRIES, POST_FAILURES};
use crate::queue::{NotPosted, HIGH_WATERMARK, LOW_WATERMARK};
use crate::transport::totals::CHAINS;
use kernel::prelude::*;

#[kunit_tests(sluice_refusals)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_post_is_tried_again_after_a_pause() -> Result {
        let (wire, refused, retries) = (Wire::new(7)?, watch(&POST_FAILURES), watch(&GATE_RETRIES));
        let (_refusal, start) = (with(&REFUSE_NTH, 1), now());
        wire.near.mark_when_allowed();
        wait_for(|| wire.near.seen().markers_due == 0)?;
        let pause = now() - start;
        let came_to_rest =
            eventually(|| wire.near.seen().send_completions == 1 && wire.near.is_at_rest());
        drop(wire);

        assert!(came_to_rest);
        assert_eq!((refused(), retries()), (1, 1));
        assert!(pause >= 1_000_000);
        Ok(())
    }

    #[test]
    fn a_partly_posted_chain_refunds_only_what_was_refused() -> Result {
        let mut wire = Wire::new(7)?;
        let (sender, _) = wire.sender()?;
        let (hold, _refusal) = (with(&HOLD, 1), with(&REFUSE_NTH, 4));
        let outcome = sender.send(wire.near.acquire(DATA_SLOTS)?);
        let still_taken = wire.near.budget().taken(Class::Data);
        drop(hold);
        // No signalled request of the chain is live, and nobody posts another.
        let came_to_rest = eventually(|| wire.near.is_at_rest());
        let (near, far) = (wire.near.seen(), wire.far.seen());
        drop((sender, wire));

        assert_eq!(outcome, Err(NotPosted::Deferred { accepted: 3 }));
        assert_eq!(still_taken, 3);
        assert!(came_to_rest);
        assert_eq!((near.error, far.error, far.messages), (None, None, 0));
        Ok(())
    }

    #[test]
    fn a_refusal_that_persists_fails_the_queue_pair() -> Result {
        let (wire, refused) = (Wire::new(7)?, watch(&POST_FAILURES));
        let refusals = with(&REFUSE_ONE_IN, 1);
        let mut outcome = Ok(());
        eventually(|| {
            outcome = wire
                .near
                .acquire(1)
                .map_or(Ok(()), |permit| wire.near.mark(permit));
            matches!(outcome, Err(NotPosted::Failed(_)))
        });
        let is_at_rest = wire.near.is_at_rest();
        drop((refusals, wire));

        assert_eq!(outcome, Err(NotPosted::Failed(EIO)));
        assert_eq!(refused(), 64);
        assert!(is_at_rest);
        Ok(())
    }

    #[test]
    fn a_silent_peer_does_not_hold_the_gate_shut() -> Result {
        let wires = [Wire::new(7)?, Wire::new(7)?];
        let (full, empty) = (watch(&GATE_FULL), watch(&GATE_EMPTY));
        let settings = (
            with(&HIGH_WATERMARK, 1),
            with(&LOW_WATERMARK, 0),
            with(&HOLD, 1),
        );
        let [silent, other] = [&wires[0].near, &wires[1].near];
        silent.mark(silent.acquire(1)?).map_err(|_| EIO)?;
        let link_frame = other
            .budget()
            .try_acquire(Class::Link, 1)
            .map(|permit| other.mark(permit));
        other.mark_when_allowed();
        let got_through = eventually(|| other.seen().markers_due == 0);
        let (answers, events) = (silent.seen().send_completions, (full(), empty()));
        drop((settings, wires));

        assert_eq!(link_frame, Ok(Ok(())));
        assert!(got_through);
        assert_eq!(answers, 0);
        assert!(events.0 >= 1 && events.1 >= 1);
        Ok(())
    }

    #[test]
    fn a_failed_mapping_leaves_nothing_behind() {
        let (mapped, unmapped) = (watch(&MAPPED), watch(&UNMAPPED));
        let (allocated, freed) = (watch(&BYTES_ALLOCATED), watch(&BYTES_FREED));
        // The near end has six buffers and one piece of heads.
        let outcomes = [1, 2, 4, 7].map(|nth| {
            let _failure = with(&FAIL_MAPPING_NTH, nth);
            Wire::new(7).err()
        });

        assert_eq!(outcomes, [Some(ENOMEM); 4]);
        assert!(mapped() > 0);
        assert_eq!((mapped(), allocated()), (unmapped(), freed()));
    }

    #[test]
    fn a_stream_has_no_holes_whatever_is_refused() {
        let (refused, injected, chains) = (watch(&POST_FAILURES), watch(&INJECTED), watch(&CHAINS));
        let faults = (
            with(&REFUSE_ONE_IN, 4),
            with(&REFUSE_RECEIVE_ONE_IN, 4),
            with(&DELAY_US, 500),
        );
        let outcome = transfer(3 << 20);
        drop(faults);

        assert_eq!(outcome, Ok(()));
        assert!(chains() > 0 && injected() > 10);
        assert_eq!(refused(), injected());
    }
}
