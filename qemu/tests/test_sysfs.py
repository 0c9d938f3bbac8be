# SPDX-License-Identifier: GPL-2.0
"""The module's parameters and totals."""

import errno
import re
import socket

import pytest

import module
from checks import KIB, assert_carries, fails_with
from waiting import eventually

DEPTHS = ("sq_depth", "rq_depth")


@pytest.mark.parametrize("name", DEPTHS)
def test_depth_accepts_its_whole_range(name):
    for value in (7, 100, 4096, 16384):
        module.set_parameters(**{name: value})
        assert module.parameters()[name] == f"{value}\n"


@pytest.mark.parametrize("name", DEPTHS)
def test_depth_refuses_anything_else(name):
    before = module.parameters()
    for value in (0, 6, 16385, -1, "many"):
        with fails_with(errno.EINVAL):
            module.set_parameters(**{name: value})
    assert module.parameters() == before


@pytest.mark.parametrize(("sq_depth", "rq_depth"), [(7, 100), (100, 7), (16384, 16384)])
def test_extreme_depths_carry_data(sluice, sq_depth, rq_depth):
    """The last pair is more than rxe's completion queues hold, and is clamped."""
    module.set_parameters(sq_depth=sq_depth, rq_depth=rq_depth)
    module.set_parameters(frame_size=256, connect_timeout_ms=60_000)
    client, server = sluice.pair()
    assert_carries(client, server, 200 * KIB)
    assert_carries(server, client, 200 * KIB)


def test_new_depths_leave_open_connections_working(sluice):
    client, server = sluice.pair()
    module.set_parameters(sq_depth=7, rq_depth=7)
    assert_carries(client, server, 200 * KIB)


def test_each_total_is_one_number():
    texts = {file.name: file.read_text() for file in module.STATS.iterdir()}
    assert texts.keys() >= {
        *("bytes_sent", "bytes_received", "wr_posted", "doorbells", "post_failures"),
        *("sq_waits", "credit_waits", "failovers", "connections", "buffer_bytes"),
    }
    assert [name for name, text in texts.items() if not re.fullmatch(r"\d+\n", text)] == []


def test_payload_is_counted_exactly_once(sluice):
    before = module.stats()
    client, server = sluice.pair()
    assert_carries(client, server, 300_001)
    server.sendall(b"peeked")
    assert client.recv(6, socket.MSG_PEEK) == client.recv(6) == b"peeked"
    client.close()
    assert server.recv(1) == b""
    growth = module.growth_since(before)
    assert growth["bytes_sent"] == growth["bytes_received"] == 300_007


def test_sender_that_outruns_the_receives_waits_for_credit(sluice):
    module.set_parameters(sq_depth=100, rq_depth=7)
    client, server = sluice.pair()
    before = module.stats()
    assert_carries(client, server, 512 * KIB)
    assert module.growth_since(before)["credit_waits"] > 0


def test_gauges_follow_the_connections(sluice):
    listener = sluice.listener()
    assert module.stat("connections") == 0
    ends = [*sluice.pair(listener), *sluice.pair(listener)]
    assert module.stat("connections") == 4
    assert module.stat("buffer_bytes") > 0
    for end in ends:
        end.close()
    eventually(
        lambda: module.stat("connections") == module.stat("buffer_bytes") == 0,
        "both gauges to reach 0",
    )
