// SPDX-License-Identifier: GPL-2.0

//! The strict provider catches what it is there to catch.

use super::rig::{eventually, wait_for, watch, with, Wire};
use crate::abstractions::verbs::strict::*;
use kernel::prelude::*;

#[kunit_tests(sluice_strictness)]
mod tests {
    use super::*;

    #[test]
    fn written_bytes_show_only_after_a_sync() -> Result {
        let mut wire = Wire::new(7)?;
        let (sender, landing) = wire.sender()?;
        sender.source.memory().write(0, b"by RDMA!");
        sender.send(wire.near.acquire(2)?).map_err(|_| EIO)?;
        wait_for(|| wire.far.seen().messages == 1)?;
        let (mut before, mut after) = ([1; 8], [1; 8]);
        landing.memory().read(0, &mut before);
        landing.take(0, 8);
        landing.memory().read(0, &mut after);
        drop((sender, landing, wire));

        assert_eq!(before, [0; 8]);
        assert_eq!(&after, b"by RDMA!");
        Ok(())
    }

    #[test]
    fn a_dropped_doorbell_stalls_its_queue_pair_until_the_next() -> Result {
        let (wire, dropped) = (Wire::new(7)?, watch(&DOORBELLS_DROPPED));
        let (near, far) = (&wire.near, &wire.far);
        let (fifo, hold) = (with(&FIFO_DEPTH, 1), with(&HOLD, 1));
        near.mark(near.acquire(1)?)
            .and(far.mark(far.acquire(1)?))
            .map_err(|_| EIO)?;
        drop(hold);
        wait_for(|| near.is_at_rest())?;
        let stalled = far.seen().send_completions;
        far.mark(far.acquire(1)?).map_err(|_| EIO)?;
        let recovered = eventually(|| far.seen().send_completions == 2);
        drop((fifo, wire));

        assert_eq!((dropped(), stalled), (1, 0));
        assert!(recovered);
        Ok(())
    }

    #[test]
    fn a_post_beyond_the_depth_is_refused() -> Result {
        let (wire, violations) = (Wire::new(7)?, watch(&VIOLATIONS));
        let shallow = with(&SHORTFALL, 6);
        let hold = with(&HOLD, 1);
        let outcome = wire.near.mark(wire.near.acquire(2)?);
        drop((hold, shallow));
        drop(wire);

        assert_eq!(
            outcome,
            Err(crate::queue::NotPosted::Deferred { accepted: 1 })
        );
        assert!(violations() > 0);
        Ok(())
    }
}
