// SPDX-License-Identifier: GPL-2.0

//! Posting under the budgets, and giving the slots back.

use crate::adapter::{Adapter, Request};
use crate::coverage::Case;
use crate::device_gate::DeviceGate;
use crate::environment::Environment;
use crate::scenario::Host;
use sluice_flow::budget::{Class, InFlight, Permit, SendQueueBudget};
use sluice_flow::gate::Doorbell;
use sluice_flow::receive_budget::ReceiveBudget;
use std::collections::VecDeque;

/// What a post holds until a completion at or after its last request.
struct Receipt {
    last_request: u64,
    slots: InFlight,
    doorbell: Doorbell,
}

pub struct QueuePair<'a> {
    host: &'a Host,
    environment: &'a Environment,
    pub budget: &'a SendQueueBudget,
    pub receives: ReceiveBudget,
    pub adapter: Adapter<'a>,
    pub gate: DeviceGate<'a>,
    pub is_stopped: bool,
    receipts: VecDeque<Receipt>,
    ends_unsignalled: bool,
}

impl<'a> QueuePair<'a> {
    /// With every receive posted, as the handshake promises.
    pub fn new(host: &'a Host, budget: &'a SendQueueBudget, environment: &'a Environment) -> Self {
        let mut adapter = Adapter::new(host, environment);
        let mut receives = ReceiveBudget::new(host.receive_depth);
        receives
            .refill(|index| adapter.post_receive(index, 0))
            .unwrap();
        Self {
            host,
            environment,
            budget,
            receives,
            adapter,
            gate: DeviceGate::new(host, environment),
            is_stopped: false,
            receipts: VecDeque::new(),
            ends_unsignalled: false,
        }
    }

    /// Returns how many requests are live. If that is not all, the gate will call back.
    pub fn post(&mut self, permit: Permit<'_>, chain: Vec<Request>) -> u32 {
        let length = chain.len() as u32;
        assert!(
            (1..=permit.slots()).contains(&length),
            "a chain of {length}"
        );
        let refusal = match (permit.class(), &chain[0]) {
            (Class::Drain, _) => Case::MarkerRefused,
            (Class::Link, Request::Register(_)) => Case::RegistrationRefused,
            (Class::Link, _) => Case::LinkFrameRefused,
            _ => Case::DataRefused,
        };
        let is_urgent = matches!(permit.class(), Class::Link | Class::Drain);
        let Some(doorbell) = self.gate.ring(is_urgent) else {
            return 0;
        };
        let accepted = self.adapter.post_send(chain);
        if accepted == 0 {
            self.environment.note(refusal);
            self.gate.withdraw(doorbell);
        } else {
            self.ends_unsignalled = accepted < length;
            self.environment
                .note_if(accepted < length, Case::DataPartlyAccepted);
            self.receipts.push_back(Receipt {
                last_request: self.adapter.requests_posted(),
                slots: permit.spend(accepted),
                doorbell,
            });
        }
        if accepted < length {
            self.gate.pause();
        }
        accepted
    }

    pub fn refill(&mut self) {
        let refused = self.host.faults.refused_receives;
        let post = |index| self.adapter.post_receive(index, refused);
        if !self.is_stopped && self.receives.refill(post).is_err() {
            self.environment.note(Case::ReceiveRefused);
            self.gate.pause();
        }
    }

    /// Signals the live part of a partly refused chain.
    pub fn signal_leftovers(&mut self) {
        if self.is_stopped || !self.ends_unsignalled {
            return;
        }
        if let Ok(permit) = self.budget.try_acquire(Class::Drain, 1) {
            let accepted = self.post(permit, vec![Request::Marker]);
            self.environment.note_if(accepted == 1, Case::MarkerPosted);
        }
    }

    pub fn retire(&mut self, through: u64) {
        let done = self
            .receipts
            .partition_point(|receipt| receipt.last_request <= through);
        for receipt in self.receipts.drain(..done) {
            self.budget.complete(receipt.slots);
            self.gate.answer(receipt.doorbell);
        }
    }

    pub fn tear_down(&mut self) {
        self.is_stopped = true;
        self.adapter.disconnect();
        self.retire(self.adapter.requests_posted());
    }
}
