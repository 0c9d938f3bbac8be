# SPDX-License-Identifier: GPL-2.0
"""The fast path, seen through the counters."""

import random
import socket
from pathlib import Path

import pytest

import module
from checks import MIB, assert_carries, assert_same, receive
from network import Network
from waiting import Background

FAILSLAB = Path("/sys/kernel/debug/failslab")


@pytest.mark.rxe_only  # siw completes a send as soon as TCP has taken it
def test_small_sends_are_packed_while_others_are_in_flight(sluice):
    client, server = sluice.pair()
    # The delay keeps frames in flight, however slowly this guest makes its calls.
    sluice.delay_packets_to_a(100)
    messages = [random.randbytes(64) for _ in range(2000)]
    before = module.stats()
    receiving = Background(receive, server, 64 * len(messages))
    for message in messages:
        client.sendall(message)
    assert_same(receiving.result(), b"".join(messages))
    assert 0 < module.growth_since(before)["wr_posted"] < len(messages) / 10


def test_lone_small_send_is_posted_at_once(sluice):
    client, server = sluice.pair()
    before = module.stats()
    client.sendall(b"x")
    assert module.growth_since(before)["wr_posted"] > 0
    assert server.recv(1) == b"x"


def test_frames_share_doorbells(sluice):
    client, server = sluice.pair()
    before = module.stats()
    assert_carries(client, server, MIB)
    growth = module.growth_since(before)
    assert 0 < growth["doorbells"] < growth["wr_posted"]


def allocations_during(action):
    """Counts this task's slab allocations, by a fault that is due after a million of them."""
    countdown, counts_all = Path("/proc/thread-self/fail-nth"), FAILSLAB / "ignore-gfp-wait"
    counts_all.write_text("N")
    countdown.write_text("1000000")
    try:
        action()
        return 1_000_000 - int(countdown.read_text())
    finally:
        countdown.write_text("0")
        counts_all.write_text("Y")


def test_messages_need_no_allocation(sluice):
    client, server = sluice.pair()

    def round_trips(one, other):
        for _ in range(100):
            one.send(b"ping")
            assert other.recv(4) == b"ping"

    assert allocations_during(lambda: round_trips(client, server)) < 30
    with Network(socket.IPPROTO_TCP) as tcp:
        ends = tcp.pair()
        assert allocations_during(lambda: round_trips(*ends)) >= 100, "the count is blind"
