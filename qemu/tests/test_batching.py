# SPDX-License-Identifier: GPL-2.0
"""The fast path, seen through the counters."""

import random

import pytest

import module
from checks import MIB, assert_carries, assert_same, receive
from waiting import Background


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
