# SPDX-License-Identifier: GPL-2.0
"""Each violation in the protocol document ends its own connection, and no other."""

import errno
import socket

import pytest

import module
from checks import KIB, assert_connected, pending_error
from peer.tests.steps import assert_talks, earn_grant
from peer.wire import BULK, GRANT, End, Hello, Kind

pytest_plugins = ["peer.tests.fixtures"]

RING = 64 * KIB
VIOLATIONS = {}


def violation(function):
    VIOLATIONS[function.__name__.replace("_", " ")] = function
    return function


def altered(kind, body=b"", length=0, flags=0, **changes):
    """A frame that is right but for the amounts added to those fields."""

    def commit(peer):
        header = peer.header(kind, length, flags)
        fields = {name: getattr(header, name) + change for name, change in changes.items()}
        peer.emit(header._replace(**fields), body)

    return commit


VIOLATIONS |= {
    "data longer than its length": altered(Kind.DATA, b"abc", length=2),
    "data shorter than its length": altered(Kind.DATA, b"abc", length=4),
    "link with a body": altered(Kind.LINK, b"a"),
    "grant cut short": altered(Kind.GRANT, bytes(GRANT.size - 1)),
    "kind 0": altered(0),
    "kind 5": altered(5),
    "unknown stream": altered(Kind.DATA, b"a", length=1, stream=+1),
    "unknown flag": altered(Kind.DATA, b"a", length=1, flags=0x10),
    "link with an end": altered(Kind.LINK, flags=End.FINISHED),
    "link with bulk": altered(Kind.LINK, flags=BULK),
    "credit goes back": altered(Kind.LINK, credit=-1),
    "credit above the buffers": altered(Kind.LINK, credit=+1),
    # The larger ring keeps `limit` within reach of `ack`, so that only one rule is broken.
    "ack goes back": altered(Kind.LINK, ack=-1, order=+1),
    "ack of unsent bytes": altered(Kind.LINK, ack=+1),
    "limit goes back": altered(Kind.LINK, limit=-1),
    "limit beyond the ring": altered(Kind.LINK, limit=+1),
    "order 31": altered(Kind.LINK, order=31 - Hello().order),
    "segment leaves a gap": altered(Kind.DATA, b"a", length=1, sequence=+1),
    "segment repeats a byte": altered(Kind.DATA, b"a", length=1, sequence=-1),
    "landed without a grant": altered(Kind.LANDED, length=1),
}


@violation
def header_cut_short(peer):
    peer.endpoint.send(peer.header(Kind.LINK).pack()[:-1])


@violation
def order_falls(peer):
    altered(Kind.LINK, order=+1)(peer)
    peer.link()


@violation
def segment_beyond_the_limit(peer):
    peer.send(bytes(peer.room))
    peer.wait_to_send(needs_room=False)
    peer.emit_segment(Kind.DATA, 1, b"a")


@violation
def end_falls(peer):
    peer.end(End.FINISHED)
    peer.end(End.OPEN)


@violation
def bytes_after_the_end(peer):
    peer.end(End.FINISHED)
    peer.emit_segment(Kind.DATA, 1, b"a", End.FINISHED)


@pytest.fixture(autouse=True)
def small_connections(module_left_as_found):
    module.set_parameters(receive_window=RING, sq_depth=16, rq_depth=16)


def assert_ended_for_violation(peer, sock, before):
    # Below the protocol, since the peer's own accounts no longer add up.
    peer.endpoint.wait(lambda: peer.endpoint.disconnected, "sluice to disconnect")
    assert errno.errorcode.get(pending_error(sock)) == "EPROTO"
    assert module.stat("protocol_errors") == before + 1


@pytest.mark.parametrize("name", VIOLATIONS)
def test_violation_ends_only_its_connection(sluice, peers, name):
    listener = sluice.listener()
    bystanders = sluice.pair(listener)
    peer, sock = peers.connect(listener), sluice.accept(listener)
    # After this both ends agree on every counter, so a change of one is a violation.
    assert_talks(peer, sock)
    peer.link()
    before = module.stat("protocol_errors")

    VIOLATIONS[name](peer)

    assert_ended_for_violation(peer, sock, before)
    assert_connected(*bystanders)


def test_landed_with_a_body(dial):
    peer, sock = dial()
    earn_grant(peer, sock, RING)
    before = module.stat("protocol_errors")
    peer.emit_segment(Kind.LANDED, 1, b"a")
    assert_ended_for_violation(peer, sock, before)


def test_faulty_frame_delivers_none_of_its_bytes(dial):
    peer, sock = dial()
    before = module.stat("protocol_errors")
    peer.send(b"good")
    altered(Kind.DATA, b"bad", length=3, ack=+1)(peer)
    assert_ended_for_violation(peer, sock, before)
    assert sock.recv(99, socket.MSG_DONTWAIT) == b"good"


def test_frame_without_credit(sluice, dial):
    """Starved of credit, sluice posts buffers that it cannot advertise, so the frame finds one."""
    bystanders = sluice.pair()
    peer, sock = dial(Hello(buffers=6))
    peer.withholds_credit = True
    before = module.stat("protocol_errors")

    def starved():
        return peer.frames_received == peer.told_credit

    for _ in range(200):
        peer.wait(lambda: peer.available or starved(), "credit")
        if not peer.available:
            break
        peer.emit_segment(Kind.DATA, 1, b"a")
        assert sock.recv(1) == b"a"
    assert starved() and not peer.available
    assert module.stat("protocol_errors") == before

    peer.emit(peer.header(Kind.LINK))
    assert_ended_for_violation(peer, sock, before)
    assert_connected(*bystanders)
