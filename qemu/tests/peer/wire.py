# SPDX-License-Identifier: GPL-2.0
"""The layouts of the handshake and of frames."""

import struct
from enum import IntEnum
from typing import NamedTuple

ORIGIN = 0xFFF00000
MAGIC = b"SLCE"
HELLO = struct.Struct("<4sBBBBIII")
HEADER = struct.Struct("<BBBBIIIII")
GRANT = struct.Struct("<QI")

END_MASK, ANSWER, BULK = 3, 4, 8


class Kind(IntEnum):
    DATA = 1
    LANDED = 2
    LINK = 3
    GRANT = 4


class End(IntEnum):
    OPEN = 0
    FINISHED = 1
    CLOSED = 2
    RESET = 3


class Refusal(IntEnum):
    FOREIGN = 1
    VERSION = 2
    SIZE = 3
    BUSY = 4


class Hello(NamedTuple):
    magic: bytes = MAGIC
    oldest: int = 1
    newest: int = 1
    refusal: int = 0
    order: int = 16
    features: int = 0
    buffers: int = 16
    buffer_size: int = 4096

    def pack(self) -> bytes:
        return HELLO.pack(*self)

    @staticmethod
    def unpack(data: bytes) -> "Hello":
        return Hello(*HELLO.unpack_from(data))

    @staticmethod
    def rejection(reason: int, oldest: int = 1, newest: int = 1) -> "Hello":
        return Hello(MAGIC, oldest, newest, reason, 0, 0, 0, 0)


class Header(NamedTuple):
    """Positions and totals may be of any size here. They wrap when packed."""

    kind: int
    flags: int
    stream: int
    order: int
    sequence: int
    length: int
    ack: int
    limit: int
    credit: int

    def pack(self) -> bytes:
        return HEADER.pack(*self[:4], *(value % 2**32 for value in self[4:]))

    @staticmethod
    def unpack(frame: bytes) -> "Header":
        return Header(*HEADER.unpack_from(frame))


class Grant(NamedTuple):
    address: int
    key: int


def unwrap(wrapped: int, near: int) -> int:
    """The unbounded number closest to `near` that has those low 32 bits."""
    return near + (wrapped - near + 2**31) % 2**32 - 2**31
