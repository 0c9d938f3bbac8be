// SPDX-License-Identifier: GPL-2.0

//! One thing to measure: a pattern of messages, their size and their number.

use std::fmt;
use std::str::FromStr;

use anyhow::{anyhow, bail, ensure, Context, Error, Result};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// Bounds what a client can make the server allocate.
const MAX_SIZE: usize = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Pattern {
    /// Every message is answered, by one of its size, before the next is sent.
    RoundTrip,
    /// Only the last message is answered.
    OneWay,
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::RoundTrip => "round-trip",
            Self::OneWay => "one-way",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Case {
    pub pattern: Pattern,
    /// Bytes in a message.
    pub size: usize,
    /// Messages that the client sends while the clock runs.
    pub count: u64,
}

impl Case {
    /// Messages sent before the clock starts. Never none, because their answer
    /// is how the client knows that the server is ready.
    pub fn warm_up(&self) -> u64 {
        self.count.div_ceil(10)
    }

    pub fn validate(&self) -> Result<()> {
        ensure!(
            (1..=MAX_SIZE).contains(&self.size),
            "the size must be from 1 to {}M",
            MAX_SIZE >> 20
        );
        ensure!(self.count > 0, "the count must be at least 1");
        Ok(())
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.pattern, self.size, self.count)
    }
}

impl FromStr for Case {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (pattern, size, count) = match text.split(':').collect::<Vec<_>>()[..] {
            [pattern, size] => (pattern, size, None),
            [pattern, size, count] => (pattern, size, Some(count)),
            _ => bail!("expected PATTERN:SIZE[:COUNT], such as one-way:4K"),
        };
        let pattern = Pattern::from_str(pattern, false)
            .map_err(|_| anyhow!("the pattern must be round-trip or one-way"))?;
        let size = parse_size(size).context("the size must be like 64, 4K or 1M")?;
        let count = match count {
            Some(count) => count.parse().context("the count must be a whole number")?,
            None => default_count(pattern, size),
        };
        let case = Self {
            pattern,
            size,
            count,
        };
        case.validate()?;
        Ok(case)
    }
}

fn parse_size(text: &str) -> Option<usize> {
    let (digits, unit) = [("K", 1 << 10), ("M", 1 << 20)]
        .into_iter()
        .find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)))
        .unwrap_or((text, 1));
    digits.parse::<usize>().ok()?.checked_mul(unit)
}

/// Enough to fill a transport's buffers many times, yet only seconds of software RDMA.
fn default_count(pattern: Pattern, size: usize) -> u64 {
    let most = match pattern {
        Pattern::RoundTrip => 2_000,
        Pattern::OneWay => 50_000,
    };
    ((64 << 20) / size.max(1) as u64).clamp(8, most)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_patterns_units_and_counts() {
        for (text, expected) in [
            ("round-trip:64:7", "round-trip:64:7"),
            ("one-way:3K:1", "one-way:3072:1"),
            ("one-way:1M", "one-way:1048576:64"),
            ("one-way:256M", "one-way:268435456:8"),
            ("round-trip:1", "round-trip:1:2000"),
        ] {
            assert_eq!(text.parse::<Case>().unwrap().to_string(), expected);
        }
    }

    #[test]
    fn names_the_part_that_is_wrong() {
        for (text, complaint) in [
            ("64", "PATTERN:SIZE"),
            ("one-way:1:2:3", "PATTERN:SIZE"),
            ("sideways:64", "pattern"),
            ("one-way:0", "size"),
            ("one-way:4k", "size"),
            ("one-way:257M", "size"),
            ("one-way:18446744073709551615M", "size"),
            ("one-way:64:0", "count"),
            ("one-way:64:-1", "count"),
        ] {
            let error = text.parse::<Case>().unwrap_err().to_string();
            assert!(error.contains(complaint), "{text}: {error}");
        }
    }
}
