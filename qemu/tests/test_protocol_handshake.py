# SPDX-License-Identifier: GPL-2.0
"""Handshakes that sluice must take, refuse or time out."""

import errno
import select
import time

import pytest

import module
from checks import MIB, pending_error
from peer.tests.steps import assert_talks
from peer.wire import Hello, Refusal
from waiting import PATIENCE, poll

pytest_plugins = ["peer.tests.fixtures"]

TIMEOUT_MS = 1000
NO_COMMON_VERSION = [Hello(oldest=2, newest=9), Hello(oldest=0, newest=0)]
BAD_SIZES = {
    "order": (0, 1, 11, 31, 255),
    "buffers": (0, 1, 5, 65536, 2**31, 2**32 - 1),
    "buffer_size": (0, 1, 255, MIB + 1, 2**31, 2**32 - 1),
}


@pytest.fixture(autouse=True)
def no_timeout_to_the_rescue(module_left_as_found):
    """An errno that arrives within a test's patience is then a prompt one."""
    module.set_parameters(connect_timeout_ms=2 * PATIENCE * 1000, sq_depth=16, rq_depth=16)


def assert_refuses(sluice, peers, requests, reason):
    listener = sluice.listener()
    for request in requests:
        _, outcome = peers.request(listener, request)
        assert outcome.name == "REJECTED", request
        assert Hello.unpack(outcome.data) == Hello.rejection(reason), request
    assert poll(listener, select.POLLIN, 0) == 0
    assert_talks(peers.connect(listener), sluice.accept(listener))


def error_after_reply(sluice, peers, reply):
    endpoint, _, outcome = peers.be_called_by(sluice.socket("a"))
    endpoint.create_queues(6, 256)
    endpoint.accept(reply.pack())
    error = outcome.result(PATIENCE)
    ends = ("DISCONNECTED", "REJECTED")
    endpoint.wait(lambda: any(event.name in ends for event in endpoint.events), "sluice to leave")
    assert not endpoint.messages, "sluice greeted a peer that it cannot use"
    return errno.errorcode.get(error)


def test_listener_refuses_other_versions(sluice, peers):
    # Another version may mean anything by the bytes after the first seven.
    unreadable = Hello(oldest=2, newest=2, order=255, buffers=0, buffer_size=0)
    requests = [hello.pack() for hello in (*NO_COMMON_VERSION, unreadable)]
    assert_refuses(sluice, peers, requests, Refusal.VERSION)


def test_listener_refuses_foreign_data(sluice, peers):
    assert_refuses(sluice, peers, [b"", b"SLC", Hello(magic=b"SLCF").pack()], Refusal.FOREIGN)


@pytest.mark.parametrize("field", BAD_SIZES)
def test_listener_refuses_bad_sizes(sluice, peers, field):
    requests = [Hello(**{field: value}).pack() for value in BAD_SIZES[field]]
    assert_refuses(sluice, peers, requests, Refusal.SIZE)


def test_listener_takes_the_largest_sizes_and_ignores_padding(sluice, peers):
    largest = Hello(order=30, buffers=65535, buffer_size=MIB)
    _, outcome = peers.request(sluice.listener(), largest.pack() + b"\xff" * 30)
    assert outcome.name == "ESTABLISHED"


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        pytest.param(Hello.rejection(Refusal.FOREIGN).pack(), "EPROTO", id="foreign"),
        pytest.param(
            Hello.rejection(Refusal.VERSION, 2, 9).pack(), "EPROTONOSUPPORT", id="version"
        ),
        pytest.param(Hello.rejection(Refusal.SIZE).pack(), "EPROTO", id="size"),
        pytest.param(Hello.rejection(Refusal.BUSY).pack(), "ECONNREFUSED", id="busy"),
        pytest.param(Hello.rejection(200).pack(), "ECONNREFUSED", id="unknown"),
        pytest.param(b"", "ECONNREFUSED", id="no data"),
    ],
)
def test_rejection_gives_its_errno(sluice, peers, data, expected):
    endpoint, _, outcome = peers.be_called_by(sluice.socket("a"))
    endpoint.reject(data)
    assert errno.errorcode.get(outcome.result(PATIENCE)) == expected


def test_reply_with_other_versions_is_unsupported(sluice, peers):
    for reply in NO_COMMON_VERSION:
        assert error_after_reply(sluice, peers, reply) == "EPROTONOSUPPORT", reply


@pytest.mark.parametrize("field", BAD_SIZES)
def test_reply_with_a_bad_size_is_a_protocol_error(sluice, peers, field):
    for value in BAD_SIZES[field]:
        assert error_after_reply(sluice, peers, Hello(**{field: value})) == "EPROTO", value


def test_overlapping_versions_and_unknown_features_connect(meet):
    peer, sock = meet(Hello(oldest=0, newest=200, features=2**32 - 1))
    assert peer.theirs.features == 0
    assert_talks(peer, sock)


def test_listener_drops_a_silent_peer(sluice, peers):
    module.set_parameters(connect_timeout_ms=TIMEOUT_MS)
    listener, started = sluice.listener(), time.monotonic()
    endpoint, outcome = peers.request(listener, Hello().pack())
    assert outcome.name == "ESTABLISHED"
    endpoint.expect("DISCONNECTED")
    assert time.monotonic() - started >= TIMEOUT_MS / 1000
    assert not endpoint.messages, "the accepting end spoke first"


def test_connector_drops_a_silent_peer(sluice, peers):
    module.set_parameters(connect_timeout_ms=TIMEOUT_MS)
    client, started = sluice.socket("a"), time.monotonic()
    endpoint, _, outcome = peers.be_called_by(client)
    endpoint.create_queues(6, 256)
    endpoint.accept(Hello(buffers=6, buffer_size=256).pack())
    endpoint.wait(lambda: endpoint.disconnected, "sluice to disconnect")
    assert time.monotonic() - started >= TIMEOUT_MS / 1000
    # `connect` may return on the reply alone.
    assert errno.errorcode.get(outcome.result(PATIENCE) or pending_error(client)) == "ETIMEDOUT"
    assert 1 <= len(endpoint.messages) <= 5, "greetings must leave the last credit"
