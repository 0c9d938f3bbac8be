# SPDX-License-Identifier: GPL-2.0
"""A peer can write to the landing pages of its own connection, and nowhere else."""

import os
import random

import pytest

import module
from checks import KIB, assert_same, receive
from peer.tests.steps import assert_reaches_peer, assert_talks, earn_grant
from peer.verbs import REMOTE_ACCESS_ERROR
from peer.wire import ANSWER, Kind
from waiting import eventually

pytest_plugins = ["peer.tests.fixtures"]

RING = 64 * KIB
STRAY = b"\xee" * 64


@pytest.fixture
def granted(dial):
    """Makes connections on which the peer holds a grant of a ring that will not grow."""
    module.set_parameters(receive_window=RING, sq_depth=16, rq_depth=16)

    def connect():
        peer, sock = dial()
        earn_grant(peer, sock, RING)
        return peer, sock

    return connect


def fill_ring(peer):
    """Leaves a byte unread in every place of the ring, so that a stray Write would show."""
    payload, landed = random.randbytes(RING), peer.bytes_sent_as[Kind.LANDED]
    peer.send(payload, bulk=True)
    peer.link(ANSWER)
    peer.wait(lambda: peer.their_ack == peer.sent, "the acknowledgement")
    assert peer.bytes_sent_as[Kind.LANDED] == landed + RING
    return payload


def write_is_taken(peer, address, key):
    """siw completes a Write before it arrives, so the proof is an ack for a byte sent after it."""
    peer.wait_to_send()
    peer.endpoint.write(STRAY, address, key)
    peer.emit_segment(Kind.DATA, 1, b"\0", ANSWER)
    peer.wait(
        lambda: peer.their_ack == peer.sent or peer.endpoint.disconnected,
        "the outcome of a Write",
    )
    if peer.their_ack == peer.sent:
        return True
    if os.environ["SLUICE_PROVIDER"] == "rxe":
        peer.endpoint.flush()
        assert peer.endpoint.failed_posts[:1] == [REMOTE_ACCESS_ERROR]
    return False


def test_writes_reach_both_ends_of_the_ring(granted):
    peer, sock = granted()
    address, key = peer.grant
    # Moves the stream to the middle of the ring, away from what is written here.
    skipped = (RING // 2 - peer.sent) % RING
    peer.send(bytes(skipped))
    assert_same(receive(sock, skipped), bytes(skipped))
    assert write_is_taken(peer, address, key)
    assert write_is_taken(peer, address + RING - len(STRAY), key)
    assert receive(sock, 2) == bytes(2)
    assert_reaches_peer(peer, sock)

    to_the_end = -peer.sent % RING
    peer.emit_segment(Kind.LANDED, RING)
    seen = receive(sock, RING)
    ring = seen[to_the_end:] + seen[:to_the_end]
    assert_same(ring, STRAY + bytes(RING - 2 * len(STRAY)) + STRAY)


# The low byte of a key is a tag, and the rest an index.
STRAY_TARGETS = {
    "over the end": lambda own, other: (own.address + RING - len(STRAY) + 1, own.key),
    "past the end": lambda own, other: (own.address + RING, own.key),
    "before the start": lambda own, other: ((own.address - len(STRAY)) % 2**64, own.key),
    "key 0": lambda own, other: (other.address, 0),
    "next tag": lambda own, other: (own.address, own.key ^ 1),
    "previous index": lambda own, other: (other.address, (own.key - 256) % 2**32),
    "next index": lambda own, other: (other.address, (own.key + 256) % 2**32),
    "another connection's grant": lambda own, other: other,
}


@pytest.mark.parametrize("target", STRAY_TARGETS)
def test_stray_write_fails_and_spares_another_connection(granted, target):
    (other, other_sock), (peer, _) = granted(), granted()
    payload = fill_ring(other)
    assert not write_is_taken(peer, *STRAY_TARGETS[target](peer.grant, other.grant))
    assert_same(receive(other_sock, RING), payload)
    assert_talks(other, other_sock)


def tear_down(peer, sock):
    connections = module.stat("connections")
    sock.close()
    peer.endpoint.close()
    eventually(lambda: module.stat("connections") < connections, "the connection to go")


def test_key_dies_with_its_connection(granted):
    old, old_sock = granted()
    assert write_is_taken(old, *old.grant)
    tear_down(old, old_sock)

    # This ring is the likeliest to have been given the freed pages.
    heir, heir_sock = granted()
    payload = fill_ring(heir)
    peer, _ = granted()
    assert not write_is_taken(peer, *old.grant)
    assert_same(receive(heir_sock, RING), payload)
    assert not write_is_taken(heir, *old.grant)


def test_landed_without_a_write_shows_nothing_foreign(granted):
    # Freed pages that are full of another connection's bytes lie ready for the next ring.
    old, old_sock = granted()
    fill_ring(old)
    tear_down(old, old_sock)

    peer, sock = granted()
    peer.emit_segment(Kind.LANDED, RING)
    assert_same(receive(sock, RING), bytes(RING))

    own = random.randbytes(RING)
    peer.send(own, bulk=True)
    assert_same(receive(sock, RING), own)
    peer.wait(lambda: peer.room >= RING // 2, "the window to open")
    peer.emit_segment(Kind.LANDED, RING // 2)
    seen = receive(sock, RING // 2)
    assert all(byte in (0, mine) for byte, mine in zip(seen, own[: RING // 2], strict=True))
