// SPDX-License-Identifier: GPL-2.0

//! Thirty-two threads on a send queue of 7.

use super::rig::{eventually, threads, wait_for, watch, End, Sender, Wire, DATA_SLOTS};
use crate::abstractions::parameter::parameters;
use crate::abstractions::random;
use crate::abstractions::verbs::strict::VIOLATIONS;
use crate::flow::budget::Class;
use crate::queue::totals::{DOORBELLS, POST_FAILURES};
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Full, Relaxed};
use kernel::sync::{new_mutex, Arc, Mutex};

parameters! {
    POSTS("kunit_posts") = 2000, 100..=100_000_000, "How many posts the crowd makes";
}

const THREADS: u32 = 32;

#[derive(Default)]
struct Arrivals {
    posts: u32,
    slots: u32,
}

#[pin_data]
struct Crowd {
    sender: Sender,
    far: End,
    #[pin]
    turnstile: Mutex<Arrivals>,
    posts_granted: Atomic<u32>,
    slots_granted: Atomic<u32>,
    overtakes: Atomic<u32>,
    failures: Atomic<u32>,
    longest_line: Atomic<u32>,
}

impl Crowd {
    /// Lets one more thread through once the last is in line or served, so that the order of
    /// arrival is known. Returns the slots asked for so far, or `None` at the end.
    fn arrive(&self, slots: u32) -> Result<Option<u32>> {
        let mut arrivals = self.turnstile.lock();
        if arrivals.posts == POSTS.get() || self.failures.load(Relaxed) > 0 {
            return Ok(None);
        }
        let line = || self.sender.end.budget().waiters(Class::Data);
        wait_for(|| self.posts_granted.load(Acquire) + line() >= arrivals.posts)?;
        self.longest_line
            .store(self.longest_line.load(Relaxed).max(line()), Relaxed);
        // This stands in for credits.
        wait_for(|| self.far.pair.receives_posted() > arrivals.posts)?;
        arrivals.posts += 1;
        arrivals.slots += slots;
        Ok(Some(arrivals.slots))
    }

    fn take_part(&self) -> Result {
        loop {
            let slots = if random() % 2 == 0 {
                1
            } else {
                2 + random() % (DATA_SLOTS - 1)
            };
            let Some(asked) = self.arrive(slots)? else {
                return Ok(());
            };
            let permit = self.sender.end.acquire(slots)?;
            // Those who came earlier and are not counted yet must be holding their permits
            // beside this one. If that is more than there is, one of them is still in line.
            let granted = self.slots_granted.fetch_add(slots, Full);
            self.overtakes.add(
                u32::from(asked.saturating_sub(granted) > DATA_SLOTS),
                Relaxed,
            );
            self.posts_granted.fetch_add(1, Full);
            self.sender.send(permit).map_err(|_| EIO)?;
        }
    }
}

#[kunit_tests(sluice_crowd)]
mod tests {
    use super::*;

    #[test]
    fn no_post_is_refused_and_no_waiter_overtaken() -> Result {
        let (mut wire, threads) = (Wire::new(255)?, threads()?);
        let (sender, far) = (wire.sender()?.0, wire.far.clone());
        let (doorbells, refused, violations) =
            (watch(&DOORBELLS), watch(&POST_FAILURES), watch(&VIOLATIONS));
        let crowd = pin_init!(Crowd {
            sender,
            far,
            turnstile <- new_mutex!(Arrivals::default()),
            posts_granted: Atomic::new(0),
            slots_granted: Atomic::new(0),
            overtakes: Atomic::new(0),
            failures: Atomic::new(0),
            longest_line: Atomic::new(0),
        });
        let crowd = Arc::pin_init(crowd, GFP_KERNEL)?;
        for _ in 0..THREADS {
            let crowd = crowd.clone();
            threads.spawn(move || {
                crowd
                    .failures
                    .add(u32::from(crowd.take_part().is_err()), Relaxed)
            })?;
        }
        drop(threads);
        let all_arrived =
            eventually(|| wire.far.seen().messages == POSTS.get() && wire.near.is_at_rest());
        let [slots, failures, overtakes, longest_line] = [
            &crowd.slots_granted,
            &crowd.failures,
            &crowd.overtakes,
            &crowd.longest_line,
        ]
        .map(|count| count.load(Relaxed));
        drop((crowd, wire));
        pr_info!(
            "{} posts of {slots} requests, with up to {longest_line} in line\n",
            doorbells()
        );

        assert_eq!((failures, refused(), violations()), (0, 0, 0));
        assert_eq!(overtakes, 0);
        assert_eq!(doorbells(), u64::from(POSTS.get()));
        assert!(all_arrived);
        assert!(longest_line > THREADS / 2);
        Ok(())
    }
}
