# SPDX-License-Identifier: GPL-2.0
"""Signals and timeouts end the calls that block, and leave the socket usable."""

import contextlib
import ctypes
import errno
import random
import signal
import socket
import struct
import time

import pytest

from checks import MIB, assert_connected, assert_same, fails_with, fill, receive
from network import inside
from waiting import Background, eventually, once, set_timeout

TIMEOUT = 0.3


@contextlib.contextmanager
def times_out(error=errno.EAGAIN):
    started = time.monotonic()
    with fails_with(error):
        yield
    assert time.monotonic() - started >= TIMEOUT * 0.9, "gave up early"


def assert_interrupted(call):
    call.asleep().interrupt()
    with fails_with(errno.EINTR):
        call.result()


def connect_once(client, listener):
    host, port = listener.getsockname()
    address = struct.pack("=HH4s8x", socket.AF_INET, socket.htons(port), socket.inet_aton(host))
    with inside(client.host):
        once("connect", client, address, len(address))


def test_signal_interrupts_accept(net):
    listener = net.listener()
    assert_interrupted(Background(once, "accept", listener, None, None))
    assert_connected(*net.pair(listener))


def test_signal_interrupts_connect(net):
    listener, client = net.listener(), net.socket("b")
    net.drop_packets_to_a()
    assert_interrupted(Background(connect_once, client, listener))


def test_signal_interrupts_recv(net):
    client, server = net.pair()
    assert_interrupted(Background(once, "recv", server, ctypes.create_string_buffer(1), 1, 0))
    assert_connected(client, server)


def test_restarting_signal_resumes_recv(net):
    client, server = net.pair()
    signal.siginterrupt(signal.SIGUSR1, False)
    receiving = Background(once, "recv", server, ctypes.create_string_buffer(8), 8, 0).asleep()
    receiving.interrupt()
    eventually(lambda: f"SigPnd:\t{0:016}" in receiving.proc("status"), "the signal's delivery")
    receiving.asleep()
    client.sendall(b"late")
    assert receiving.result() == 4


def test_signal_interrupts_a_send_that_sent_nothing(net):
    client, server = net.pair()
    sent = fill(client)
    assert_interrupted(Background(once, "send", client, bytes(MIB), MIB, 0))
    client.shutdown(socket.SHUT_WR)
    assert_same(receive(server, len(sent) + 1), sent)


def test_interrupted_send_counts_what_it_sent(net):
    client, server = net.pair()
    payload = random.randbytes(MIB) * 16
    sending = Background(once, "send", client, payload, len(payload), 0)
    assert server.recv(1, socket.MSG_PEEK) == payload[:1]
    sending.asleep().interrupt()
    count = sending.result()
    assert 0 < count < len(payload)
    client.shutdown(socket.SHUT_WR)
    assert_same(receive(server, len(payload)), payload[:count])


def test_accept_times_out(net):
    listener = net.listener()
    set_timeout(listener, socket.SO_RCVTIMEO, TIMEOUT)
    with times_out():
        listener.accept()
    set_timeout(listener, socket.SO_RCVTIMEO, 0)
    assert_connected(*net.pair(listener))


@pytest.mark.rxe_only  # siw blocks in a TCP connect of its own, which knows nothing of the timeout
def test_connect_times_out(net):
    listener, client = net.listener(), net.socket("b")
    set_timeout(client, socket.SO_SNDTIMEO, TIMEOUT)
    net.drop_packets_to_a()
    with times_out(errno.EINPROGRESS):
        connect_once(client, listener)


def test_recv_times_out(net):
    client, server = net.pair()
    set_timeout(server, socket.SO_RCVTIMEO, TIMEOUT)
    with times_out():
        server.recv(1)
    set_timeout(server, socket.SO_RCVTIMEO, 0)
    assert_connected(client, server)


def test_send_times_out(net):
    client, server = net.pair()
    sent = fill(client)
    set_timeout(client, socket.SO_SNDTIMEO, TIMEOUT)
    with times_out():
        client.send(bytes(MIB))
    client.shutdown(socket.SHUT_WR)
    assert_same(receive(server, len(sent) + 1), sent)
