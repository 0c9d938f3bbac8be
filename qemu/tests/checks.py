# SPDX-License-Identifier: GPL-2.0
"""Steps and assertions that many tests share."""

import contextlib
import errno
import random
import select
import socket

import pytest

from waiting import Background, poll

KIB = 1 << 10
MIB = 1 << 20


@contextlib.contextmanager
def fails_with(*expected):
    with pytest.raises(OSError) as caught:
        yield
    names = [errno.errorcode[number] for number in expected]
    assert errno.errorcode.get(caught.value.errno, repr(caught.value)) in names


def pending_error(sock):
    return sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)


def receive(sock, count):
    """Reads that many bytes, or fewer if the stream ends."""
    data = bytearray()
    while len(data) < count and (chunk := sock.recv(min(count - len(data), 256 * KIB))):
        data += chunk
    return bytes(data)


def assert_same(received, sent):
    """Spares pytest from working out a diff of megabytes."""
    assert len(received) == len(sent)
    same = received == sent
    assert same, "the bytes differ"


def assert_carries(sender, receiver, size=100):
    payload = random.randbytes(size)
    sending = Background(sender.sendall, payload)
    assert_same(receive(receiver, size), payload)
    sending.result()


def assert_connected(one, other):
    assert_carries(one, other)
    assert_carries(other, one)


def fill(sock):
    """Sends to a peer that does not read, until no more fits. Returns what was sent."""
    sent, quiet = bytearray(), False
    for _ in range(2000):
        chunk = random.randbytes(64 * KIB)
        try:
            sent += chunk[: sock.send(chunk, socket.MSG_DONTWAIT)]
        except BlockingIOError:
            if quiet:
                return bytes(sent)
            quiet = not poll(sock, select.POLLOUT, 0.7)
        else:
            quiet = False
    pytest.fail("nothing holds the sender back")
