// SPDX-License-Identifier: GPL-2.0

//! The client's results, as a table or for serde.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::case::{Case, Pattern};
use super::message::Verify;
use super::plan::Plan;
use crate::socket::Protocol;

#[derive(Serialize)]
pub struct Report {
    protocol: Protocol,
    verify: Verify,
    results: Vec<Measurement>,
}

#[derive(Serialize)]
struct Measurement {
    #[serde(flatten)]
    case: Case,
    warm_up: u64,
    /// A round trip counts as one message.
    nanoseconds_per_message: f64,
    /// Payload in both directions together.
    bytes_per_second: f64,
}

impl Measurement {
    fn new(case: Case, time: Duration) -> Self {
        let seconds_per_message = time.as_secs_f64() / case.count as f64;
        let payload = match case.pattern {
            Pattern::RoundTrip => 2 * case.size,
            Pattern::OneWay => case.size,
        };
        Self {
            case,
            warm_up: case.warm_up(),
            nanoseconds_per_message: seconds_per_message * 1e9,
            bytes_per_second: payload as f64 / seconds_per_message,
        }
    }
}

impl Report {
    pub fn new(protocol: Protocol, plan: &Plan, times: &[Duration]) -> Self {
        let timed = plan.cases.iter().zip(times);
        Self {
            protocol,
            verify: plan.verify,
            results: timed
                .map(|(&case, &time)| Measurement::new(case, time))
                .collect(),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "pattern         bytes   messages   us/message      MiB/s"
        )?;
        for result in &self.results {
            writeln!(
                f,
                "{:<10} {:>10} {:>10} {:>12.2} {:>10.2}",
                result.case.pattern,
                result.case.size,
                result.case.count,
                result.nanoseconds_per_message / 1e3,
                result.bytes_per_second / f64::from(1 << 20),
            )?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_trip_is_one_message_with_twice_the_payload() {
        let plan = Plan {
            verify: Verify::Stamps,
            cases: ["one-way:1M:4", "round-trip:1M:4"]
                .map(|case| case.parse().unwrap())
                .into(),
        };
        let table = Report::new(Protocol::Tcp, &plan, &[Duration::from_secs(2); 2]).to_string();
        let rows: Vec<Vec<_>> = table
            .lines()
            .map(|line| line.split_whitespace().collect())
            .collect();
        assert_eq!(rows[1], ["one-way", "1048576", "4", "500000.00", "2.00"]);
        assert_eq!(rows[2], ["round-trip", "1048576", "4", "500000.00", "4.00"]);
    }
}
