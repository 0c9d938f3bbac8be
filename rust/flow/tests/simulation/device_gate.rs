// SPDX-License-Identifier: GPL-2.0

//! A device's gate, with its timer and the doorbells of other connections.

use crate::coverage::Case;
use crate::environment::Environment;
use crate::scenario::Host;
use sluice_flow::gate::{Doorbell, Event, Gate};

pub struct DeviceGate<'a> {
    host: &'a Host,
    environment: &'a Environment,
    gate: Gate,
    pair_is_in_line: bool,
    /// The only timer in the simulation.
    pub timer: Option<u64>,
    neighbour_rings_left: u32,
    neighbour_doorbells: Vec<Doorbell>,
}

impl<'a> DeviceGate<'a> {
    pub fn new(host: &'a Host, environment: &'a Environment) -> Self {
        Self {
            host,
            environment,
            gate: Gate::default(),
            pair_is_in_line: false,
            timer: None,
            neighbour_rings_left: host.neighbour_doorbells,
            neighbour_doorbells: Vec::new(),
        }
    }

    fn update(&mut self) {
        let (environment, before) = (self.environment, self.gate.unanswered());
        let mut emptied = false;
        self.gate
            .update(environment.now.get(), self.host.watermarks, |event| {
                emptied |= event == Event::Empty;
                environment.note(match event {
                    Event::Full => Case::GateFull,
                    Event::Empty => Case::GateEmpty,
                    Event::Retry => Case::GateRetry,
                });
            });
        environment.note_if(
            emptied && self.gate.unanswered() < before,
            Case::GateAgedOpen,
        );
    }

    fn expire_at(&mut self, time: u64) {
        self.timer = Some(self.timer.map_or(time, |set| set.min(time)));
    }

    fn put_in_line(&mut self) {
        self.pair_is_in_line = true;
        self.expire_at(self.gate.next_change());
    }

    pub fn ring(&mut self, is_urgent: bool) -> Option<Doorbell> {
        self.update();
        if !self.gate.is_open() && !is_urgent {
            self.environment.note(Case::GateHeldPost);
            self.put_in_line();
            return None;
        }
        let doorbell = self.gate.ring();
        self.update();
        Some(doorbell)
    }

    pub fn answer(&mut self, doorbell: Doorbell) {
        self.gate.answer(doorbell);
        self.update();
    }

    pub fn withdraw(&mut self, doorbell: Doorbell) {
        self.answer(doorbell);
        if self.pair_is_in_line {
            self.expire_at(self.environment.now.get());
        }
    }

    pub fn pause(&mut self) {
        let environment = self.environment;
        self.gate
            .pause(environment.now.get(), environment.number(..));
        self.put_in_line();
    }

    /// Whether the pair was in line and may now resume.
    pub fn admit(&mut self) -> bool {
        if !self.pair_is_in_line {
            return false;
        }
        self.update();
        if self.gate.is_open() {
            self.pair_is_in_line = false;
        } else {
            self.expire_at(self.gate.next_change());
        }
        !self.pair_is_in_line
    }

    fn neighbour_can_answer(&self) -> bool {
        !self.host.neighbours_are_dead && !self.neighbour_doorbells.is_empty()
    }

    pub fn neighbour_can_act(&self) -> bool {
        self.neighbour_rings_left > 0 || self.neighbour_can_answer()
    }

    /// Returns whether that was a completion, after which the line is served.
    pub fn neighbour_acts(&mut self) -> bool {
        let answers = self.neighbour_can_answer()
            && (self.neighbour_rings_left == 0 || self.environment.chance(40));
        if answers {
            let doorbell = self.neighbour_doorbells.remove(0);
            self.answer(doorbell);
        } else {
            self.neighbour_rings_left -= 1;
            let doorbell = self.ring(true);
            self.neighbour_doorbells.extend(doorbell);
        }
        answers
    }

    /// Does not age the count first, which would hide a doorbell that was never answered.
    pub fn check_at_rest(&mut self) {
        assert!(!self.pair_is_in_line, "the pair is in line with no timer");
        for doorbell in self.neighbour_doorbells.drain(..) {
            self.gate.answer(doorbell);
        }
        assert_eq!(self.gate.unanswered(), 0, "the gate still counts doorbells");
    }
}
