// SPDX-License-Identifier: GPL-2.0

//! The `sluice` command.

mod perf;
mod socket;

use std::process::ExitCode;

use clap::Parser;

/// Sockets over RDMA.
#[derive(Parser)]
#[command(name = "sluice", version)]
enum Command {
    /// Measure what a message costs, between a server and a client.
    Perf(perf::Options),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Perf(options) => perf::run(options),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("sluice: {error:#}");
            ExitCode::FAILURE
        }
    }
}
