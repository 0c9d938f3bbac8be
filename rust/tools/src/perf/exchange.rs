// SPDX-License-Identifier: GPL-2.0

//! Runs a plan over a connected stream, as the client or as the server.

use std::io::{self, ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure, Context, Result};

use super::case::Pattern;
use super::message::{Message, Verify};
use super::plan::Plan;

/// The answer to the last of a run of one-way messages.
const RECEIPT_SIZE: usize = 8;

/// The client's part. Returns the time that each case took.
pub fn measure(mut stream: impl Read + Write, plan: &Plan) -> Result<Vec<Duration>> {
    plan.send(&mut stream).context("cannot send the plan")?;
    Conversation::new(stream).follow(plan, Conversation::send, Conversation::receive)
}

/// The server's part.
pub fn serve(mut stream: impl Read + Write) -> Result<()> {
    let plan = Plan::receive(&mut stream).context("no usable plan from the client")?;
    Conversation::new(&mut stream).follow(&plan, Conversation::receive, Conversation::send)?;
    // Closing second keeps the last answer safe, and the teardown out of the client's time.
    let surplus = stream.read(&mut [0]).context("no orderly close")?;
    ensure!(surplus == 0, "data arrived after the last message");
    Ok(())
}

struct Conversation<S> {
    stream: S,
    /// Counts both directions, so that no message can pass for its own answer.
    sequence: u64,
}

impl<S: Read + Write> Conversation<S> {
    fn new(stream: S) -> Self {
        Self {
            stream,
            sequence: 0,
        }
    }

    /// Both ends run this. They differ in what they do with a message that
    /// goes `to_server` and with one that goes `to_client`.
    fn follow(
        &mut self,
        plan: &Plan,
        to_server: impl Fn(&mut Self, &mut Message) -> Result<()>,
        to_client: impl Fn(&mut Self, &mut Message) -> Result<()>,
    ) -> Result<Vec<Duration>> {
        let mut receipt = Message::new(RECEIPT_SIZE, Verify::EveryByte);
        let mut times = Vec::new();
        for case in &plan.cases {
            let mut message = Message::new(case.size, plan.verify);
            let mut time = |count| -> Result<Duration> {
                let started = Instant::now();
                match case.pattern {
                    Pattern::RoundTrip => {
                        for _ in 0..count {
                            to_server(self, &mut message)?;
                            to_client(self, &mut message)?;
                        }
                    }
                    Pattern::OneWay => {
                        for _ in 0..count {
                            to_server(self, &mut message)?;
                        }
                        to_client(self, &mut receipt)?;
                    }
                }
                Ok(started.elapsed())
            };
            let timed = time(case.warm_up()).and_then(|_| time(case.count));
            times.push(timed.context(*case)?);
        }
        Ok(times)
    }

    #[inline(always)]
    fn send(&mut self, message: &mut Message) -> Result<()> {
        let sequence = self.sequence;
        self.sequence += 1;
        message.stamp(sequence);
        write_whole(&mut self.stream, &message.bytes)
            .with_context(|| format!("cannot send message {sequence}"))
    }

    #[inline(always)]
    fn receive(&mut self, message: &mut Message) -> Result<()> {
        let sequence = self.sequence;
        self.sequence += 1;
        read_whole(&mut self.stream, &mut message.bytes).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => anyhow!("the peer closed before message {sequence}"),
            _ => anyhow!(error).context(format!("cannot receive message {sequence}")),
        })?;
        message
            .check(sequence)
            .map_err(|offset| anyhow!("message {sequence} is corrupt near byte {offset}"))
    }
}

// `write_all` and `read_exact` are not inlined, and would add a few percent to
// the cost of a small message. So they get only what a first call left undone.

#[inline(always)]
fn write_whole(stream: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    match stream.write(bytes) {
        Ok(done) if done == bytes.len() => Ok(()),
        first => stream.write_all(&bytes[progress(first)?..]),
    }
}

#[inline(always)]
fn read_whole(stream: &mut impl Read, bytes: &mut [u8]) -> io::Result<()> {
    match stream.read(bytes) {
        Ok(done) if done == bytes.len() => Ok(()),
        first => stream.read_exact(&mut bytes[progress(first)?..]),
    }
}

fn progress(outcome: io::Result<usize>) -> io::Result<usize> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Interrupted => Ok(0),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;
    use std::thread;

    use super::*;

    /// A stream that lets `fault` change the write numbered `target`.
    struct Faulty {
        stream: UnixStream,
        writes: usize,
        target: usize,
        fault: fn(&mut Vec<u8>),
    }

    impl Read for Faulty {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.stream.read(buffer)
        }
    }

    impl Write for Faulty {
        fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
            let mut bytes = buffer.to_vec();
            if self.writes == self.target {
                (self.fault)(&mut bytes);
            }
            self.writes += 1;
            self.stream.write_all(&bytes).map(|()| buffer.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    /// Runs `case` with a fault in the client's message `target`, counted from
    /// 0 with the warm-up. Returns what the client and the server made of it.
    fn run(
        case: &str,
        verify: Verify,
        target: usize,
        fault: fn(&mut Vec<u8>),
    ) -> (Result<Vec<Duration>>, Result<()>) {
        let (stream, server_end) = UnixStream::pair().unwrap();
        for end in [&stream, &server_end] {
            end.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        }
        let server = thread::spawn(|| serve(server_end));
        let client_end = Faulty {
            stream,
            writes: 0,
            target: target + 1, // after the plan
            fault,
        };
        let cases = vec![case.parse().unwrap()];
        let client = measure(client_end, &Plan { verify, cases });
        (client, server.join().unwrap())
    }

    fn complaint(outcome: Result<()>) -> String {
        outcome.unwrap_err().root_cause().to_string()
    }

    #[test]
    fn an_intact_stream_passes() {
        for case in ["round-trip:1:300", "one-way:13:300", "one-way:1M:2"] {
            let (client, server) = run(case, Verify::EveryByte, 0, |_| ());
            server.unwrap();
            assert!(client.unwrap()[0] > Duration::ZERO);
        }
    }

    #[test]
    fn a_corrupt_last_message_leaves_the_client_without_a_time() {
        let (client, server) = run("one-way:64:10", Verify::Stamps, 10, |bytes| bytes[63] ^= 1);
        assert_eq!(complaint(server), "message 11 is corrupt near byte 56");
        assert!(client.is_err());
    }

    #[test]
    fn the_server_verifies_as_the_client_asked() {
        let fault = |bytes: &mut Vec<u8>| bytes[30] ^= 1;
        assert!(run("round-trip:64:5", Verify::Stamps, 2, fault).1.is_ok());
        let (_, server) = run("round-trip:64:5", Verify::EveryByte, 2, fault);
        assert_eq!(complaint(server), "message 4 is corrupt near byte 24");
    }

    #[test]
    fn a_lost_message_is_caught() {
        let (_, server) = run("one-way:64:10", Verify::Stamps, 3, Vec::clear);
        assert_eq!(complaint(server), "message 4 is corrupt near byte 0");
    }

    #[test]
    fn a_repeated_message_is_caught_even_at_the_end() {
        let repeat = |bytes: &mut Vec<u8>| bytes.extend_from_within(..);
        let (_, server) = run("one-way:64:10", Verify::Stamps, 3, repeat);
        assert_eq!(complaint(server), "message 5 is corrupt near byte 0");
        let (_, server) = run("one-way:64:10", Verify::Stamps, 10, repeat);
        assert_eq!(complaint(server), "data arrived after the last message");
    }
}
