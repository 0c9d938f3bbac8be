// SPDX-License-Identifier: GPL-2.0

//! The `sluice` command.

use clap::Parser;

/// Sockets over RDMA.
#[derive(Parser)]
#[command(name = "sluice", version, arg_required_else_help = true)]
struct Command {}

fn main() {
    Command::parse();
}
