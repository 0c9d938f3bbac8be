# SPDX-License-Identifier: GPL-2.0
"""The doorbell gate, with its default watermarks."""

import errno
import random
import select

import pytest

import module
from checks import KIB, MIB, assert_carries, assert_same, pending_error, receive
from network import A0, run_on
from waiting import eventually, poll

CONNECTIONS = 64
DOOMED = "192.0.2.3"


def test_lone_connection_never_meets_the_gate(sluice):
    client, server = sluice.pair()
    before = module.stats()
    for _ in range(300):
        client.sendall(b"x" * 100)
    assert len(receive(server, 30_000)) == 30_000
    assert_carries(client, server, 2 * MIB)
    growth = module.growth_since(before)
    assert growth["gate_full"] == growth["gate_waits"] == 0


def burst(pairs, size, unheard=()):
    """Every end sends at once, and then every end reads."""
    for sender in unheard:
        sender.sendall(b"into the void")
    directions = pairs + [pair[::-1] for pair in pairs]
    messages = [random.randbytes(size) for _ in directions]
    # Whether one thread outruns a software adapter is up to the scheduler. This settles it.
    module.set_parameters(strict_hold=1)
    for (sender, _), message in zip(directions, messages, strict=True):
        sender.sendall(message)
    module.set_parameters(strict_hold=0)
    for (_, receiver), message in zip(directions, messages, strict=True):
        assert_same(receive(receiver, size), message)


def assert_gate_closed_and_reopened(before):
    growth = module.growth_since(before)
    assert growth["gate_full"] > 0
    assert growth["gate_waits"] > 0
    eventually(
        lambda: (now := module.growth_since(before))["gate_empty"] == now["gate_full"], "it to open"
    )


@pytest.mark.time_limit(240)
def test_burst_closes_and_reopens_the_gate(sluice):
    listener = sluice.listener()
    pairs = [sluice.pair(listener) for _ in range(CONNECTIONS)]
    before = module.stats()
    burst(pairs, 6 * KIB)
    assert_gate_closed_and_reopened(before)


@pytest.mark.rxe_only  # siw completes a send as soon as TCP has taken it
@pytest.mark.time_limit(240)
def test_burst_gets_past_dead_and_stalled_peers(sluice):
    run_on("a", f"ip address add {DOOMED}/24 dev a0")
    sluice.callback(run_on, "a", f"ip address del {DOOMED}/24 dev a0")
    listener = sluice.listener("0.0.0.0")
    port = listener.getsockname()[1]

    def pairs(address, count):
        return [(sluice.connect((address, port)), sluice.accept(listener)) for _ in range(count)]

    # The dead ones alone are enough to keep the gate above its low watermark.
    live, stalled, dead = pairs(A0, 36), pairs(A0, 8), pairs(DOOMED, 20)
    backlog = random.randbytes(48 * KIB)
    for client, _ in stalled:
        client.sendall(backlog)
    run_on("b", f"ip neighbour replace {DOOMED} dev b0 lladdr 02:00:00:00:00:01")
    sluice.callback(run_on, "b", f"ip neighbour del {DOOMED} dev b0")

    before = module.stats()
    burst(live, 6 * KIB, unheard=[client for client, _ in dead])
    assert_gate_closed_and_reopened(before)
    for _, server in stalled:
        assert_same(receive(server, len(backlog)), backlog)
    for client, _ in dead:
        assert poll(client, select.POLLERR) & select.POLLERR
        assert pending_error(client) == errno.ETIMEDOUT
