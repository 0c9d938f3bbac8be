// SPDX-License-Identifier: GPL-2.0

//! `SendQueueBudget` in front of a real send queue of 7.

use super::rig::{eventually, threads, wait_for, watch, with, Wire, DATA_SLOTS};
use crate::abstractions::bh_lock::new_bh_lock;
use crate::abstractions::verbs::device::Limits;
use crate::abstractions::verbs::strict::HOLD;
use crate::abstractions::wait::{Timeout, WaitError};
use crate::flow::budget::{Class, Denied};
use crate::queue::totals::{DOORBELLS, WR_POSTED};
use crate::queue::{self, NotPosted, Wanted};
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;

#[kunit_tests(sluice_budget)]
mod tests {
    use super::*;

    #[test]
    fn slots_come_back_only_with_the_completion() -> Result {
        let wire = Wire::new(7)?;
        let near = &wire.near;
        drop(near.acquire(3)?);
        let after_drop = near.budget().taken(Class::Data);
        let hold = with(&HOLD, 1);
        let posted = near.mark(near.acquire(3)?);
        let too_many = near
            .budget()
            .acquire(Class::Data, 2, &mut Timeout::from_millis(50))
            .err();
        drop(hold);
        let came_to_rest = eventually(|| near.is_at_rest());
        drop(wire);

        assert_eq!(after_drop, 0);
        assert_eq!(posted, Ok(()));
        assert_eq!(too_many, Some(Denied::Wait(WaitError::TimedOut)));
        assert!(came_to_rest);
        Ok(())
    }

    #[test]
    fn reserves_are_there_when_data_has_filled_its_share() -> Result {
        let (wire, posted) = (Wire::new(7)?, watch(&WR_POSTED));
        let near = &wire.near;
        let hold = with(&HOLD, 1);
        near.mark(near.acquire(DATA_SLOTS)?).map_err(|_| EIO)?;
        let more_data = near.budget().try_acquire(Class::Data, 1).err();
        let never = near
            .budget()
            .acquire(Class::Data, DATA_SLOTS + 1, &mut Timeout::from_millis(50))
            .err();
        let reserves = [Class::Control, Class::Link, Class::Drain].map(|class| {
            near.budget()
                .try_acquire(class, 1)
                .map(|permit| near.mark(permit))
        });
        drop(hold);
        drop(wire);

        assert_eq!(more_data, Some(Denied::Busy));
        assert_eq!(never, Some(Denied::Impossible));
        assert_eq!(reserves, [Ok(Ok(())); 3]);
        assert_eq!(posted(), 7);
        Ok(())
    }

    #[test]
    fn a_chain_is_one_doorbell_and_one_completion_in_softirq() -> Result {
        let mut wire = Wire::new(7)?;
        let (sender, _) = wire.sender()?;
        let (posted, doorbells) = (watch(&WR_POSTED), watch(&DOORBELLS));
        sender
            .send(wire.near.acquire(DATA_SLOTS)?)
            .map_err(|_| EIO)?;
        wait_for(|| wire.near.seen().send_completions > 0 && wire.far.seen().messages > 0)?;
        let (near, far) = (wire.near.seen(), wire.far.seen());
        drop((sender, wire));

        assert_eq!((posted(), doorbells()), (4, 1));
        assert_eq!((near.send_completions, far.messages), (1, 1));
        assert_eq!(near.outside_softirq + far.outside_softirq, 0);
        Ok(())
    }

    #[test]
    fn a_permit_covers_only_its_own_slots_and_queue() -> Result {
        let (wire, posted) = (Wire::new(7)?, watch(&WR_POSTED));
        let pair = wire.near.pair.as_arc_borrow();
        let too_long = pair.post(wire.near.acquire(1)?, |chain| {
            chain.mark().and_then(|()| chain.mark())
        });
        let foreign = wire.near.mark(wire.far.acquire(1)?);
        let is_at_rest = wire.near.is_at_rest() && wire.far.is_at_rest();
        drop(wire);

        assert_eq!(too_long, Err(NotPosted::Failed(ENOSPC)));
        assert_eq!(foreign, Err(NotPosted::Failed(EINVAL)));
        assert!(is_at_rest);
        assert_eq!(posted(), 0);
        Ok(())
    }

