// SPDX-License-Identifier: GPL-2.0

//! The scheduler: picks at random among all that could happen next, until nothing can.

use crate::checks;
use crate::connection::Connection;
use crate::coverage::Case;
use crate::environment::Environment;
use crate::reader::Reader;
use crate::scenario::Scenario;
use crate::writer::Writer;
use sluice_flow::budget::SendQueueBudget;

/// Many times what the longest scenario takes.
const MOST_STEPS: u32 = 3_000_000;

#[derive(Clone, Copy)]
pub enum Action {
    Write,
    Read,
    Transmit,
    Deliver,
    Complete,
    Poll,
    GateTimer,
    Neighbour,
    TearDown,
}

impl Action {
    pub const ALL: [Self; 9] = [
        Self::Write,
        Self::Read,
        Self::Transmit,
        Self::Deliver,
        Self::Complete,
        Self::Poll,
        Self::GateTimer,
        Self::Neighbour,
        Self::TearDown,
    ];
}

pub struct Peer<'a> {
    pub connection: Connection<'a>,
    pub reader: Reader,
    pub writer: Writer<'a>,
}

impl Peer<'_> {
    fn can(&self, action: Action, now: u64) -> bool {
        let (connection, pair) = (&self.connection, &self.connection.pair);
        match action {
            Action::Write => self.writer.can_step(connection, &self.reader),
            Action::Read => self.reader.can_step(connection),
            Action::Transmit => pair.adapter.can_transmit(),
            Action::Deliver => !pair.adapter.wire.is_empty(),
            Action::Complete => pair.adapter.can_complete(),
            Action::Poll => pair.adapter.can_poll(),
            Action::GateTimer => pair.gate.timer.is_some_and(|time| time <= now),
            Action::Neighbour => pair.gate.neighbour_can_act(),
            Action::TearDown => connection.is_over && !pair.is_stopped,
        }
    }

    fn perform(&mut self, action: Action, other: &mut Self) {
        let connection = &mut self.connection;
        let pair = &mut connection.pair;
        match action {
            Action::Write => self.writer.step(connection),
            Action::Read => self.reader.step(connection),
            Action::Transmit => pair.adapter.transmit(),
            Action::Deliver => other
                .connection
                .deliver(pair.adapter.wire.pop_front().unwrap()),
            Action::Complete => pair.adapter.complete(),
            Action::Poll => connection.poll(),
            Action::GateTimer => {
                pair.gate.timer = None;
                connection.serve_line();
            }
            Action::Neighbour => {
                if pair.gate.neighbour_acts() {
                    connection.serve_line();
                }
            }
            Action::TearDown => pair.tear_down(),
        }
    }
}

fn choose(peers: &[Peer<'_>; 2], environment: &Environment) -> Option<(usize, Action)> {
    let (mut chosen, mut total) = (None, 0);
    for (side, peer) in peers.iter().enumerate() {
        for (action, weight) in Action::ALL.into_iter().zip(peer.connection.host.weights) {
            if peer.can(action, environment.now.get()) {
                total += weight;
                if environment.number(0..total) < weight {
                    chosen = Some((side, action));
                }
            }
        }
    }
    chosen
}

fn next_timer(peers: &[Peer<'_>; 2]) -> Option<u64> {
    peers
        .iter()
        .filter_map(|peer| peer.connection.pair.gate.timer)
        .min()
}

/// Wakes one paused task, so that it must get on without the others. Says if there was one.
fn resume_a_task(peers: &mut [Peer<'_>; 2], environment: &Environment) -> bool {
    let first = environment.number(0..4) as usize;
    (first..first + 4).any(|task| match (&mut peers[task % 2], task % 4 < 2) {
        (peer, true) => std::mem::take(&mut peer.reader.is_paused),
        (peer, false) => peer.writer.resume(),
    })
}

fn run_to_the_end(peers: &mut [Peer<'_>; 2], environment: &Environment) {
    let now = &environment.now;
    for _ in 0..MOST_STEPS {
        if let Some((side, action)) = choose(peers, environment) {
            let [first, second] = peers;
            let (peer, other) = if side == 0 {
                (first, second)
            } else {
                (second, first)
            };
            peer.perform(action, other);
            checks::after_step(&peer.connection, &other.connection);
            now.set(now.get() + u64::from(environment.number(0..20_000)));
        } else if let Some(time) = next_timer(peers) {
            now.set(time);
        } else {
            checks::at_rest(peers);
            let is_saturated =
                |peer: &Peer<'_>| peer.writer.is_blocked() && peer.reader.bytes_read == 0;
            environment.note_if(peers.iter().all(is_saturated), Case::BothSaturated);
            if !resume_a_task(peers, environment) {
                return;
            }
        }
    }
    panic!("the peers do not come to rest");
}

pub fn run(scenario: &Scenario, environment: &Environment) {
    let hosts = &scenario.0;
    let budgets = hosts
        .each_ref()
        .map(|host| SendQueueBudget::new(host.send_depth).unwrap());
    let mut peers = [0, 1].map(|side| {
        let (host, other) = (&hosts[side], &hosts[1 - side]);
        let is_lopsided = host.send_depth == 7 && other.sizes.hello.buffers == 1000;
        environment.note_if(is_lopsided, Case::ThousandCreditsOnSevenSlots);
        Peer {
            connection: Connection::new(host, other, &budgets[side], environment),
            reader: Reader::new(other.stream(), host.reader_starts_stalled),
            writer: Writer::new(host.stream()),
        }
    });
    let are_smallest = hosts.iter().all(|host| host.receive_depth == 7);
    environment.note_if(are_smallest, Case::BothReceiveQueuesSmallest);

    peers[0].connection.link.greet();
    peers[0].connection.send_link_frame();
    run_to_the_end(&mut peers, environment);
    checks::at_the_end(&peers);
}
