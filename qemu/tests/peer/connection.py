# SPDX-License-Identifier: GPL-2.0
"""The protocol after the handshake. It asserts that the other end keeps the rules.

Nothing happens between calls. Positions and totals are unbounded, and wrap only on the wire.
"""

import mmap
from collections import Counter
from collections.abc import Callable

from .verbs import PATIENCE, STAGING_SIZE, Endpoint
from .wire import (
    ANSWER,
    BULK,
    END_MASK,
    GRANT,
    HEADER,
    ORIGIN,
    End,
    Grant,
    Header,
    Hello,
    Kind,
    unwrap,
)

RESERVED_CREDITS = 4
GREETING_SECONDS = 0.2
LARGEST_SEGMENT = STAGING_SIZE // 2


class Connection:
    def __init__(self, endpoint: Endpoint, ours: Hello, theirs: Hello) -> None:
        assert theirs.magic == ours.magic and theirs.refusal == 0, theirs
        assert theirs.oldest <= 1 <= theirs.newest, theirs
        assert 12 <= theirs.order <= 30 and 6 <= theirs.buffers <= 65535, theirs
        assert 256 <= theirs.buffer_size <= 1 << 20, theirs
        self.endpoint, self.ours, self.theirs = endpoint, ours, theirs

        # Credits. A test that sets `withholds_credit` starves the other end.
        self.frames_sent = self.frames_received = 0
        self.their_credit, self.told_credit = theirs.buffers, ours.buffers
        self.withholds_credit = self.owes_answer = False

        # The stream that we send.
        self.sent = self.their_ack = ORIGIN
        self.their_order, self.their_limit = theirs.order, ORIGIN + (1 << theirs.order)
        self.grant: Grant | None = None

        # The stream that we receive.
        self.window = 1 << ours.order
        self.received, self.told_limit = ORIGIN, ORIGIN + self.window
        self.unread = bytearray()
        self.their_end = End.OPEN
        self.ring: mmap.mmap | None = None

        self.bytes_sent_as: Counter[int] = Counter()
        self.bytes_received_as: Counter[int] = Counter()

    @property
    def available(self) -> int:
        return self.their_credit - self.frames_sent

    @property
    def room(self) -> int:
        return self.their_limit - self.sent

    @property
    def credit(self) -> int:
        if self.withholds_credit:
            return self.told_credit
        return self.ours.buffers + self.frames_received

    @property
    def limit(self) -> int:
        return self.received - len(self.unread) + self.window

    # Single frames, sent at once and unchecked, from which a test can build any deviation.

    def header(self, kind: int, length: int = 0, flags: int = 0) -> Header:
        """The header that the next frame should have."""
        sequence = self.sent if kind in (Kind.DATA, Kind.LANDED) else 0
        counters = self.received, self.limit, self.credit
        return Header(kind, flags, 0, self.ours.order, sequence, length, *counters)

    def emit(self, header: Header, body: bytes = b"") -> None:
        self.frames_sent += 1
        self.told_credit, self.told_limit, self.owes_answer = header.credit, header.limit, False
        self.endpoint.send(header.pack() + body)

    def emit_segment(self, kind: Kind, length: int, body: bytes = b"", flags: int = 0) -> None:
        self.emit(self.header(kind, length, flags), body)
        self.sent += length
        self.bytes_sent_as[kind] += length

    # Receiving frames.

    def take_frame(self, frame: bytes) -> None:
        header, body = Header.unpack(frame), frame[HEADER.size :]
        kind = Kind(header.kind)
        is_segment = kind in (Kind.DATA, Kind.LANDED)
        assert len(body) == {Kind.DATA: header.length, Kind.GRANT: GRANT.size}.get(kind, 0), header
        assert header.stream == 0, header
        assert not header.flags & ~(END_MASK | ANSWER | BULK if is_segment else ANSWER), header

        # The most that the sender can have had: it may not have heard our latest yet.
        had = self.told_credit - self.frames_received
        returns_credit = unwrap(header.credit, self.their_credit) > self.their_credit
        kept = RESERVED_CREDITS if is_segment else 0 if returns_credit else 1
        assert had > kept, f"sent with {had} credits: {header}"
        self.frames_received += 1

        self.take_counters(header)
        self.owes_answer |= bool(header.flags & ANSWER)
        if is_segment:
            self.take_segment(header, body)
        else:
            assert header.sequence == header.length == 0, header
        if kind == Kind.GRANT:
            self.grant = Grant(*GRANT.unpack(body))

    def take_counters(self, header: Header) -> None:
        credit = unwrap(header.credit, self.their_credit)
        ack, limit = unwrap(header.ack, self.their_ack), unwrap(header.limit, self.their_limit)
        assert self.their_credit <= credit <= self.frames_sent + self.theirs.buffers, header
        assert self.their_ack <= ack <= self.sent, header
        assert self.their_order <= header.order <= 30, header
        assert self.their_limit <= limit <= ack + (1 << header.order), header
        if header.order > self.their_order:
            assert self.room == 0, f"the ring changed while the window was open: {header}"
            self.grant = None
        self.their_credit, self.their_ack = credit, ack
        self.their_order, self.their_limit = header.order, limit

    def take_segment(self, header: Header, body: bytes) -> None:
        end = End(header.flags & END_MASK)
        assert unwrap(header.sequence, self.received) == self.received, header
        assert self.received + header.length <= self.told_limit, header
        assert end >= self.their_end and not (self.their_end and header.length), header
        if header.kind == Kind.LANDED:
            assert self.ring is not None, f"nothing was granted: {header}"
            start = self.received % self.window
            body = self.ring[start : start + header.length]
            body += self.ring[: header.length - len(body)]
        self.unread += body
        self.received += header.length
        self.their_end = end
        self.bytes_received_as[header.kind] += header.length

    def may_link(self) -> bool:
        return self.available > (0 if self.credit > self.told_credit else 1)

    def serve(self) -> None:
        """Takes the frames that have come, and sends the link frame that is due."""
        while self.endpoint.messages:
            self.take_frame(self.endpoint.messages.popleft())
        due = (
            self.owes_answer
            or self.credit - self.told_credit >= max(2, (self.ours.buffers - 4) // 2)
            or self.limit - self.told_limit >= self.window // 2
        )
        if due and self.may_link() and not self.endpoint.disconnected:
            self.emit(self.header(Kind.LINK))

    def within(self, seconds: float, condition: Callable[[], object]) -> bool:
        def settled() -> object:
            self.serve()
            # A post that had to wait for the queue may have brought more frames in.
            while self.endpoint.messages:
                self.serve()
            return condition() or self.endpoint.disconnected

        return self.endpoint.within(seconds, settled) and bool(condition())

    def wait(self, condition: Callable[[], object], what: str) -> None:
        met = self.within(PATIENCE, condition)
        why = "was disconnected" if self.endpoint.disconnected else "gave up"
        assert met, f"the peer {why} waiting for {what}"

    # What an application would call.

    def greet(self) -> None:
        for _ in range(self.available - 1):
            self.emit(self.header(Kind.LINK, flags=ANSWER))
            if self.within(GREETING_SECONDS, lambda: self.frames_received):
                break
        self.wait(lambda: self.frames_received, "an answer to its greeting")

    def link(self, flags: int = 0) -> None:
        self.wait(self.may_link, "credit for a link frame")
        self.emit(self.header(Kind.LINK, flags=flags))

    def grant_ring(self) -> None:
        self.ring = mmap.mmap(-1, self.window)
        grant = GRANT.pack(*self.endpoint.expose(self.ring))
        self.wait(self.may_link, "credit for a grant")
        self.emit(self.header(Kind.GRANT), grant)

    def wait_to_send(self, needs_room: bool = True) -> None:
        self.wait(
            lambda: self.available > RESERVED_CREDITS and (self.room or not needs_room),
            "credit and window",
        )

    def place(self, data: bytes) -> None:
        """Writes bytes to where the next segment belongs, without announcing them."""
        assert self.grant
        size = 1 << self.their_order
        start = self.sent % size
        for offset, part in ((start, data[: size - start]), (0, data[size - start :])):
            if part:
                self.endpoint.write(part, self.grant.address + offset, self.grant.key)

    def send(self, data: bytes, bulk: bool = False) -> None:
        """With `bulk` it asks for landing pages, and uses them whenever it holds a grant."""
        rest = memoryview(data)
        while rest:
            self.wait_to_send()
            part = bytes(rest[: min(self.room, LARGEST_SEGMENT)])
            if bulk and self.grant:
                self.place(part)
                self.emit_segment(Kind.LANDED, len(part), flags=BULK)
            else:
                part = part[: self.theirs.buffer_size - HEADER.size]
                self.emit_segment(Kind.DATA, len(part), part, BULK if bulk else 0)
            rest = rest[len(part) :]

    def end(self, end: End) -> None:
        self.wait_to_send(needs_room=False)
        self.emit_segment(Kind.DATA, 0, flags=end)

    def receive(self, count: int) -> bytes:
        """Reads that many bytes, or fewer if the stream ends."""
        data = bytearray()
        while len(data) < count:
            self.wait(lambda: self.unread or self.their_end, "bytes")
            if not self.unread:
                break
            part = self.unread[: count - len(data)]
            del self.unread[: len(part)]
            data += part
        self.serve()
        return bytes(data)

    def wait_for_disconnection(self) -> None:
        self.wait(lambda: self.endpoint.disconnected, "the other end to disconnect")
