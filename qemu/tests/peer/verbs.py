# SPDX-License-Identifier: GPL-2.0
"""An rdma_cm identifier and its queue pair. They carry messages, and know nothing of sluice."""

import contextlib
import ctypes
import errno
import ipaddress
import mmap
import os
import select
import time
from collections import deque
from collections.abc import Callable
from ctypes import byref, c_char, c_char_p, c_uint8, c_uint32, c_uint64, c_void_p
from typing import NamedTuple

from . import library

# Only a failing test waits this long.
PATIENCE = 30
SEND_DEPTH = 32
STAGING_SIZE = 64 << 10
# A receive's tag is the offset of its buffer, so this one is free for Sends and Writes.
POSTED = 1 << 63
REMOTE_ACCESS_ERROR = 10  # IBV_WC_REM_ACCESS_ERR


class RawEvent(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("id", c_void_p), ("length", c_uint32), ("data", c_uint8 * 256))


class RawCompletion(ctypes.Structure):
    _fields_ = (("tag", c_uint64), ("status", c_uint32), ("length", c_uint32))


class Event(NamedTuple):
    name: str
    data: bytes
    identifier: int


def address_of(memory: mmap.mmap) -> int:
    return ctypes.addressof(c_char.from_buffer(memory))


class Endpoint:
    """Belongs to the network namespace of the thread that makes it."""

    def __init__(self, request: Event | None = None) -> None:
        self.library = library.load()
        self.handle: int | None = self.library.peer_new()
        self.poller = select.poll()
        self.event_descriptor = self.call("open", request.identifier if request else None)
        self.poller.register(self.event_descriptor, select.POLLIN)
        self.events: deque[Event] = deque()
        self.messages: deque[bytes] = deque()
        self.has_queues = self.disconnected = False
        self.failed_posts: list[int] = []
        self.in_flight = self.staged = 0

    def call(self, name: str, *arguments: object) -> int:
        assert self.handle, "the endpoint is closed"
        result: int = getattr(self.library, f"peer_{name}")(self.handle, *arguments)
        if result < 0:
            raise OSError(-result, f"{name}: {os.strerror(-result)}")
        return result

    def close(self) -> None:
        if self.handle:
            self.disconnect()
            self.library.peer_free(self.handle)
            self.handle = None

    def listen(self, host: str) -> tuple[str, int]:
        return host, self.call("listen", int(ipaddress.IPv4Address(host)))

    def resolve(self, host: str, port: int) -> None:
        self.call("resolve_address", int(ipaddress.IPv4Address(host)), port)
        self.expect("ADDR_RESOLVED")
        self.call("resolve_route")
        self.expect("ROUTE_RESOLVED")

    def create_queues(self, buffers: int, buffer_size: int) -> None:
        """Also posts every receive. Each is posted again once its message is copied out."""
        self.buffer_size = buffer_size
        self.memory = mmap.mmap(-1, STAGING_SIZE + buffers * buffer_size)
        region = address_of(self.memory), len(self.memory)
        self.poller.register(
            self.call("create_queues", SEND_DEPTH, buffers, *region), select.POLLIN
        )
        self.has_queues = True
        for offset in range(STAGING_SIZE, len(self.memory), buffer_size):
            self.call("post_receive", offset, offset, buffer_size)

    def expose(self, memory: mmap.mmap) -> tuple[int, int]:
        """Returns the address and the key under which the other end can write there."""
        key = c_uint32()
        self.call("expose", address_of(memory), len(memory), byref(key))
        return address_of(memory), key.value

    def connect(self, data: bytes) -> Event:
        self.call("connect", data, len(data))
        return self.next_event()

    def accept(self, data: bytes) -> None:
        self.call("accept", data, len(data))

    def reject(self, data: bytes) -> None:
        self.call("reject", data, len(data))

    def disconnect(self) -> None:
        # It fails where there is no connection, or none any longer.
        with contextlib.suppress(OSError):
            self.call("disconnect")

    def send(self, message: bytes) -> None:
        self.post(message, False, 0, 0)

    def write(self, data: bytes, address: int, key: int) -> None:
        self.post(data, True, address, key)

    def post(self, data: bytes, is_write: bool, address: int, key: int) -> None:
        if self.in_flight == SEND_DEPTH or self.staged + len(data) > STAGING_SIZE:
            self.flush()
        self.memory[self.staged : self.staged + len(data)] = data
        try:
            self.call("post", POSTED, self.staged, len(data), is_write, address, key)
        except OSError as error:
            # siw refuses what others would flush. The event that says why is on its way.
            if error.errno != errno.ENOTCONN:
                raise
        else:
            self.in_flight += 1
            self.staged += len(data)

    def flush(self) -> None:
        self.wait(lambda: not self.in_flight, "posts to complete")
        self.staged = 0

    def take_events(self) -> None:
        raw = RawEvent()
        while self.call("take_event", byref(raw)):
            name = raw.name.decode().removeprefix("RDMA_CM_EVENT_")
            self.events.append(Event(name, bytes(raw.data)[: raw.length], raw.id))
            self.disconnected |= name == "DISCONNECTED"

    def take_completions(self) -> None:
        done = RawCompletion()
        while self.has_queues and self.call("take_completion", byref(done)):
            if done.tag == POSTED:
                self.in_flight -= 1
                if done.status:
                    self.failed_posts.append(done.status)
            elif not done.status:
                self.messages.append(self.memory[done.tag : done.tag + done.length])
                self.call("post_receive", done.tag, done.tag, self.buffer_size)

    def within(self, seconds: float, condition: Callable[[], object]) -> bool:
        """Handles what arrives until the condition holds or the time is up."""
        deadline = time.monotonic() + seconds
        self.take_completions()
        while not condition():
            left = deadline - time.monotonic()
            if left <= 0:
                return False
            if self.event_descriptor in dict(self.poller.poll(left * 1000)):
                self.take_events()
            self.take_completions()
        return True

    def wait(self, condition: Callable[[], object], what: str) -> None:
        assert self.within(PATIENCE, condition), f"the peer gave up waiting for {what}"

    def next_event(self) -> Event:
        self.wait(lambda: self.events, "an event")
        return self.events.popleft()

    def expect(self, name: str) -> Event:
        event = self.next_event()
        assert event.name == name, f"expected {name}, got {event}"
        return event
