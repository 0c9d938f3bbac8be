// SPDX-License-Identifier: GPL-2.0

//! What the client tells the server to expect: a magic word, a length, and JSON.

use std::io::{Read, Write};

use anyhow::{ensure, Context, Result};
use serde::{Deserialize, Serialize};

use super::case::Case;
use super::message::Verify;

/// Its last byte is a version: change it when the messages' order or contents change.
const MAGIC: [u8; 8] = *b"sluperf1";

#[derive(Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    pub verify: Verify,
    pub cases: Vec<Case>,
}

impl Plan {
    pub fn send(&self, stream: &mut impl Write) -> Result<()> {
        let json = serde_json::to_vec(self)?;
        let length = u16::try_from(json.len()).ok().context("too many cases")?;
        Ok(stream.write_all(&[&MAGIC[..], &length.to_le_bytes(), &json].concat())?)
    }

    pub fn receive(stream: &mut impl Read) -> Result<Self> {
        let mut magic = [0; MAGIC.len()];
        stream.read_exact(&mut magic)?;
        ensure!(magic == MAGIC, "it is not this version of sluice perf");

        let mut length = [0; 2];
        stream.read_exact(&mut length)?;
        let mut json = vec![0; u16::from_le_bytes(length).into()];
        stream.read_exact(&mut json)?;

        let plan: Self = serde_json::from_slice(&json)?;
        plan.cases.iter().try_for_each(Case::validate)?;
        Ok(plan)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan() -> Plan {
        Plan {
            verify: Verify::EveryByte,
            cases: vec!["one-way:3:4".parse().unwrap()],
        }
    }

    fn through_the_wire(plan: &Plan) -> Result<Plan> {
        let mut wire = Vec::new();
        plan.send(&mut wire)?;
        Plan::receive(&mut &wire[..])
    }

    #[test]
    fn arrives_as_sent() {
        assert_eq!(through_the_wire(&plan()).unwrap(), plan());
    }

    #[test]
    fn the_server_refuses_an_absurd_size() {
        let mut greedy = plan();
        greedy.cases[0].size = usize::MAX;
        let error = through_the_wire(&greedy).unwrap_err();
        assert!(error.to_string().contains("size"), "{error}");
    }

    #[test]
    fn the_server_refuses_another_protocol() {
        let error = Plan::receive(&mut &b"GET / HTTP/1.1\r\n"[..]).unwrap_err();
        assert!(error.to_string().contains("not this version"), "{error}");
    }
}
