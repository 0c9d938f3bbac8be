// SPDX-License-Identifier: GPL-2.0

//! The task that calls `recv`, and compares what it gets with what the peer sends.

use crate::adapter::Region;
use crate::connection::Connection;
use crate::coverage::Case;
use sluice_flow::frame::Landing;

pub struct Reader {
    expected: &'static [u8],
    pub bytes_read: usize,
    pub is_paused: bool,
    /// Growing allocates outside the lock, so it is a step of its own.
    must_grow: bool,
    regions_made: u32,
}

impl Reader {
    pub fn new(expected: &'static [u8], is_paused: bool) -> Self {
        Self {
            expected,
            bytes_read: 0,
            is_paused,
            must_grow: false,
            regions_made: 0,
        }
    }

    pub fn has_read_all(&self) -> bool {
        self.bytes_read == self.expected.len()
    }

    /// A socket is not closed while a call on it runs.
    pub fn is_in_call(&self) -> bool {
        self.must_grow
    }

    pub fn can_step(&self, connection: &Connection<'_>) -> bool {
        let has_bytes = !connection.is_closed && connection.link.inbound.unread() > 0;
        self.must_grow || (has_bytes && !self.is_paused)
    }

    pub fn step(&mut self, connection: &mut Connection<'_>) {
        if std::mem::take(&mut self.must_grow) {
            self.grow_inbox(connection);
        } else {
            self.read(connection);
        }
    }

    fn read(&mut self, connection: &mut Connection<'_>) {
        let (host, environment) = (connection.host, connection.environment);
        let stream = &mut connection.link.inbound;
        let length = environment
            .number(1..=host.longest_read)
            .min(stream.unread());
        let bytes = connection.inbox.read(stream.read(), length);
        let is_right = self.expected[self.bytes_read..].starts_with(&bytes);
        assert!(
            is_right,
            "wrong bytes among {length} at {}",
            self.bytes_read
        );
        self.bytes_read += bytes.len();

        stream.consume(length);
        self.must_grow = stream.is_ready_to_grow();
        if stream.update_is_due() {
            connection.send_link_frame();
        }
        self.is_paused = environment.chance(host.pauses);
    }

    fn grow_inbox(&mut self, connection: &mut Connection<'_>) {
        let (host, environment) = (connection.host, connection.environment);
        let stream = connection.link.inbound;
        if connection.is_over || environment.chance(host.faults.failed_growth) {
            environment.note_if(!connection.is_over, Case::InboxFailedToGrow);
        } else {
            let ring =
                connection
                    .inbox
                    .grown(stream.max_capacity(), stream.read(), stream.unread());
            connection.unregistered = host.offers_landing.then(|| {
                self.regions_made += 1;
                let key = self.regions_made;
                let address = u64::from(key) << 40;
                Region {
                    ring: ring.clone(),
                    landing: Landing { address, key },
                }
            });
            connection.inbox = ring;
            environment.note(match self.regions_made {
                0 => Case::InboxGrewWithoutLanding,
                1 => Case::InboxGrew,
                _ => Case::LandingReplaced,
            });
        }
        connection.link.grow_window(connection.inbox.size());
        connection.send_link_frame();
    }
}
