// SPDX-License-Identifier: GPL-2.0

//! The doorbell gate: when a device has been rung enough.

/// Doorbells are counted by epoch, and forgotten when their epoch is two behind. An epoch is
/// long, so that a device which is merely busy still fills the gate.
const EPOCH: u64 = 1_000_000_000;
/// While the gate is full epochs are short, so that dead peers keep it so for two at most.
const EPOCH_WHILE_FULL: u64 = 50_000_000;

/// Where the gate closes and opens, in unanswered doorbells.
#[derive(Clone, Copy, Debug)]
pub struct Watermarks {
    /// The gate closes on reaching this.
    pub high: u32,
    /// It opens on falling to this, or below `high` if that is less.
    pub low: u32,
}

/// A doorbell that has been rung and not yet answered.
#[must_use]
#[derive(Debug)]
pub struct Doorbell {
    epoch: u64,
}

/// A change worth counting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The high watermark was reached.
    Full,
    /// The low watermark was reached.
    Empty,
    /// The pause after a refusal is over.
    Retry,
}

/// One device's gate. Times are in nanoseconds.
#[derive(Debug, Default)]
pub struct Gate {
    epoch: u64,
    epoch_ends: u64,
    this_epoch: u32,
    last_epoch: u32,
    full: bool,
    paused_until: Option<u64>,
}

impl Gate {
    /// Whether ordinary posts may ring.
    pub fn is_open(&self) -> bool {
        !self.full && self.paused_until.is_none()
    }

    /// The doorbells that weigh on the gate.
    pub fn unanswered(&self) -> u32 {
        self.this_epoch + self.last_epoch
    }

    /// Counts a doorbell, open or not: link frames ring regardless.
    pub fn ring(&mut self) -> Doorbell {
        self.this_epoch += 1;
        Doorbell { epoch: self.epoch }
    }

    /// Stops counting `doorbell`, unless it has aged out already.
    pub fn answer(&mut self, doorbell: Doorbell) {
        match self.epoch.wrapping_sub(doorbell.epoch) {
            0 => self.this_epoch = self.this_epoch.saturating_sub(1),
            1 => self.last_epoch = self.last_epoch.saturating_sub(1),
            _ => {}
        }
    }

    /// Closes for 1000 to 2023 µs, as `random` picks, because the provider refused a post.
    pub fn pause(&mut self, now: u64, random: u32) {
        let microseconds = 1000 + u64::from(random % 1024);
        self.paused_until.get_or_insert(now + microseconds * 1000);
    }

    /// Ages the count and moves the gate. Call it around every other change.
    pub fn update(&mut self, now: u64, marks: Watermarks, mut report: impl FnMut(Event)) {
        self.age(now);
        if self.paused_until.take_if(|until| *until <= now).is_some() {
            report(Event::Retry);
        }
        if self.unanswered() >= marks.high {
            if !core::mem::replace(&mut self.full, true) {
                self.epoch_ends = self.epoch_ends.min(now + EPOCH_WHILE_FULL);
                report(Event::Full);
            }
        } else if self.unanswered() <= marks.low && core::mem::take(&mut self.full) {
            report(Event::Empty);
        }
    }

    fn age(&mut self, now: u64) {
        let length = if self.full { EPOCH_WHILE_FULL } else { EPOCH };
        for _ in 0..2 {
            if now >= self.epoch_ends {
                self.last_epoch = core::mem::take(&mut self.this_epoch);
                self.epoch += 1;
                self.epoch_ends += length;
            }
        }
        if now >= self.epoch_ends {
            self.epoch_ends = now + length;
        }
    }

    /// When time alone may next open a closed gate.
    pub fn next_change(&self) -> u64 {
        self.paused_until.unwrap_or(self.epoch_ends)
    }
}
