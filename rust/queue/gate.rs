// SPDX-License-Identifier: GPL-2.0

//! One doorbell gate for each device, and the line of queue pairs in front of it.

use super::pair::QueuePair;
use super::totals::{GATE_EMPTY, GATE_FULL, GATE_RETRIES, GATE_WAITS};
use crate::abstractions::bh_lock::{new_bh_lock, BhLock};
use crate::abstractions::global::{Global, Lease, Published};
use crate::abstractions::parameter::parameters;
use crate::abstractions::random;
use crate::abstractions::timer::{now, Timed, Timer};
use crate::abstractions::verbs::device::Device;
use crate::flow::gate::{Doorbell, Event, Gate, Watermarks};
use kernel::list::{List, ListArc};
use kernel::prelude::*;
use kernel::sync::atomic::{AtomicFlag, Relaxed};
use kernel::sync::{new_mutex, Arc, ArcBorrow, Mutex};

parameters! {
    HIGH_WATERMARK("gate_high") = 16, 1..=1_000_000, "Unanswered doorbells at which a device's gate closes";
    LOW_WATERMARK("gate_low") = 8, 0..=1_000_000, "Unanswered doorbells at which it opens again";
}

/// The gates of the devices that are in use.
pub struct Gates(Pin<KBox<Mutex<KVec<Arc<DeviceGate>>>>>);

static GATES: Global<Gates> = Global::new();

/// Makes queue pairs possible, for as long as the result is kept.
pub fn start() -> Result<Published<Gates>> {
    GATES.publish(Gates(KBox::pin_init(new_mutex!(KVec::new()), GFP_KERNEL)?))
}

struct State {
    gate: Gate,
    /// The timer is set whenever this is not empty.
    line: List<QueuePair>,
    members: usize,
}

impl State {
    fn update(&mut self, now: u64) {
        let marks = Watermarks {
            high: HIGH_WATERMARK.get(),
            low: LOW_WATERMARK.get(),
        };
        self.gate.update(now, marks, |event| match event {
            Event::Full => GATE_FULL.count(),
            Event::Empty => GATE_EMPTY.count(),
            Event::Retry => GATE_RETRIES.count(),
        });
    }
}

/// Any context but hardirq.
#[pin_data]
pub(super) struct DeviceGate {
    #[pin]
    state: BhLock<State>,
    #[pin]
    timer: Timer<Self>,
    /// Spares a completion the lock when there is no line.
    has_line: AtomicFlag,
    device: usize,
}

impl DeviceGate {
    /// Counts a doorbell that is about to be rung. If the gate is closed and it is not `urgent`,
    /// puts `pair` in line instead.
    pub(super) fn ring(
        self: ArcBorrow<'_, Self>,
        pair: ArcBorrow<'_, QueuePair>,
        urgent: bool,
    ) -> Option<Doorbell> {
        let now = now();
        let mut state = self.state.lock();
        state.update(now);
        if !state.gate.is_open() && !urgent {
            self.put_in_line(&mut state, pair);
            return None;
        }
        let doorbell = state.gate.ring();
        state.update(now);
        Some(doorbell)
    }

    /// Stops counting `doorbell`. Call [`serve_line`](Self::serve_line) next, with no lock held.
    pub(super) fn answer(&self, doorbell: Doorbell) {
        let now = now();
        let mut state = self.state.lock();
        state.gate.answer(doorbell);
        state.update(now);
    }

    /// Takes back a doorbell that was not rung after all, for a caller that may hold locks.
    pub(super) fn withdraw(self: ArcBorrow<'_, Self>, doorbell: Doorbell) {
        self.answer(doorbell);
        if self.has_line.load(Relaxed) {
            self.expire_at(now());
        }
    }

    /// The provider refused a post of `pair`'s: closes for a moment, and then has it try again.
    pub(super) fn pause(self: ArcBorrow<'_, Self>, pair: ArcBorrow<'_, QueuePair>) {
        let mut state = self.state.lock();
        state.gate.pause(now(), random());
        self.put_in_line(&mut state, pair);
    }

    fn put_in_line(self: ArcBorrow<'_, Self>, state: &mut State, pair: ArcBorrow<'_, QueuePair>) {
        if state.members == 0 {
            return;
        }
        if let Some(pair) = ListArc::try_from_arc_borrow(pair) {
            GATE_WAITS.count();
            state.line.push_back(pair);
        }
        self.has_line.store(true, Relaxed);
        self.expire_at(state.gate.next_change());
    }

    /// Lets the waiting pairs ring, in order, for as long as the gate stays open.
    pub(super) fn serve_line(self: ArcBorrow<'_, Self>) {
        while self.has_line.load(Relaxed) {
            let mut state = self.state.lock();
            state.update(now());
            if !state.gate.is_open() {
                return self.expire_at(state.gate.next_change());
            }
            let next = state.line.pop_front().map(ListArc::into_arc);
            self.has_line.store(!state.line.is_empty(), Relaxed);
            drop(state);
            if let Some(pair) = next {
                pair.as_arc_borrow().resume();
            }
        }
    }
}

impl Timed for DeviceGate {
    fn timer(&self) -> &Timer<Self> {
        &self.timer
    }

    fn expired(self: ArcBorrow<'_, Self>) {
        self.serve_line();
    }
}

/// Keeps a device's gate in being. Process context; `Drop` sleeps.
pub(super) struct Membership {
    pub(super) gate: Arc<DeviceGate>,
    gates: Lease<Gates>,
    _device: Device,
}

impl Membership {
    pub(super) fn new(device: Device) -> Result<Self> {
        let (gates, identity) = (GATES.lease()?, device.identity());
        let mut all = gates.0.lock();
        let gate = match all.iter().find(|gate| gate.device == identity) {
            Some(gate) => gate.clone(),
            None => {
                let state = State {
                    gate: Gate::default(),
                    line: List::new(),
                    members: 0,
                };
                let gate = pin_init!(DeviceGate {
                    state <- new_bh_lock!(state, c"sluice::DeviceGate"),
                    timer <- Timer::new(),
                    has_line: AtomicFlag::new(false),
                    device: identity,
                });
                let gate = Arc::pin_init(gate, GFP_KERNEL)?;
                all.push(gate.clone(), GFP_KERNEL)?;
                gate
            }
        };
        gate.state.lock().members += 1;
        drop(all);
        Ok(Self {
            gate,
            gates,
            _device: device,
        })
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        let mut all = self.gates.0.lock();
        let mut state = self.gate.state.lock();
        state.members -= 1;
        if state.members == 0 {
            let _line = core::mem::take(&mut state.line);
            drop(state);
            all.retain(|gate| !Arc::ptr_eq(gate, &self.gate));
            self.gate.timer.shut_down();
        }
    }
}