    #[test]
    fn waiters_are_served_in_order() -> Result {
        let (wire, threads) = (Wire::new(7)?, threads()?);
        let served = Arc::pin_init(new_bh_lock!(0u32, c"sluice::kunit::served"), GFP_KERNEL)?;
        let held = wire.near.acquire(DATA_SLOTS - 1)?;
        // No two neighbours fit at once, so each has noted its turn before the next is served.
        for (number, slots) in (1..).zip([4, 1, 4, 2, 3, 2]) {
            let (near, served) = (wire.near.clone(), served.clone());
            threads.spawn(move || {
                if let Ok(permit) = near.acquire(slots) {
                    let mut served = served.lock();
                    *served = *served * 10 + number;
                    drop(served);
                    let _ = near.mark(permit);
                };
            })?;
            wait_for(|| wire.near.budget().waiters(Class::Data) == number)?;
        }
        let jumped_the_line = wire.near.budget().try_acquire(Class::Data, 1).is_ok();
        drop(held);
        drop((threads, wire));
        let served = *served.lock();

        assert!(!jumped_the_line);
        assert_eq!(served, 123_456);
        Ok(())
    }

    #[test]
    fn teardown_wakes_every_waiter_and_the_flush_returns_every_slot() -> Result {
        let (mut wire, threads) = (Wire::new(7)?, threads()?);
        let closed = Arc::new(Atomic::new(0u32), GFP_KERNEL)?;
        let hold = with(&HOLD, 1);
        wire.near
            .mark(wire.near.acquire(DATA_SLOTS - 1)?)
            .map_err(|_| EIO)?;
        let kept = wire.near.acquire(1)?;
        for _ in 0..8 {
            let (near, closed) = (wire.near.clone(), closed.clone());
            threads.spawn(move || {
                let denied = near
                    .budget()
                    .acquire(Class::Data, 1, &mut Timeout::from_millis(20_000))
                    .err();
                closed.add(u32::from(denied == Some(Denied::Closed)), Relaxed);
            })?;
        }
        wait_for(|| wire.near.budget().waiters(Class::Data) == 8)?;
        wire.near_owner = None;
        drop((threads, hold));
        let late_post = wire.near.mark(kept);
        let is_at_rest = wire.near.is_at_rest();
        drop(wire);

        assert_eq!(closed.load(Relaxed), 8);
        assert_eq!(late_post, Err(NotPosted::Failed(ECONNRESET)));
        assert!(is_at_rest);
        Ok(())
    }

    #[test]
    fn sizes_are_clamped_to_the_device() {
        let wanted = Wanted {
            send_depth: 1000,
            receive_depth: 100,
            buffer_size: 256,
        };
        let fit = |queue_depth, completions, gather| {
            queue::fit(
                wanted,
                Limits {
                    queue_depth,
                    completions,
                    gather,
                    exposable: 0,
                },
            )
            .map(|shape| {
                (
                    shape.send_depth,
                    shape.receive_depth,
                    shape.buffers,
                    shape.gather,
                )
            })
        };
        assert_eq!(fit(4096, 65_536, 30), Ok((1000, 100, 99, 8)));
        assert_eq!(fit(512, 65_536, 4), Ok((512, 100, 99, 4)));
        assert_eq!(fit(4096, 128, 4), Ok((64, 64, 63, 4)));
        assert_eq!(fit(6, 65_536, 4), Err(EOPNOTSUPP));
        assert_eq!(fit(4096, 65_536, 2), Err(EOPNOTSUPP));
    }
}
