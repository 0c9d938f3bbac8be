# SPDX-License-Identifier: GPL-2.0
"""sluice exchanges streams with a peer that was written from the protocol document."""

import errno
import random
import socket
import struct

import pytest

import module
from checks import KIB, MIB, assert_same, fails_with, receive
from peer.tests.steps import assert_reaches_peer, assert_reaches_sluice, assert_talks
from peer.wire import ANSWER, ORIGIN, End, Hello, Kind
from waiting import Background

pytest_plugins = ["peer.tests.fixtures"]

PAST_THE_WRAP = 2**32 - ORIGIN + 100_001


def test_data_frames_cross_the_wrap_both_ways(meet):
    peer, sock = meet(Hello(order=18, buffer_size=16 * KIB))
    assert_reaches_sluice(peer, sock, PAST_THE_WRAP)
    assert_reaches_peer(peer, sock, PAST_THE_WRAP)
    assert peer.bytes_sent_as == peer.bytes_received_as == {Kind.DATA: PAST_THE_WRAP}


def test_landing_pages_cross_the_wrap_both_ways(meet):
    module.set_parameters(receive_window=256 * KIB)
    peer, sock = meet(Hello(order=18))
    peer.grant_ring()
    # The odd start makes segments straddle the ends of both rings.
    assert_talks(peer, sock)
    assert_reaches_sluice(peer, sock, PAST_THE_WRAP, bulk=True)
    assert_reaches_peer(peer, sock, PAST_THE_WRAP)
    assert peer.their_order == 18 > peer.theirs.order, "the ring did not grow"
    for carried in (peer.bytes_sent_as, peer.bytes_received_as):
        assert carried[Kind.LANDED] > carried[Kind.DATA]


def test_smallest_sizes_carry_both_streams_at_once(meet):
    module.set_parameters(sq_depth=7, rq_depth=7)
    peer, sock = meet(Hello(order=12, buffers=6, buffer_size=256))
    ours, theirs = random.randbytes(10 * KIB), random.randbytes(100 * KIB)
    sending, reading = Background(sock.sendall, ours), Background(receive, sock, len(theirs))
    peer.send(theirs)
    assert_same(peer.receive(len(ours)), ours)
    assert_same(reading.result(), theirs)
    sending.result()


def test_thousand_credits_do_not_overrun_a_queue_of_seven(dial):
    module.set_parameters(sq_depth=7)
    peer, sock = dial(Hello(order=20, buffers=1000, buffer_size=KIB))
    # The handshake's credits must do for everything.
    peer.withholds_credit = True
    before = module.stats()
    assert_reaches_peer(peer, sock, MIB // 2)
    growth = module.growth_since(before)
    assert peer.frames_received > 512
    assert growth["post_failures"] == growth["credit_waits"] == 0
    assert growth["sq_waits"] > 0


def test_what_means_nothing_is_ignored(dial):
    peer, sock = dial()
    peer.endpoint.write(b"", random.getrandbits(64), random.getrandbits(32))
    peer.emit(peer.header(Kind.LINK)._replace(sequence=12345, length=678))
    peer.end(End.OPEN)
    assert_talks(peer, sock)


def test_answer_brings_an_acknowledgement(dial):
    peer, sock = dial()
    assert_talks(peer, sock)
    peer.emit_segment(Kind.DATA, 5, b"hello", ANSWER)
    peer.wait(lambda: peer.their_ack == peer.sent, "the acknowledgement")
    assert sock.recv(9) == b"hello"


def test_sluice_finishes_first_and_the_peer_closes(meet):
    peer, sock = meet()
    sock.sendall(b"question")
    sock.shutdown(socket.SHUT_WR)
    assert peer.receive(99) == b"question"
    assert peer.their_end == End.FINISHED
    peer.emit_segment(Kind.DATA, 6, b"answer", End.CLOSED)
    peer.wait_for_disconnection()
    assert receive(sock, 99) == b"answer"


def test_peer_finishes_first_and_sluice_closes(meet):
    peer, sock = meet()
    peer.send(b"question")
    peer.end(End.FINISHED)
    assert receive(sock, 99) == b"question"
    sock.sendall(b"answer")
    sock.close()
    assert peer.receive(99) == b"answer"
    assert peer.their_end == End.CLOSED
    assert not peer.within(0.2, lambda: peer.endpoint.disconnected), "sluice did not wait"


def test_close_that_leaves_bytes_unacknowledged_is_a_broken_pipe(dial):
    peer, sock = dial()
    assert_reaches_sluice(peer, sock)
    closing = peer.header(Kind.DATA, flags=End.CLOSED)
    sock.sendall(b"crossed with the close")
    peer.emit(closing)
    peer.endpoint.wait(lambda: peer.endpoint.disconnected, "sluice to disconnect")
    assert sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == errno.EPIPE


@pytest.mark.parametrize("how", ["reset", "bare disconnection"])
def test_peer_resets(dial, how):
    peer, sock = dial()
    peer.emit_segment(Kind.DATA, 4, b"last", ANSWER)
    peer.wait(lambda: peer.their_ack == peer.sent, "the acknowledgement")
    if how == "reset":
        peer.end(End.RESET)
    else:
        peer.endpoint.disconnect()
    peer.wait_for_disconnection()
    assert sock.recv(99) == b"last"
    with fails_with(errno.ECONNRESET):
        sock.recv(99)


@pytest.mark.parametrize("cause", ["unread bytes", "no linger", "late bytes"])
def test_sluice_resets(dial, cause):
    peer, sock = dial()
    if cause == "unread bytes":
        peer.send(b"unread")
        assert sock.recv(1) == b"u"
    elif cause == "no linger":
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()
    if cause == "late bytes":
        peer.send(b"late")
    peer.wait(lambda: peer.their_end == End.RESET, "a reset")
