// SPDX-License-Identifier: GPL-2.0

//! The task that calls `send`, and then `shutdown` or `close`.

use crate::connection::Connection;
use crate::coverage::Case;
use crate::reader::Reader;
use crate::scenario::Ending;
use sluice_flow::budget::{Class, Permit};
use sluice_flow::plan::{Stall, SHORTEST_CHAIN};

enum Task<'a> {
    Running,
    Paused,
    WaitsForRoom,
    WaitsForSlots {
        gets_signal: bool,
    },
    /// Between `acquire` and the connection's lock.
    Woken(Option<Permit<'a>>),
    WaitsToClose,
    Done,
}

pub struct Writer<'a> {
    stream: &'static [u8],
    pub bytes_written: usize,
    left_in_call: u32,
    task: Task<'a>,
}

fn is_writable(connection: &Connection<'_>) -> bool {
    connection.link.outbound.is_writable() || connection.is_over
}

impl<'a> Writer<'a> {
    pub fn new(stream: &'static [u8]) -> Self {
        Self {
            stream,
            bytes_written: 0,
            left_in_call: 0,
            task: Task::Running,
        }
    }

    pub fn is_done(&self) -> bool {
        matches!(self.task, Task::Done)
    }

    pub fn is_blocked(&self) -> bool {
        matches!(self.task, Task::WaitsForRoom)
    }

    /// Returns whether it was paused.
    pub fn resume(&mut self) -> bool {
        let was_paused = matches!(self.task, Task::Paused);
        if was_paused {
            self.task = Task::Running;
        }
        was_paused
    }

    pub fn can_step(&self, connection: &Connection<'a>, reader: &Reader) -> bool {
        let budget = connection.pair.budget;
        match self.task {
            Task::Running | Task::Woken(_) => true,
            Task::Paused | Task::Done => false,
            Task::WaitsForRoom => is_writable(connection),
            Task::WaitsForSlots { gets_signal } => {
                let fits = budget.taken(Class::Data) + SHORTEST_CHAIN <= budget.limit(Class::Data);
                fits || gets_signal || connection.is_over
            }
            Task::WaitsToClose => {
                let is_hasty =
                    matches!(connection.host.ending, Ending::CloseAtOnce | Ending::Abort);
                !reader.is_in_call() && (is_hasty || reader.has_read_all())
            }
        }
    }

    pub fn step(&mut self, connection: &mut Connection<'a>) {
        self.task = match std::mem::replace(&mut self.task, Task::Done) {
            Task::Running if connection.is_over => Task::Done,
            Task::Running if self.bytes_written == self.stream.len() => Self::finish(connection),
            Task::Running if connection.link.outbound.room() == 0 => Self::wait(connection),
            Task::Running => self.write_what_fits(connection),
            Task::WaitsForRoom => Task::Running,
            Task::WaitsForSlots { .. } => {
                connection.writer_waits_for_slots = false;
                let permit = connection
                    .pair
                    .budget
                    .try_acquire(Class::Data, SHORTEST_CHAIN);
                let is_interrupted = permit.is_err() && !connection.is_over;
                connection
                    .environment
                    .note_if(is_interrupted, Case::WriterInterrupted);
                Task::Woken(permit.ok())
            }
            Task::Woken(permit) => {
                connection.flush(permit);
                Task::Running
            }
            Task::WaitsToClose => {
                connection.close(connection.host.ending == Ending::Abort);
                Task::Done
            }
            Task::Paused | Task::Done => unreachable!(),
        };
    }

    fn write_what_fits(&mut self, connection: &mut Connection<'a>) -> Task<'a> {
        let (host, environment) = (connection.host, connection.environment);
        let rest = &self.stream[self.bytes_written..];
        if self.left_in_call == 0 {
            self.left_in_call = environment
                .number(1..=host.longest_write)
                .min(rest.len() as u32);
        }
        let stream = &mut connection.link.outbound;
        let length = self.left_in_call.min(stream.room());
        connection
            .outbox
            .write(stream.written(), &rest[..length as usize]);
        stream.write(length);
        self.bytes_written += length as usize;
        self.left_in_call -= length;
        connection.pump();

        if connection.link.outbound.is_tight() && connection.outbox.size() < host.max_send_capacity
        {
            Self::grow_outbox(connection);
        }
        if self.left_in_call == 0 && environment.chance(host.pauses) {
            Task::Paused
        } else {
            Task::Running
        }
    }

    fn grow_outbox(connection: &mut Connection<'a>) {
        let (host, environment) = (connection.host, connection.environment);
        if environment.chance(host.faults.failed_growth) {
            return environment.note(Case::OutboxFailedToGrow);
        }
        let stream = &mut connection.link.outbound;
        connection.outbox =
            connection
                .outbox
                .grown(host.max_send_capacity, stream.acked(), stream.held());
        stream.grow(connection.outbox.size());
        environment.note(Case::OutboxGrew);
    }

    fn wait(connection: &mut Connection<'a>) -> Task<'a> {
        if connection.stall != Stall::Slots {
            return Task::WaitsForRoom;
        }
        if let Ok(permit) = connection
            .pair
            .budget
            .try_acquire(Class::Data, SHORTEST_CHAIN)
        {
            return Task::Woken(Some(permit));
        }
        let environment = connection.environment;
        environment.note(Case::WriterSleptForSlots);
        connection.writer_waits_for_slots = true;
        Task::WaitsForSlots {
            gets_signal: environment.chance(connection.host.faults.interrupted_waits),
        }
    }

    fn finish(connection: &mut Connection<'a>) -> Task<'a> {
        let ending = connection.host.ending;
        if matches!(
            ending,
            Ending::Shutdown | Ending::ShutdownThenCloseAfterReading
        ) {
            connection.shut_down();
        }
        match ending {
            Ending::StayOpen | Ending::Shutdown => Task::Done,
            _ => Task::WaitsToClose,
        }
    }
}
