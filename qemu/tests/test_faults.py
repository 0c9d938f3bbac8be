# SPDX-License-Identifier: GPL-2.0
"""Streams stay whole on the smallest queues, and whatever the provider refuses."""

import errno
import select

import pytest

import module
from checks import KIB, MIB, assert_carries, assert_same, fails_with, fill, receive
from waiting import Background, poll

SMALLEST = {"sq_depth": 7, "send_buffer": 64 * KIB, "receive_window": 64 * KIB}


def assert_carries_both_ways(one, other, size):
    back = Background(assert_carries, other, one, size)
    assert_carries(one, other, size)
    back.result()


@pytest.mark.parametrize("data_credits", [2, 3, 4])
def test_both_sides_saturated_always_resume(sluice, data_credits):
    module.set_parameters(**SMALLEST, rq_depth=data_credits + 5, frame_size=1024)
    ends = sluice.pair()
    before = module.stats()
    for _ in range(2):
        filling = [Background(fill, end) for end in ends]
        for reader, sent in zip(reversed(ends), [call.result() for call in filling], strict=True):
            assert_same(receive(reader, len(sent)), sent)
    growth = module.growth_since(before)
    assert growth["credit_waits"] > 0
    assert growth["window_waits"] > 0


@pytest.mark.refuses_posts
def test_each_of_the_first_posts_refused_in_turn(sluice):
    """They are the greetings, data, credit updates, the registration, the grant and a chain."""
    module.set_parameters(**SMALLEST, rq_depth=7)
    listener = sluice.listener()
    for nth in range(1, 17):
        before = module.stats()
        module.set_parameters(strict_refuse_nth=nth)
        client, server = sluice.pair(listener)
        assert_carries(client, server, 160 * KIB)
        assert module.growth_since(before)["post_failures"] == 1
        client.close()
        assert server.recv(1) == b""
        server.close()


@pytest.mark.refuses_posts
def test_random_refusals_and_late_completions(sluice):
    module.set_parameters(**SMALLEST, rq_depth=7)
    before = module.stats()
    module.set_parameters(
        strict_refuse_one_in=5, strict_refuse_receive_one_in=5, strict_delay_us=2000
    )
    assert_carries_both_ways(*sluice.pair(), 512 * KIB)
    module.set_parameters(strict_refuse_one_in=0, strict_refuse_receive_one_in=0)
    growth = module.growth_since(before)
    assert growth["post_failures"] > 10
    assert growth["gate_retries"] > 0
    assert growth["chains"] > 0


@pytest.mark.refuses_posts
def test_refusal_that_persists_gives_both_ends_an_error(sluice):
    client, server = sluice.pair()
    assert_carries_both_ways(client, server, 100)
    module.set_parameters(strict_refuse_one_in=1)
    client.sendall(b"never leaves")
    assert poll(client, select.POLLERR) & select.POLLERR
    with fails_with(errno.EIO):
        client.send(b"x")
    with fails_with(errno.ECONNRESET):
        server.recv(1)


@pytest.mark.parametrize("nth", [1, 5, 9])
def test_ring_that_cannot_be_mapped_is_done_without(sluice, nth):
    client, server = sluice.pair()
    assert_carries_both_ways(client, server, 100)
    before = module.stats()
    module.set_parameters(strict_fail_mapping_nth=nth)
    assert_carries(client, server, MIB // 2)
    assert module.growth_since(before)["strict_injected"] == 1


def test_mapping_failure_fails_connect_cleanly(sluice):
    listener = sluice.listener()
    module.set_parameters(strict_fail_mapping_nth=3)
    with fails_with(errno.ENOMEM):
        sluice.connect(listener.getsockname())
    assert_carries_both_ways(*sluice.pair(listener), 100)
