# SPDX-License-Identifier: GPL-2.0
"""Exchanges between the peer and a sluice socket that the protocol suites share."""

import random

from checks import assert_same, receive
from waiting import Background


def assert_reaches_sluice(peer, sock, size=100, bulk=False):
    payload = random.randbytes(size)
    reading = Background(receive, sock, size)
    peer.send(payload, bulk)
    assert_same(reading.result(), payload)


def assert_reaches_peer(peer, sock, size=100):
    payload = random.randbytes(size)
    sending = Background(sock.sendall, payload)
    assert_same(peer.receive(size), payload)
    sending.result()


def assert_talks(peer, sock):
    assert_reaches_sluice(peer, sock)
    assert_reaches_peer(peer, sock)


def earn_grant(peer, sock, ring):
    """sluice grants a ring only as it grows, so this uses up windows, with zeros, until then."""
    for _ in range(20):
        peer.wait_to_send()
        if 1 << peer.their_order == ring:
            break
        zeros = bytes(peer.room)
        peer.send(zeros, bulk=True)
        assert_same(receive(sock, len(zeros)), zeros)
    peer.wait(lambda: peer.grant, "a grant")
    # The frame with these bytes also says that all was read.
    assert_reaches_peer(peer, sock)
    assert peer.room == 1 << peer.their_order == ring, (peer.room, peer.their_order)
