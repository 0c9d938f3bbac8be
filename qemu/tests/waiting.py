# SPDX-License-Identifier: GPL-2.0
"""Bounded waits, and calls that block in a thread of their own."""

import ctypes
import os
import select
import signal
import socket
import struct
import threading
import time
from concurrent.futures import Future
from pathlib import Path

# Only a failing test waits this long, so it can be generous to a slow guest.
PATIENCE = 30

# On x86-64: poll, connect, accept, sendto, recvfrom, epoll_wait and accept4.
SOCKET_SYSCALLS = {"7", "42", "43", "44", "45", "232", "288"}

libc = ctypes.CDLL(None, use_errno=True)


def eventually(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def poll(sock, events, seconds=PATIENCE):
    poller = select.poll()
    poller.register(sock, events)
    return sum(ready for _, ready in poller.poll(seconds * 1000))


def set_timeout(sock, option, seconds):
    """Sets the kernel's timeout. Python's own would make the socket non-blocking."""
    timeval = struct.pack("ll", *divmod(int(seconds * 1e6), 1_000_000))
    sock.setsockopt(socket.SOL_SOCKET, option, timeval)


def once(function, sock, *arguments):
    """Calls a socket function of the C library, since Python would retry after EINTR."""
    result = getattr(libc, function)(sock.fileno(), *arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


class Background:
    """A call running in another thread."""

    def __init__(self, function, *arguments):
        self.future = Future()
        self.thread = threading.Thread(target=self.run, args=(function, arguments), daemon=True)
        self.thread.start()

    def run(self, function, arguments):
        try:
            self.future.set_result(function(*arguments))
        except BaseException as error:
            self.future.set_exception(error)

    def result(self, seconds=PATIENCE):
        return self.future.result(seconds)

    def proc(self, name):
        assert not self.future.done(), f"returned {self.result()!r} instead of blocking"
        return Path(f"/proc/self/task/{self.thread.native_id}/{name}").read_text()

    def is_asleep(self):
        return self.proc("syscall").split()[0] in SOCKET_SYSCALLS and ") S " in self.proc("stat")

    def asleep(self):
        eventually(self.is_asleep, "the call to sleep in the kernel")
        return self

    def interrupt(self):
        signal.pthread_kill(self.thread.ident, signal.SIGUSR1)
