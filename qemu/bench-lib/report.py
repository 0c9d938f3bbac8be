# SPDX-License-Identifier: GPL-2.0
"""Turns samples into medians, tables and a verdict on each target."""

from dataclasses import dataclass
from statistics import median

from cases import Sample

# By the case's name, then by the transport's.
Samples = dict[str, dict[str, list[Sample]]]
Medians = dict[str, dict[str, Sample]]


@dataclass(frozen=True)
class Target:
    """On this case, the peer's cost divided by sluice's must reach `ratio`."""

    case: str
    peer: str
    ratio: float


TARGETS = [
    Target("round-trip:64", "rsockets", 1),
    Target("one-way:64", "rsockets", 5),
]

COUNTER_HEADINGS = {
    "wr_posted": "WRs",
    "doorbells": "doorbells",
    "completions": "completions",
    "wakeups": "wake-ups",
    "client_packets": "packets out",
    "server_packets": "packets back",
}


@dataclass(frozen=True)
class Verdict:
    target: Target
    ratio: float
    holds: bool

    def __str__(self) -> str:
        return (
            f"target {'holds' if self.holds else 'MISSED'}: {self.target.case}, "
            f"{self.target.peer}/sluice is {self.ratio:.3f} and must reach {self.target.ratio}"
        )


def median_sample(samples: list[Sample]) -> Sample:
    return Sample(
        median(sample.nanoseconds for sample in samples),
        {name: median(sample.counters[name] for sample in samples) for name in samples[0].counters},
    )


def medians_of(samples: Samples) -> Medians:
    return {
        case: {transport: median_sample(runs) for transport, runs in row.items()}
        for case, row in samples.items()
    }


def ratios(row: dict[str, Sample]) -> dict[str, float]:
    """Each peer's cost divided by sluice's: above 1, sluice is cheaper."""
    if "sluice" not in row:
        return {}
    ours = row["sluice"].nanoseconds
    return {peer: sample.nanoseconds / ours for peer, sample in row.items() if peer != "sluice"}


def judge(medians: Medians) -> list[Verdict]:
    """A verdict on each target whose two sides were measured."""
    return [
        Verdict(target, ratio, ratio >= target.ratio)
        for target in TARGETS
        if (ratio := ratios(medians.get(target.case, {})).get(target.peer)) is not None
    ]


def cost_table(medians: Medians) -> str:
    return table(
        {
            case: {name: sample.nanoseconds / 1e3 for name, sample in row.items()}
            | {f"{peer}/sluice": ratio for peer, ratio in ratios(row).items()}
            for case, row in medians.items()
        },
        decimals=2,
    )


def counter_table(medians: Medians) -> str:
    return table(
        {
            case: {title: row["sluice"].counters[name] for name, title in COUNTER_HEADINGS.items()}
            for case, row in medians.items()
        },
        decimals=3,
    )


def table(rows: dict[str, dict[str, float]], decimals: int) -> str:
    cells = [["case", *next(iter(rows.values()))]]
    cells += [[case, *(f"{x:,.{decimals}f}" for x in row.values())] for case, row in rows.items()]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "   ".join([case.ljust(first), *map(str.rjust, figures, widths)])
        for case, *figures in cells
    )
