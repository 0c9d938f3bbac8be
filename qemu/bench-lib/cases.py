# SPDX-License-Identifier: GPL-2.0
"""What can be measured, and what a measurement holds."""

import re
from dataclasses import dataclass

ROUND_TRIP, ONE_WAY = "round-trip", "one-way"
MIB = 1 << 20
UNITS = {"M": MIB, "K": 1 << 10, "": 1}


@dataclass(frozen=True)
class Case:
    """A pattern of messages, their size, and how many are timed."""

    pattern: str
    size: int
    count: int

    @property
    def name(self) -> str:
        suffix = next(suffix for suffix, unit in UNITS.items() if self.size % unit == 0)
        return f"{self.pattern}:{self.size // UNITS[suffix]}{suffix}"

    @classmethod
    def parse(cls, text: str) -> "Case":
        match = re.fullmatch(rf"({ROUND_TRIP}|{ONE_WAY}):([1-9]\d*)([KM]?)(?::([1-9]\d*))?", text)
        if not match:
            raise ValueError(f"{text!r} is not like {ROUND_TRIP}:64 or {ONE_WAY}:4K:1000")
        pattern, digits, suffix, count = match.groups()
        size = int(digits) * UNITS[suffix]
        return cls(pattern, size, int(count) if count else default_count(pattern, size))


def default_count(pattern: str, size: int) -> int:
    """Enough for a steady figure, and few enough for seconds of emulation."""
    most = 1_000 if pattern == ROUND_TRIP else 20_000
    return max(16, min(most, 16 * MIB // size))


DEFAULT_CASES = [
    Case.parse(text)
    for text in (
        "round-trip:64",
        "one-way:64",
        "one-way:1K",
        "one-way:4K",
        "one-way:64K",
        "one-way:1M",
    )
]


@dataclass(frozen=True)
class Sample:
    """One run of one case on one transport. All figures are per message."""

    nanoseconds: float
    counters: dict[str, float]
