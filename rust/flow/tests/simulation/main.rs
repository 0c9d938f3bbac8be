// SPDX-License-Identifier: GPL-2.0

//! Two peers run `flow/` as the kernel does, over a model adapter, under seeded schedules,
//! sizes and faults.
//!
//! `SLUICE_SEED=N` runs one seed and prints its scenario. `SLUICE_SEEDS=N` runs the first `N`.
//!
//! `connection`, `pump`, `reader`, `writer`, `queue_pair` and `device_gate` follow their
//! counterparts in `rust/transport` and `rust/queue`, and must change with them. One step here
//! is one critical section or one completion there.

mod adapter;
mod checks;
mod connection;
mod coverage;
mod device_gate;
mod environment;
mod pump;
mod queue_pair;
mod reader;
mod ring;
mod scenario;
mod world;
mod writer;

use coverage::Coverage;
use environment::Environment;
use scenario::Scenario;
use std::panic::{catch_unwind, AssertUnwindSafe};

const DEFAULT_SEEDS: u64 = 2000;

fn number_from(variable: &str) -> Option<u64> {
    let text = std::env::var(variable).ok()?;
    Some(text.parse().expect("a seed or a count is a number"))
}

fn run(seed: u64) -> Coverage {
    let environment = Environment::new(seed);
    let scenario = Scenario::draw(&environment);
    if catch_unwind(AssertUnwindSafe(|| world::run(&scenario, &environment))).is_err() {
        panic!("{scenario:#?}\nseed {seed} failed; SLUICE_SEED={seed} runs it alone");
    }
    environment.into_coverage()
}

#[test]
fn honest_peers_deliver_every_byte_and_come_to_rest() {
    if let Some(seed) = number_from("SLUICE_SEED") {
        println!("{:#?}", Scenario::draw(&Environment::new(seed)));
        println!("{:#?}", run(seed));
        return;
    }
    let seeds = number_from("SLUICE_SEEDS").unwrap_or(DEFAULT_SEEDS);
    let mut total = Coverage::default();
    (0..seeds).for_each(|seed| total.add_seed(&run(seed)));
    println!("seeds that reached each case: {total:#?}");
    if seeds >= DEFAULT_SEEDS {
        assert_eq!(total.rarer_than(10), [], "the seeds hardly reach these");
    }
}

#[test]
fn a_seed_always_takes_the_same_course() {
    for seed in 0..20 {
        assert_eq!(run(seed), run(seed), "seed {seed}");
    }
}
