// SPDX-License-Identifier: GPL-2.0

//! `sluice perf`: the command line of the benchmark driver.

mod case;
mod exchange;
mod message;
mod plan;
mod report;

use std::io::{self, Write};
use std::net::SocketAddr;

use anyhow::Result;
use clap::Args;

use crate::socket::Protocol;
use case::Case;
use message::Verify;
use plan::Plan;
use report::Report;

#[derive(Args)]
pub struct Options {
    /// The server's address
    #[arg(value_name = "ADDR:PORT")]
    address: SocketAddr,

    /// Be the server: run the cases of one client, then exit
    #[arg(long, conflicts_with_all = ["cases", "verify", "json"])]
    listen: bool,

    /// The kind of socket, which must be the same at both ends
    #[arg(long, value_enum, default_value = "sluice")]
    protocol: Protocol,

    /// What to measure: round-trip or one-way, a size in bytes, K or M, and how many messages
    #[arg(
        long = "case",
        value_name = "PATTERN:SIZE[:COUNT]",
        default_values = [
            "round-trip:64", "one-way:64", "one-way:1K", "one-way:4K", "one-way:64K", "one-way:1M",
        ],
    )]
    cases: Vec<Case>,

    /// How much of each message its receiver checks
    #[arg(long, value_enum, default_value = "stamps")]
    verify: Verify,

    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

pub fn run(options: Options) -> Result<()> {
    if options.listen {
        let listener = options.protocol.listen(options.address)?;
        writeln!(io::stdout(), "listening on {}", listener.address()?)?;
        return exchange::serve(listener.accept()?);
    }

    let plan = Plan {
        verify: options.verify,
        cases: options.cases,
    };
    let times = exchange::measure(options.protocol.connect(options.address)?, &plan)?;
    let report = Report::new(options.protocol, &plan, &times);
    if options.json {
        writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&report)?)?;
    } else {
        write!(io::stdout(), "{report}")?;
    }
    Ok(())
}
