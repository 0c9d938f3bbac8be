// SPDX-License-Identifier: GPL-2.0

//! `sluice perf` as a user runs it, over loopback TCP.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

fn perf(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sluice"));
    command.args(["perf", "--protocol", "tcp"]).args(arguments);
    command
}

#[test]
fn the_client_reports_the_cases_it_chose() {
    let mut server = perf(&["--listen", "127.0.0.1:0"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut announcement = String::new();
    BufReader::new(server.stdout.take().unwrap())
        .read_line(&mut announcement)
        .unwrap();
    let address = announcement.trim().trim_start_matches("listening on ");

    let client = perf(&[address, "--json"])
        .args(["--case", "round-trip:3:20", "--case", "one-way:100K:5"])
        .output()
        .unwrap();
    if !client.status.success() {
        server.kill().unwrap();
    }
    assert!(server.wait().unwrap().success(), "{client:?}");

    let report: serde_json::Value = serde_json::from_slice(&client.stdout).unwrap();
    let [first, second] = &report["results"].as_array().unwrap()[..] else {
        panic!("not two results: {report}");
    };
    assert_eq!(first["pattern"], "round-trip");
    assert_eq!(first["warm_up"], 2);
    assert_eq!(second["size"], 102_400);
    assert!(second["nanoseconds_per_message"].as_f64().unwrap() > 0.0);
}

#[test]
fn a_server_takes_no_cases() {
    let output = perf(&["--listen", "127.0.0.1:0", "--case", "one-way:1"])
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot be used with"));
}
