// SPDX-License-Identifier: GPL-2.0

//! The five faults that other transports shipped. `mutations/` has a patch that puts each back.

use super::rig::{eventually, threads, wait_for, watch, with, Wire, DATA_SLOTS};
use super::streams::transfer;
use crate::abstractions::verbs::strict::*;
use crate::flow::budget::Class;
use crate::queue::totals::{GATE_EMPTY, GATE_FULL, POST_FAILURES, WR_POSTED};
use crate::queue::{HIGH_WATERMARK, LOW_WATERMARK};
use crate::transport::settings::{FRAME_SIZE, RQ_DEPTH, SQ_DEPTH};
use crate::transport::totals::{CREDIT_WAITS, SQ_WAITS};
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;

#[kunit_tests(sluice_history)]
mod tests {
    use super::*;

    /// Every sender passes the check before any of them posts.
    #[test]
    fn drbd_senders_racing_for_the_last_slots() -> Result {
        const SENDERS: u32 = 12;
        let (wire, threads) = (Wire::new(7)?, threads()?);
        let (posted, refused) = (watch(&WR_POSTED), watch(&POST_FAILURES));
        let counts = Arc::new([0u32; 2].map(Atomic::new), GFP_KERNEL)?;
        let hold = with(&HOLD, 1);
        for _ in 0..SENDERS {
            let (near, counts) = (wire.near.clone(), counts.clone());
            threads.spawn(move || {
                let [checked, failed] = &*counts;
                let permit = near.budget().try_acquire(Class::Data, 1);
                checked.add(1, Relaxed);
                eventually(|| checked.load(Relaxed) == SENDERS);
                failed.add(
                    u32::from(permit.is_ok_and(|permit| near.mark(permit).is_err())),
                    Relaxed,
                );
            })?;
        }
        drop(threads);
        let (posted, failed) = (posted(), counts[1].load(Relaxed));
        drop((hold, wire, counts));

        assert_eq!((posted, failed, refused()), (DATA_SLOTS.into(), 0, 0));
        Ok(())
    }

    /// The first window alone is 71 frames, and there is credit for all of them.
    #[test]
    fn smb_direct_more_credits_than_slots() {
        let sizes = (
            with(&SQ_DEPTH, 7),
            with(&RQ_DEPTH, 1005),
            with(&FRAME_SIZE, 256),
        );
        let (refused, violations) = (watch(&POST_FAILURES), watch(&VIOLATIONS));
        let (slot_waits, credit_waits) = (watch(&SQ_WAITS), watch(&CREDIT_WAITS));
        let outcome = transfer(256 << 10);
        drop(sizes);

        assert_eq!((outcome, refused(), violations()), (Ok(()), 0, 0));
        assert!(slot_waits() > 0);
        assert_eq!(credit_waits(), 0);
    }

    #[test]
    fn nfs_rdma_chain_returns_its_slots_once() -> Result {
        let mut wire = Wire::new(63)?;
        let (sender, _) = wire.sender()?;
        let mut taken_at_rest = 0;
        for (chains, slots) in (1..).zip([2, 3, 4, 4, 1, 3]) {
            sender.send(wire.near.acquire(slots)?).map_err(|_| EIO)?;
            wait_for(|| wire.near.seen().send_completions == chains)?;
            taken_at_rest = wire.near.budget().taken(Class::Data);
            if taken_at_rest != 0 {
                break;
            }
        }
        let available = (0..8).map(|_| wire.near.budget().try_acquire(Class::Data, 1));
        let available = available.flatten().map(core::mem::forget).count();
        drop((sender, wire));

        assert_eq!((taken_at_rest, available), (0, DATA_SLOTS as usize));
        Ok(())
    }

    /// The sender spends every receive that the far end claims to have posted.
    #[test]
    fn p9_receive_that_cannot_be_posted_is_posted_later() -> Result {
        const MESSAGES: u32 = 30;
        let mut wire = Wire::new(7)?;
        let (sender, _) = wire.sender()?;
        let (refusals, injected) = (with(&REFUSE_RECEIVES, 10), watch(&INJECTED));
        let has_failed = || wire.near.seen().error.or(wire.far.seen().error).is_some();
        let mut sent = 0;
        eventually(|| {
            if let (true, Ok(permit)) =
                (sent < wire.far.pair.receives_posted(), wire.near.acquire(1))
            {
                sent += u32::from(sender.send(permit).is_ok());
            }
            sent == MESSAGES || has_failed()
        });
        eventually(|| wire.far.pair.receives_posted() == MESSAGES + 6 || has_failed());
        let outcome = (
            has_failed(),
            wire.far.seen().messages,
            wire.far.pair.receives_posted(),
        );
        drop((refusals, sender, wire));

        assert_eq!(outcome, (false, MESSAGES, MESSAGES + 6));
        assert_eq!(injected(), 10);
        Ok(())
    }

    #[test]
    fn cxgb3_burst_does_not_overflow_the_doorbell_fifo() -> Result {
        let mut wires = KVec::new();
        for _ in 0..8 {
            wires.push(Wire::new(7)?, GFP_KERNEL)?;
        }
        let ends = || wires.iter().flat_map(|wire| [&wire.near, &wire.far]);
        let (dropped, full, empty) = (
            watch(&DOORBELLS_DROPPED),
            watch(&GATE_FULL),
            watch(&GATE_EMPTY),
        );
        let settings = (
            with(&FIFO_DEPTH, 12),
            with(&HIGH_WATERMARK, 2),
            with(&LOW_WATERMARK, 1),
        );
        let hold = with(&HOLD, 1);
        ends().for_each(|end| end.mark_when_allowed());
        drop(hold);
        let completed = || {
            ends()
                .filter(|end| end.seen().send_completions == 1)
                .count()
        };
        eventually(|| completed() as u64 + dropped() == 16);
        let completed = completed();
        drop((settings, wires));

        assert_eq!((dropped(), completed), (0, 16));
        assert!(full() > 0 && empty() > 0);
        Ok(())
    }
}
